#include "am/guard.h"

#include <signal.h>

#include "job/fatal.h"
#include "job/system.h"

static struct {
    int signal;
    struct sigaction previous;
} faults[] = {{.signal = SIGSEGV}, {.signal = SIGBUS}};

static bool is_on;

static void on_fault(int signal, siginfo_t *info, void *context)
{
    struct pl_access access = pl_self.guarded;
    /* The fault interrupts one of our own copies, so any call is as safe as it was there. */
    if (access.what && info->si_code > 0) {
        pl_guard_end();
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        pl_fatal("%s from rank %u names %zu bytes at %p, not all of which this rank has mapped for "
                 "that use (%s). Use addresses as their owner sees them, and complete all "
                 "operations on memory before freeing it.",
                 access.what, access.source, access.size, access.address, pl_signal_name(signal));
    }
    const struct sigaction *previous = &faults[signal == faults[1].signal].previous;
    if (previous->sa_flags & SA_SIGINFO)
        previous->sa_sigaction(signal, info, context);
    else if (previous->sa_handler != SIG_DFL && previous->sa_handler != SIG_IGN)
        previous->sa_handler(signal);
    else if (previous->sa_handler == SIG_DFL || info->si_code > 0)
        pl_die_by_signal(signal);
}

void pl_guard_start(void)
{
    for (size_t i = 0; i < PL_COUNT(faults); i++) {
        sigaction(faults[i].signal, NULL, &faults[i].previous);
        struct sigaction ours = faults[i].previous; /* the mask and stack that it expects */
        ours.sa_sigaction = on_fault;
        ours.sa_flags |= SA_SIGINFO;
        sigaction(faults[i].signal, &ours, NULL);
    }
    is_on = true;
}

void pl_guard_own_thread(void)
{
    for (size_t i = 0; is_on && i < PL_COUNT(faults); i++)
        pl_unblock_signal(faults[i].signal);
}
