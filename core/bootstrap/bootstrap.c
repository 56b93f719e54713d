#include "bootstrap/backend.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "bootstrap/caller.h"
#include "job/job.h"
#include "job/socket.h"
#include "job/system.h"
#include "util/clock.h"
#include "util/fatal.h"
#include "util/futex.h"
#include "util/parse.h"

/* Those that say how to start, which a rank's children must not take for their own. */
static const char *const marked[] = {"PMIX_NAMESPACE", "PMI_FD",           "PMI_PORT",
                                     "PALS_APID",      "ALPS_APP_PE",      PL_FRONT_VARIABLE,
                                     "GASNET_SPAWNFN", "GASNET_PSHM_NODES"};

/* If a task of a step was killed, srun drops the output that is still on its way when the last one
 * exits. It acknowledges nothing, so a failing rank can only give its message a head start. */
#define SRUN_OUTPUT_TIME (500 * PL_MS)

static const struct pl_backend *backend;
static bool has_front;
static atomic_uint exchanging; /* finishing would pull the launcher from under that thread */
static uint64_t start_timeout;
static _Atomic pl_rank job_size;

/* Choosing. */

/* "NAME=value;", as PL_PARENT_JOB holds it. Returns false if the variable is not set. A socket's
 * number may come again under a new launcher, so its inode stands for it. */
static bool describe_variable(const char *name, char *text, size_t size)
{
    const char *value = getenv(name);
    struct stat file;
    if (!value || !value[strspn(value, " \t\r\n")])
        return false;
    if (strcmp(name, "PMI_FD") != 0)
        return snprintf(text, size, "%s=%.255s;", name, value) > 0;
    return !fstat((int)pl_number_in(name), &file) && S_ISSOCK(file.st_mode) &&
           snprintf(text, size, "%s=%ju;", name, (uintmax_t)file.st_ino) > 0;
}

/* The value, if it is set and is meant for this process. */
static const char *fresh(const char *name)
{
    const char *inherited = getenv(PL_PARENT_JOB);
    char text[320];
    return describe_variable(name, text, sizeof text) && !(inherited && strstr(inherited, text))
               ? getenv(name)
               : NULL;
}

void pl_bootstrap_mark_environment(void)
{
    char text[320 * PL_COUNT(marked)] = "";
    for (size_t i = 0; i < PL_COUNT(marked); i++)
        describe_variable(marked[i], text + strlen(text), sizeof text - strlen(text));
    if (*text)
        setenv(PL_PARENT_JOB, text, 1);
}

/* Launchers nest: mpirun and Hydra start their daemons with srun, whose variables reach the ranks.
 * So Slurm's own come last. A step of one task is a mere shell, in which jobs come and go. */
static const struct pl_backend *find_backend(void)
{
    const char *pmix = fresh("PMIX_NAMESPACE");
    bool has_pmi = fresh("PMI_FD") || fresh("PMI_PORT");
    if (fresh(PL_FRONT_VARIABLE) && pl_front_starts_ranks())
        return &pl_custom_spawner;
    if (pmix && !pl_starts_with(pmix, PL_SLURM_NAMESPACE))
        return &pl_pmix;
    if (has_pmi && !pl_is_slurms_pmi())
        return &pl_pmi1;
    if (pl_number_in("SLURM_STEP_NUM_TASKS") == 1 && !getenv("SLURM_HET_SIZE"))
        return NULL;
    if (pmix)
        return &pl_pmix;
    if ((has_pmi || fresh("PALS_APID") || fresh("ALPS_APP_PE")) && pl_pmi2_load())
        return &pl_pmi2;
    return has_pmi ? &pl_pmi1 : NULL; /* Slurm's PMI-2 server speaks both */
}

static enum pl_start choose(bool obeys_spawnfn, const struct pl_backend **found)
{
    *found = find_backend();
    if (*found == &pl_pmix && pl_starts_with(getenv("PMIX_NAMESPACE"), PL_SOCKET_PREFIX)) {
        *found = NULL; /* plenum-run names its job after its supervisor */
        return PL_BY_PARENT;
    }
    return *found                                     ? PL_BY_LAUNCHER
           : fresh("GASNET_PSHM_NODES")               ? PL_BY_PSHM_NODES
           : obeys_spawnfn && fresh("GASNET_SPAWNFN") ? PL_BY_SPAWNFN
                                                      : PL_ALONE;
}

/* Returns a variable that shows this to be one of several tasks, and how many there are at least.
 */
static const char *several_tasks(int64_t *count)
{
    static const struct {
        const char *name;
        int to_count;
    } signs[] = {{"SLURM_STEP_NUM_TASKS", 0}, {"PMI_SIZE", 0},      {"OMPI_COMM_WORLD_SIZE", 0},
                 {"MV2_COMM_WORLD_SIZE", 0},  {"FLUX_JOB_SIZE", 0}, {"PALS_LOCAL_SIZE", 0},
                 {"PALS_RANKID", 1},          {"ALPS_APP_PE", 1}};
    for (size_t i = 0; i < PL_COUNT(signs) && !getenv(PL_PARENT_JOB); i++)
        if ((*count = pl_number_in(signs[i].name) + signs[i].to_count) > 1)
            return signs[i].name;
    return NULL;
}

enum pl_start pl_bootstrap_choose(bool obeys_spawnfn)
{
    enum pl_start start = choose(obeys_spawnfn, &backend);
    has_front = fresh(PL_FRONT_VARIABLE);
    if (backend && getenv("SLURM_STEP_NUM_TASKS"))
        pl_early_failure_linger = SRUN_OUTPUT_TIME;

    /* Each task would run as a job of its own, and compute the wrong thing in silence. All of them
     * explain, since the launcher may kill the rest as soon as one has exited. */
    int64_t count;
    const char *sign = start == PL_ALONE ? several_tasks(&count) : NULL;
    if (sign && getenv("PMI_FD"))
        pl_fatal("this is one of %lld tasks (%s), but PMI_FD=%s is no socket here. Make the "
                 "wrapper or container around the program keep that descriptor open.",
                 (long long)count, sign, getenv("PMI_FD"));
    if (sign)
        pl_fatal("this is one of %lld tasks (%s) of a launcher without PMIx. Use srun --mpi=pmix "
                 "or --mpi=pmi2, mpirun or plenum-run; on a Cray, set PLENUM_PMI_LIBRARY.",
                 (long long)count, sign);
    return start;
}

void pl_describe_bootstrap(char *text, size_t size)
{
    static const char *const ways[] = {[PL_BY_PARENT] = "as a rank of plenum-run",
                                       [PL_BY_LAUNCHER] = "through the launcher's ",
                                       [PL_BY_PSHM_NODES] = "by forking GASNET_PSHM_NODES ranks",
                                       [PL_BY_SPAWNFN] =
                                           "by GASNET_SPAWNFN on udp, and otherwise as one rank",
                                       [PL_ALONE] = "as one rank"};
    const struct pl_backend *found;
    enum pl_start start = choose(true, &found);
    int64_t count;
    if (start == PL_ALONE && several_tasks(&count))
        snprintf(text, size, "not at all: this is one of several tasks of a launcher without PMI");
    else
        snprintf(text, size, "%s%s", ways[start], found ? found->name : "");
}

/* Talking to it. */

static _Noreturn void give_up(void)
{
    const char *limit = pl_setting_text(&pl_settings[PL_PLENUM_START_TIMEOUT]);
    if (!job_size)
        pl_fatal_once(
            "the launcher's %s has not answered within %s. Give each program a launch of its own.",
            backend->name, limit);
    pl_fatal_once("not all of the job's %u ranks have started within %s. Check that each runs a "
                  "Plenum program, or raise PLENUM_START_TIMEOUT.",
                  job_size, limit);
}

/* Not every launcher notices a process that exits, or hangs, before it has joined. */
static void *limit_start(void *unused)
{
    for (uint64_t now, deadline = pl_now_ns() + start_timeout; exchanging;) {
        if ((now = pl_now_ns()) >= deadline)
            give_up();
        struct timespec left = pl_timespec(deadline - now);
        pl_futex_wait(&exchanging, true, &left);
    }
    return unused;
}

static void end_exchanges(void)
{
    exchanging = false;
    pl_futex_wake(&exchanging, 1);
}

void pl_bootstrap_start(pl_rank *rank, pl_rank *size)
{
    start_timeout = (uint64_t)pl_setting_or_fallback(&pl_settings[PL_PLENUM_START_TIMEOUT]);
    exchanging = true;
    if (start_timeout)
        pl_job_start_thread(limit_start, NULL);
    backend->start(rank, size);
    job_size = *size;
    if (*size == 1)
        end_exchanges();
}

void pl_bootstrap_exchange(enum pl_round round, struct pl_blob mine)
{
    backend->exchange(round, mine);
    if (round == PL_ROUND_OF_PLAN)
        end_exchanges();
}

struct pl_blob pl_bootstrap_fetch(enum pl_round round, pl_rank rank)
{
    return backend->fetch(round, rank);
}

void pl_bootstrap_settle(bool houses_supervisor)
{
    if (backend && backend->settle)
        backend->settle(houses_supervisor);
    if (has_front && pl_job.rank == 0)
        pl_front_attend();
}

void pl_bootstrap_adopt_threads(void)
{
    if (backend && backend->adopt_threads)
        backend->adopt_threads();
}

void pl_bootstrap_finish(bool for_everyone)
{
    if (backend && backend->finish && !exchanging)
        backend->finish(for_everyone);
}

void pl_bootstrap_abort(int status)
{
    pl_front_report(status);
    if (backend && backend->abort)
        backend->abort(status);
}

bool pl_has_launcher(void)
{
    return backend;
}
