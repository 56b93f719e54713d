/* The ways in which one rank, the victim, ends while the others do something else.
 *
 *   how=      signal, segv, overflow, _exit, gasnet_exit, exit, misuse or never
 *   code=     the signal's number or the status
 *   from=     main, handler, thread, or alarm: a signal handler that interrupts the traffic
 *   us=       the delay of the alarm
 *   early=1   count the delay from the start of the process; with us=0, end before joining
 *   others=   barrier, spin, poll, block, traffic, return, or late: exit with late= after ms=
 *   sigquit=  exit or return: what a handler for SIGQUIT does, after printing a line
 *   pester=1  a timer keeps interrupting the victim, and exits if it finds it handling SIGSEGV
 *   cancel=end  the victim has a cancellation pending
 *   speak=1   each rank first prints a line through print_line, without flushing it
 *   file=     a file to which the victim writes a line, without flushing it
 */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "fault.h"

static int code;
static const char *how;
static long forks;

/* The compiler must not see through these. */
static int *volatile nowhere;
static volatile bool for_ever = true;

static void say(const char *line)
{
    (void)!write(STDOUT_FILENO, line, strlen(line));
}

static int overflow_stack(const volatile char *outer)
{
    volatile char frame[4096] = {outer[0]};
    return for_ever ? overflow_stack(frame) + frame[1] : 0;
}

/* Sanitizers would report these faults before the library could. */
static __attribute__((no_sanitize("undefined", "address"))) void strike(void)
{
    struct timeval now;
    char line[64];
    gettimeofday(&now, NULL);
    snprintf(line, sizeof line, "struck at %lld\n", now.tv_sec * 1000000LL + now.tv_usec);
    say(line);
    if (option_is("cancel", "end"))
        pthread_cancel(pthread_self());

    if (!strcmp(how, "signal"))
        kill(getpid(), code);
    else if (!strcmp(how, "segv"))
        *nowhere = 1;
    else if (!strcmp(how, "overflow"))
        overflow_stack("");
    else if (!strcmp(how, "_exit"))
        _exit(code);
    else if (!strcmp(how, "gasnet_exit"))
        gasnet_exit(code);
    else if (!strcmp(how, "exit"))
        exit(code);
    else if (!strcmp(how, "misuse"))
        gex_AM_RequestShort0(world.tm, world.size, PING, 0);
}

static void strike_in_handler(gex_Token_t token)
{
    (void)token;
    strike();
}

static void *strike_in_thread(void *unused)
{
    strike();
    return unused;
}

static void on_alarm(int signal)
{
    (void)signal;
    strike();
}

static void set_alarm(void)
{
    long us = number_option("us", 0);
    if (!us)
        strike();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {us / 1000000, us % 1000000}}, NULL);
}

static void count_fork(void)
{
    forks++;
}

static void set_alarm_in_victim(void)
{
    if (forks == number_option("victim", 0))
        set_alarm();
}

/* Before joining, a rank's number is its launcher's word for it, or its place among the forks. */
static void set_early_alarm(void)
{
    long rank = launcher_rank();
    if (rank < 0)
        pthread_atfork(NULL, count_fork, set_alarm_in_victim);
    else if (rank == number_option("victim", 0))
        set_alarm();
}

static void on_sigquit(int signal)
{
    (void)signal;
    say("SIGQUIT\n");
    if (option_is("sigquit", "exit"))
        gasnet_exit(77);
}

static void exit_if_crashing(int signal)
{
    (void)signal;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (sigismember(&blocked, SIGSEGV))
        gasnet_exit(77);
}

static void start_pestering(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = exit_if_crashing, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_interval = {0, 200}, .it_value = {0, 200}},
              NULL);
}

static void leave_output_unflushed(void)
{
    const char *path = option("file", NULL);
    if (!path)
        return;
    FILE *file = fopen(path, "we");
    REQUIRE(file);
    fputs("kept in a file\n", file); /* NOLINT(clang-analyzer-unix.Stream): exit must flush it */
    fputs("kept without a newline", stdout);
}

__attribute__((weak)) void print_line(int rank)
{
    printf("line of rank %d in C\n", rank);
}

static int carry_on(const char *what)
{
    if (!strcmp(what, "return"))
        return 0;
    if (!strcmp(what, "late")) {
        sleep_ms(number_option("ms", 300));
        printf("left alone\n");
        gasnet_exit((int)number_option("late", 0));
    }
    if (!strcmp(what, "block"))
        GASNET_BLOCKUNTIL(!for_ever);
    if (!strcmp(what, "barrier")) {
        barrier();
        REQUIRE(!"a barrier without the victim has ended");
    }
    for (bool polls = !strcmp(what, "poll"), talks = !strcmp(what, "traffic"); for_ever;) {
        if (polls)
            gasnet_AMPoll();
        if (talks)
            traffic();
    }
    return 99;
}

int scene_end(void)
{
    how = option("how", "never");
    code = (int)number_option("code", 0);
    bool early = number_option("early", 0);
    if (early)
        set_early_alarm();
    world.on_run = strike_in_handler;
    if (option("sigquit", NULL))
        sigaction(SIGQUIT, &(struct sigaction){.sa_handler = on_sigquit}, NULL);
    join();
    attach();
    if (world.rank == 0)
        say("ready\n");
    if (number_option("speak", 0))
        print_line((int)world.rank);
    barrier();

    if (early || option_is("from", "alarm")) {
        if (!early && world.rank == world.victim)
            set_alarm();
        return carry_on("traffic");
    }
    if (world.rank != world.victim)
        return carry_on(option("others", "barrier"));

    pthread_t thread;
    leave_output_unflushed();
    if (number_option("pester", 0))
        start_pestering();
    if (option_is("from", "handler"))
        gex_AM_RequestShort0(world.tm, world.rank, RUN, 0);
    else if (option_is("from", "thread"))
        REQUIRE(!pthread_create(&thread, NULL, strike_in_thread, NULL));
    else
        strike();
    return carry_on("block");
}

static void meet_at_exit(void)
{
    barrier();
    printf("exit handler ran\n");
}

/* The victim returns at once, and the others need it long after. With atexit=1, the ranks meet in
 * an exit handler that is older than the library's. */
int scene_serve(void)
{
    if (number_option("atexit", 0))
        atexit(meet_at_exit);
    join();
    attach();
    if (world.rank == world.victim)
        return (int)number_option("code", 0);
    sleep_ms(number_option("ms", 700));
    ping(world.victim);
    gex_RMA_PutBlockingVal(world.tm, world.victim, (long *)segment_of(world.victim) + world.rank,
                           42, sizeof(long), 0);
    printf("served\n");
    return 0;
}
