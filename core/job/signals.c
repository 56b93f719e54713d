#include "job/signals.h"

#include <errno.h>
#include <gasnet_tools.h>
#include <plenum/objects.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bootstrap/bootstrap.h"
#include "job/rank.h"
#include "job/supervisor.h"
#include "job/system.h"
#include "tools/debug.h"
#include "util/cancel.h"
#include "util/print.h"

enum { BACKTRACE_SECONDS = 60, SIGNAL_STACK_SIZE = 256 << 10 };

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};

void pl_print_backtrace(void)
{
    alarm(BACKTRACE_SECONDS);
    signal(SIGALRM, SIG_IGN); /* discards one of the client's that is pending */
    signal(SIGALRM, SIG_DFL);
    pl_unblock_signal(SIGALRM);
    pl_print_backtrace_by(pl_setting_text(&pl_settings[PL_GASNET_BACKTRACE_TYPE]), STDERR_FILENO);
    alarm(0);
}

/* The supervisor has heard nothing yet, so the job waits as for any slow rank. */
void pl_freeze(const char *const *parts)
{
    if (!pl_this_rank.freeze || pl_holds(PL_PROMPTED))
        return;
    char text[PL_NOTE_MAX_TEXT] = "GASNET_FREEZE_ON_ERROR: ";
    for (; *parts; parts++)
        strncat(text, *parts, sizeof text - 1 - strlen(text));
    pl_print(STDERR_FILENO, "%s\n", text);
    pl_wait_for_debugger();
}

/* Of a death by a signal, Hydra makes the bare number its status, and srun may drop the job's last
 * output. Only a core file is worth that. */
void pl_end_by_signal(int signal)
{
    struct rlimit core;
    bool dumps = signal != SIGINT && signal != SIGTERM && signal != SIGHUP && signal != SIGPIPE &&
                 !getrlimit(RLIMIT_CORE, &core) && core.rlim_cur;
    if (pl_watched() && pl_has_launcher() && !dumps)
        _exit(128 + signal);
    pl_die_by_signal(signal);
}

static void on_crash(int signal)
{
    pl_forbid_cancellation();
    const char *parts[] = {pl_this_rank.prefix, "was killed by ", pl_signal_name(signal), NULL};
    if (pl_watched() && !pl_holds(PL_RELEASED)) {
        if (signal != SIGPIPE)
            pl_freeze(parts);
        bool is_cause = !pl_holds(PL_PROMPTED);
        pl_establish(PL_CRASHING);
        pl_ask_for_end(128 + signal, parts);
        pl_tell(PL_NOTE_CRASHING, 0);
        if (pl_this_rank.backtrace && is_cause && signal != SIGPIPE)
            pl_print_backtrace();
        pl_tell(PL_NOTE_DONE, 0);
        /* Another launcher may kill every rank when this one dies, and a supervisor may live in
         * this very process. So the job's end comes first. */
        if (!pl_this_rank.given.has_parent)
            pl_await(PL_DISMISSED, PL_LONGEST_FAILURE);
    }
    pl_end_by_signal(signal);
}

static void on_interrupt(int signal)
{
    /* This is the launcher's answer to the first rank's failing exit. Dying of it would hide the
     * job's status, and cut exit handlers short. */
    if (pl_watched() && signal == SIGTERM && pl_holds(PL_DISMISSED) && pl_this_rank.job_status)
        return;
    if (!pl_watched() || pl_holds(PL_RELEASED))
        pl_die_by_signal(signal);
    int saved = errno;
    if (!atomic_exchange(&pl_this_rank.signal, signal))
        pl_tell(PL_NOTE_SIGNALLED, 0);
    errno = saved;
}

static void on_report_signal(int signal)
{
    if (!pl_watched())
        pl_die_by_signal(signal);
    int saved = errno;
    pl_tell(PL_NOTE_REPORT, 0);
    errno = saved;
}

bool pl_client_handles(int signal)
{
    struct sigaction action;
    return !sigaction(signal, NULL, &action) && action.sa_handler != SIG_DFL &&
           action.sa_handler != SIG_IGN && action.sa_handler != on_interrupt &&
           action.sa_handler != on_report_signal;
}

void pl_unblock_interrupts(void)
{
    struct sigaction action;
    for (size_t i = 0; i < PL_COUNT(interrupts); i++)
        if (!sigaction(interrupts[i], NULL, &action) && action.sa_handler == on_interrupt)
            pl_unblock_signal(interrupts[i]);
}

static pthread_mutex_t sigquit_lock = PTHREAD_MUTEX_INITIALIZER;

void pli_lock_sigquit(void)
{
    pthread_mutex_lock(&sigquit_lock);
}

void pli_unlock_sigquit(void)
{
    pthread_mutex_unlock(&sigquit_lock);
}

bool pl_raise_sigquit(void)
{
    pli_lock_sigquit();
    bool is_handled = pl_client_handles(SIGQUIT);
    if (is_handled && pl_establish(PL_SENT_SIGQUIT))
        kill(getpid(), SIGQUIT);
    pli_unlock_sigquit();
    return is_handled;
}

/* A shell starts background commands with SIGINT ignored, which must not make a rank immune. */
static void take_signal(int signal, void (*handler)(int))
{
    struct sigaction found, ours = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigfillset(&ours.sa_mask);
    sigaction(signal, NULL, &found);
    if (found.sa_handler == SIG_DFL || (found.sa_handler == SIG_IGN && signal == SIGINT))
        sigaction(signal, &ours, NULL);
}

/* Lets the handler run when the stack has overflowed. */
static void provide_signal_stack(void)
{
    stack_t stack;
    if (sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_DISABLE))
        return;
    stack = (stack_t){.ss_size = SIGNAL_STACK_SIZE,
                      .ss_sp = mmap(NULL, SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)};
    if (stack.ss_sp != MAP_FAILED)
        sigaltstack(&stack, NULL);
}

void pl_take_over_signals(void)
{
    pl_this_rank.backtrace = pl_setting_value(&pl_settings[PL_GASNET_BACKTRACE]);
    pl_this_rank.freeze = pl_setting_value(&pl_settings[PL_GASNET_FREEZE_ON_ERROR]);
    if (pl_this_rank.backtrace)
        gasnett_backtrace_init(program_invocation_name);

    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPIPE, SIGXFSZ};
    provide_signal_stack();
    for (size_t i = 0; i < PL_COUNT(crashes); i++)
        take_signal(crashes[i], on_crash);
    for (size_t i = 0; i < PL_COUNT(interrupts); i++)
        take_signal(interrupts[i], on_interrupt);
    take_signal(SIGUSR1, on_report_signal);
}
