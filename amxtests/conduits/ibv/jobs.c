/* jobs CASE: what only a real verbs device can show. on-device starts the cases. */
#include "am/onesided.h"
#include "harness.h"
#include "ibv.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1024 * KIB, ON_DATA = TEST_FIRST_HANDLER, ON_ANSWER, ON_LONG };

static atomic_size_t requests, answers;

static void on_data(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t seed)
{
    CHECK_PATTERN(data, size, seed);
    gex_AM_ReplyMedium1(token, ON_ANSWER, data, size, GEX_EVENT_NOW, 0, seed);
    requests++;
}

static void on_answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t seed)
{
    (void)token;
    CHECK_PATTERN(data, size, seed);
    answers++;
}

static void request(gex_Rank_t peer, size_t size, gex_AM_Arg_t seed)
{
    static char data[16 * KIB];
    test_fill(data, size, seed);
    gex_AM_RequestMedium1(test.tm, peer, ON_DATA, data, size, GEX_EVENT_NOW, 0, seed);
}

/* Puts the source, which holds the seed's pattern, and gets it back. */
static void there_and_back(gex_Rank_t peer, const void *source, void *dest, size_t size,
                           uint64_t seed)
{
    char *remote = test_segment_of(peer);
    gex_RMA_PutBlocking(test.tm, peer, remote, (void *)source, size, 0);
    memset(dest, 0, size);
    gex_RMA_GetBlocking(test.tm, dest, peer, remote, size, 0);
    CHECK_PATTERN(dest, size, seed);
}

/* Among six ranks, start-up connects none to the one opposite. Rank 4 does not poll, while ranks
 * 0 and 3 connect to each other at the same moment. */
static void computing(void)
{
    CHECK_EQ(test.size, 6);
    atomic_char *flag = (atomic_char *)test.base + test.segment_size - 1;
    char data[5000];
    if (test.rank == 1) {
        test_sleep_ms(200);
        CHECK(!pl_ibv.rails[0].channels[0]->connections[4]);
        test_fill(data, sizeof data, 1);
        there_and_back(4, data, data, sizeof data, 1);
        gex_RMA_PutBlocking(test.tm, 4, test_segment_of(4) + test.segment_size - 1, "x", 1, 0);
    } else if (test.rank == 4) {
        while (*flag != 'x')
            test_sleep_ms(1);
        CHECK_PATTERN(test.base, sizeof data, 1);
    } else if (test.rank % 3 == 0) {
        request(3 - test.rank, 100, 1);
        GASNET_BLOCKUNTIL(answers == 1);
    }
    test_barrier();
    CHECK_EQ(pl_ibv.rails[0].channels[0]->counts.connections, test.rank % 3 == 2 ? 4 : 5);
}

enum { THREADS = 3, PART = 8 * KIB };
static pthread_barrier_t all_threads;

static void *use_own_channel(void *number)
{
    size_t part = (uintptr_t)number;
    char *local = test.base + part * PART, *remote = test_segment_of(1) + part * PART;
    test_fill(local, PART, part);
    gex_RMA_PutBlocking(test.tm, 1, remote, local, PART, 0);
    memset(local, 0, PART);
    gex_RMA_GetBlocking(test.tm, local, 1, remote, PART, 0);
    CHECK_PATTERN(local, PART, part);
    /* A thread that ended would leave its worker to the next. */
    pthread_barrier_wait(&all_threads);
    gex_AM_RequestMedium1(test.tm, 1, ON_DATA, local, 100, GEX_EVENT_NOW, 0, part);
    return NULL;
}

/* Rank 0's threads reach rank 1, which has one thread and does not poll. */
static void threads_reach_passive_rank(unsigned channels)
{
    atomic_char *flag = (atomic_char *)test.base;
    pthread_t threads[THREADS];
    CHECK(!pl_ibv.rails[0].channels[1]);
    if (test.rank == 0) {
        for (char seen = 0; !seen;)
            gex_RMA_GetBlocking(test.tm, &seen, 1, test_segment_of(1), 1, 0);
        CHECK_EQ(pthread_barrier_init(&all_threads, NULL, THREADS), 0);
        for (uintptr_t i = 0; i < THREADS; i++)
            CHECK_EQ(pthread_create(&threads[i], NULL, use_own_channel, (void *)(i + 1)), 0);
        for (size_t i = 0; i < THREADS; i++)
            CHECK_EQ(pthread_join(threads[i], NULL), 0);
        gex_RMA_PutBlocking(test.tm, 1, test_segment_of(1), "x", 1, 0);
    } else {
        for (*flag = 1; *flag != 'x';)
            test_sleep_ms(1);
    }
    GASNET_BLOCKUNTIL(requests + answers == THREADS);
    for (unsigned index = 1; index < channels; index++) {
        CHECK(pl_ibv.rails[0].channels[index]);
        const struct pl_ibv_counts *counts = &pl_ibv.rails[0].channels[index]->counts;
        CHECK_EQ(counts->received, 1);
        CHECK_EQ(counts->puts + counts->gets, test.rank == 0 ? 2 : 0);
    }
    CHECK(!pl_ibv.rails[0].channels[channels]);
    /* The gets went straight into the segment. */
    CHECK(channels == 1 || pl_ibv.rails[0].channels[1]->counts.bounced <= 1);
}

static void channels(void)
{
    threads_reach_passive_rank(1 + THREADS);
}

/* Under a low ulimit -l, with the largest segment. */
static void one_channel(void)
{
    threads_reach_passive_rank(1);
}

/* The script checks that the device never found a receiver unready. */
static void flood(void)
{
    enum { EACH = 400 };
    if (test.rank == 0) {
        test_sleep_ms(200);
        GASNET_BLOCKUNTIL(requests == EACH * (test.size - 1));
        return;
    }
    for (int i = 0; i < EACH; i++)
        request(0, i % 16 ? 8 : 4000, i);
    GASNET_BLOCKUNTIL(answers == EACH);
}

static void *map(void *address, size_t size)
{
    void *memory = mmap(address, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

/* Sizes that go inline, through either kind of buffer, by registration, and in two requests on
 * Soft-RoCE. Fresh pages at one address would show a registration that outlived its transfer. */
static void memory(void)
{
    const size_t sizes[] = {8, 4 * KIB, 200 * KIB, MIB, MIB, test.segment_size};
    char *source = NULL, *dest = NULL;
    for (size_t i = 0; test.rank == 0 && i < COUNT(sizes); i++) {
        source = map(source, test.segment_size);
        dest = map(dest, test.segment_size);
        test_fill(source, sizes[i], i);
        CHECK_EQ(mprotect(source, test.segment_size, PROT_READ), 0);
        there_and_back(1, source, dest, sizes[i], i);
    }
    if (test.rank == 0 && pl_ibv.may_pin)
        CHECK(pl_ibv.rails[0].channels[0]->counts.pinned >= 6);
}

/* Most of the host's memory, under a far smaller ulimit -l. Only the pages in use may exist. */
static void large(void)
{
    static char source[200 * KIB], dest[sizeof source];
    size_t last = test.segment_size - sizeof source;
    CHECK(test.segment_size * test.size > (size_t)sysconf(_SC_PHYS_PAGES) * GASNET_PAGESIZE / 2);
    test_fill(source, sizeof source, 1);
    gex_RMA_PutBlocking(test.tm, test.next, test_segment_of(test.next) + last, source,
                        sizeof source, 0);
    gex_RMA_GetBlocking(test.tm, dest, test.next, test_segment_of(test.next) + last, sizeof dest,
                        0);
    CHECK_PATTERN(dest, sizeof dest, 1);
    test_barrier();
    CHECK_PATTERN(test.base + last, sizeof source, 1);
    unsigned char resident;
    CHECK(mincore(test.base, GASNET_PAGESIZE, &resident) == 0 && !(resident & 1));
    CHECK_EQ(pl_ibv.rails[0].channels[0]->counts.puts > 0, pl_ibv.on_demand != NULL);
    printf("by %s\n", pl_ibv.on_demand ? "on-demand paging" : "messages");
}

/* While a child lives, the parent's stores must reach the pages that the adapter uses. */
static void children(void)
{
    enum { SIZE = 32 * KIB };
    int hold[2], status;
    char *heap = test_alloc(SIZE);
    CHECK_EQ(pipe(hold), 0);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        close(hold[1]);
        _exit((int)read(hold[0], heap, 1));
    }
    CHECK_EQ(system("exit 3"), 3 << 8);
    test_fill(test.base + SIZE, SIZE, test.rank);
    there_and_back(test.next, test.base + SIZE, heap, SIZE, test.rank);
    request(test.next, 9000, 7);
    GASNET_BLOCKUNTIL(answers == 1);
    test_barrier();
    CHECK_PATTERN(test.base, SIZE, test.previous);
    close(hold[1]);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    free(heap);
}

/* Under GASNET_RCV_THREAD, handlers run although the client never polls. */
static void receive_thread(void)
{
    enum { MESSAGES = 100 };
    for (int i = 0; test.rank == 0 && i < MESSAGES; i++)
        request(1, 100, i);
    while (requests + answers < MESSAGES)
        test_sleep_ms(1);
}

static void deferred_thread(void)
{
    unsigned count;
    const gex_ProgressThreadInfo_t *info;
    pthread_t thread;
    CHECK_OK(gex_System_QueryProgressThreads(test.client, &count, &info, 0));
    CHECK_EQ(count, 1);
    CHECK(info->gex_thread_roles & GEX_THREAD_ROLE_RCV);

    /* Rank 1 has stopped polling once its flag is set, so the request must wait for the thread. */
    atomic_char *flag = (atomic_char *)test.base;
    if (test.rank == 0) {
        for (char seen = 0; !seen;)
            gex_RMA_GetBlocking(test.tm, &seen, 1, test_segment_of(1), 1, 0);
        request(1, 100, 1);
    } else {
        *flag = 1;
        test_sleep_ms(300);
        CHECK_EQ(requests, 0);
    }
    CHECK_EQ(pthread_create(&thread, NULL, info->gex_progress_fn, info->gex_progress_arg), 0);
    while (requests + answers < 1)
        test_sleep_ms(1);
}

static void exchange(size_t rounds)
{
    static char data[100 * KIB];
    struct random random = test_random(test.rank);
    for (size_t round = 0; round < rounds; round++) {
        size_t size = 1 + random_size(&random, sizeof data - 1);
        for (int i = 0; i < 8; i++)
            request(test.next, random_size(&random, 16 * KIB), (gex_AM_Arg_t)round + i);
        test_fill(data, size, round);
        there_and_back(test.next, data, data, size, round);
    }
    GASNET_BLOCKUNTIL(answers == 8 * rounds && requests == 8 * rounds);
}

static void stream(void)
{
    struct pl_link_info before = {.mtu = 0}, after = {.mtu = 0};
    pl_ibv_link(&before);
    exchange(30);
    pl_ibv_link(&after);
    printf("through %s, MTU %u, %llu retransmissions\n", after.name, after.mtu,
           (unsigned long long)(after.retransmissions - before.retransmissions));
}

/* The script counts the packets of this one put. */
static void one_put(void)
{
    if (test.rank == 0) {
        test_fill(test.base, test.segment_size, 1);
        gex_RMA_PutBlocking(test.tm, 1, test_segment_of(1), test.base, test.segment_size, 0);
    }
    test_barrier();
    CHECK_PATTERN(test.base, test.segment_size, 1);
}

static void on_long(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t seed)
{
    (void)token;
    CHECK_PATTERN(data, size, seed);
    requests++;
}

/* Both ranks stripe at once, and a handler must find what all rails have brought. */
static void stripes(void)
{
    size_t size = PL_MIN(test.segment_size / 2, gex_AM_LUBRequestLong());
    char *source = test.base + size;
    test_fill(source, size, test.rank);
    gex_AM_RequestLong1(test.tm, test.next, ON_LONG, source, size, test_segment_of(test.next),
                        GEX_EVENT_NOW, 0, test.rank);
    GASNET_BLOCKUNTIL(requests == 1);
    memset(source, 0, size);
    gex_RMA_GetBlocking(test.tm, source, test.next, test_segment_of(test.next), size, 0);
    CHECK_PATTERN(source, size, test.rank);
    CHECK_EQ(pl_ibv.rails[0].channels[0]->counts.striped, 2);
}

/* Runs until the script cuts the link. */
static void long_stream(void)
{
    puts("CONNECTED");
    fflush(stdout);
    exchange(1000000);
}

static void run_step(const char *variable)
{
    const char *command = getenv(variable);
    CHECK_THAT(command, "set %s to a command", variable);
    CHECK_EQ(system(command), 0);
}

/* Rank 1 loses one put, and starts another once its port is down. Soft-RoCE in Linux 6.1 then
 * completes neither, and rank 0 has nothing on its way that could fail. */
static void lose_port(bool spin)
{
    static char data[8];
    atomic_char *flag = (atomic_char *)test.base;
    if (test.rank == 0) {
        /* Once this is acknowledged, so is all that rank 0 has sent. */
        gex_RMA_PutBlocking(test.tm, 1, test_segment_of(1), "x", 1, 0);
        *flag = 1;
        while (spin && requests == 0)
            gasnet_AMPoll();
        GASNET_BLOCKUNTIL(requests == 1);
        return;
    }
    for (char seen = 0; !seen;)
        gex_RMA_GetBlocking(test.tm, &seen, 0, test_segment_of(0), 1, 0);
    run_step("LOSE_PACKETS");
    gex_RMA_PutNBI(test.tm, 0, test_segment_of(0), data, sizeof data, GEX_EVENT_DEFER, 0);
    run_step("TAKE_PORT_DOWN");
    gex_RMA_PutNBI(test.tm, 0, test_segment_of(0), data, sizeof data, GEX_EVENT_DEFER, 0);
    while (spin && gex_NBI_Test(GEX_EC_ALL, 0) != GASNET_OK)
        gasnet_AMPoll();
    gex_NBI_Wait(GEX_EC_ALL, 0);
}

static void wait_without_port(void)
{
    lose_port(false);
}

static void spin_without_port(void)
{
    lose_port(true);
}

/* Core checks ranges, so only a wrong key from below it can show this error. It also breaks rank
 * 1's end of the connection, and rank 1 notices first, since it sends while rank 0 computes. */
static void wrong_key(void)
{
    static char data[8];
    struct pl_counter counter = {0};
    test_barrier();
    if (test.rank != 0) {
        for (int i = 0; i < 1000000; i++)
            gex_RMA_PutBlocking(test.tm, 0, test_segment_of(0), data, sizeof data, 0);
        return;
    }
    struct pl_target target = {.peer = 1, .one_sided = true, .key = 0x7fffff00};
    pl_network_put(&target, test_segment_of(1), data, sizeof data, false, &counter, PL_POLL);
    test_sleep_ms(100);
    GASNET_BLOCKUNTIL(pl_counter_done(&counter));
}

#define LARGEST SIZE_MAX

static const struct {
    const char *name;
    void (*run)(void);
    size_t segment_size;
    gex_Flags_t flags;
} cases[] = {
    {"computing", computing, 8 * KIB, 0},
    {"channels", channels, (1 + THREADS) * PART, 0},
    {"one-channel", one_channel, LARGEST, 0},
    {"flood", flood, 0, 0},
    {"memory", memory, 8 * MIB + 64 * KIB, 0},
    {"large", large, LARGEST, 0},
    {"children", children, 64 * KIB, 0},
    {"receive-thread", receive_thread, 0, 0},
    {"deferred-thread", deferred_thread, 0, GEX_FLAG_DEFER_THREADS},
    {"stream", stream, 100 * KIB, 0},
    {"one-put", one_put, 2 * MIB, 0},
    {"stripes", stripes, MIB, 0},
    {"long-stream", long_stream, 100 * KIB, 0},
    {"wait-without-port", wait_without_port, 4 * KIB, 0},
    {"spin-without-port", spin_without_port, 4 * KIB, 0},
    {"wrong-key", wrong_key, 4 * KIB, 0},
};

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(ON_DATA, on_data, REQUEST, MEDIUM, 1),
                                 HANDLER(ON_ANSWER, on_answer, REPLY, MEDIUM, 1),
                                 HANDLER(ON_LONG, on_long, REQUEST, LONG, 1)};
    size_t at = 0;
    while (at < COUNT(cases) && (argc != 2 || strcmp(argv[1], cases[at].name) != 0))
        at++;
    CHECK_THAT(at < COUNT(cases), "name one case");
    if (cases[at].run == large)
        pli_compiled_for(PLI_SEGMENT_LARGE, __FILE__);
    CHECK_OK(
        gex_Client_Init(&test.client, &test.ep, &test.tm, "IBV", &argc, &argv, cases[at].flags));
    test_adopt(test.tm);
    test_attach(cases[at].segment_size == LARGEST ? gasnet_getMaxGlobalSegmentSize()
                                                  : cases[at].segment_size);
    test_register(handlers, COUNT(handlers));
    cases[at].run();
    return test_finish();
}
