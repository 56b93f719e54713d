/* Backtraces, and waiting for a debugger. Both run in signal handlers, where the heap
 * and the streams may be in any state, so they use neither. */
#include "tools/debug.h"

#include <execinfo.h>
#include <fcntl.h>
#include <gasnet_tools.h>
#include <signal.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "util/base.h"
#include "util/clock.h"
#include "util/environment.h"
#include "util/parse.h"

#pragma weak gasnett_backtrace_user

enum { MAX_FRAMES = 128, DEBUGGER_SECONDS = 60 };

static PL_PRINTF(2, 3) void say(int fd, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    while (write(fd, text, strlen(text)) < 0 && errno == EINTR)
        continue;
}

static int print_frames(int fd)
{
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    backtrace_symbols_fd(frames, count, fd);
    return count == 0;
}

static pid_t usual_tracer;

void pl_admit_tracers(pid_t ancestor)
{
    prctl(PR_SET_PTRACER, usual_tracer = ancestor);
}

/* Slow, but it shows every thread, with files and lines. */
static int run_gdb(int fd)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    /* Where Yama forbids attaching to an ancestor, this allows it to this process's children. */
    prctl(PR_SET_PTRACER, getpid());
    /* fork would run the client's handlers and take the heap's locks. */
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        alarm(DEBUGGER_SECONDS);
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        execlp("gdb", "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", pid,
               "-ex", "thread apply all backtrace", (char *)NULL);
        _exit(127);
    }
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    pl_admit_tracers(usual_tracer);
    return status;
}

static bool is_named(const char *word, size_t length, const char *name)
{
    return name && strlen(name) == length && strncasecmp(word, name, length) == 0;
}

static int run_mechanism(const char *word, size_t length, int fd)
{
    if (&gasnett_backtrace_user && gasnett_backtrace_user.fnp &&
        is_named(word, length, gasnett_backtrace_user.name))
        return gasnett_backtrace_user.fnp(fd);
    if (is_named(word, length, "EXECINFO"))
        return print_frames(fd);
    if (is_named(word, length, "GDB"))
        return run_gdb(fd);
    say(fd, "GASNET_BACKTRACE_TYPE: there is no \"%.*s\". Use EXECINFO or GDB.\n", (int)length,
        word);
    return -1;
}

void gasnett_backtrace_init(const char *program)
{
    (void)program;
    /* The first backtrace loads the unwinder, which allocates. */
    void *frame;
    backtrace(&frame, 1);
}

int pl_print_backtrace_by(const char *mechanisms, int fd)
{
    static const char separators[] = ", ";
    const char *list = mechanisms;
    if (!list || !*list)
        list = &gasnett_backtrace_user && gasnett_backtrace_user.name ? gasnett_backtrace_user.name
                                                                      : "";
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        size_t length = strcspn(list, separators);
        if (run_mechanism(list, length, fd) == 0)
            return 0;
        list += length;
    }
    return print_frames(fd);
}

int gasnett_print_backtrace(int fd)
{
    return pl_print_backtrace_by(pl_getenv("GASNET_BACKTRACE_TYPE"), fd);
}

/* These settings are read while failing, when a second fatal error would hide the first. */
static bool is_on(const char *name)
{
    const char *text = pl_getenv(name);
    bool on = false;
    return text && pl_parse_switch(text, &on) && on;
}

static int print_if_enabled(int fd)
{
    return is_on("GASNET_BACKTRACE") ? gasnett_print_backtrace(fd) : -1;
}

int (*gasnett_print_backtrace_ifenabled)(int fd) = print_if_enabled;

static volatile sig_atomic_t continued;

static void note_continue(int signal_number)
{
    (void)signal_number;
    continued = true;
}

void gasnett_freezeForDebuggerNow(volatile int *flag, const char *flag_name)
{
    int pid = (int)getpid();
    struct utsname host;
    uname(&host);
    *flag = 1;
    continued = false;
    struct sigaction action = {.sa_handler = note_continue}, previous;
    sigset_t mask, only;
    sigemptyset(&only);
    sigaddset(&only, SIGCONT);
    sigaction(SIGCONT, &action, &previous);
    pthread_sigmask(SIG_UNBLOCK, &only, &mask);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* or Yama would admit no debugger of the user's */
    say(STDERR_FILENO,
        "Process %d on %s waits for a debugger. To go on, set %s to 0 there, or: kill -CONT %d\n",
        pid, host.nodename, flag_name, pid);
    while (*flag && !continued)
        nanosleep(&(struct timespec){.tv_nsec = 20 * PL_MS}, NULL);
    pl_admit_tracers(usual_tracer);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    sigaction(SIGCONT, &previous, NULL);
}

void pl_wait_for_debugger(void)
{
    static volatile int gasnet_frozen;
    gasnett_freezeForDebuggerNow(&gasnet_frozen, "gasnet_frozen");
}

void gasnett_freezeForDebuggerErr(void)
{
    if (is_on("GASNET_FREEZE_ON_ERROR"))
        pl_wait_for_debugger();
}
