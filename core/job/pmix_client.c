#include "job/pmix_client.h"

#include <dirent.h>
#include <fcntl.h>
#include <pmix.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job/fatal.h"
#include "job/system.h"
#include "job/watch.h"

/* An end is published, and each supervisor keeps a look-up waiting for it. An event would be more
 * direct, but one that leaves its host deadlocks Open MPI 4.1's daemons on PMIx 4.2. A key holds
 * one value, so each kind of news has its own. */
enum news { ENDED, FAILED, URGENT, KINDS_OF_NEWS };

static struct {
    pmix_proc_t self;
    pl_rank size;
    unsigned round;
    sem_t fenced;
    pmix_status_t fence_status;
    pmix_proc_t *supervisors;
    size_t supervisor_count;
    atomic_bool usable;
    atomic_bool gathering; /* finalizing would pull the library from under that thread */
} pmix;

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
    DIR *folder = opendir("/proc/self/fd");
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

/* PMIx's thread inherits the signal mask, and its socket lacks close-on-exec. */
static pmix_status_t init_tidily(void)
{
    struct inheritable before, after;
    bool complete = list_inheritable(&before);
    sigset_t mask = pl_block_signals();
    pmix_status_t status = PMIx_Init(&pmix.self, NULL, 0);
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

static void release_value(pmix_value_t *value)
{
    if (value->type == PMIX_BYTE_OBJECT)
        free(value->data.bo.bytes);
    free(value);
}

void pl_pmix_start(pl_rank *rank, pl_rank *size)
{
    pmix_status_t status = init_tidily();
    if (status != PMIX_SUCCESS)
        pl_fatal("PMIX_NAMESPACE is set, but the launcher's PMIx server does not answer (%s). "
                 "Start the program with plenum-run, mpirun or srun --mpi=pmix; to run it alone, "
                 "unset PMIX_NAMESPACE.",
                 PMIx_Error_string(status));

    pmix_proc_t job = process(PMIX_RANK_WILDCARD);
    pmix_value_t *value;
    check(PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &value), "learn the job's size");
    *size = pmix.size = value->data.uint32;
    *rank = pmix.self.rank;
    release_value(value);
    sem_init(&pmix.fenced, 0, 0);
    pmix.usable = true;
}

static void on_fenced(pmix_status_t status, void *unused)
{
    (void)unused;
    pmix.fence_status = status;
    sem_post(&pmix.fenced);
}

/* Not every launcher notices a process that exits, or hangs, before it has joined. */
static void await_fence(void)
{
    const struct pl_setting *setting = &pl_settings[PL_PLENUM_START_TIMEOUT];
    uint64_t timeout = (uint64_t)pl_setting_or_fallback(setting);
    uint64_t deadline = timeout ? pl_now_ns() + timeout : PL_NEVER;
    for (;;) {
        struct timespec soon;
        clock_gettime(CLOCK_REALTIME, &soon);
        soon.tv_sec++;
        if (!sem_timedwait(&pmix.fenced, &soon))
            return;
        if (pl_now_ns() >= deadline)
            pl_fatal_once("not all of the job's %u ranks have started within %s. Check that each "
                          "runs a Plenum program, or raise PLENUM_START_TIMEOUT.",
                          pmix.size, pl_setting_text(setting));
    }
}

static void fence(bool collect)
{
    static pmix_info_t info;
    static pmix_proc_t job;
    job = process(PMIX_RANK_WILDCARD);
    PMIx_Info_load(&info, PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
    pmix_status_t status = PMIx_Fence_nb(&job, 1, &info, 1, on_fenced, NULL);
    if (status == PMIX_SUCCESS) {
        await_fence();
        status = pmix.fence_status;
    }
    if (status != PMIX_OPERATION_SUCCEEDED && status != PMIX_SUCCESS) {
        pl_nap(PL_QUIT_TIME); /* the cause is usually a death, which its supervisor names */
        check(status, "wait for the other ranks");
    }
}

/* Ranks 0 to givers - 1 each give that many bytes, which every rank with a place for them gets. */
static void gather_from(pl_rank givers, const void *mine, size_t size, void *all)
{
    /* A key is never used twice, or a fast rank would overwrite what a slow one has yet to read. */
    pmix_key_t key;
    snprintf(key, sizeof key, "plenum.%u", pmix.round++);
    if (pmix.self.rank < givers) {
        pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)mine, size}};
        check(PMIx_Put(PMIX_GLOBAL, key, &value), "publish an address");
        check(PMIx_Commit(), "publish an address");
    }
    fence(true);
    for (pl_rank rank = 0; all && rank < givers; rank++) {
        pmix_proc_t other = process(rank);
        pmix_value_t *value;
        pmix_status_t status = PMIx_Get(&other, key, NULL, 0, &value);
        if (status != PMIX_SUCCESS)
            pl_nap(PL_QUIT_TIME);
        check(status, "fetch another rank's address");
        if (value->type != PMIX_BYTE_OBJECT || value->data.bo.size != size)
            pl_fatal_once("rank %u uses another conduit or another version of Plenum than rank %u. "
                          "Link every program of a job with the same library.",
                          rank, pmix.self.rank);
        memcpy((char *)all + rank * size, value->data.bo.bytes, size);
        release_value(value);
    }
}

/* Each PMIx_Get can be a round trip to the server. So in all but small jobs, rank 0 alone gets
 * everyone's part, and passes the whole on. */
void pl_pmix_allgather(const void *mine, size_t size, void *all)
{
    enum { SMALL_JOB = 4 };
    pmix.gathering = true;
    if (!size) {
        fence(false);
    } else if (pmix.size <= SMALL_JOB) {
        gather_from(pmix.size, mine, size, all);
    } else {
        gather_from(pmix.size, mine, size, pmix.self.rank == 0 ? all : NULL);
        gather_from(1, all, size * pmix.size, pmix.self.rank == 0 ? NULL : all);
    }
    pmix.gathering = false;
}

static void on_lost(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                    pmix_info_t info[], size_t info_count, pmix_info_t results[],
                    size_t result_count, pmix_event_notification_cbfunc_fn_t done, void *context)
{
    (void)handler, (void)code, (void)source, (void)info, (void)info_count;
    (void)results, (void)result_count;
    pmix.usable = false;
    pl_watch_tell(&(struct pl_note){.kind = PL_NOTE_END,
                                    .status = 1,
                                    .urgent = true,
                                    .text = "ending the job, since its launcher is gone"},
                  -1);
    if (done)
        done(PMIX_SUCCESS, NULL, 0, NULL, NULL, context);
}

/* Jobs that share a launcher share its store. */
static void name_news(pmix_key_t key, enum news news)
{
    snprintf(key, sizeof(pmix_key_t), "plenum.end.%d.%s", news, pmix.self.nspace);
}

/* Where the launcher has no store, this reports an error, and abort_job ends the other hosts. */
static void on_news(pmix_status_t status, pmix_pdata_t found[], size_t count, void *news)
{
    if (status == PMIX_SUCCESS && count > 0)
        pl_watch_tell(&(struct pl_note){.kind = PL_NOTE_END_ELSEWHERE,
                                        .status = found->value.data.integer,
                                        .urgent = (uintptr_t)news == URGENT},
                      -1);
}

static void await_news(enum news news)
{
    static pmix_info_t info[KINDS_OF_NEWS][2];
    static pmix_key_t key[KINDS_OF_NEWS];
    static char *keys[KINDS_OF_NEWS][2];
    name_news(keys[news][0] = key[news], news);
    PMIx_Info_load(&info[news][0], PMIX_WAIT, &(bool){true}, PMIX_BOOL);
    PMIx_Info_load(&info[news][1], PMIX_TIMEOUT, &(int){INT32_MAX / 2}, PMIX_INT);
    PMIx_Lookup_nb(keys[news], info[news], 2, on_news, (void *)(uintptr_t)news);
}

void pl_pmix_listen(void)
{
    pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
    PMIx_Register_event_handler(&lost, 1, NULL, 0, on_lost, NULL, NULL);
    for (enum news news = ENDED; pmix.supervisor_count && news < KINDS_OF_NEWS; news++)
        await_news(news);
}

static void on_announced(pmix_status_t status, void *info)
{
    (void)status;
    free(info);
}

void pl_pmix_announce(int status, bool urgent)
{
    pmix_info_t *info = pmix.usable ? calloc(1, sizeof *info) : NULL;
    if (!info)
        return;
    pmix_key_t key;
    name_news(key, urgent ? URGENT : status ? FAILED : ENDED);
    PMIx_Info_load(info, key, &status, PMIX_INT);
    if (PMIx_Publish_nb(info, 1, on_announced, info) != PMIX_SUCCESS)
        free(info);
}

static void on_met(pmix_status_t status, void *unused)
{
    (void)unused;
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        pl_watch_tell(&(struct pl_note){.kind = PL_NOTE_HOSTS_MET}, -1);
    else
        pl_watch_tell(&(struct pl_note){.kind = PL_NOTE_END,
                                        .status = 1,
                                        .urgent = true,
                                        .text = "ending the job, since a host has left it"},
                      -1);
}

static void meet(void)
{
    pmix_status_t status = PMIX_OPERATION_SUCCEEDED;
    if (pmix.usable)
        status = PMIx_Fence_nb(pmix.supervisors, pmix.supervisor_count, NULL, 0, on_met, NULL);
    if (status != PMIX_SUCCESS)
        on_met(status, NULL);
}

static void abort_job(int status)
{
    if (pmix.usable)
        PMIx_Abort(status, "plenum: not every host has heard that the job is over", NULL, 0);
}

const struct pl_other_hosts *pl_pmix_other_hosts(const pl_rank *ranks, pl_rank count)
{
    static const struct pl_other_hosts other_hosts = {pl_pmix_announce, meet, abort_job};
    pmix.supervisors = pl_calloc(count, sizeof *pmix.supervisors);
    pmix.supervisor_count = count;
    for (pl_rank i = 0; i < count; i++)
        pmix.supervisors[i] = process(ranks[i]);
    return &other_hosts;
}

void pl_pmix_finalize(bool for_everyone)
{
    if (!atomic_exchange(&pmix.usable, false) || pmix.gathering)
        return;
    while (PMIx_Finalize(NULL, 0) == PMIX_SUCCESS && for_everyone && PMIx_Initialized()) {
    }
}
