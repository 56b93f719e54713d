#include "job/exit.h"

#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#include "bootstrap/bootstrap.h"
#include "bootstrap/caller.h"
#include "job/rank.h"
#include "job/signals.h"
#include "job/streams.h"
#include "job/system.h"
#include "util/cancel.h"
#include "util/clock.h"
#include "util/fatal.h"
#include "util/print.h"

/* A signal handler that exits may have interrupted the holder of any lock of the C library, so the
 * steps of leaving have limits. */
#define FLUSH_TIME (3 * PL_SECOND)
#define SIGN_OF_LIFE_TIME (100 * PL_MS)
enum { FINALIZE_SECONDS = 3 };

static bool reports_at_exit, catches_exit = true;
static int exit_status;

static void announce_exit(int status)
{
    int signal = pl_this_rank.signal;
    if (signal)
        pl_ask_for_end(
            status ? status : 128 + signal,
            (const char *[]){pl_this_rank.prefix, "was ended by ", pl_signal_name(signal), NULL});
    else /* 256 would read as a success */
        pl_ask_for_end(status && !(status & 0xff) ? 1 : status & 0xff, (const char *[]){NULL});
    pl_tell(PL_NOTE_EXITING, 0);
}

/* A rank is done only after this: some launchers kill all when the first exits with a failure. */
static void flush_streams(int status)
{
    /* A thread that waits for input holds stdin's lock, and there is nothing to flush in it. */
    __fsetlocking(stdin, FSETLOCKING_BYCALLER);
    pl_streams_flush();
    pl_establish(PL_FLUSHED);
    pl_tell(PL_NOTE_DONE, status);
}

static void report_at_exit(void)
{
    if (reports_at_exit && pl_establish(PL_REPORTED))
        pl_this_rank.given.hooks->report(STDERR_FILENO);
}

static void give_up_finalizing(int signal)
{
    (void)signal;
    _exit(pl_this_rank.job_status);
}

static _Noreturn void depart(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_up_finalizing}, NULL);
    pl_unblock_signal(SIGALRM);
    alarm(FINALIZE_SECONDS);

    /* Other threads have gone on printing. Keeping the lock stops them between two calls. */
    for (int tries = 0; tries < 20; tries++, pl_nap(PL_MS))
        if (!ftrylockfile(stdout)) {
            fflush(stdout);
            break;
        }
    report_at_exit();
    pl_bootstrap_finish(true);
    int signal = pl_this_rank.signal;
    if (signal && pl_this_rank.job_status == 128 + signal)
        pl_end_by_signal(signal);
    _exit(pl_this_rank.job_status);
}

static _Noreturn void wait_to_depart(void)
{
    flush_streams(0);
    for (;;)
        pause();
}

void pl_job_exit(int status)
{
    pl_forbid_cancellation();
    if (!pl_watched() || pl_holds(PL_RELEASED))
        pl_exit_now(status);
    pl_establish(PL_QUITTING);
    announce_exit(status);
    wait_to_depart();
}

int pl_job_exit_status(void)
{
    return pl_this_rank.job_status;
}

/* Rank 0's supervisor prints the text, if it is the job's first failure. A fault of this rank's own
 * may bring a backtrace, or wait for a debugger. */
static void fail_job(const char *text, bool is_own)
{
    pl_forbid_cancellation();
    if (!pl_watched())
        return;
    if (pl_holds(PL_RELEASED)) {
        pl_print(STDERR_FILENO, "plenum: %s\n", text);
        pl_job_exit(1);
    }
    sigset_t before = pl_block_signals();
    if (is_own)
        pl_freeze((const char *[]){text, NULL});
    bool backtrace = is_own && pl_this_rank.backtrace && !pl_holds(PL_PROMPTED);
    pl_establish(PL_QUITTING | (backtrace ? PL_CRASHING : 0));
    pl_ask_for_end(1, (const char *[]){text, NULL});
    pl_tell(backtrace ? PL_NOTE_CRASHING : PL_NOTE_EXITING, 0);
    if (backtrace) {
        pl_print_backtrace();
        pl_retract(PL_CRASHING);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    wait_to_depart();
}

static __attribute__((constructor)) void take_over_failures(void)
{
    pl_failure_hook = fail_job;
}

/* exit, and a return from main. */

bool pl_job_is_over(void)
{
    return pl_holds(PL_RELEASED);
}

/* Returns when the job is over, so that the rest of exit can run. */
static void finish(int status)
{
    pl_forbid_cancellation();
    if (pl_holds(PL_QUITTING))
        wait_to_depart();
    pl_establish(PL_FINISHING);
    bool ends_job = catches_exit && (status || pl_this_rank.signal);
    if (ends_job)
        announce_exit(status);
    flush_streams(ends_job ? 0 : status & 0xff);

    if (!ends_job && catches_exit)
        pl_this_rank.given.hooks->serve_until(pl_job_is_over);
    pl_await(PL_RELEASED, PL_NEVER);
    if (pl_holds(PL_QUITTING))
        depart();
    report_at_exit();
    pl_disconnect();
    pl_bootstrap_finish(false);
}

static void on_process_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status;
    if (!pl_watched() || !catches_exit)
        return;
    finish(status);
    /* Another launcher reports whichever rank it sees first. glibc lets a handler call exit. */
    if (pl_this_rank.job_status != status)
        exit(pl_this_rank.job_status);
}

/* With GASNET_CATCH_EXIT=0 the rank stays in the job until the client's exit handlers have run. */
static __attribute__((destructor)) void after_exit_handlers(void)
{
    if (pl_watched() && !catches_exit)
        finish(exit_status);
}

void pl_take_over_exit(void)
{
    reports_at_exit = pl_setting_value(&pl_settings[PL_PLENUM_REPORT_AT_EXIT]);
    catches_exit = pl_setting_value(&pl_settings[PL_GASNET_CATCH_EXIT]);
    if (on_exit(on_process_exit, NULL))
        pl_fatal("out of memory for an exit handler. Check ulimit -v.");
}

/* The supervisor's orders. */

static void *exit_thread(void *unused)
{
    (void)unused;
    pl_job_exit(0);
}

/* Flushing may block, so the watcher leaves it to another thread. */
void pl_start_exiting(void)
{
    pthread_t thread;
    if (pl_establish(PL_QUITTING) && pthread_create(&thread, NULL, exit_thread, NULL))
        announce_exit(0);
}

void pl_quit(int job_status)
{
    pl_this_rank.job_status = job_status;
    pl_establish(PL_PROMPTED);
    if (!pl_holds(PL_QUITTING | PL_FINISHING | PL_CRASHING) && !pl_raise_sigquit())
        pl_start_exiting();
}

static bool is_busy(unsigned facts)
{
    return facts & PL_CRASHING || (facts & (PL_QUITTING | PL_FINISHING) && !(facts & PL_FLUSHED));
}

void pl_leave_job(int job_status)
{
    pl_this_rank.job_status = job_status;
    pl_front_report(job_status);
    pl_establish(PL_PROMPTED | PL_DISMISSED);
    uint64_t until = pl_now_ns() + FLUSH_TIME;
    for (unsigned seen; is_busy(seen = pl_this_rank.facts);) {
        if (seen & PL_CRASHING || pl_output_is_backed_up()) {
            until = pl_now_ns() + FLUSH_TIME;
            pl_tell(PL_NOTE_BUSY, 0);
        } else if (pl_now_ns() >= until) {
            depart();
        }
        pl_await_change(seen, SIGN_OF_LIFE_TIME);
    }
    if (!pl_holds(PL_FINISHING) || pl_holds(PL_QUITTING))
        depart();
    pl_establish(PL_RELEASED);
}
