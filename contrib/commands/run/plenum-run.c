/* plenum-run starts a job. Under the names amudprun and gasnetrun_CONDUIT it takes the
 * place of GASNet's launchers. */
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binding.h"
#include "config.h"
#include "job/launch.h"
#include "job/parent.h"
#include "job/system.h"
#include "launch/plan.h"
#include "launch/sources.h"
#include "server.h"
#include "util/fatal.h"
#include "util/parse.h"

enum { USAGE_STATUS = 2, CANNOT_RUN_STATUS = 126, NOT_FOUND_STATUS = 127 };

static const char help[] =
    "Usage: %s -n RANKS [OPTION]... PROGRAM [ARGUMENT]...\n"
    "Starts a job. Options end at the program, whose arguments arrive unchanged.\n"
    "\n"
    "  -n, -np RANKS         how many ranks to start\n"
    "  -H, --hosts LIST      the hosts, as a,b or a:4,b:2; reached through an MPI's launcher\n"
    "      --hostfile FILE   the hosts, one a line, as a, a:4 or a slots=4\n"
    "  -N HOSTS              how many hosts to use, of that list or of the allocation\n"
    "      --local           stay on this host, whatever the environment names\n"
    "      --bind-to WHAT    bind each rank to a core, or to a numa node; by default none\n"
    "      --as-rank I/N     in place of -n: bind as rank I of this host's N, and run the program\n"
    "  -E NAME,...           also pass on variables that describe this host, such as DISPLAY\n"
    "  -l, --label           put the rank before each line of output\n"
    "      --time-limit T    after 30s, 5min or 1:30:00, print what each rank waits for\n"
    "                        and end the job with status 124\n"
    "  -v, --verbose         print the hosts and the launcher's command line\n"
    "  -t, --dry-run         print them, and start nothing\n"
    "  -h, --help            print this help\n"
    "  -V, --version         print the version\n"
    "\n"
    "Without -H or --hostfile, the hosts are those of a Slurm, PBS, LSF or Grid Engine job, or of\n"
    "GASNET_SSH_NODEFILE, GASNET_SSH_SERVERS or GASNET_NODEFILE.\n"
    "For scripts written for GASNet, -spawn L, S or C chooses this host, ssh or\n"
    "GASNET_CSPAWN_CMD, and -c N, -k and -spawner=NAME have no effect.\n"
    "SIGUSR1 makes each rank print what it waits for. The exit status is the job's.\n";

struct options {
    struct pl_handover job;
    const char *spawn;
    pl_rank local_index, local_count; /* of --as-rank */
};

static _Noreturn PL_PRINTF(1, 2) void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, ". Try %s --help.\n", program_invocation_short_name);
    va_end(arguments);
    exit(USAGE_STATUS);
}

/* One dash or two, as every launcher has its own habit. */
static const char *name_of(const char *option)
{
    return option + (option[1] == '-' ? 2 : 1);
}

static bool is_flag(const char *option, const char *short_name, const char *long_name)
{
    return !strcmp(name_of(option), short_name) || !strcmp(name_of(option), long_name);
}

/* Takes "-name value", "--name=value" or "-n4". Returns null if the word is another option. */
static const char *value_of(char ***word, const char *name)
{
    const char *option = **word, *rest = name_of(option);
    if (strncmp(rest, name, strlen(name)) != 0)
        return NULL;
    rest += strlen(name);
    if (*rest)
        return *rest == '=' ? rest + 1 : *rest >= '0' && *rest <= '9' ? rest : NULL;
    if (!*++*word)
        refuse("%s needs a value", option);
    return **word;
}

static pl_rank parse_count(const char *text, const char *what)
{
    int64_t count;
    if (!pl_parse_number(text, &count) || count < 1 || count > PL_MAX_RANKS)
        refuse("the number of %s must be from 1 to %d, and not '%s'", what, PL_MAX_RANKS, text);
    return (pl_rank)count;
}

/* The first name of each is ours, and the others are what Slurm and hwloc say. */
static const char *const binding_names[][4] = {
    [PL_UNBOUND] = {"none", "no"},
    [PL_BIND_TO_CORE] = {"core", "cores"},
    [PL_BIND_TO_NUMA] = {"numa", "numanode", "ldoms"},
};

static enum pl_binding parse_binding(const char *text)
{
    for (size_t binding = 0; binding < PL_COUNT(binding_names); binding++)
        for (const char *const *name = binding_names[binding]; *name; name++)
            if (!strcasecmp(text, *name))
                return (enum pl_binding)binding;
    refuse("--bind-to takes core, numa or none, and not '%s'", text);
}

static void parse_local_rank(const char *text, struct options *options)
{
    const char *slash = strchr(text, '/');
    int64_t index, count;
    if (!slash || !pl_parse_number(pl_text("%.*s", (int)(slash - text), text), &index) ||
        !pl_parse_number(slash + 1, &count) || index < 0 || index >= count || count > PL_MAX_RANKS)
        refuse("--as-rank takes a rank's index on its host and the host's number of ranks, from "
               "0/4 to 3/4 for example, and not '%s'",
               text);
    options->local_index = (pl_rank)index;
    options->local_count = (pl_rank)count;
}

static _Noreturn void exit_after_printing(void)
{
    exit(fflush(stdout) ? 1 : 0);
}

static void parse_option(char ***word, struct options *options)
{
    const char *option = **word, *value;
    int64_t limit;
    if (is_flag(option, "h", "help")) {
        printf(help, program_invocation_short_name);
        exit_after_printing();
    } else if (is_flag(option, "V", "version")) {
        printf("%s (Plenum) %s\n", program_invocation_short_name, PACKAGE_VERSION);
        exit_after_printing();
    } else if (is_flag(option, "l", "label")) {
        options->job.label_output = true;
    } else if (!strcmp(name_of(option), "local")) {
        options->job.local = true;
    } else if (is_flag(option, "v", "verbose")) {
        options->job.verbose = true;
    } else if (is_flag(option, "t", "dry-run")) {
        options->job.dry_run = true;
    } else if ((value = value_of(word, "E"))) {
        const char *earlier = options->job.variables;
        options->job.variables = earlier ? pl_text("%s,%s", earlier, value) : value;
    } else if ((value = value_of(word, "hostfile")) || (value = value_of(word, "machinefile"))) {
        options->job.host_file = value;
    } else if ((value = value_of(word, "n")) || (value = value_of(word, "np"))) {
        options->job.size = parse_count(value, "ranks");
    } else if ((value = value_of(word, "N"))) {
        options->job.host_count = parse_count(value, "hosts");
    } else if ((value = value_of(word, "H")) || (value = value_of(word, "hosts")) ||
               (value = value_of(word, "host"))) {
        options->job.hosts = value;
    } else if ((value = value_of(word, "time-limit"))) {
        if (!pl_parse_duration(value, &limit))
            refuse("the time limit must be like 30, 30s, 5min or 1:30:00, and not '%s'", value);
        setenv("PLENUM_TIME_LIMIT", value, 1);
    } else if ((value = value_of(word, "bind-to"))) {
        options->job.binding = parse_binding(value);
    } else if ((value = value_of(word, "as-rank"))) {
        parse_local_rank(value, options);
    } else if ((value = value_of(word, "spawn"))) {
        options->spawn = value;
    } else if (!is_flag(option, "k", "k") && !value_of(word, "c") && !value_of(word, "spawner")) {
        refuse("there is no option %s", option);
    }
}

static struct options parse_options(char **word)
{
    struct options options = {0};
    for (; *word && **word == '-' && strcmp(*word, "--") != 0; word++)
        parse_option(&word, &options);
    options.job.command = word + (*word && **word == '-');
    if (options.local_count && (options.job.size || options.job.dry_run))
        refuse("--as-rank runs one rank of another launcher's job, so it goes without -n and -t");
    if (options.job.binding && binding_refusal)
        refuse("%s", binding_refusal);
    if (!options.job.size && !options.local_count)
        refuse("give the number of ranks with -n");
    if (!*options.job.command)
        refuse("give the program to run");
    if (options.job.host_count > options.job.size)
        refuse("%u hosts are too many for %u ranks", options.job.host_count, options.job.size);
    if (options.job.hosts && options.job.host_file)
        refuse("give -H or --hostfile, but not both");
    options.job.program_name = options.job.command[0];
    return options;
}

static void follow_gasnet(struct options *options)
{
    struct pl_handover *job = &options->job;
    const char *name = program_invocation_short_name, *spawn = options->spawn;
    if (!spawn && !strcmp(name, "amudprun"))
        spawn = pl_setting_text(&pl_settings[PL_GASNET_SPAWNFN]);
    if (spawn && pl_spawnfn_fault(spawn))
        refuse("-spawn or GASNET_SPAWNFN must be L, S or C, and not '%s'", spawn);
    char how = pl_spawnfn_letter(spawn ? spawn : "");

    job->as_gasnet = !strcmp(name, "amudprun") || pl_starts_with(name, "gasnetrun_");
    job->local |= how == 'L' || !strcmp(name, "gasnetrun_smp");
    job->needs_hosts = !job->local && how == 'S';
    job->custom = !job->local && how == 'C';
}

/* Wishes that cannot be met whatever the hosts are like get the status of a wrong command line. */
static void check_wishes(const struct pl_handover *job)
{
    if (job->binding && job->custom)
        refuse("--bind-to cannot know where GASNET_CSPAWN_CMD puts the ranks. Bind them in that "
               "command, as with --as-rank");
    if (!job->local && !job->needs_hosts)
        return;
    struct pl_launch_plan plan = pl_make_plan(job);
    if (job->local && (job->host_count > 1 || !pl_hosts_are_here(&plan.hosts, false)))
        refuse("the job cannot both stay on this host and use others");
    if (job->needs_hosts && !plan.source)
        refuse("starting by ssh needs the hosts in GASNET_SSH_SERVERS, as in 'node1 node2'");
}

static int explain_failure(const char *program, int error, char *text, size_t size)
{
    bool is_here = !access(program, F_OK), has_folder = strchr(program, '/');
    snprintf(text, size, "cannot run %.500s: %s%s", program, strerror(error),
             error != ENOENT || !is_here ? ""
             : has_folder                ? ". Its interpreter or loader is missing."
                                         : ". Write ./ before a program in this folder.");
    return error == ENOENT || error == ENOTDIR ? NOT_FOUND_STATUS : CANNOT_RUN_STATUS;
}

/* Other launchers would say it once for each rank. */
static void check_program(const char *program)
{
    struct stat file;
    if (!strchr(program, '/') || (!access(program, X_OK) && !stat(program, &file) &&
                                  (errno = EISDIR, !S_ISDIR(file.st_mode))))
        return;
    char text[1024];
    int status = explain_failure(program, errno, text, sizeof text);
    fprintf(stderr, "plenum: %s\n", text);
    exit(status);
}

/* Binds this process if that is asked for, and runs the program. Returns a failure's status. */
static int become_rank(const struct pl_handover *job, pl_rank index, pl_rank count, char *text,
                       size_t size)
{
    const char *processors = NULL;
    if (job->binding && !bind_rank(job->binding, index, count, &processors)) {
        snprintf(text, size, "cannot bind to processors %s of %s: %s. Leave out --bind-to.",
                 processors, pl_host_name(), strerror(errno));
        return 1;
    }
    if (processors && job->verbose)
        fprintf(stderr, "%s: local rank %u of %u on %s is bound to processors %s\n",
                program_invocation_short_name, index, count, pl_host_name(), processors);
    execvp(job->command[0], job->command);
    return explain_failure(job->command[0], errno, text, size);
}

static _Noreturn void run_as_rank(const struct options *options)
{
    char text[PL_NOTE_MAX_TEXT];
    if (options->job.binding)
        prepare_binding();
    int status =
        become_rank(&options->job, options->local_index, options->local_count, text, sizeof text);
    fprintf(stderr, "plenum: %s\n", text);
    exit(status);
}

/* Hosts may differ, so each rank is bound where it runs, by this program at the same path. */
static const char *binder_for(const struct pl_handover *job)
{
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", path))
        pl_fatal("cannot find plenum-run through /proc: %s. Leave out --bind-to.", strerror(errno));
    return pl_text("%s%s --bind-to %s", pl_quote(path), job->verbose ? " -v" : "",
                   binding_names[job->binding][0]);
}

static _Noreturn void run_here(const struct pl_handover *job)
{
    struct pl_socket_name name = pl_socket_new_name();
    pl_check_host_size(job->size);
    pl_need_descriptors(32, job->size);
    if (job->binding)
        prepare_binding();
    start_server(name.text, job->size);
    pl_rank rank = pl_fork_ranks(job->size, &name, job->label_output);
    set_rank_environment(rank);
    char text[PL_NOTE_MAX_TEXT];
    int status = become_rank(job, rank, job->size, text, sizeof text);

    /* The supervisor prints the first of these notes, and answers when it has read this one. */
    struct pl_note note = {PL_NOTE_END, PL_URGENT, .status = status,
                           .size = (uint32_t)strlen(text) + 1, .body = text};
    int fd = pl_socket_connect(&name, rank, &(pl_rank){0}), descriptor;
    if (fd >= 0 && pl_note_send(fd, &note, -1))
        pl_note_receive(fd, &note, NULL, &descriptor);
    _exit(status);
}

int main(int argc, char **argv)
{
    pl_open_standard_descriptors();
    struct options options = parse_options(argv + (argc > 0));
    if (options.local_count)
        run_as_rank(&options);
    follow_gasnet(&options);
    struct pl_handover *job = &options.job;
    check_wishes(job);
    pl_settings_check(NULL, false);
    const struct pl_launch_plan *plan = pl_prepare_launch(job);
    /* The ranks of another folder or of a custom command may find what is not here. */
    if (plan->way == PL_HERE || (!plan->folder && !job->custom))
        check_program(job->command[0]);
    if (plan->way == PL_HERE)
        run_here(job);
    if (job->binding)
        job->binder = binder_for(job);
    pl_follow_plan(job, plan);
}
