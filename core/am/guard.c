#include "am/guard.h"

#include <signal.h>

#include "job/fatal.h"
#include "job/system.h"

static struct {
    int signal;
    struct sigaction previous;
} faults[] = {{.signal = SIGSEGV}, {.signal = SIGBUS}};

static void (*_Atomic explain_fault)(const void *address);

static void on_fault(int signal, siginfo_t *info, void *context);

/* A client may put the handler back with signal(), or call it so: then only the first argument can
 * be read. */
static bool gets_info(int signal)
{
    struct sigaction now;
    return !sigaction(signal, NULL, &now) && now.sa_sigaction == on_fault &&
           now.sa_flags & SA_SIGINFO;
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    struct pl_access access = pl_self.guarded;
    /* The fault interrupts one of our own copies, so any call is as safe as it was there. */
    if (access.what) {
        pl_guard_end();
        pl_fatal("%s from rank %u names %zu bytes at %p, not all of which this rank has mapped for "
                 "that use (%s). Use addresses as their owner sees them, and complete all "
                 "operations on memory before freeing it.",
                 access.what, access.source, access.size, access.address, pl_signal_name(signal));
    }
    if (explain_fault && gets_info(signal) && info->si_code > 0) /* not one from kill */
        explain_fault(info->si_addr);
    struct sigaction previous = faults[signal == faults[1].signal].previous;
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN)
        pl_die_by_signal(signal);
    if (!(previous.sa_flags & SA_NODEFER))
        sigaddset(&previous.sa_mask, signal);
    pthread_sigmask(SIG_BLOCK, &previous.sa_mask, NULL);
    if (previous.sa_flags & SA_SIGINFO)
        previous.sa_sigaction(signal, info, context);
    else
        previous.sa_handler(signal);
}

static void take_faults(void)
{
    for (size_t i = 0; i < PL_COUNT(faults); i++) {
        sigaction(faults[i].signal, NULL, &faults[i].previous);
        /* It blocks nothing, since ending a job takes signals. */
        struct sigaction ours = {.sa_sigaction = on_fault,
                                 .sa_flags = faults[i].previous.sa_flags | SA_SIGINFO | SA_NODEFER};
        sigaction(faults[i].signal, &ours, NULL);
    }
}

void pl_guard_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_faults);
    pl_thread_admit_faults();
}

void pl_guard_explain_by(void (*explain)(const void *address))
{
    explain_fault = explain;
    pl_guard_start();
}
