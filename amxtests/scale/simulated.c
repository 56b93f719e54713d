/* Usage: simulated RANKS
 * Start-up, two splits and barriers on one real rank, which houses its host's supervisor. What it
 * sends leaves through udp. What it awaits is handed straight to its streams, by a model of the
 * other ranks. Prints its peak memory and its host's tables in bytes, its private bytes after the
 * first split, and its processor time in milliseconds. */
#include <gasnetex.h>

#include <gasnet_coll.h>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "coll/engine.h"
#include "simulated.h"
#include "status.h"

enum { TIME_LIMIT = 60, PIECE = 1400 };

static pl_rank ranks;
static bool shuffles;
static size_t messages;

struct wish {
    int32_t color, key;
};

/* The keys differ, since the factor is odd. */
static struct wish wish_of(pl_rank rank)
{
    return (struct wish){(int32_t)rank % 2, (int32_t)(shuffles ? rank * 2654435761U : rank)};
}

/* A split's all-gather brings everyone's wish. For all else, zeros leave this rank's word final. */
bool __wrap_pl_stream_read(struct pl_stream *stream); /* NOLINT(*-reserved-identifier,cert-dcl*) */
bool __wrap_pl_stream_read(struct pl_stream *stream)  /* NOLINT(*-reserved-identifier,cert-dcl*) */
{
    struct pl_collectives *team = (struct pl_collectives *)stream->set;
    const struct pl_step *step = &team->steps[team->step];
    messages++;
    while (!team->received) {
        struct wish piece[PIECE / sizeof(struct wish)] = {{0}};
        size_t size = PL_MIN(sizeof piece, step->size - team->moved);
        if (team->current->kind == PL_ALL_GATHER) {
            REQUIRE(team->current->size == sizeof *piece);
            size_t first = ((size_t)(step->out - team->current->dst) + team->moved) / sizeof *piece;
            for (size_t i = 0; i < size / sizeof *piece; i++)
                piece[i] = wish_of((pl_rank)(first + i));
        }
        REQUIRE(stream->set->type->take(stream, team->signature, (char *)piece, size));
    }
    return true;
}

static void split_and_check(gex_TM_t world)
{
    gex_TM_t half;
    struct wish mine = wish_of(ranks - 1);
    gex_TM_Split(&half, world, mine.color, mine.key, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    gex_Rank_t size = gex_TM_QuerySize(half);
    REQUIRE(size == (ranks + 1) / 2);
    REQUIRE(gex_TM_TranslateRankToJobrank(half, gex_TM_QueryRank(half)) == ranks - 1);
    int64_t previous = INT64_MIN;
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        pl_rank member = gex_TM_TranslateRankToJobrank(half, rank);
        REQUIRE(wish_of(member).color == mine.color && wish_of(member).key > previous);
        REQUIRE(gex_TM_TranslateJobrankToRank(half, member) == rank);
        previous = wish_of(member).key;
    }
    REQUIRE(gex_TM_TranslateJobrankToRank(half, ranks - 2) == GEX_RANK_INVALID);

    size_t before = messages;
    gex_Event_Wait(gex_Coll_BarrierNB(half, 0));
    gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
    REQUIRE(messages >= before + 2);
}

/* Whether or not this rank has touched them. */
static size_t table_bytes(void)
{
    char line[512], *end;
    size_t bytes = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps);
    while (fgets(line, sizeof line, maps)) {
        size_t start = strtoull(line, &end, 16);
        bytes += strstr(line, "plenum-table") ? strtoull(end + 1, NULL, 16) - start : 0;
    }
    fclose(maps);
    return bytes;
}

static void set_number(const char *variable, long value)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", value);
    setenv(variable, text, 1);
}

static _Noreturn void be_the_rank(int launcher)
{
    clearenv();
    set_number("PMI_FD", launcher);
    set_number("PMI_SIZE", ranks);
    set_number("PMI_RANK", ranks - 1);
    set_number("PLENUM_UDP_MTU", 1500);
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t world;
    gex_Segment_t segment;
    REQUIRE(gex_Client_Init(&client, &endpoint, &world, "SIMULATED", NULL, NULL, 0) == GASNET_OK);
    REQUIRE(gex_TM_QuerySize(world) == ranks && gex_TM_QueryRank(world) == ranks - 1);
    REQUIRE(gex_Segment_Attach(&segment, world, 1 << 20) == GASNET_OK);
    split_and_check(world);
    size_t own = private_bytes();
    shuffles = true;
    split_and_check(world);

    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    printf("%zu %zu %zu %ld\n", (size_t)proc_bytes("/proc/self/status", "VmHWM:"), table_bytes(),
           own, (long)time.tv_sec * 1000 + time.tv_nsec / 1000000);
    pl_exit_now(0);
}

int main(int argc, char **argv)
{
    ranks = argc == 2 ? (pl_rank)strtoul(argv[1], NULL, 10) : 0;
    if (ranks <= RANKS_A_HOST || ranks > PL_MAX_RANKS)
        pl_fatal("give the number of ranks, from %d to %d.", RANKS_A_HOST + 1, PL_MAX_RANKS);
    int ends[2], status;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t child = fork();
    REQUIRE(child >= 0);
    alarm(TIME_LIMIT);
    close(ends[!child]);
    if (!child)
        be_the_rank(ends[0]);
    play_other_hosts(ends[1], ranks);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    return 0;
}
