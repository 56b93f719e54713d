/* Scenes in which no rank means to end the job. */
#include <fcntl.h>
#include <gasnet_ratomic.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "fault.h"

static int count_inheritable_descriptors(void)
{
    int count = 0;
    for (int fd = 3; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

static int status_of_fork(void (*child)(int), int argument)
{
    int status;
    pid_t pid = fork();
    if (!pid)
        child(argument);
    REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static void die_by(int signal)
{
    raise(signal);
    _exit(0);
}

int scene_subprocess(void)
{
    int inheritable = count_inheritable_descriptors();
    join();
    attach();
    traffic();
    REQUIRE(count_inheritable_descriptors() <= inheritable);
    REQUIRE(status_of_fork(exit, 7) == 7);
    REQUIRE(status_of_fork(gasnet_exit, 8) == 8);
    REQUIRE(status_of_fork(die_by, SIGTERM) == -SIGTERM);
    REQUIRE(WEXITSTATUS(system("exit 3")) == 3);

    char line[100] = "";
    setenv("FAULT_PROGRAM", world.argv[0], 1);
    FILE *child = popen("\"$FAULT_PROGRAM\" hello", "r");
    REQUIRE(child && fgets(line, sizeof line, child) && !pclose(child));
    REQUIRE(!strcmp(line, "rank 0 of 1, 1 sharing, 1 hosts\n"));
    traffic();
    printf("done\n");

    /* A child that outlives a failing job. */
    if (number_option("orphan", 0) && !fork())
        for (alarm(60);;)
            pause();
    barrier();
    return (int)number_option("orphan", 0);
}

static void misuse_in_handler(gex_Token_t token)
{
    if (option_is("case", "request"))
        gex_AM_RequestShort0(world.tm, 0, PING, 0);
    if (option_is("case", "block"))
        barrier();
    gex_AM_ReplyShort0(token, PONG, 0);
    gex_AM_ReplyShort0(token, PONG, 0);
}

int scene_misuse(void)
{
    if (option_is("case", "early"))
        gasnet_AMPoll();
    world.on_run = misuse_in_handler;
    join();
    attach();
    gex_AD_t domain;
    gex_AD_Create(&domain, world.tm, GEX_DT_U64, GEX_OP_INC, 0);
    char *end = (char *)segment_of(world.next) + SEGMENT_SIZE, buffer[16] = "";
    if (world.rank != world.victim)
        GASNET_BLOCKUNTIL(world.counted);
    else if (option_is("case", "put"))
        gex_RMA_PutBlocking(world.tm, world.next, end - 8, buffer, sizeof buffer, 0);
    else if (option_is("case", "get"))
        gex_RMA_GetBlocking(world.tm, buffer, world.next, end - 8, sizeof buffer, 0);
    else if (option_is("case", "atomic"))
        gex_Event_Wait(gex_AD_OpNB_U64(domain, NULL, world.next, end, GEX_OP_INC, 0, 0, 0));
    else if (option_is("case", "handler"))
        gex_AM_RequestShort0(world.tm, world.next, 200, 0);
    else if (option_is("case", "rank"))
        gex_AM_RequestShort0(world.tm, world.size, PING, 0);
    else if (option_is("case", "payload"))
        gex_AM_RequestMedium1(world.tm, world.next, COUNT, buffer, 1 << 30, GEX_EVENT_NOW, 0, 0);
    else
        gex_AM_RequestShort0(world.tm, world.next, RUN, 0);
    GASNET_BLOCKUNTIL(world.counted);
    return 0;
}

enum { FEW_DESCRIPTORS = 256 };

static void spoil_descriptors(void)
{
    if (option_is("descriptors", "used_up")) {
        REQUIRE(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){FEW_DESCRIPTORS, FEW_DESCRIPTORS}));
        while (dup(STDOUT_FILENO) >= 0) {
        }
    }
    struct stat file;
    for (int fd = 3; option_is("descriptors", "closed") && fd < FEW_DESCRIPTORS; fd++)
        if (!fstat(fd, &file) && S_ISFIFO(file.st_mode))
            close(fd);
}

/* Attaches bytes=, or the most that the library offers, and writes to touch= bytes of it. With
 * descriptors=used_up or closed, the victim first does that to its descriptors, or its pipes. */
int scene_segment(void)
{
    join();
    if (world.rank == world.victim)
        spoil_descriptors();
    size_t most = gasnet_getMaxLocalSegmentSize(),
           size = (size_t)number_option("bytes", (long)most);
    if (gex_Segment_Attach(&world.segment, world.tm, size) != GASNET_OK)
        return 3;
    char *base = gex_Segment_QueryAddr(world.segment);
    memset(base, 1, (size_t)number_option("touch", 1));
    base[size - 1] = 1;
    barrier();
    printf("attached %zu\n", size);
    return 0;
}

/* Whatever is offered, attached or created is made of pages of page= bytes. */
int scene_pages(void)
{
    uintptr_t page = (uintptr_t)number_option("page", GASNET_PAGESIZE);
    join();
    uintptr_t local = gasnet_getMaxLocalSegmentSize(), global = gasnet_getMaxGlobalSegmentSize();
    REQUIRE(global && local % page == 0 && global % page == 0);
    REQUIRE(!gex_Segment_Attach(&world.segment, world.tm, world.rank ? 5000 * world.rank : local));
    *(gex_Rank_t *)gex_Segment_QueryAddr(world.segment) = world.rank;
    barrier();
    for (gex_Rank_t rank = 0; rank < world.size; rank++) {
        void *base, *mapped;
        uintptr_t size;
        gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world.tm, rank, &base, &mapped, &size, 0));
        REQUIRE((uintptr_t)base % page == 0 && (uintptr_t)mapped % page == 0 && size % page == 0);
        REQUIRE(mapped && *(gex_Rank_t *)mapped == rank);
    }
    for (uintptr_t wanted = 1; wanted < 3 * page; wanted += page / 3) {
        gex_Segment_t segment;
        REQUIRE(!gex_Segment_Create(&segment, world.client, NULL, wanted, GEX_MK_HOST, 0));
        char *base = gex_Segment_QueryAddr(segment);
        uintptr_t size = gex_Segment_QuerySize(segment);
        REQUIRE((uintptr_t)base % page == 0 && size % page == 0 && size >= wanted);
        base[0] = base[size - 1] = 1;
        gex_Segment_Destroy(segment, 0);
    }
    barrier();
    printf("whole pages\n");
    return 0;
}

static struct rusage usage(void)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return used;
}

static double core_seconds(void)
{
    struct rusage used = usage();
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

/* While the victim sleeps, rank 0 waits in a barrier, rank 1 for a condition, and the rest for a
 * get's event and then the barrier. */
int scene_idle(void)
{
    join();
    attach();
    long word, *remote = segment_of(world.victim);
    barrier();
    double start = seconds(), used = core_seconds();
    long sleeps = usage().ru_nvcsw;
    if (world.rank == world.victim)
        sleep_ms(number_option("ms", 2000));
    else if (world.rank == 1)
        ping(world.victim);
    else if (world.rank > 1)
        gex_Event_Wait(gex_RMA_GetNB(world.tm, &word, world.victim, remote, sizeof word, 0));
    barrier();
    double share = (core_seconds() - used) / (seconds() - start);
    double wake_ups = (double)(usage().ru_nvcsw - sleeps) / (seconds() - start);
    printf("rank %u used %.1f%% of a core, and woke %.0f times a second\n", world.rank, 100 * share,
           wake_ups);
    REQUIRE(share < 0.05 && wake_ups < 500);
    return 0;
}

static _Thread_local long strangers_slice_ms, strangers_slices;
static atomic_long ticks;

/* Replaces the C library's, so that a yield costs what it would beside a busy program. */
int sched_yield(void)
{
    if (!strangers_slice_ms)
        return (int)syscall(SYS_sched_yield);
    strangers_slices++;
    sleep_ms(strangers_slice_ms);
    return 0;
}

static void *tick_for_ever(void *unused)
{
    for (;; ticks++)
        sleep_ms(2);
    return unused;
}

/* For one rank. Short waits, one after the other, must lose little time to the stranger. */
int scene_stranger(void)
{
    join();
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, tick_for_ever, NULL) && !pthread_detach(thread));
    strangers_slice_ms = 1;
    double start = seconds();
    for (int round = 0; round < 100; round++) {
        long seen = ticks;
        GASNET_BLOCKUNTIL(ticks != seen);
    }
    double ms = (seconds() - start) * 1e3;
    printf("yielded %ld times in %.0f ms\n", strangers_slices, ms);
    REQUIRE(strangers_slices > 0 && (double)strangers_slices <= 1 + ms / 10);
    return 0;
}

static void stop_for(long ms)
{
    pid_t self = getpid(), waker = fork();
    if (!waker) {
        for (sleep_ms(ms); getppid() == self; sleep_ms(10))
            kill(self, SIGCONT);
        _exit(0);
    }
    REQUIRE(waker > 0);
    raise(SIGSTOP);
    kill(waker, SIGKILL);
    waitpid(waker, NULL, 0);
}

static int send_counted(gex_Rank_t rank, long number, gex_Flags_t flags)
{
    static char payload[PAYLOAD_SIZE];
    return gex_AM_RequestMedium1(world.tm, rank, COUNT, payload, sizeof payload, GEX_EVENT_NOW,
                                 flags, (gex_AM_Arg_t)number);
}

/* Rank 0 sends all it can for ms=, while the victim sleeps or, with stop=1, is stopped. */
int scene_absent(void)
{
    join();
    attach();
    long ms = number_option("ms", 1500), accepted = 0, refused = 0, kib = usage().ru_maxrss;
    long *total = segment_of(world.victim);
    barrier();
    if (world.rank == world.victim) {
        (number_option("stop", 0) ? stop_for : sleep_ms)(ms);
        GASNET_BLOCKUNTIL(*(volatile long *)total && world.counted == *total);
        printf("all arrived\n");
    } else if (world.rank == 0) {
        for (double end = seconds() + (double)ms / 1e3; !accepted || seconds() < end;) {
            if (!send_counted(world.victim, accepted, GEX_FLAG_IMMEDIATE)) {
                accepted++;
                REQUIRE(accepted % 1024 || usage().ru_maxrss - kib < 32 << 10);
                continue;
            }
            refused++;
            gasnet_AMPoll();
            sleep_ms(1);
        }
        REQUIRE(refused > 0);
        REQUIRE(usage().ru_maxrss - kib < 32 << 10);
        gex_RMA_PutBlocking(world.tm, world.victim, total, &accepted, sizeof accepted, 0);
    }
    barrier();
    return 0;
}

/* Floods for ms=. The last two thirds may add at most slack= KiB to the peak of memory. */
int scene_flood(void)
{
    join();
    attach();
    double start = seconds(), length = (double)number_option("ms", 1000) / 1e3;
    long sent = 0, settled = 0;
    volatile long *stop = (long *)((char *)segment_of(world.rank) + SEGMENT_SIZE) - 1;
    for (long round = 1; !*stop || round <= *stop; round++) {
        for (int i = 0; i < 1000; i++)
            send_counted(world.next, sent++, 0);
        REQUIRE(usage().ru_maxrss < 1 << 20); /* a leak must not take the machine down */
        if (!settled && seconds() - start > length / 3)
            settled = usage().ru_maxrss;
        bool is_last = world.rank == 0 && seconds() - start > length;
        for (gex_Rank_t rank = 0; is_last && rank < world.size; rank++)
            gex_RMA_PutBlocking(world.tm, rank,
                                (char *)segment_of(rank) + SEGMENT_SIZE - sizeof round, &round,
                                sizeof round, 0);
        traffic();
    }
    GASNET_BLOCKUNTIL(world.counted == sent);
    long peak = usage().ru_maxrss;
    printf("rank %u: %ld messages, peak memory %ld KiB after a third and %ld KiB at the end\n",
           world.rank, sent, settled, peak);
    REQUIRE(!settled || peak - settled <= number_option("slack", 1024));
    return 0;
}

static void print_hex(const char *text)
{
    for (putchar(' '); *text; text++)
        printf("%02x", (unsigned char)*text);
}

/* Prints $FAULT_TEXT and the arguments, byte for byte. */
int scene_echo(void)
{
    join();
    const char *text = getenv("FAULT_TEXT");
    printf("echo");
    print_hex(text ? text : "unset");
    for (int i = 1; i < world.argc; i++)
        print_hex(world.argv[i]);
    printf(" .\n");
    return 0;
}

/* Prints the variable name=, and the largest segment. */
int scene_setting(void)
{
    join();
    const char *value = gasnet_getenv(option("name", "FAULT_TEXT"));
    printf("rank %u has %s and %zu bytes\n", world.rank, value ? value : "nothing",
           (size_t)gasnet_getMaxLocalSegmentSize());
    return 0;
}

/* Prints lines=, of up to width= letters, in pieces: "RANK NUMBER LENGTH LETTERS". */
int scene_print(void)
{
    join();
    long lines = number_option("lines", 1000), width = number_option("width", 100);
    char *letters = malloc((size_t)width);
    REQUIRE(letters);
    memset(letters, 'a' + (int)world.rank, (size_t)width);
    for (long line = 0; line < lines; line++) {
        FILE *stream = line % 2 && number_option("both", 0) ? stderr : stdout;
        int length = (int)(1 + line * 7919 % width);
        fprintf(stream, "%u %ld %d ", world.rank, line, length);
        fprintf(stream, "%.*s\n", length, letters);
    }
    free(letters);
    if (option_is("then", "gasnet_exit"))
        gasnet_exit(0);
    return 0;
}

static void *read_input(void *unused)
{
    getchar();
    return unused;
}

/* A thread waits for input, and so holds the stream's lock, from before init until the end. */
int scene_reader(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, read_input, NULL) && !pthread_detach(thread));
    while (!ftrylockfile(stdin)) {
        funlockfile(stdin);
        sleep_ms(1);
    }
    join();
    printf("joined\n");
    return 0;
}

int scene_prompt(void)
{
    join();
    char line[100] = "nothing\n";
    if (world.rank == 0) {
        printf("name? ");
        if (number_option("flush", 1))
            fflush(stdout);
    } else {
        barrier();
    }
    (void)!fgets(line, sizeof line, stdin);
    printf("rank %u read %s", world.rank, line);
    if (world.rank == 0)
        barrier();
    return 0;
}
