#include "job/launch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job/fatal.h"
#include "launch/handover.h"
#include "job/parent.h"
#include "job/pmix_client.h"
#include "job/system.h"
#include "job/watch.h"
#include "util/parse.h"

/* Variables get left exported, so the first of these that is set decides. */
enum form { BY_PMIX, BY_PSHM_NODES, BY_SPAWNFN, ALONE };
static const char *const form_variables[] = {"PMIX_NAMESPACE", "GASNET_PSHM_NODES",
                                             "GASNET_SPAWNFN"};

enum { BOARD_BYTES_PER_RANK = 4096 };

/* Forked ranks gather through memory that they have all inherited. */
static struct board {
    pthread_barrier_t barrier;
    char data[];
} * board;

static void gather_alone(const void *mine, size_t size, void *all)
{
    if (size)
        memmove(all, mine, size);
}

static void gather_on_board(const void *mine, size_t size, void *all)
{
    size_t done = 0;
    do {
        size_t part = PL_MIN(size - done, BOARD_BYTES_PER_RANK);
        if (part)
            memcpy(board->data + pl_job.rank * part, (const char *)mine + done, part);
        pthread_barrier_wait(&board->barrier);
        for (pl_rank rank = 0; part && rank < pl_job.size; rank++)
            memcpy((char *)all + rank * size + done, board->data + rank * part, part);
        pthread_barrier_wait(&board->barrier);
        done += part;
    } while (done < size);
}

static struct pl_origin by_forking(int64_t size, const struct pl_job_hooks *hooks)
{
    if (size == 1)
        return (struct pl_origin){.size = 1, .allgather = gather_alone};
    pl_check_host_size(size);
    pl_settings_check(hooks->conduit_settings, false);

    board = mmap(NULL, sizeof *board + (size_t)size * BOARD_BYTES_PER_RANK, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        pl_fatal("cannot map memory for starting the ranks: %s", strerror(errno));
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->barrier, &shared, (unsigned)size);

    struct pl_watch watch = {.supervisor = pl_socket_new_name(), .hooks = hooks};
    watch.rank = pl_fork_ranks((pl_rank)size, &watch.supervisor, false);
    pl_watch_start(&watch);
    return (struct pl_origin){watch.rank, (pl_rank)size, gather_on_board, .has_parent = true};
}

static int64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number = 0;
    return text && pl_parse_number(text, &number) ? number : 0;
}

static struct pl_origin by_pmix(const struct pl_job_hooks *hooks)
{
    struct pl_origin origin = {.allgather = pl_pmix_allgather, .has_pmix = true};

    /* plenum-run names its job after its supervisor. */
    const char *name = getenv("PMIX_NAMESPACE");
    origin.has_parent = name && !strncmp(name, PL_SOCKET_PREFIX, strlen(PL_SOCKET_PREFIX));
    if (origin.has_parent) {
        struct pl_watch watch = {.rank = (pl_rank)number_in("PMIX_RANK"), .hooks = hooks};
        snprintf(watch.supervisor.text, sizeof watch.supervisor.text, "%s", name);
        pl_watch_start(&watch);
    }
    pl_pmix_start(&origin.rank, &origin.size);
    return origin;
}

static char **read_command_line(void)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        pl_fatal("cannot read the command line from /proc: %s. Use amudprun.", strerror(errno));
    char **words = NULL;
    for (size_t count = 0, room = 0;; count++) {
        words = pl_realloc(words, (count + 1) * sizeof *words);
        words[count] = NULL;
        if (getdelim(&words[count], &room, '\0', file) < 0) {
            free(words[count]);
            words[count] = NULL;
            fclose(file);
            return words;
        }
    }
}

/* "./program N arguments". Returns N if the ranks are to be forked. */
static int64_t consume_rank_count(int *argc, char ***argv)
{
    const struct pl_setting *setting = &pl_settings[PL_GASNET_SPAWNFN];
    char how = 0, extra;
    if (sscanf(pl_setting_text(setting), " %c %c", &how, &extra) != 1 || !strchr("LlSs", how))
        pl_setting_refuse(setting, "L to start the ranks here, or S for GASNET_SSH_SERVERS");
    bool local = how == 'L' || how == 'l', has_arguments = argc && argv && *argc > 0 && *argv;

    char **words = has_arguments ? *argv : read_command_line();
    const char *first = (has_arguments ? *argc > 1 : words[0] && words[1]) ? words[1] : "";
    int64_t size;
    if (!pl_parse_number(first, &size) || size < 1 || size > PL_MAX_RANKS)
        pl_fatal("GASNET_SPAWNFN is set, so the first argument must be the number of ranks, from 1 "
                 "to %d, and not '%.200s'. To run one rank, unset GASNET_SPAWNFN.",
                 PL_MAX_RANKS, first);
    if (has_arguments) {
        memmove(words + 1, words + 2, (size_t)(*argc - 2) * sizeof *words);
        words[--*argc] = NULL;
        if (local)
            return size;
    } else {
        words[1] = words[0];
        words++;
    }

    /* Only starting again takes the argument from a client that has not passed its own. */
    char *program = realpath("/proc/self/exe", NULL), count[16];
    if (!program)
        pl_fatal("cannot find this program through /proc: %s. Use amudprun.", strerror(errno));
    if (local) {
        snprintf(count, sizeof count, "%d", (int)size);
        setenv("GASNET_PSHM_NODES", count, 1);
        fflush(NULL);
        execv(program, words);
        pl_fatal("cannot run %s: %s", program, strerror(errno));
    }
    const char *hosts = pl_setting_text(&pl_settings[PL_GASNET_SSH_SERVERS]);
    if (!*hosts)
        pl_fatal("GASNET_SPAWNFN=S needs the hosts in GASNET_SSH_SERVERS, as in 'node1 node2'.");
    words[0] = program;
    pl_hand_over(&(struct pl_handover){.size = (pl_rank)size, .hosts = hosts, .command = words});
}

/* Each task would run as a job of its own, and compute the wrong thing in silence. */
static void refuse_other_launchers(void)
{
    static const struct {
        const char *size, *rank;
    } launchers[] = {{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
                     {"PMI_SIZE", "PMI_RANK"},
                     {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"}};
    for (size_t i = 0; i < PL_COUNT(launchers); i++) {
        if (number_in(launchers[i].size) <= 1)
            continue;
        if (number_in(launchers[i].rank) == 0)
            pl_fatal("this is one of %s tasks (%s) of a launcher without PMIx. Use srun "
                     "--mpi=pmix, Open MPI's mpirun or plenum-run.",
                     getenv(launchers[i].size), launchers[i].size);
        pl_nap(PL_SECOND); /* or the launcher would kill the task that explains */
        pl_job_exit(1);
    }
}

/* "NAME=value;", as PL_PARENT_JOB holds it. Returns false if the variable is not set. */
static bool describe_form(enum form form, char *text, size_t size)
{
    const char *value = getenv(form_variables[form]);
    if (!value || !value[strspn(value, " \t\r\n")])
        return false;
    snprintf(text, size, "%s=%.255s;", form_variables[form], value);
    return true;
}

static enum form choose_form(const struct pl_job_hooks *hooks)
{
    const char *inherited = getenv(PL_PARENT_JOB);
    char text[320];
    for (enum form form = 0; form < ALONE; form++)
        if (describe_form(form, text, sizeof text) && !(inherited && strstr(inherited, text)) &&
            (form != BY_SPAWNFN || !strcmp(hooks->conduit_name, "udp")))
            return form;
    if (!inherited)
        refuse_other_launchers();
    return ALONE;
}

static void mark_environment(void)
{
    char text[1024] = "";
    for (enum form form = 0; form < ALONE; form++)
        describe_form(form, text + strlen(text), sizeof text - strlen(text));
    if (*text)
        setenv(PL_PARENT_JOB, text, 1);
}

struct pl_origin pl_launch(int *argc, char ***argv, const struct pl_job_hooks *hooks)
{
    enum form form = choose_form(hooks);
    int64_t size = form == BY_PSHM_NODES ? pl_setting_value(&pl_settings[PL_GASNET_PSHM_NODES])
                   : form == BY_SPAWNFN  ? consume_rank_count(argc, argv)
                                         : 1;
    mark_environment();
    return form == BY_PMIX ? by_pmix(hooks) : by_forking(size, hooks);
}
