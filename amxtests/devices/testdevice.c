/* Put and get between every two sorts of memory, with every completion option; the routes that they
 * take; and what is left when all is destroyed. */
#include "memory.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { INSPECT = TEST_FIRST_HANDLER, DONE };
/* A segment has a local area, and then one for transfers from elsewhere. */
enum { AREA = (2 << 20) + 4096, SIZE = 2 * AREA, USUAL = 200000, FENCE_SIZE = 16, FENCE_SEED = 7 };

static struct memory memories[ORIGINS];
static bool answered, is_in_immediate_call, may_take_descriptors;

/* Odd sorts live on a rank's second device. */
static int device_of(enum origin origin, gex_Rank_t rank)
{
    return (int)(rank + origin % 2) % device_count;
}

/* The target's view. */

static void set_fences(const struct memory *memory, size_t offset, size_t size)
{
    fill_memory(memory, offset - FENCE_SIZE, FENCE_SIZE, FENCE_SEED);
    fill_memory(memory, offset + size, FENCE_SIZE, FENCE_SEED);
}

static void inspect(const struct memory *memory, size_t offset, size_t size, uint64_t seed)
{
    check_memory(memory, offset, size, seed);
    check_memory(memory, offset - FENCE_SIZE, FENCE_SIZE, FENCE_SEED);
    check_memory(memory, offset + size, FENCE_SIZE, FENCE_SEED);
}

static void on_order(gex_Token_t token, gex_AM_Arg_t origin, gex_AM_Arg_t offset, gex_AM_Arg_t size,
                     gex_AM_Arg_t seed)
{
    CHECK(!is_in_immediate_call);
    if (seed)
        inspect(&memories[origin], (size_t)offset, (size_t)size, (uint64_t)seed);
    else
        set_fences(&memories[origin], (size_t)offset, (size_t)size);
    gex_AM_ReplyShort0(token, DONE, 0);
}

static void on_done(gex_Token_t token)
{
    (void)token;
    answered = true;
}

/* With seed 0 the rank sets fences round the range. Otherwise it inspects both. */
static void order(gex_Rank_t rank, enum origin origin, size_t offset, size_t size, uint64_t seed)
{
    answered = false;
    gex_AM_RequestShort4(test.tm, rank, INSPECT, 0, origin, offset, size, seed);
    GASNET_BLOCKUNTIL(answered);
}

/* Completion. */

enum way { BLOCKING, NB_NOW, NB_DEFER, NB_LEAF, NBI_NOW, NBI_DEFER, NBI_GROUP, REGION, WAYS };

struct move {
    const struct memory *local, *remote;
    gex_Rank_t rank;
    size_t local_offset, remote_offset, size;
    enum way way;
    gex_Flags_t flags;
};

/* Spoils the source as soon as the option allows. Returns false for a refusal. */
static bool put(const struct move *move, gex_Flags_t flags)
{
    gex_TM_t tm = pair_of(move->local, move->remote);
    char *dest = base_at(move->remote, move->rank) + move->remote_offset;
    char *source = move->local->base + move->local_offset;
    gex_Event_t event = GEX_EVENT_INVALID, leaf = GEX_EVENT_INVALID;
    gex_Event_t *const options[WAYS] = {
        [NB_NOW] = GEX_EVENT_NOW,  [NB_DEFER] = GEX_EVENT_DEFER,  [NB_LEAF] = &leaf,
        [NBI_NOW] = GEX_EVENT_NOW, [NBI_DEFER] = GEX_EVENT_DEFER, [NBI_GROUP] = GEX_EVENT_GROUP,
        [REGION] = GEX_EVENT_DEFER};
    gex_Event_t *lc_opt = options[move->way];
    bool refused;
    if (move->way == REGION)
        gex_NBI_BeginAccessRegion(0);
    is_in_immediate_call = flags && move->way != BLOCKING;
    if (move->way == BLOCKING)
        refused = gex_RMA_PutBlocking(tm, move->rank, dest, source, move->size, flags);
    else if (move->way <= NB_LEAF)
        refused = (event = gex_RMA_PutNB(tm, move->rank, dest, source, move->size, lc_opt,
                                         flags)) == GEX_EVENT_NO_OP;
    else
        refused = gex_RMA_PutNBI(tm, move->rank, dest, source, move->size, lc_opt, flags);
    is_in_immediate_call = false;
    if (move->way == REGION)
        event = gex_NBI_EndAccessRegion(0);
    if (refused)
        return false;

    gex_Event_Wait(move->way == REGION ? gex_Event_QueryLeaf(event, GEX_EC_LC) : leaf);
    if (move->way == NBI_GROUP)
        gex_NBI_Wait(GEX_EC_LC, 0);
    if (move->way != NB_DEFER && move->way != NBI_DEFER)
        fill_memory(move->local, move->local_offset, move->size, 0);
    gex_Event_Wait(event);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    return true;
}

static bool get(const struct move *move, gex_Flags_t flags)
{
    gex_TM_t tm = pair_of(move->local, move->remote);
    char *source = base_at(move->remote, move->rank) + move->remote_offset;
    char *dest = move->local->base + move->local_offset;
    if (move->way == BLOCKING)
        return !gex_RMA_GetBlocking(tm, dest, move->rank, source, move->size, flags);
    if (move->way > NB_LEAF) {
        bool refused = gex_RMA_GetNBI(tm, dest, move->rank, source, move->size, flags);
        gex_NBI_Wait(GEX_EC_GET, 0);
        return !refused;
    }
    gex_Event_t event = gex_RMA_GetNB(tm, dest, move->rank, source, move->size, flags);
    if (event == GEX_EVENT_NO_OP)
        return false;
    while (gex_Event_Test(event))
        gasnet_AMPoll();
    return true;
}

static void there_and_back(const struct move *move)
{
    static uint64_t moves;
    uint64_t seed = 100 + ++moves * test.size + test.rank;
    order(move->rank, move->remote->origin, move->remote_offset, move->size, 0);
    fill_memory(move->local, move->local_offset, move->size, seed);
    CHECK(put(move, move->flags) || (move->flags && put(move, 0)));
    order(move->rank, move->remote->origin, move->remote_offset, move->size, seed);

    fill_memory(move->local, move->local_offset, move->size, 0);
    set_fences(move->local, move->local_offset, move->size);
    CHECK(get(move, move->flags) || (move->flags && get(move, 0)));
    inspect(move->local, move->local_offset, move->size, seed);
}

static void move_at_random(const struct memory *local, const struct memory *remote, gex_Rank_t rank,
                           size_t size, struct random *random)
{
    static unsigned turn;
    size_t room = AREA - size - (size_t)2 * FENCE_SIZE;
    turn += 1 + (random_below(random, WAYS) == 0);
    there_and_back(&(struct move){local, remote, rank, FENCE_SIZE + random_below(random, room),
                                  AREA + FENCE_SIZE + random_below(random, room), size,
                                  (enum way)(turn % WAYS),
                                  random_below(random, 3) ? 0 : GEX_FLAG_IMMEDIATE});
}

/* A size that the compiler knows takes a path of its own in the inline code. */
static void move_words(const struct memory *local, const struct memory *remote, gex_Rank_t rank)
{
    gex_TM_t tm = pair_of(local, remote);
    char *word = base_at(remote, rank) + AREA;
    uint64_t value;
    test_fill(&value, sizeof value, 3);
    fill_memory(local, 0, 8, 3);
    gex_RMA_PutBlocking(tm, rank, word, local->base, 8, 0);
    CHECK_EQ(gex_RMA_GetBlockingVal(tm, rank, word, 8, 0), value);
    test_fill(&value, sizeof value, 4);
    gex_RMA_PutBlockingVal(tm, rank, word, value, 8, 0);
    gex_RMA_GetBlocking(tm, local->base, rank, word, 8, 0);
    check_memory(local, 0, 8, 4);
    gex_RMA_PutBlocking(tm, rank, NULL, NULL, 0, 0);
}

/* Routes, as the manual gives them. */

static bool is_on(const char *setting)
{
    return gasnett_getenv_yesno_withdefault(setting, 1);
}

static bool is_neighbour(gex_Rank_t rank)
{
    gex_RankInfo_t *neighbours;
    gex_Rank_t count;
    gex_System_QueryNbrhdInfo(&neighbours, &count, NULL);
    while (count && neighbours[count - 1].gex_jobrank != rank)
        count--;
    return count;
}

static plenum_route_t route_to_neighbour(const struct memory *local, const struct memory *remote,
                                         gex_Rank_t rank)
{
    /* Every rank has kinds for two devices, so host memory is copied by the right one. */
    bool needs_peers = local->device >= 0 && local->device != device_of(remote->origin, rank);
    if (remote->origin == ATTACHED && !test.everything)
        return PLENUM_ROUTE_COPY;
    bool is_mappable = remote->origin == ALLOCATED || remote->origin == BORROWED ||
                       (remote->origin == MAPPED && may_take_descriptors);
    return is_mappable && is_on("PLENUM_GPU_IPC") && (!needs_peers || is_on("CUDA_DOUBLE_PEERS"))
               ? PLENUM_ROUTE_COPY
               : PLENUM_ROUTE_STAGED;
}

static plenum_route_t route_for(const struct memory *local, const struct memory *remote,
                                gex_Rank_t rank)
{
    if (local->device < 0 && remote->device < 0)
        return PLENUM_ROUTE_HOST;
    if (gasnett_getenv_yesno_withdefault("PLENUM_REFERENCE", 0))
        return PLENUM_ROUTE_STAGED;
    if (rank == test.rank)
        return local->piece_size && remote->piece_size && local->device != remote->device
                   ? PLENUM_ROUTE_STAGED
                   : PLENUM_ROUTE_COPY;
    if (is_neighbour(rank))
        return route_to_neighbour(local, remote, rank);
    return getenv("AMXTEST_ROUTE") ? PLENUM_ROUTE_RDMA : PLENUM_ROUTE_STAGED;
}

static void check_route(const struct memory *local, const struct memory *remote, gex_Rank_t rank)
{
    const char *why = "";
    plenum_route_t route = plenum_device_route(pair_of(local, remote), rank, &why);
    plenum_route_t expected = route_for(local, remote, rank);
    CHECK((route == PLENUM_ROUTE_STAGED) == (why && *why));
    /* The double has a dmabuf only for a whole allocation. Between real devices, much may vary. */
    if ((expected == PLENUM_ROUTE_RDMA &&
         (local->origin > ALLOCATED || remote->origin > ALLOCATED)) ||
        (!cuda.cuda_double_counts && rank != test.rank &&
         (device_count > 1 || !is_neighbour(rank))))
        return;
    CHECK_THAT(route == expected, "from sort %d to sort %d of rank %u, the route is %d, not %d: %s",
               local->origin, remote->origin, rank, route, expected, why ? why : "");
}

/* The route is not only a name. Rank 0 alone is at work, so all its copies are for this put. */
static void count_copies(gex_Rank_t rank)
{
    const struct memory *memory = &memories[ALLOCATED];
    gex_TM_t tm = pair_of(memory, memory);
    if (test.rank == 0 && cuda.cuda_double_counts) {
        plenum_route_t route = plenum_device_route(tm, rank, NULL);
        struct cuda_double_counts before = counts();
        gex_RMA_PutBlocking(tm, rank, base_at(memory, rank) + AREA, memory->base, AREA, 0);
        size_t copies = counts().copies - before.copies;
        CHECK(route == PLENUM_ROUTE_STAGED ? copies > 1 : copies == (route == PLENUM_ROUTE_COPY));
        CHECK_EQ(counts().pinned_bytes, before.pinned_bytes);
    }
    test_barrier();
}

static void move_between_all(gex_Rank_t rank)
{
    struct random random = test_random(test.rank);
    for (const struct memory *local = memories; local < memories + ORIGINS; local++) {
        for (const struct memory *remote = memories; remote < memories + ORIGINS; remote++) {
            check_route(local, remote, rank);
            if (local->device < 0 && remote->device < 0)
                continue;
            move_words(local, remote, rank);
            for (size_t i = 0; i < test_scaled((size_t)2 * WAYS); i++)
                move_at_random(local, remote, rank, 1 + random_size(&random, USUAL), &random);
            if (random_below(&random, 100) < test_scaled(100))
                move_at_random(local, remote, rank, AREA - 4096 + 1, &random);
        }
    }
    test_barrier();
    count_copies(rank);
}

/* The driver refuses a copy that runs out of such memory. */
static void partly_pinned(void)
{
    const struct memory *host = &memories[PRIVATE], *device = &memories[ALLOCATED];
    enter_device(device->device);
    CHECK_CUDA(cuMemHostRegister_v2(host->base, (size_t)getpagesize(), 0));
    leave_device(device->device);
    for (enum way way = 0; way < WAYS; way++) {
        there_and_back(&(struct move){host, device, test.rank, 100, AREA + 100, USUAL, way, 0});
        there_and_back(
            &(struct move){device, host, test.rank, 100, 100, USUAL, way, GEX_FLAG_IMMEDIATE});
    }
    enter_device(device->device);
    CHECK_CUDA(cuMemHostUnregister(host->base));
    leave_device(device->device);
    test_barrier();
}

/* More operations at once than any queue holds. */
static void flood(void)
{
    enum { PIECE = 24, PIECES = 1200 };
    const struct memory *memory = &memories[ALLOCATED];
    gex_TM_t tm = pair_of(memory, memory);
    char *remote = base_at(memory, test.next) + AREA;
    fill_memory(memory, 0, (size_t)PIECE * PIECES, test.rank);
    for (size_t at = 0; at < (size_t)PIECE * PIECES; at += PIECE)
        gex_RMA_PutNBI(tm, test.next, remote + at, memory->base + at, PIECE, GEX_EVENT_DEFER, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    fill_memory(memory, 0, (size_t)PIECE * PIECES, 99);
    for (size_t at = 0; at < (size_t)PIECE * PIECES; at += PIECE)
        gex_RMA_GetNBI(tm, memory->base + at, test.next, remote + at, PIECE, 0);
    gex_NBI_Wait(GEX_EC_GET, 0);
    check_memory(memory, 0, (size_t)PIECE * PIECES, test.rank);
    test_barrier();
    check_memory(memory, AREA, (size_t)PIECE * PIECES, test.previous);
    test_barrier();
}

/* A rank that does not poll. Signals go where messages cannot. */

static volatile sig_atomic_t is_roused;
static char **pids;

static void on_signal(int number)
{
    (void)number;
    is_roused = true;
}

static void rouse(gex_Rank_t rank)
{
    CHECK_EQ(kill((pid_t)(intptr_t)pids[rank], SIGUSR2), 0);
}

static void await_rousing(bool polls, const char *victim)
{
    for (double start = test_seconds(); !is_roused; polls ? gasnet_AMPoll() : (test_sleep_ms(1), 0))
        CHECK_PATIENCE(start, victim);
    is_roused = false;
}

static void work_beside_deaf_rank(const struct memory *memory, gex_Event_t *lc_opt,
                                  gex_Flags_t flags)
{
    gex_TM_t tm = pair_of(memory, &memories[ALLOCATED]);
    char *remote = base_at(&memories[ALLOCATED], 1) + AREA;
    bool is_staged = plenum_device_route(tm, 1, NULL) == PLENUM_ROUTE_STAGED;
    fill_memory(memory, 0, AREA, 5);
    gex_Event_t event;
    for (double start = test_seconds(); /* a network may refuse at any time */
         (event = gex_RMA_PutNB(tm, 1, remote, memory->base, AREA, lc_opt, flags)) ==
         GEX_EVENT_NO_OP;
         gasnet_AMPoll())
        CHECK_PATIENCE(start, "an immediate put");
    if (is_staged)
        CHECK(gex_RMA_PutNBI(tm, 1, remote, memory->base, 1, GEX_EVENT_DEFER, GEX_FLAG_IMMEDIATE));
    else
        gex_Event_Wait(gex_Event_QueryLeaf(event, GEX_EC_PUT));
    if (test.size > 2)
        gex_RMA_PutBlocking(tm, 2, base_at(&memories[ALLOCATED], 2) + AREA, memory->base, AREA, 0);
    rouse(1);
    gex_Event_Wait(event);
}

static void deaf_target(enum origin source, gex_Event_t *lc_opt, gex_Flags_t flags)
{
    fill_memory(&memories[ALLOCATED], AREA, AREA, 0);
    test_barrier();
    if (test.rank == 1) {
        rouse(0);
        await_rousing(false, "a put beside a rank that does not poll");
    } else if (test.rank == 0) {
        await_rousing(true, "a barrier");
        work_beside_deaf_rank(&memories[source], lc_opt, flags);
    }
    test_barrier();
    if (test.rank == 1 || test.rank == 2)
        check_memory(&memories[ALLOCATED], AREA, AREA, 5);
    test_barrier();
}

/* Rank 0 has rank 1's memory mapped, and does not poll while that is freed. The new memory is
 * likely to have the old address. */
static void replace_memory(enum origin origin)
{
    struct memory *memory = &memories[origin];
    if (test.rank == 1) {
        await_rousing(true, "a barrier");
        destroy_memory(memory);
        create_memory(memory, origin, device_of(origin, test.rank), SIZE);
        rouse(0);
    } else if (test.rank == 0) {
        rouse(1);
        await_rousing(false, "the end of a segment that a neighbour has mapped");
    }
    publish_memory(memory);
    struct random random = test_random(test.rank);
    move_at_random(memory, memory, test.next, USUAL, &random);
    test_barrier();
}

/* Their inline paths were open when they were made. */
static void teams_older_than_the_segment(void)
{
    struct memory late = {0};
    CHECK_OK(gex_EP_Create(&late.endpoint, test.client, GEX_EP_CAPABILITY_RMA, 0));
    gex_TM_t ways[2] = {gex_TM_Pair(late.endpoint, 0)};
    gex_EP_Location_t *members = test_alloc(test.size * sizeof *members);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        members[rank] = (gex_EP_Location_t){rank, rank ? 0 : gex_EP_QueryIndex(late.endpoint)};
    gex_TM_Create(&ways[1], 1, test.tm, members, test.size, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    free(members);
    if (test.rank == 0) {
        create_memory(&late, ALLOCATED, 0, USUAL);
        for (size_t i = 0; i < COUNT(ways); i++) {
            fill_memory(&late, 0, USUAL, 20 + i);
            order(1, ATTACHED, AREA, USUAL, 0);
            gex_RMA_PutBlocking(ways[i], 1, test_segment_of(1) + AREA, late.base, USUAL, 0);
            order(1, ATTACHED, AREA, USUAL, 20 + i);
        }
        destroy_memory(&late);
    }
    gex_TM_Destroy(ways[1], NULL, 0);
    test_barrier();
}

/* Rank 0 has no kind, as on a host without a GPU. */
static void from_rank_without_device(void)
{
    struct memory *memory = &memories[ALLOCATED];
    if (test.rank == 1)
        create_memory(memory, ALLOCATED, 0, SIZE);
    publish_memory(memory);
    struct random random = test_random(0);
    for (size_t i = 0; test.rank == 0 && i < WAYS; i++)
        move_at_random(&memories[ATTACHED], memory, 1, USUAL, &random);
    CHECK_EQ(counts().contexts, test.rank == 1 && cuda.cuda_double_counts);
    test_barrier();
}

/* It runs after the job's end, when rank 0 may be gone with its mapping. */
static void destroy_at_exit(void)
{
    if (test.rank == 1) {
        test_sleep_ms(20);
        destroy_memory(&memories[ALLOCATED]);
    }
}

static void leave_memory_mapped(void)
{
    struct memory *memory = &memories[ALLOCATED];
    if (test.rank != 1)
        create_memory(memory, ALLOCATED, 0, SIZE);
    gex_TM_t tm = pair_of(memory, memory);
    if (test.rank == 0)
        gex_RMA_PutBlocking(tm, 1, base_at(memory, 1), memory->base, 1, 0);
}

static void destroy_all(void)
{
    for (enum origin origin = 0; origin < ORIGINS; origin++)
        destroy_memory(&memories[origin]);
    struct cuda_double_counts left = counts();
    CHECK_EQ(left.pinned_bytes + left.device_bytes, 0);
    CHECK_EQ(left.imports + left.contexts + left.streams + left.events, 0);
    test_barrier();
}

/* Asks the kernel and the settings, not the library. */
static bool kernel_gives_descriptors(void)
{
#ifdef SYS_pidfd_getfd
    int process = (int)syscall(SYS_pidfd_open, (pid_t)(intptr_t)pids[test.next], 0);
    int taken = (int)syscall(SYS_pidfd_getfd, process, STDERR_FILENO, 0);
    close(process);
    return close(taken) == 0 && is_on("PLENUM_CROSS_PROCESS_COPY");
#else
    return false;
#endif
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(INSPECT, on_order, REQUEST, SHORT, 4),
                                 HANDLER(DONE, on_done, REPLY, SHORT, 0)};
    CHECK_EQ(atexit(destroy_at_exit), 0);
    test_start(&argc, &argv, SIZE);
    start_driver();
    signal(SIGUSR2, on_signal);
    pids = test_addresses_of((void *)(intptr_t)getpid());
    may_take_descriptors = kernel_gives_descriptors();
    for (enum origin origin = 0; origin < ORIGINS; origin++) {
        create_memory(&memories[origin], origin, device_of(origin, test.rank), SIZE);
        publish_memory(&memories[origin]);
    }
    test_register(handlers, COUNT(handlers));

    move_between_all(test.rank);
    partly_pinned();
    flood();
    if (test.size > 1) {
        move_between_all(test.next);
        deaf_target(ALLOCATED, GEX_EVENT_DEFER, 0);
        deaf_target(ALLOCATED, GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE);
        deaf_target(ATTACHED, GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE);
        for (enum origin origin = ALLOCATED; origin <= MAPPED; origin++)
            replace_memory(origin);
        teams_older_than_the_segment();
    }
    destroy_all();
    if (test.size > 1) {
        from_rank_without_device();
        leave_memory_mapped();
    }
    free(pids);
    return test_finish();
}
