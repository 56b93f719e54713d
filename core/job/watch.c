#include "job/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gasnet_tools.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job/fatal.h"
#include "job/pmix_client.h"
#include "job/supervisor.h"
#include "job/system.h"
#include "util/print.h"

/* A signal handler that exits may have interrupted the holder of any lock of the C library, so the
 * steps of leaving have limits. */
#define FLUSH_TIME (3 * PL_SECOND)
enum { FINALIZE_SECONDS = 3, BACKTRACE_SECONDS = 60, SIGNAL_STACK_SIZE = 256 << 10 };

static struct {
    struct pl_watch given;
    pid_t pid;
    sem_t started;
    int link;
    int shared[2]; /* a pipe of the descriptors that have arrived */
    bool backtrace, report_at_exit, catch_exit;
    int exit_status;
    char prefix[128]; /* "rank 3 on host ", ready for signal handlers */

    atomic_int signal;     /* the SIGINT or SIGTERM that this rank got */
    atomic_bool finishing; /* a thread is inside exit, and will go on with it */
    atomic_bool exiting;   /* a thread is inside pl_job_exit, for good */
    /* The job waits for a crashing thread, which must therefore block all signals: a handler of the
     * client's that exits would never return to it. */
    atomic_bool crashing;
    atomic_bool flushed, reported;

    /* Written by the watcher alone. */
    atomic_int job_status;
    atomic_bool prompted;  /* what this rank says from now on is an effect, and not a cause */
    atomic_bool dismissed; /* the job is over, on every host */
    atomic_bool released;  /* the supervisor needs this rank no more */
    bool sent_sigquit;
} self = {.link = -1};

bool pl_watched(void)
{
    return self.pid == getpid();
}

bool pl_watch_tell(const struct pl_note *note, int descriptor)
{
    return pl_watched() && pl_note_send(self.link, note, descriptor);
}

static void tell(enum pl_note_kind kind, int status)
{
    pl_watch_tell(&(struct pl_note){.kind = kind, .rank = self.given.rank, .status = status}, -1);
}

/* The parts of the text end with a null. With any, the end is urgent. */
static void ask_for_end(int status, const char *const *parts)
{
    struct pl_note note = {.kind = PL_NOTE_END, .status = status, .urgent = *parts};
    for (; *parts; parts++)
        strncat(note.text, *parts, sizeof note.text - 1 - strlen(note.text));
    if (!self.prompted)
        pl_watch_tell(&note, -1);
}

static void announce_exit(int status)
{
    int signal = self.signal;
    if (signal)
        ask_for_end(status ? status : 128 + signal,
                    (const char *[]){self.prefix, "was ended by ", pl_signal_name(signal), NULL});
    else /* 256 would read as a success */
        ask_for_end(status && !(status & 0xff) ? 1 : status & 0xff, (const char *[]){NULL});
    tell(PL_NOTE_EXITING, 0);
}

static void print_backtrace(void)
{
    alarm(BACKTRACE_SECONDS);
    signal(SIGALRM, SIG_IGN); /* discards one of the client's that is pending */
    signal(SIGALRM, SIG_DFL);
    pl_unblock_signal(SIGALRM);
    gasnett_print_backtrace(STDERR_FILENO);
    alarm(0);
}

static void flush_streams(void)
{
    /* A thread that waits for input holds that stream's lock, and there is nothing to flush in it.
     */
    if (self.exiting)
        __fsetlocking(stdin, FSETLOCKING_BYCALLER);
    fflush(stdout);
    fflush(NULL);
    self.flushed = true;
}

static void report_at_exit(void)
{
    if (self.report_at_exit && !atomic_exchange(&self.reported, true))
        self.given.hooks->report(STDERR_FILENO);
}

/* Leaving. */

static void give_up_finalizing(int signal)
{
    (void)signal;
    _exit(self.job_status);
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
    pl_pmix_finalize(true);
    if (self.signal && self.job_status == 128 + self.signal)
        pl_die_by_signal(self.signal);
    _exit(self.job_status);
}

static _Noreturn void wait_to_depart(void)
{
    flush_streams();
    for (;;)
        pause();
}

void pl_job_exit(int status)
{
    if (!pl_watched() || self.released) {
        fflush(NULL);
        _exit(status);
    }
    self.exiting = true;
    announce_exit(status);
    wait_to_depart();
}

int pl_job_exit_status(void)
{
    return self.job_status;
}

static void await(const atomic_bool *flag, uint64_t limit)
{
    for (uint64_t until = pl_now_ns() + limit; !*flag && pl_now_ns() < until;)
        pl_nap(PL_MS);
}

void pl_watch_await_end(uint64_t limit)
{
    await(&self.prompted, limit);
}

void pl_watch_fail(const char *text, bool backtrace)
{
    if (self.released) {
        pl_print(STDERR_FILENO, "plenum: %s\n", text);
        pl_job_exit(1);
    }
    sigset_t before = pl_block_signals();
    backtrace = backtrace && self.backtrace && !self.prompted;
    self.crashing = backtrace; /* keeps this rank alive for as long as the backtrace takes */
    self.exiting = true;
    ask_for_end(1, (const char *[]){text, NULL});
    tell(backtrace ? PL_NOTE_CRASHING : PL_NOTE_EXITING, 0);
    if (backtrace) {
        print_backtrace();
        self.crashing = false;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    wait_to_depart();
}

static bool is_released(void)
{
    return self.released;
}

/* Returns when the job is over, so that the rest of exit can run. */
static void finish(int status)
{
    if (self.exiting)
        wait_to_depart();
    self.finishing = true;
    bool ends_job = self.catch_exit && (status || self.signal);
    if (ends_job)
        announce_exit(status);
    flush_streams();
    if (!ends_job)
        tell(PL_NOTE_FINISHED, status & 0xff);

    if (!ends_job && self.catch_exit)
        self.given.hooks->serve_until(is_released);
    for (uint64_t nap = 20 * PL_US; !self.released; nap = PL_MIN(2 * nap, 10 * PL_MS))
        pl_nap(nap);
    if (self.exiting)
        depart();
    report_at_exit();
    shutdown(self.link, SHUT_RDWR);
    pl_pmix_finalize(false);
}

static void on_process_exit(int status, void *unused)
{
    (void)unused;
    self.exit_status = status;
    if (!pl_watched() || !self.catch_exit)
        return;
    finish(status);
    /* Another launcher reports whichever rank it sees first. glibc lets a handler call exit. */
    if (self.job_status != status)
        exit(self.job_status);
}

/* With GASNET_CATCH_EXIT=0 the rank stays in the job until the client's exit handlers have run. */
static __attribute__((destructor)) void after_exit_handlers(void)
{
    if (pl_watched() && !self.catch_exit)
        finish(self.exit_status);
}

/* The watcher. */

static void *exit_thread(void *unused)
{
    (void)unused;
    pl_job_exit(0);
}

/* Returns false if the client has no handler. */
static bool raise_sigquit(void)
{
    struct sigaction action;
    sigaction(SIGQUIT, NULL, &action);
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return false;
    if (!self.sent_sigquit)
        kill(self.pid, SIGQUIT);
    self.sent_sigquit = true;
    return true;
}

/* Flushing may block, so the watcher leaves it to another thread. */
static void start_exiting(void)
{
    pthread_t thread;
    if (!atomic_exchange(&self.exiting, true) && pthread_create(&thread, NULL, exit_thread, NULL))
        announce_exit(0);
}

static void quit(int job_status)
{
    self.job_status = job_status;
    self.prompted = true;
    if (!self.exiting && !self.finishing && !self.crashing && !raise_sigquit())
        start_exiting();
}

static bool output_is_backed_up(void)
{
    struct pollfd outputs[] = {{STDOUT_FILENO, POLLOUT, 0}, {STDERR_FILENO, POLLOUT, 0}};
    return poll(outputs, PL_COUNT(outputs), 0) < (int)PL_COUNT(outputs);
}

static void leave(int job_status)
{
    self.job_status = job_status;
    self.prompted = self.dismissed = true;
    uint64_t nap = 20 * PL_US, until = pl_now_ns() + FLUSH_TIME;
    while (self.crashing || ((self.exiting || self.finishing) && !self.flushed)) {
        if (self.crashing || output_is_backed_up()) {
            until = pl_now_ns() + FLUSH_TIME;
            tell(PL_NOTE_BUSY, 0);
        } else if (pl_now_ns() >= until) {
            depart();
        }
        pl_nap(nap);
        nap = PL_MIN(2 * nap, 20 * PL_MS);
    }
    if (!self.finishing || self.exiting)
        depart();
    self.released = true;
}

static void survive_supervisor(void)
{
    if (!self.prompted) {
        pl_nap(200 * PL_MS); /* a launcher that knows the cause reports the first death it sees */
        if (self.given.is_deputy) {
            pl_print(STDERR_FILENO,
                     "plenum: rank %u on %s was killed, or ended without the library's knowledge, "
                     "as by _exit or exec\n",
                     self.given.supervisor_rank, pl_host_name());
            pl_pmix_announce(1, true);
        }
        quit(1);
    }
    if (!self.finishing)
        await(&self.exiting, PL_QUIT_TIME);
    leave(self.job_status ? self.job_status : 1);
}

static void *watch(void *unused)
{
    (void)unused;
    struct pl_note note;
    int descriptor;
    sem_wait(&self.started);
    while (!self.released) {
        if (pl_note_receive(self.link, &note, &descriptor) <= 0) {
            survive_supervisor();
        } else if (note.kind == PL_NOTE_SHARE) {
            pl_write_all(self.shared[1], &descriptor, sizeof descriptor);
        } else if (note.kind == PL_NOTE_REPORT) {
            self.given.hooks->report(STDERR_FILENO);
        } else if (note.kind == PL_NOTE_SIGNALLED) {
            if (!self.exiting && !self.finishing && raise_sigquit())
                await(&self.exiting, PL_QUIT_TIME);
            start_exiting();
        } else if (note.kind == PL_NOTE_QUIT) {
            quit(note.status);
        } else if (note.kind == PL_NOTE_LEAVE) {
            leave(note.status);
        }
    }
    return NULL;
}

int pl_watch_take_shared(void)
{
    int descriptor = -1;
    (void)!TEMP_FAILURE_RETRY(read(self.shared[0], &descriptor, sizeof descriptor));
    return descriptor;
}

/* Signals. */

static void on_crash(int signal)
{
    if (pl_watched() && !self.released) {
        bool is_cause = !self.prompted;
        self.crashing = true;
        ask_for_end(128 + signal,
                    (const char *[]){self.prefix, "was killed by ", pl_signal_name(signal), NULL});
        tell(PL_NOTE_CRASHING, 0);
        /* The supervisor may live in this very process, and must have its say. A launcher kills the
         * other hosts' ranks when this one dies, so they must hear the cause first. */
        await(self.given.has_other_hosts ? &self.dismissed : &self.prompted, PL_QUIT_TIME);
        if (self.backtrace && is_cause && signal != SIGPIPE)
            print_backtrace();
    }
    pl_die_by_signal(signal);
}

static void on_interrupt(int signal)
{
    if (!pl_watched() || self.released)
        pl_die_by_signal(signal);
    int saved = errno;
    if (!atomic_exchange(&self.signal, signal))
        tell(PL_NOTE_SIGNALLED, 0);
    errno = saved;
}

static void on_report_signal(int signal)
{
    if (!pl_watched())
        pl_die_by_signal(signal);
    int saved = errno;
    tell(PL_NOTE_REPORT, 0);
    errno = saved;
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

void pl_watch_process(void)
{
    self.backtrace = pl_setting_value(&pl_settings[PL_GASNET_BACKTRACE]);
    self.report_at_exit = pl_setting_value(&pl_settings[PL_PLENUM_REPORT_AT_EXIT]);
    self.catch_exit = pl_setting_value(&pl_settings[PL_GASNET_CATCH_EXIT]);
    if (self.backtrace)
        gasnett_backtrace_init(program_invocation_name);
    on_exit(on_process_exit, NULL);

    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPIPE, SIGXFSZ};
    provide_signal_stack();
    for (size_t i = 0; i < PL_COUNT(crashes); i++)
        take_signal(crashes[i], on_crash);
    take_signal(SIGINT, on_interrupt);
    take_signal(SIGTERM, on_interrupt);
    take_signal(SIGHUP, on_interrupt);
    take_signal(SIGUSR1, on_report_signal);
}

/* A forked child that kept the link would hide its parent's death. */
static void forget_link(void)
{
    if (self.link >= 0)
        close(self.link);
    self.link = -1;
}

/* Threads and handlers outlive a dlclose of the plug-in that holds them. */
static void pin_library(void)
{
    Dl_info library;
    if (dladdr(&self, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    dlerror();
}

void pl_watch_start(const struct pl_watch *given)
{
    self.given = *given;
    self.catch_exit = true;
    snprintf(self.prefix, sizeof self.prefix, "rank %u on %s ", given->rank, pl_host_name());
    self.link =
        pipe2(self.shared, O_CLOEXEC) ? -1 : pl_socket_connect(&given->supervisor, given->rank);
    if (self.link < 0 && errno == ECONNRESET)
        _exit(1); /* the supervisor has said why, or its launcher will */
    if (self.link < 0)
        pl_fatal("cannot reach the job's supervisor on this host: %s. It needs three descriptors "
                 "and an abstract Unix socket.",
                 strerror(errno));
    pin_library();
    sem_init(&self.started, 0, 0);
    pthread_atfork(NULL, NULL, forget_link);
    pthread_detach(pl_start_thread(watch, NULL));
    self.pid = getpid();
    sem_post(&self.started);
}
