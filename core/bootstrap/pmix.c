/* PMIx, for Open MPI's launchers and Slurm. */
#include "bootstrap/backend.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/pmix_compat.h"
#include "job/rank.h"
#include "job/system.h"
#include "job/threads.h"
#include "util/clock.h"
#include "util/fatal.h"

/* PMIx leaks a little, which LeakSanitizer must not hold against a client. */
void __lsan_disable(void) __attribute__((weak));
void __lsan_enable(void) __attribute__((weak));

static struct {
    pmix_proc_t self;
    atomic_bool usable;
    atomic_bool is_adopting; /* which finishing must not cut into */
    bool has_left;           /* while the job runs */
} pmix;

static void ignore_leaks(bool ignore)
{
    if (__lsan_disable && __lsan_enable)
        (ignore ? __lsan_disable : __lsan_enable)();
}

static void check(pmix_status_t status, const char *what)
{
    if (status != PMIX_SUCCESS)
        pl_fatal("cannot %s through the launcher's PMIx: %s", what, PMIx_Error_string(status));
}

/* Descriptors that are inherited across exec. */
struct inheritable {
    int fds[256];
    size_t count;
};

static bool list_inheritable(struct inheritable *list)
{
    DIR *folder = opendir("/proc/thread-self/fd");
    list->count = 0;
    if (!folder)
        return false;
    for (struct dirent *entry; list->count < PL_COUNT(list->fds) && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > 2 && fcntl(fd, F_GETFD) == 0)
            list->fds[list->count++] = fd;
    }
    closedir(folder);
    return list->count < PL_COUNT(list->fds);
}

/* PMIx's thread inherits the signal mask, and its socket lacks close-on-exec. It crashes for a user
 * with neither a passwd entry nor HOME. */
static pmix_status_t init_tidily(void)
{
    struct inheritable before, after;
    bool complete = list_inheritable(&before), is_homeless = !getenv("HOME");
    sigset_t mask = pl_block_signals();
    if (is_homeless)
        setenv("HOME", "/", 1);
    ignore_leaks(true);
    pmix_status_t status = PMIx_Init(&pmix.self, NULL, 0);
    ignore_leaks(false);
    if (is_homeless)
        unsetenv("HOME");
    pthread_sigmask(SIG_SETMASK, &mask, NULL);

    list_inheritable(&after);
    for (size_t i = 0; complete && i < after.count; i++) {
        bool is_new = true;
        for (size_t j = 0; j < before.count; j++)
            is_new &= before.fds[j] != after.fds[i];
        if (is_new)
            fcntl(after.fds[i], F_SETFD, FD_CLOEXEC);
    }
    return status;
}

static pmix_proc_t process(pmix_rank_t rank)
{
    pmix_proc_t other = pmix.self;
    other.rank = rank;
    return other;
}

static pmix_value_t get(pmix_rank_t rank, const char *name, const char *what)
{
    pmix_proc_t owner = process(rank);
    pmix_key_t key;
    pmix_value_t *found;
    snprintf(key, sizeof key, "%s", name);
    ignore_leaks(true);
    check(PMIx_Get(&owner, key, NULL, 0, &found), what);
    ignore_leaks(false);
    pmix_value_t value = *found;
    free(found);
    return value;
}

static bool is_in_user_namespace(void)
{
    char map[256];
    return pl_read_file("/proc/self/uid_map", map, sizeof map) && !strstr(map, " 4294967295");
}

static void start(pl_rank *rank, pl_rank *size)
{
    pmix_status_t status = init_tidily();
    if (status != PMIX_SUCCESS)
        pl_fatal("PMIX_NAMESPACE is set, but the launcher's PMIx server does not answer (%s). %s",
                 PMIx_Error_string(status),
                 is_in_user_namespace()
                     ? "In a container it needs the launcher's own user id and network: keep both, "
                       "or use PMI (srun --mpi=pmi2, Hydra)."
                     : "Start the program with plenum-run, mpirun or srun --mpi=pmix; to run it "
                       "alone, unset PMIX_NAMESPACE.");
    *size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, "learn the job's size").data.uint32;
    *rank = pmix.self.rank;
    pmix.usable = true;
}

static const pmix_key_t keys[] = {
    [PL_ROUND_OF_INFO] = "plenum.card", [PL_ROUND_OF_PLAN] = "plenum.plan"};

/* Under Slurm, only a fence of the whole job that collects data is a true one. */
static void exchange(enum pl_round round, struct pl_blob mine)
{
    pmix_proc_t job = process(PMIX_RANK_WILDCARD);
    pmix_info_t collect = {.flags = 0};
    pl_pmix_load(&collect, PMIX_COLLECT_DATA, &(bool){true}, PMIX_BOOL);
    ignore_leaks(true);
    if (mine.size) {
        pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {mine.data, mine.size}};
        check(PMIx_Put(PMIX_GLOBAL, keys[round], &value), "publish an address");
        check(PMIx_Commit(), "publish an address");
    }
    check(PMIx_Fence(&job, 1, &collect, 1), "wait for the other ranks");
    ignore_leaks(false);
}

static struct pl_blob fetch(enum pl_round round, pl_rank rank)
{
    char what[100];
    snprintf(what, sizeof what, "hear from rank %u, which must run the same Plenum,", rank);
    pmix_value_t value = get(rank, keys[round], what);
    check(value.type == PMIX_BYTE_OBJECT ? PMIX_SUCCESS : PMIX_ERR_BAD_PARAM, what);
    return (struct pl_blob){value.data.bo.bytes, value.data.bo.size};
}

static void on_lost(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                    pmix_info_t info[], size_t info_count, pmix_info_t results[],
                    size_t result_count, pmix_event_notification_cbfunc_fn_t done, void *context)
{
    (void)handler, (void)code, (void)source, (void)info, (void)info_count;
    (void)results, (void)result_count;
    if (atomic_exchange(&pmix.usable, false))
        pl_watch_lose_launcher();
    if (done)
        done(PMIX_SUCCESS, NULL, 0, NULL, NULL, context);
}

static void adopt_caller(pmix_status_t status, pmix_value_t *value, void *context)
{
    (void)status, (void)value, (void)context;
    pl_adopt_thread();
}

/* Callbacks run in PMIx's thread, which MPI may have started before us. */
static void adopt_threads(void)
{
    static pmix_proc_t job;
    static const pmix_key_t key = PMIX_JOB_SIZE;
    job = process(PMIX_RANK_WILDCARD);
    pmix.is_adopting = true;
    pmix_status_t status =
        pmix.usable ? PMIx_Get_nb(&job, key, NULL, 0, adopt_caller, NULL) : PMIX_SUCCESS;
    pmix.is_adopting = false;
    check(status, "prepare for the end of the last thread");
}

static void finish(bool for_everyone)
{
    if (!atomic_exchange(&pmix.usable, false))
        return;
    while (pmix.is_adopting)
        pl_nap(PL_MS);
    while (PMIx_Finalize(NULL, 0) == PMIX_SUCCESS && for_everyone && PMIx_Initialized()) {
    }
}

static void watch_launcher(void)
{
    static pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
    /* Without a callback it blocks, and returns the handler's number or a negative error. */
    pmix_status_t result = PMIx_Register_event_handler(&lost, 1, NULL, 0, on_lost, NULL, NULL);
    if (result < 0)
        pl_warn("the launcher's PMIx will not report its own end (%s), so ranks may outlive it.",
                PMIx_Error_string(result));
}

/* Slurm kills a step when a client dies, before any rank can flush or explain, and it ends the
 * ranks of a lost srun by itself. mpirun does neither. */
static void settle(bool houses_supervisor)
{
    pmix.has_left =
        !strncmp(pmix.self.nspace, PL_SLURM_NAMESPACE, strlen(PL_SLURM_NAMESPACE)) && !pl_has_mpi();
    if (pmix.has_left)
        finish(false);
    else if (houses_supervisor)
        watch_launcher();
}

static void abort_job(int status)
{
    if (pmix.usable || (pmix.has_left && PMIx_Init(&pmix.self, NULL, 0) == PMIX_SUCCESS))
        PMIx_Abort(status, PL_ABORT_MESSAGE, NULL, 0);
}

const struct pl_backend pl_pmix = {.name = "PMIx",
                                   .start = start,
                                   .exchange = exchange,
                                   .fetch = fetch,
                                   .settle = settle,
                                   .adopt_threads = adopt_threads,
                                   .finish = finish,
                                   .abort = abort_job};
