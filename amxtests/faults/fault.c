#include "fault.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>

struct world world;

const char *option(const char *name, const char *fallback)
{
    size_t length = strlen(name);
    for (int i = 1; i < world.argc; i++)
        if (!strncmp(world.argv[i], name, length) && world.argv[i][length] == '=')
            return world.argv[i] + length + 1;
    return fallback;
}

bool option_is(const char *name, const char *value)
{
    return !strcmp(option(name, ""), value);
}

long number_option(const char *name, long fallback)
{
    const char *text = option(name, NULL);
    return text ? strtol(text, NULL, 10) : fallback;
}

long launcher_rank(void)
{
    static const char *const names[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *text = getenv(names[i]);
        if (text)
            return strtol(text, NULL, 10);
    }
    return -1;
}

void failed(const char *file, int line, const char *condition)
{
    printf("FAILED on rank %u at %s:%d: %s\n", world.rank, file, line, condition);
    gasnet_exit(99);
}

double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void sleep_ms(long ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) && errno == EINTR) {
    }
}

static void on_ping(gex_Token_t token)
{
    gex_AM_ReplyShort0(token, PONG, 0);
}

static void on_pong(gex_Token_t token)
{
    (void)token;
    world.pongs++;
}

/* Each rank counts one sender's messages, which must come in order. */
static void on_count(gex_Token_t token, void *payload, size_t size, gex_AM_Arg_t number)
{
    (void)token, (void)payload;
    REQUIRE(size == PAYLOAD_SIZE && number == (gex_AM_Arg_t)world.counted);
    world.counted++;
}

static void on_run(gex_Token_t token)
{
    world.on_run(token);
}

/* stall=RANKS: the parent starts to supervise only when all those ranks have long been asking. */
static void stall_after_last_fork(void)
{
    static long forks;
    if (++forks == number_option("stall", 0))
        sleep_ms(500);
}

static char **readable_environment;

static void restore_environment(void)
{
    environ = readable_environment;
}

static void make_environment_unreadable(void)
{
    readable_environment = environ;
    environ = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    atexit(restore_environment);
}

static void admit_cancellation(void)
{
    if (!option_is("cancel", "start"))
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &(int){0});
    pthread_cancel(pthread_self());
}

/* The library must have left the thread as it found it. */
static void shut_out_cancellation(void)
{
    int state = PTHREAD_CANCEL_ENABLE;
    if (option_is("cancel", "start"))
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    REQUIRE(state == PTHREAD_CANCEL_ENABLE);
}

void join(void)
{
    if (option("stall", NULL))
        pthread_atfork(NULL, stall_after_last_fork, NULL);
    bool pass = !option_is("arguments", "null");
    admit_cancellation();
    REQUIRE(!gex_Client_Init(&world.client, &world.ep, &world.tm, "fault",
                             pass ? &world.argc : NULL, pass ? &world.argv : NULL, 0));
    shut_out_cancellation();
    if (option_is("environment", "unreadable"))
        make_environment_unreadable();
    world.rank = gex_TM_QueryRank(world.tm);
    world.size = gex_TM_QuerySize(world.tm);
    world.next = (world.rank + 1) % world.size;
    world.victim = (gex_Rank_t)number_option("victim", world.size - 1);
}

void barrier(void)
{
    gex_Event_Wait(gex_Coll_BarrierNB(world.tm, 0));
}

void attach(void)
{
    gex_AM_Entry_t table[] = {
        {PING, (gex_AM_Fn_t)on_ping, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "ping"},
        {PONG, (gex_AM_Fn_t)on_pong, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 0, NULL, "pong"},
        {COUNT, (gex_AM_Fn_t)on_count, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 1, NULL, "count"},
        {RUN, (gex_AM_Fn_t)on_run, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "run"},
    };
    admit_cancellation();
    REQUIRE(!gex_Segment_Attach(&world.segment, world.tm, SEGMENT_SIZE));
    shut_out_cancellation();
    REQUIRE(!gex_EP_RegisterHandlers(world.ep, table, sizeof table / sizeof *table));
    barrier();
}

void *segment_of(gex_Rank_t rank)
{
    void *base;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world.tm, rank, &base, NULL, NULL, 0));
    return base;
}

void ping(gex_Rank_t rank)
{
    long before = world.pongs;
    gex_AM_RequestShort0(world.tm, rank, PING, 0);
    GASNET_BLOCKUNTIL(world.pongs > before);
}

void traffic(void)
{
    static unsigned round;
    static char sent[20000], back[sizeof sent];
    memset(sent, (int)++round, sizeof sent);
    gex_RMA_PutBlocking(world.tm, world.next, segment_of(world.next), sent, sizeof sent, 0);
    gex_RMA_GetBlocking(world.tm, back, world.next, segment_of(world.next), sizeof back, 0);
    REQUIRE(!memcmp(sent, back, sizeof sent));
    ping((world.rank + round) % world.size);
    barrier();
}

static int scene_hello(void)
{
    join();
    attach();
    traffic();
    gex_Rank_t neighbours, hosts;
    gex_System_QueryNbrhdInfo(NULL, &neighbours, NULL);
    gex_System_QueryMyPosition(NULL, NULL, &hosts, NULL);
    printf("rank %u of %u, %u sharing, %u hosts\n", world.rank, world.size, neighbours, hosts);
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*play)(void);
    } scenes[] = {
        {"hello", scene_hello},       {"end", scene_end},         {"serve", scene_serve},
        {"misuse", scene_misuse},     {"segment", scene_segment}, {"subprocess", scene_subprocess},
        {"idle", scene_idle},         {"absent", scene_absent},   {"flood", scene_flood},
        {"echo", scene_echo},         {"print", scene_print},     {"prompt", scene_prompt},
        {"reader", scene_reader},     {"setting", scene_setting}, {"checkpoint", scene_checkpoint},
        {"stranger", scene_stranger}, {"outlive", scene_outlive}, {"background", scene_background},
        {"pages", scene_pages},
    };
    world.argc = argc;
    world.argv = argv;

    /* Under GASNET_SPAWNFN the number of ranks comes first. */
    for (int at = 1; at < argc && at <= 2; at++)
        for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
            if (!strcmp(argv[at], scenes[i].name))
                return scenes[i].play();
    fprintf(stderr, "Usage: %s SCENE [NAME=VALUE]...\n", argv[0]);
    return 2;
}
