/* GASNet-1, mixed with GASNet-EX, and the unspecified names that its clients use. */
#include "harness.h"

#include <gasnet.h>
#include <gasnet_coll.h>
#include <gasnet_mk.h>
#include <gasnet_vis.h>

enum { SEGMENT = 1 << 18, SIZE = 20000, FIXED_INDEX = 255 };
enum { SHORT, MEDIUM, LONG, ANSWER, DATA_ANSWER, NO_ARGUMENT, ALL_ARGUMENTS, ECHO };

static gasnet_hsl_t lock = GASNET_HSL_INITIALIZER;
static gasnet_handlerentry_t handlers[ECHO + 1];
static int answers;
static char *remote, source[SIZE], dest[SIZE];

static void on_short(gasnet_token_t token, gasnet_handlerarg_t a, gasnet_handlerarg_t b)
{
    gasnet_node_t node;
    CHECK_OK(gasnet_AMGetMsgSource(token, &node));
    CHECK_EQ(node, test.previous);
    CHECK_OK(gasnet_AMReplyShort1(token, handlers[ANSWER].index, a - b));
}

static void on_medium(gasnet_token_t token, void *data, size_t size, gasnet_handlerarg_t seed)
{
    CHECK_OK(gasnet_AMReplyMedium1(token, handlers[DATA_ANSWER].index, data, size, seed));
}

static void on_long(gasnet_token_t token, void *data, size_t size, gasnet_handlerarg_t seed)
{
    CHECK_EQ(data, test.base);
    CHECK_OK(gasnet_AMReplyLong1(token, handlers[DATA_ANSWER].index, data, size,
                                 test_segment_of(test.previous) + SIZE, seed));
}

static void on_answer(gasnet_token_t token, gasnet_handlerarg_t difference)
{
    (void)token;
    CHECK_EQ(difference, -3);
    gasnet_hsl_lock(&lock);
    answers++;
    gasnet_hsl_unlock(&lock);
}

static void on_data_answer(gasnet_token_t token, void *data, size_t size, gasnet_handlerarg_t seed)
{
    (void)token;
    CHECK_EQ(size, SIZE);
    CHECK_PATTERN(data, size, (uint64_t)seed);
    answers++;
}

static void on_no_argument(gasnet_token_t token)
{
    CHECK_OK(gasnet_AMReplyShort(token, handlers[ALL_ARGUMENTS].index, 16, 1, 2, 3, 4, 5, 6, 7, 8,
                                 9, 10, 11, 12, 13, 14, 15, 16));
}

static void on_all_arguments(gasnet_token_t token PLI_PARAMETERS(16))
{
    PLI_GATHER(16);
    (void)token;
    for (int i = 0; i < 16; i++)
        CHECK_EQ(pli_args[i], i + 1);
    answers++;
}

static void on_echo(gasnet_token_t token, void *data, size_t size, gasnet_handlerarg_t seed,
                    gasnet_handlerarg_t is_long)
{
    const gasnet_handler_t answer = handlers[DATA_ANSWER].index;
    CHECK_EQ(data == test.base, is_long);
    if (is_long)
        CHECK_OK(gasnet_AMReplyLong(token, answer, data, size,
                                    test_segment_of(test.previous) + SIZE, 1, seed));
    else
        CHECK_OK(gasnet_AMReplyMedium(token, answer, data, size, 1, seed));
}

static void note_segment(void *base, uintptr_t size)
{
    test.base = base;
    test.segment_size = size;
}

static void start(int *argc, char ***argv)
{
    gex_TM_t world;
    handlers[SHORT].fnptr = (gex_AM_Fn_t)on_short;
    handlers[MEDIUM].fnptr = (gex_AM_Fn_t)on_medium;
    handlers[LONG] = (gasnet_handlerentry_t){FIXED_INDEX, (gex_AM_Fn_t)on_long};
    handlers[ANSWER].fnptr = (gex_AM_Fn_t)on_answer;
    handlers[DATA_ANSWER].fnptr = (gex_AM_Fn_t)on_data_answer;
    handlers[NO_ARGUMENT].fnptr = (gex_AM_Fn_t)on_no_argument;
    handlers[ALL_ARGUMENTS].fnptr = (gex_AM_Fn_t)on_all_arguments;
    handlers[ECHO].fnptr = (gex_AM_Fn_t)on_echo;

    gex_System_SetVerboseErrors(0);
    CHECK_EQ(gasnet_attach(NULL, 0, 0, 0), GASNET_ERR_NOT_INIT);
    CHECK_OK(gasnet_init(argc, argv));
    CHECK_EQ(gasnet_init(argc, argv), GASNET_ERR_NOT_INIT);
    gasnet_QueryGexObjects(NULL, NULL, &world, &test.segment);
    CHECK_EQ(test.segment, GEX_SEGMENT_INVALID);
    test_adopt(world);
    CHECK(gex_Client_QueryFlags(test.client) & GEX_FLAG_USES_GASNET1);
    CHECK_EQ(gasnet_mynode(), test.rank);
    CHECK_EQ(gasnet_nodes(), test.size);

    gasnet_client_attach_hook = note_segment;
    CHECK_OK(gasnet_attach(handlers, COUNT(handlers), SEGMENT + test.rank * GASNET_PAGESIZE, 0));
    CHECK_EQ(gasnet_attach(NULL, 0, 0, 0), GASNET_ERR_NOT_INIT);
    CHECK_EQ(handlers[LONG].index, FIXED_INDEX);
    CHECK_EQ(handlers[SHORT].index, FIXED_INDEX - 1);
    gasnet_QueryGexObjects(NULL, NULL, NULL, &test.segment);
    CHECK_EQ(test.base, gex_Segment_QueryAddr(test.segment));
    CHECK_EQ(test.segment_size, gex_Segment_QuerySize(test.segment));
    remote = test_segment_of(test.next);
    CHECK_OK(gasnet_barrier(0, GASNET_BARRIERFLAG_ANONYMOUS));
}

static void try_tables(void)
{
    gasnet_seginfo_t *segments = test_alloc((test.size + 1) * sizeof *segments);
    gasnet_nodeinfo_t *nodes = test_alloc(test.size * sizeof *nodes);
    gex_Rank_t nbrhd, host;
    CHECK_OK(gasnet_getSegmentInfo(segments, (int)test.size + 1));
    CHECK_OK(gasnet_getNodeInfo(nodes, (int)test.size));
    CHECK_EQ(gasnet_getSegmentInfo(NULL, 1), GASNET_ERR_BAD_ARG);
    CHECK(!segments[test.size].size);
    gex_System_QueryMyPosition(NULL, &nbrhd, NULL, &host);
    CHECK(nodes[test.rank].supernode == nbrhd && nodes[test.rank].host == host);

    *(gex_Rank_t *)test.base = test.rank;
    test_barrier();
    for (gex_Rank_t rank = 0; rank < test.size; rank++) {
        CHECK_EQ(segments[rank].addr, test_segment_of(rank));
        CHECK_EQ(segments[rank].size, SEGMENT + rank * GASNET_PAGESIZE);
        if (nodes[rank].supernode == nbrhd)
            CHECK_EQ(*(gex_Rank_t *)((uintptr_t)segments[rank].addr + nodes[rank].offset), rank);
    }
    test_barrier();
    free(segments);
    free(nodes);
}

static void try_messages(void)
{
    test_fill(source, SIZE, 7);
    gasnet_hold_interrupts();
    CHECK_OK(gasnet_hsl_trylock(&lock));
    gasnet_hsl_unlock(&lock);
    gasnet_resume_interrupts();
    CHECK_OK(gasnet_AMRequestShort2(test.next, handlers[SHORT].index, 4, 7));
    CHECK_OK(gex_AM_RequestShort2(test.tm, test.next, handlers[SHORT].index, 0, -3, 0));
    CHECK_OK(gasnet_AMRequestMedium1(test.next, handlers[MEDIUM].index, source, SIZE, 7));
    CHECK_OK(gasnet_AMRequestLong1(test.next, FIXED_INDEX, source, SIZE, remote, 7));
    GASNET_BLOCKUNTIL(answers == 4);
    test_fill(source, SIZE, 8);
    CHECK_OK(gasnet_AMRequestLongAsync1(test.next, FIXED_INDEX, source, SIZE, remote, 8));
    GASNET_BLOCKUNTIL(answers == 5);
    test_barrier();
}

/* The count need not be a constant, and each argument is evaluated once. */
static void try_counted_messages(void)
{
    const gasnet_handler_t echo = handlers[ECHO].index;
    const int before = answers;
    int count = 2, seed = 9;
    test_fill(source, SIZE, 9);
    CHECK_OK(gasnet_AMRequestShort(test.next, handlers[NO_ARGUMENT].index, 0));
    CHECK_OK(gasnet_AMRequestShort(test.next, handlers[SHORT].index, 2, 4, 7));
    CHECK_OK(gasnet_AMRequestMedium(test.next, echo, source, SIZE, 2, seed, 0));
    CHECK_OK(gasnet_AMRequestLong(test.next, echo, source, SIZE, remote, count++, seed++, 1));
    CHECK(count == 3 && seed == 10);
    GASNET_BLOCKUNTIL(answers == before + 4);
    test_fill(source, SIZE, 10);
    CHECK_OK(gasnet_AMRequestLongAsync(test.next, echo, source, SIZE, remote, 2, seed, 1));
    GASNET_BLOCKUNTIL(answers == before + 5);
    test_barrier();
}

/* Nothing polls here. */
static void try_own_request(void)
{
    const int before = answers;
    CHECK_OK(gasnet_AMRequestShort1(test.rank, handlers[ANSWER].index, -3));
    CHECK_EQ(answers, before + 1);
}

/* The try calls are the only thing that polls in these loops. */
#define TRY_UNTIL_DONE(call)    \
    while ((call) != GASNET_OK) \
    gasnett_sched_yield()

static void try_transfers(void)
{
    gasnet_handle_t handles[2];
    test_fill(source, SIZE, 1);
    gasnet_put(test.next, remote, source, SIZE);
    gasnet_get_bulk(dest, test.next, remote, SIZE);
    CHECK_PATTERN(dest, SIZE, 1);

    /* A put that is not bulk has finished with its source when it returns. */
    test_fill(source, SIZE, 2);
    handles[0] = gasnet_put_nb(test.next, remote, source, SIZE);
    test_fill(source, SIZE, 3);
    gasnet_put_nbi(test.next, remote + SIZE, source, SIZE);
    test_fill(source, SIZE, 4);
    handles[1] = gasnet_put_nb_bulk(test.next, remote + 2 * SIZE, source, SIZE);
    TRY_UNTIL_DONE(gasnet_try_syncnb_all(handles, 2));
    TRY_UNTIL_DONE(gasnet_try_syncnbi_puts());

    handles[0] = gasnet_get_nb(dest, test.next, remote, SIZE);
    TRY_UNTIL_DONE(gasnet_try_syncnb(handles[0]));
    CHECK_PATTERN(dest, SIZE, 2);
    gasnet_get_nbi(dest, test.next, remote + SIZE, SIZE);
    TRY_UNTIL_DONE(gasnet_try_syncnbi_gets());
    CHECK_PATTERN(dest, SIZE, 3);
    gasnet_begin_nbi_accessregion();
    gasnet_get_nbi_bulk(dest, test.next, remote + 2 * SIZE, SIZE);
    handles[0] = gasnet_end_nbi_accessregion();
    TRY_UNTIL_DONE(gasnet_try_syncnb_some(handles, 1));
    CHECK_PATTERN(dest, SIZE, 4);

    gasnet_memset(test.next, remote, 1, SIZE);
    gasnet_wait_syncnb(gasnet_memset_nb(test.next, remote + 1, 2, 100));
    gasnet_memset_nbi(test.next, remote + 101, 3, 5);
    gasnet_memset(test.next, NULL, 4, 0);
    gasnet_wait_syncnbi_puts();
    gasnet_get(dest, test.next, remote, SIZE);
    CHECK_BYTES(dest, 1, 1);
    CHECK_BYTES(dest + 1, 100, 2);
    CHECK_BYTES(dest + 101, 5, 3);
    CHECK_BYTES(dest + 106, SIZE - 106, 1);
}

/* Only the last rank, which is late, can end these collectives. */
static void try_lists_of_handles(void)
{
    const int flags = GASNET_COLL_LOCAL | GASNET_COLL_IN_ALLSYNC | GASNET_COLL_OUT_MYSYNC;
    const gex_Rank_t last = test.size - 1;
    gex_TM_t team = gasnet_coll_team_split(test.tm, 0, test.rank, NULL);
    CHECK_EQ(flags & GASNET_COLL_SYNC_FLAG_MASK, flags - GASNET_COLL_LOCAL);
    for (int way = 0; way < 4; way++) {
        int value = test.rank == last ? way : -1;
        gasnet_coll_handle_t handles[2] = {GASNET_COLL_INVALID_HANDLE, GASNET_COLL_INVALID_HANDLE};
        if (test.rank == last)
            test_barrier();
        handles[1] = gasnet_coll_broadcast_nb(team, &value, last, &value, sizeof value, flags);
        if (test.rank != last) {
            CHECK_EQ(gasnet_try_syncnb_nopoll(handles[1]), GASNET_ERR_NOT_READY);
            CHECK_EQ(gasnet_try_syncnb_all_nopoll(handles, 2), GASNET_ERR_NOT_READY);
            CHECK_EQ(gasnet_try_syncnb_some_nopoll(handles, 2), GASNET_ERR_NOT_READY);
            test_barrier();
        }
        if (way == 0)
            gasnet_coll_wait_sync_all(handles, 2);
        if (way == 1)
            gasnet_coll_wait_sync_some(handles, 2);
        if (way == 2)
            TRY_UNTIL_DONE(gasnet_coll_try_sync_all(handles, 2));
        if (way == 3)
            TRY_UNTIL_DONE(gasnet_coll_try_sync_some(handles, 2));
        CHECK_EQ(value, way);
        CHECK_EQ(handles[1], GASNET_COLL_INVALID_HANDLE);
        CHECK_OK(gasnet_try_syncnb_all_nopoll(handles, 2));
    }

    int name = 0;
    CHECK_OK(gasnet_coll_barrier(team, 31, 0));
    CHECK_OK(gasnet_barrier(0, GASNET_BARRIERFLAG_ANONYMOUS));
    CHECK_EQ(gasnet_coll_barrier_result(team, &name), 0);
    CHECK_EQ(name, 31);
    CHECK_EQ(gasnet_coll_barrier_result(GASNET_TEAM_ALL, &name), 1);
}

static void try_values(void)
{
    const gasnet_register_value_t value = 0xf1e2d3c4b5a69788;
    gasnet_put_val(test.next, remote, value, 8);
    gasnet_wait_syncnb(gasnet_put_nb_val(test.next, remote + 8, value, 4));
    gasnet_put_nbi_val(test.next, remote + 12, value, 1);
    gasnet_wait_syncnbi_all();
    gasnet_valget_handle_t whole = gasnet_get_nb_val(test.next, remote, 8);
    gasnet_valget_handle_t half = gasnet_get_nb_val(test.next, remote + 8, 4);
    CHECK_EQ(gasnet_get_val(test.next, remote + 12, 1), 0x88);
    CHECK_EQ(gasnet_wait_syncnb_valget(half), 0xb5a69788);
    CHECK_EQ(gasnet_wait_syncnb_valget(whole), value);
}

/* Each shape puts what another gets. */
static void try_non_contiguous(void)
{
    char text[7] = "abcdef";
    const gasnet_memvec_t whole = {text, 6}, into = {dest, 6};
    const gasnet_memvec_t pairs[] = {{remote, 2}, {remote + 8, 2}, {remote + 16, 2}};
    void *const starts[] = {remote + 16, remote + 8, remote}, *const text_start = text;
    void *const dest_start = dest;
    const size_t apart = 8, together = 2, counts[] = {2, 3};

    gasnet_putv_bulk(test.next, 3, pairs, 1, &whole);
    gasnet_wait_syncnb(gasnet_geti_nb_bulk(1, &dest_start, 6, test.next, 3, starts, 2));
    CHECK(!memcmp(dest, "efcdab", 6));
    gasnet_puti_nbi_bulk(test.next, 3, starts, 2, 1, &text_start, 6);
    gasnet_wait_syncnbi_puts();
    memset(dest, 0, 6);
    gasnet_gets_bulk(dest, &together, test.next, remote, &apart, counts, 1);
    CHECK(!memcmp(dest, "efcdab", 6));
    gasnet_wait_syncnb(gasnet_puts_nb_bulk(test.next, remote, &apart, text, &together, counts, 1));
    gasnet_getv_nbi_bulk(1, &into, test.next, 3, pairs);
    gasnet_wait_syncnbi_gets();
    CHECK(!memcmp(dest, "abcdef", 6));
}

static void try_memory_kinds(void)
{
    gex_MK_t kind = GEX_MK_INVALID;
    gex_MK_Create_args_t args = {.gex_class = GEX_MK_CLASS_CUDA_UVA,
                                 .gex_args.gex_class_cuda_uva.gex_CUdevice = -1};
    CHECK_EQ(gex_MK_Create(&kind, test.client, &args, 0), GASNET_ERR_BAD_ARG);
    args.gex_class = GEX_MK_CLASS_HOST;
    CHECK_OK(gex_MK_Create(&kind, test.client, &args, 0));
    CHECK_EQ(kind, GEX_MK_HOST);
    gex_MK_Destroy(kind, 0);
}

static void try_formatting(void)
{
    const char *both = "GEX_OP_ADD|GEX_OP_FCAS";
    const gex_Memvec_t longest = {(void *)UINTPTR_MAX, SIZE_MAX};
    const ptrdiff_t stride = PTRDIFF_MIN;
    CHECK_EQ(gasnett_format_op(NULL, GEX_OP_ADD | GEX_OP_FCAS), strlen(both) + 1);
    gasnett_format_op(dest, GEX_OP_ADD | GEX_OP_FCAS);
    CHECK(!strcmp(dest, both));
    gasnett_format_dt(dest, GEX_DT_DBL);
    CHECK(!strcmp(dest, "GEX_DT_DBL"));
    gasnett_format_ti(dest, 0);
    CHECK(!strcmp(dest, "0"));
    gasnett_format_memveclist(dest, 1, &longest);
    CHECK(strstr(dest, "18446744073709551615") &&
          strlen(dest) < gasnett_format_memveclist_bufsz(1));
    gasnett_format_addrlist(dest, 1, &longest.gex_addr, SIZE_MAX);
    CHECK(strstr(dest, "0xffffffffffffffff") && strlen(dest) < gasnett_format_addrlist_bufsz(1));
    gasnett_format_putsgets(dest, NULL, test.tm, GEX_RANK_INVALID, longest.gex_addr, &stride,
                            longest.gex_addr, &stride, SIZE_MAX, &longest.gex_len, 1);
    CHECK(strstr(dest, "-9223372036854775808") && strlen(dest) < gasnett_format_putsgets_bufsz(1));
}

int main(int argc, char **argv)
{
    GASNET_BEGIN_FUNCTION();
    start(&argc, &argv);
    try_tables();
    try_messages();
    try_counted_messages();
    try_own_request();
    try_transfers();
    try_lists_of_handles();
    try_values();
    try_non_contiguous();
    try_memory_kinds();
    try_formatting();
    return test_finish();
}
