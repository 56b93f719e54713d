#include "am/guard.h"

#include <signal.h>

#include "job/fatal.h"
#include "job/system.h"

static struct {
    int signal;
    struct sigaction previous;
} faults[] = {{.signal = SIGSEGV}, {.signal = SIGBUS}};

/* A client may put this back with signal(), or call it so: only the first argument can be read. */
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

void pl_guard_start(void)
{
    for (size_t i = 0; i < PL_COUNT(faults); i++) {
        sigaction(faults[i].signal, NULL, &faults[i].previous);
        /* It blocks nothing, since ending a job takes signals. */
        struct sigaction ours = {.sa_sigaction = on_fault,
                                 .sa_flags = faults[i].previous.sa_flags | SA_SIGINFO | SA_NODEFER};
        sigaction(faults[i].signal, &ours, NULL);
    }
    pl_thread_admit_faults();
}
