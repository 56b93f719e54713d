/* PMI-2, through the site's own library: Slurm's or Cray's. It is loaded at run time, since the
 * two differ in everything but their interface. */
#include "bootstrap/backend.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "bootstrap/store.h"
#include "job/settings.h"
#include "job/system.h"
#include "util/fatal.h"

enum { LONGEST_VALUE = 1024 }; /* PMI2_MAX_VALLEN */

static struct {
    int (*init)(int *spawned, int *size, int *rank, int *program);
    int (*initialized)(void);
    int (*job_id)(char *id, int size);
    int (*put)(const char *key, const char *value);
    int (*fence)(void);
    int (*get)(const char *job, int owner, const char *key, char *value, int room, int *length);
    int (*abort)(int whole_job, const char *message);
    int (*finalize)(void);
    char job[LONGEST_VALUE];
    atomic_bool is_ours; /* to finalize, and not MPI's */
} pmi;

#define FIND(member, name) (pmi.member = (__typeof__(pmi.member))dlsym(library, "PMI2_" name))

static bool load(const char *file, int flags)
{
    void *library = dlopen(file, RTLD_NOW | flags);
    return library && FIND(init, "Init") && FIND(initialized, "Initialized") &&
           FIND(job_id, "Job_GetId") && FIND(put, "KVS_Put") && FIND(fence, "KVS_Fence") &&
           FIND(get, "KVS_Get") && FIND(abort, "Abort") && FIND(finalize, "Finalize");
}

bool pl_pmi2_load(void)
{
    static const char *const crays[] = {
        "/opt/cray/pe/lib64/libpmi2.so.0", "/opt/cray/pe/lib64/libpmi.so.0",
        "/opt/cray/pe/pmi/default/lib/libpmi2.so.0", "/opt/cray/pe/pmi/default/lib64/libpmi.so.0"};
    if (*pl_setting_text(&pl_settings[PL_PLENUM_PMI_LIBRARY]))
        return true; /* a name that does not load is an error, which start explains */
    bool has_socket = getenv("PMI_FD"), found = false;
    for (size_t i = 0; i < PL_COUNT(crays) && !found && !has_socket; i++)
        found = load(crays[i], 0);
    /* An MPI that has not brought the library along will speak PMI-1 on the same socket. */
    found = found || load("libpmi2.so.0", has_socket && pl_has_mpi() ? RTLD_NOLOAD : 0);
    dlerror();
    return found;
}

static void check(int error, const char *what)
{
    if (error)
        pl_fatal("cannot %s through the launcher's PMI-2: error %d. See the launcher's output.",
                 what, error);
}

static void start(pl_rank *rank, pl_rank *size)
{
    const char *named = pl_setting_text(&pl_settings[PL_PLENUM_PMI_LIBRARY]);
    if (*named && !load(named, 0))
        pl_fatal("PLENUM_PMI_LIBRARY='%s' is no PMI-2 library: %s. Name the site's libpmi2.so.",
                 named, dlerror());

    int spawned, program, count = (int)pl_number_in("PMI_SIZE"),
                          own = (int)pl_number_in("PMI_RANK");
    pmi.is_ours = !pmi.initialized();
    if (pmi.is_ours || !count) {
        sigset_t mask = pl_block_signals();
        check(pmi.init(&spawned, &count, &own, &program), "join the job");
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
    }
    /* Without its own launcher, Slurm's library makes a job of one. */
    if (count == 1 && (pl_number_in("SLURM_STEP_NUM_TASKS") > 1 || pl_bootstrap_announced_rank() ||
                       pl_number_in("PALS_LOCAL_SIZE") > 1))
        pl_fatal(
            "this is one of several tasks, but the PMI-2 library does not know their launcher. "
            "Set PLENUM_PMI_LIBRARY to the launcher's own.");
    if (getenv("PMI_FD"))
        fcntl((int)pl_number_in("PMI_FD"), F_SETFD, FD_CLOEXEC);
    if (count > 1)
        check(pmi.job_id(pmi.job, sizeof pmi.job), "learn the job's name");
    *rank = (pl_rank)own;
    *size = (pl_rank)count;
}

static void put(const char *key, const char *value)
{
    check(pmi.put(key, value), "publish an address");
}

static void get(const char *key, pl_rank owner, char value[PL_STORE_MAX_VALUE])
{
    check(pmi.get(pmi.job, (int)owner, key, value, PL_STORE_MAX_VALUE, &(int){0}),
          "fetch another rank's address");
}

static const struct pl_store store = {LONGEST_VALUE, put, get};

static void exchange(enum pl_round round, struct pl_blob mine)
{
    pl_store_put(&store, round, mine);
    check(pmi.fence(), "wait for the other ranks");
}

static struct pl_blob fetch(enum pl_round round, pl_rank rank)
{
    return pl_store_get(&store, round, rank);
}

static void finish(bool for_everyone)
{
    if ((atomic_exchange(&pmi.is_ours, false) || for_everyone) && pmi.initialized())
        pmi.finalize();
}

static void abort_job(int status)
{
    (void)status;
    if (pmi.initialized())
        pmi.abort(true, PL_ABORT_MESSAGE);
}

const struct pl_backend pl_pmi2 = {.name = "PMI-2",
                                   .start = start,
                                   .exchange = exchange,
                                   .fetch = fetch,
                                   .finish = finish,
                                   .abort = abort_job};
