#include "launch/handover.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/fatal.h"
#include "job/job.h"
#include "job/system.h"
#include "launch/front.h"
#include "util/clock.h"
#include "util/parse.h"

#define SEPARATORS ", ;\t\r\n"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* The launcher's command line. Nothing is freed, since this process is about to be replaced. */
static struct {
    char **list;
    size_t count;
} words;

static PL_PRINTF(1, 2) char *format(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    char *text;
    if (vasprintf(&text, pattern, arguments) < 0)
        pl_fatal("out of memory");
    va_end(arguments);
    return text;
}

static void add(const char *word)
{
    words.list = pl_realloc(words.list, (words.count + 2) * sizeof *words.list);
    words.list[words.count++] = (char *)word;
    words.list[words.count] = NULL;
}

static void add_option(const char *option, const char *value)
{
    add(option);
    add(value);
}

/* Moves to the next entry of a list of hosts, and returns its length, or 0 at the end. */
static size_t next_host(const char **list, size_t previous_length)
{
    *list += previous_length;
    *list += strspn(*list, SEPARATORS);
    return strcspn(*list, SEPARATORS);
}

bool pl_hosts_are_local(const char *hosts)
{
    const char *const own_names[] = {"localhost", "127.0.0.1", pl_host_name()};
    for (size_t length = 0; (length = next_host(&hosts, length));) {
        size_t name_length = strcspn(hosts, SEPARATORS ":");
        bool is_own = false;
        for (size_t i = 0; i < PL_COUNT(own_names); i++)
            is_own |= !strncmp(hosts, own_names[i], name_length) && !own_names[i][name_length];
        if (!is_own)
            return false;
    }
    return true;
}

/* "a:2,b:1". Hosts without a count of their own share the ranks evenly, in blocks. */
static char *place_ranks(const struct pl_handover *job)
{
    pl_rank hosts = 0;
    const char *list = job->hosts;
    for (size_t length = 0; (length = next_host(&list, length));)
        hosts++;
    if (!hosts || job->host_count > hosts)
        pl_fatal("the job needs %u hosts, but '%.200s' names %u.", PL_MAX(job->host_count, 1),
                 job->hosts, hosts);
    hosts = job->host_count ? job->host_count : hosts;

    char *placement;
    size_t placement_size, length = 0;
    FILE *text = open_memstream(&placement, &placement_size);
    list = job->hosts;
    for (pl_rank i = 0, left = job->size; text && i < hosts && left; i++) {
        length = next_host(&list, length);
        size_t name_length = strspn(list, NAME_LETTERS ".-@");
        char *entry = format("%.*s", (int)length, list);
        int64_t count = (left + hosts - i - 1) / (hosts - i);
        if (!name_length || *entry == '-' ||
            (entry[name_length] &&
             (entry[name_length] != ':' || !pl_parse_number(entry + name_length + 1, &count) ||
              count < 1)))
            pl_fatal("'%.200s' is not a host. Give NAME or NAME:RANKS.", entry);
        count = PL_MIN(count, left);
        left -= (pl_rank)count;
        fprintf(text, "%s%.*s:%" PRId64, i ? "," : "", (int)name_length, entry, count);
        free(entry);
    }
    if (!text || fclose(text))
        pl_fatal("out of memory");
    return placement;
}

/* mpirun takes ":" and some options for its own wherever they stand, so the command travels as one
 * word, quoted for a shell. */
static char *quote_command(char *const *command)
{
    size_t size = sizeof "exec";
    for (char *const *word = command; *word; word++)
        size += 4 * strlen(*word) + 3;
    char *quoted = pl_malloc(size), *next = stpcpy(quoted, "exec");
    for (; *command; command++) {
        next = stpcpy(next, " '");
        for (const char *letter = *command; *letter; letter++)
            if (*letter == '\'')
                next = stpcpy(next, "'\\''");
            else
                *next++ = *letter;
        next = stpcpy(next, "'");
    }
    return quoted;
}

/* All but what describes this host or belongs to the launcher. Values stay off the command line,
 * where other users could read them. */
static void forward_environment(void)
{
    static const char *const kept_back[] = {
        "HOSTNAME=", "HOST=", "DISPLAY=", "PWD=",  "OLDPWD=", "SHLVL=",         "_=",
        "SSH_",      "OMPI_", "PMIX_",    "PRTE_", "SLURM_",  "XDG_SESSION_ID="};
    for (char **variable = environ; *variable; variable++) {
        size_t length = strspn(*variable, NAME_LETTERS);
        bool forward = length && (*variable)[length] == '=';
        for (size_t i = 0; i < PL_COUNT(kept_back); i++)
            forward &= strncmp(*variable, kept_back[i], strlen(kept_back[i])) != 0;
        if (forward)
            add_option("-x", format("%.*s", (int)length, *variable));
    }
}

/* The first of the names in the first folder of PATH that has any, or null. */
static char *find_program(const char *const *names)
{
    for (const char *path = getenv("PATH"); path && *path; path += *path == ':') {
        int length = (int)strcspn(path, ":");
        for (const char *const *name = names; length && *name; name++) {
            char *file = format("%.*s/%s", length, path, *name);
            if (!access(file, X_OK))
                return file;
            free(file);
        }
        path += length;
    }
    return NULL;
}

static void use_srun(const struct pl_handover *job, const char *srun)
{
    add(srun);
    add("--mpi=pmix");
    add("--kill-on-bad-exit=1");
    add("--export=ALL");
    add("--input=0");
    add(format("--ntasks=%u", job->size));
    if (job->host_count)
        add(format("--nodes=%u", job->host_count));
    if (job->label_output)
        add("--label");
}

static void use_mpirun(const struct pl_handover *job)
{
    /* Debian's plain mpirun may be MPICH's, which has no PMIx. */
    char *mpirun = find_program((const char *[]){"mpirun.openmpi", "mpirun", "prterun", NULL});
    if (!mpirun)
        pl_fatal("a job on several hosts needs mpirun or prterun, and neither is in PATH. Install "
                 "openmpi-bin (Debian, Ubuntu) or openmpi (Fedora, RHEL) on every host.");
    const char *ssh = pl_setting_text(&pl_settings[PL_GASNET_SSH_CMD]);
    if (*ssh) {
        setenv("OMPI_MCA_plm_rsh_agent", ssh, 1);
        setenv("PRTE_MCA_plm_ssh_agent", ssh, 1);
    }

    add(mpirun);
    add_option("-n", format("%u", job->size));
    add_option("--bind-to", "none");
    if (job->hosts)
        add_option("--host", place_ranks(job));
    if (job->host_count && !job->hosts)
        add_option("--map-by", format("ppr:%u:node:OVERSUBSCRIBE",
                                      (job->size + job->host_count - 1) / job->host_count));
    else
        add_option("--map-by", "slot:OVERSUBSCRIBE");
    if (job->label_output)
        add("--tag-output");

    /* The ranks keep the time limit themselves, unless they never get that far. */
    uint64_t limit = (uint64_t)pl_setting_value(&pl_settings[PL_PLENUM_TIME_LIMIT]);
    if (limit)
        add_option("--timeout", format("%" PRIu64, PL_MIN(limit / PL_SECOND + 30, INT32_MAX)));
    forward_environment();
}

void pl_hand_over(const struct pl_handover *job)
{
    pl_front_open(job->size, job->custom);
    char *srun =
        !job->hosts && getenv("SLURM_JOB_ID") ? find_program((const char *[]){"srun", NULL}) : NULL;
    if (srun)
        use_srun(job, srun);
    else
        use_mpirun(job);
    add("/bin/sh");
    add_option("-c", quote_command(job->command));
    pl_run_launcher(words.list, job->size);
}

void pl_describe_handover(char *text, size_t size)
{
    snprintf(text, size, "%s",
             getenv("SLURM_JOB_ID") ? "srun, on the hosts of the allocation" : "this host");
}
