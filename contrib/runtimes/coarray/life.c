/* How an image starts and ends. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "collective.h"
#include "compiler.h"
#include "huddle.h"
#include "random.h"
#include "segment.h"
#include "stopped.h"
#include "sync.h"

/* libgfortran's own STOP and ERROR STOP, which print what users expect and call exit. */
_Noreturn void _gfortran_stop_numeric(int code, bool quiet);
_Noreturn void _gfortran_stop_string(const char *text, size_t length, bool quiet);
_Noreturn void _gfortran_error_stop_numeric(int code, bool quiet);
_Noreturn void _gfortran_error_stop_string(const char *text, size_t length, bool quiet);
void _gfortran_flush_i4(const int32_t *unit);

static enum { UNSAID, STOPS, STOPS_ALL } ending;
static pid_t image_process;

static atomic_bool has_flushed_standard_units;

static void *flush_units(void *unused)
{
    enum { OUTPUT = 6, ERRORS = 0 };
    _gfortran_flush_i4(&(int32_t){OUTPUT});
    _gfortran_flush_i4(&(int32_t){ERRORS});
    has_flushed_standard_units = true;
    _gfortran_flush_i4(NULL);
    return unused;
}

/* Another image may yet end the job in haste. A STOP within an I/O statement holds that unit's
 * lock for ever, so another thread tries. Returns whether Plenum's own flush can succeed. */
static bool try_to_flush(void)
{
    enum { SECONDS = 3 };
    pthread_t thread;
    if (pthread_create(&thread, NULL, flush_units, NULL))
        return true;
    pthread_timedjoin_np(thread, NULL, &(struct timespec){.tv_sec = time(NULL) + SECONDS});
    return has_flushed_standard_units;
}

/* It runs before Plenum's own handler, for which any status but 0 ends the job at once. An exit
 * without STOP comes from a run-time error, from EXIT or from C. */
static void on_process_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != image_process)
        return;
    if (ending == STOPS || (ending == UNSAID && !status)) {
        bool can_exit = try_to_flush();
        caf_stop_and_serve();
        if (!can_exit)
            gasnet_exit(status);
    } else if (!status && caf_job.size > 1) {
        gasnet_exit(0);
    }
}

void caf_start(int *argc, char ***argv)
{
    if (image_process)
        return;
    caf_job_start(argc, argv);
    image_process = getpid();
    caf_segment_start();
    caf_huddles_start();
    caf_teams_start();
    caf_sync_start();
    caf_locks_start();
    caf_calls_start();
    caf_stopped_start();
    caf_random_start(); /* also the barrier after which calls may come */
    if (on_exit(on_process_exit, NULL))
        caf_fatal("there is no memory for an exit handler. See ulimit -v.");
}

void CAF_ENTRY(init)(int *argc, char ***argv)
{
    caf_start(argc, argv);
    caf_check_compiler();
    /* Now every image has given its static coarrays their initial values. */
    caf_barrier(caf_current, "the program's start", &(struct caf_status){0});
}

void __real__gfortran_set_options(int count, const int *options);

/* libgfortran would print a backtrace for SIGQUIT, which is how Plenum tells a rank that handles it
 * to leave a failed job. Each image's would bury the cause. */
__attribute__((visibility("default"))) void __wrap__gfortran_set_options(int count,
                                                                         const int *options)
{
    struct sigaction before;
    pli_lock_sigquit();
    sigaction(SIGQUIT, NULL, &before);
    __real__gfortran_set_options(count, options);
    sigaction(SIGQUIT, &before, NULL);
    pli_unlock_sigquit();
}

/* The return from main does the rest. */
void CAF_ENTRY(finalize)(void) {}

void CAF_ENTRY(stop_numeric)(int code, bool quiet)
{
    ending = STOPS;
    _gfortran_stop_numeric(code, quiet);
}

void CAF_ENTRY(stop_str)(const char *text, size_t length, bool quiet)
{
    ending = STOPS;
    _gfortran_stop_string(text, length, quiet);
}

void CAF_ENTRY(error_stop)(int code, bool quiet)
{
    ending = STOPS_ALL;
    _gfortran_error_stop_numeric(code, quiet);
}

void CAF_ENTRY(error_stop_str)(const char *text, size_t length, bool quiet)
{
    ending = STOPS_ALL;
    _gfortran_error_stop_string(text, length, quiet);
}

/* The only image's failure harms no other, and has the status that -fcoarray=single gives it. */
void CAF_ENTRY(fail_image)(void)
{
    static const char text[] =
        "FAIL IMAGE ends the job, since Plenum cannot go on without an image.";
    caf_start(NULL, NULL);
    if (caf_job.size > 1)
        caf_fatal("%s", text);
    CAF_WARN_ONCE("%s", text);
    exit(0);
}
