#include "guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

static _Thread_local sigjmp_buf *escape __attribute__((tls_model("initial-exec")));
static struct sigaction previous;

/* Any other fault happens again on return, with the earlier handler back in place. */
static void on_fault(int signal, siginfo_t *info, void *context)
{
    (void)context;
    if (escape && info->si_code > 0)
        siglongjmp(*escape, 1);
    sigaction(signal, &previous, NULL);
    if (info->si_code <= 0)
        raise(signal);
}

/* Not at the start, where libgfortran's handler for backtraces would replace it. */
static void install(void)
{
    struct sigaction ours = {.sa_sigaction = on_fault,
                             .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGSEGV, &ours, &previous);
}

bool caf_run_guarded(void (*function)(void *), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    sigjmp_buf here, *volatile outer = escape;
    if (sigsetjmp(here, 0)) {
        escape = outer;
        return false;
    }
    escape = &here;
    function(argument);
    escape = outer;
    return true;
}
