/* Remote atomics: every type and operation against plain C, then all ranks on one word. */
#include "harness.h"

#include <gasnet_ratomic.h>

#define WITH_FETCHING(ops) ((ops) | GEX_OP_TO_FETCHING(ops))
#define BITWISE_OPS WITH_FETCHING(GEX_OP_AND | GEX_OP_OR | GEX_OP_XOR)
#define SUM_OPS WITH_FETCHING(GEX_OP_ADD | GEX_OP_SUB | GEX_OP_INC | GEX_OP_DEC)
/* What a verbs adapter can do, so that a domain of just these uses it. */
#define ADAPTER_OPS (SUM_OPS | WITH_FETCHING(GEX_OP_CAS) | GEX_OP_GET)
/* The same for a network that offers all that a conduit can. */
#define NETWORK_REAL_OPS (WITH_FETCHING(GEX_OP_CAS | GEX_OP_SET) | GEX_OP_GET)
#define NETWORK_OPS (NETWORK_REAL_OPS | SUM_OPS | BITWISE_OPS)
#define REAL_OPS (ADAPTER_OPS | WITH_FETCHING(GEX_OP_MULT | GEX_OP_MIN | GEX_OP_MAX | GEX_OP_SET))
#define INTEGER_OPS (REAL_OPS | BITWISE_OPS)

/* clang-format off */
#define EACH_REAL_OP(X, DT) \
    X(DT, ADD) X(DT, SUB) X(DT, MULT) X(DT, MIN) X(DT, MAX) X(DT, INC) X(DT, DEC) X(DT, SET) \
    X(DT, CAS) X(DT, FADD) X(DT, FSUB) X(DT, FMULT) X(DT, FMIN) X(DT, FMAX) X(DT, FINC) \
    X(DT, FDEC) X(DT, SWAP) X(DT, FCAS) X(DT, GET)
#define EACH_INTEGER_OP(X, DT) \
    EACH_REAL_OP(X, DT) X(DT, AND) X(DT, OR) X(DT, XOR) X(DT, FAND) X(DT, FOR) X(DT, FXOR)
/* clang-format on */

enum { CELL = 64, GUARD = 0x5a };

static struct random stream;

static bool fetches(gex_OP_t op)
{
    return op > GEX_OP_CAS;
}

static gex_EC_t category_of(gex_OP_t op)
{
    return op == GEX_OP_SET ? GEX_EC_PUT : op == GEX_OP_GET ? GEX_EC_GET : GEX_EC_RMW;
}

static uint64_t bitwise(gex_OP_t op, uint64_t a, uint64_t b)
{
    return op == GEX_OP_AND ? a & b : op == GEX_OP_OR ? a | b : a ^ b;
}

/* Integers use all their bits. Reals are small multiples of a quarter, and so exact. */
#define ANY_INTEGER() random_next(&stream)
#define ANY_REAL() ((double)random_below(&stream, 4001) / 4 - 500)

/* Only a constant operation takes the inline path. */
#define CONSTANT_CASE(DT, OP) \
    case GEX_OP_##OP:         \
        return gex_AD_OpNB_##DT(ad, result, rank, word, GEX_OP_##OP, a, b, flags);

#define DEFINE_TYPE(DT, Type, Arithmetic, ANY, EACH_OP)                                            \
    static Type expect_##DT(gex_OP_t op, Type old, Type a, Type b)                                 \
    {                                                                                              \
        if (op == GEX_OP_GET)                                                                      \
            return old;                                                                            \
        switch (op = fetches(op) ? GEX_OP_TO_NONFETCHING(op) : op) {                               \
        case GEX_OP_ADD:                                                                           \
            return (Type)((Arithmetic)old + (Arithmetic)a);                                        \
        case GEX_OP_SUB:                                                                           \
            return (Type)((Arithmetic)old - (Arithmetic)a);                                        \
        case GEX_OP_MULT:                                                                          \
            return (Type)((Arithmetic)old * (Arithmetic)a);                                        \
        case GEX_OP_INC:                                                                           \
            return (Type)((Arithmetic)old + 1);                                                    \
        case GEX_OP_DEC:                                                                           \
            return (Type)((Arithmetic)old - 1);                                                    \
        case GEX_OP_MIN:                                                                           \
            return MIN(old, a);                                                                    \
        case GEX_OP_MAX:                                                                           \
            return MAX(old, a);                                                                    \
        case GEX_OP_SET:                                                                           \
            return a;                                                                              \
        case GEX_OP_CAS:                                                                           \
            return old == a ? b : old;                                                             \
        default:                                                                                   \
            return (Type)bitwise(op, (uint64_t)old, (uint64_t)a);                                  \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static gex_Event_t constant_##DT(gex_AD_t ad, Type result[], gex_Rank_t rank, void *word,      \
                                     gex_OP_t op, Type a, Type b, gex_Flags_t flags)               \
    {                                                                                              \
        switch (op) {                                                                              \
            EACH_OP(CONSTANT_CASE, DT)                                                             \
        default:                                                                                   \
            FAIL("no operation 0x%x", op);                                                         \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void try_##DT(gex_AD_t ad, gex_Rank_t rank, gex_Rank_t jobrank, gex_OP_t op,            \
                         bool constant, gex_Flags_t flags)                                         \
    {                                                                                              \
        Type cell[3], result[2], old = (Type)ANY(), b = (Type)ANY();                               \
        Type a = random_below(&stream, 3) ? (Type)ANY() : old;                                     \
        char *remote = test_segment_of(jobrank) + CELL * (test.rank + 1);                          \
        memset(cell, GUARD, sizeof cell);                                                          \
        memset(result, GUARD, sizeof result);                                                      \
        cell[1] = old;                                                                             \
        gex_RMA_PutBlocking(test.tm, jobrank, remote, cell, sizeof cell, 0);                       \
        if (constant) {                                                                            \
            gex_Event_Wait(constant_##DT(ad, result, rank, remote + sizeof old, op, a, b, flags)); \
        } else {                                                                                   \
            CHECK_OK(gex_AD_OpNBI_##DT(ad, result, rank, remote + sizeof old, op, a, b, flags));   \
            gex_NBI_Wait(category_of(op), 0);                                                      \
            CHECK_OK(gex_NBI_Test(GEX_EC_ALL, 0));                                                 \
        }                                                                                          \
        CHECK_THAT(!fetches(op) || result[0] == old, #DT ": 0x%x fetched wrongly", op);            \
        CHECK_BYTES(result + fetches(op), sizeof old, GUARD);                                      \
        gex_RMA_GetBlocking(test.tm, cell, jobrank, remote, sizeof cell, 0);                       \
        CHECK_THAT(cell[1] == expect_##DT(op, old, a, b), #DT ": 0x%x stored wrongly", op);        \
        CHECK_BYTES(&cell[0], sizeof old, GUARD);                                                  \
        CHECK_BYTES(&cell[2], sizeof old, GUARD);                                                  \
    }
DEFINE_TYPE(I32, int32_t, uint32_t, ANY_INTEGER, EACH_INTEGER_OP)
DEFINE_TYPE(U32, uint32_t, uint32_t, ANY_INTEGER, EACH_INTEGER_OP)
DEFINE_TYPE(I64, int64_t, uint64_t, ANY_INTEGER, EACH_INTEGER_OP)
DEFINE_TYPE(U64, uint64_t, uint64_t, ANY_INTEGER, EACH_INTEGER_OP)
DEFINE_TYPE(FLT, float, float, ANY_REAL, EACH_REAL_OP)
DEFINE_TYPE(DBL, double, double, ANY_REAL, EACH_REAL_OP)

static const struct kind {
    gex_DT_t type;
    gex_OP_t ops;
    void (*try)(gex_AD_t, gex_Rank_t, gex_Rank_t, gex_OP_t, bool, gex_Flags_t);
} kinds[] = {
    {GEX_DT_I32, INTEGER_OPS, try_I32},      {GEX_DT_U32, INTEGER_OPS, try_U32},
    {GEX_DT_I64, INTEGER_OPS, try_I64},      {GEX_DT_U64, INTEGER_OPS, try_U64},
    {GEX_DT_FLT, REAL_OPS, try_FLT},         {GEX_DT_DBL, REAL_OPS, try_DBL},
    {GEX_DT_I64, ADAPTER_OPS, try_I64},      {GEX_DT_DBL, GEX_OP_GET | GEX_OP_FCAS, try_DBL},
    {GEX_DT_I32, NETWORK_OPS, try_I32},      {GEX_DT_U64, NETWORK_OPS, try_U64},
    {GEX_DT_FLT, NETWORK_REAL_OPS, try_FLT},
};

static void try_every_operation(gex_TM_t tm, const struct kind *kind)
{
    gex_AD_t ad;
    gex_AD_Create(&ad, tm, kind->type, kind->ops, GEX_FLAG_AD_FAVOR_REMOTE);
    CHECK_EQ(gex_AD_QueryTM(ad), tm);
    CHECK_EQ(gex_AD_QueryDT(ad), kind->type);
    CHECK_EQ(gex_AD_QueryOps(ad), kind->ops);
    CHECK_EQ(gex_AD_QueryFlags(ad), GEX_FLAG_AD_FAVOR_REMOTE);
    CHECK(!gex_AD_QueryCData(ad));
    gex_AD_SetCData(ad, kind);
    CHECK_EQ(gex_AD_QueryCData(ad), kind);

    for (gex_OP_t op = 1; op <= GEX_OP_GET; op <<= 1) {
        for (size_t i = 0; op & kind->ops && i < 2 * test_scaled(2); i++) {
            gex_Rank_t rank = (gex_Rank_t)random_below(&stream, test.size);
            gex_Rank_t jobrank = gex_TM_TranslateRankToJobrank(tm, rank);
            gex_Flags_t flags = random_next(&stream) &
                                (GEX_FLAG_AD_ACQ | GEX_FLAG_AD_REL | GEX_FLAG_RANK_IS_JOBRANK);
            kind->try(ad, flags & GEX_FLAG_RANK_IS_JOBRANK ? jobrank : rank, jobrank, op, i % 2,
                      flags);
        }
    }
    test_barrier();
    gex_AD_Destroy(ad);
}

static void clear_shared_words(void)
{
    test_barrier();
    memset(test.base, 0, CELL);
    test_barrier();
}

/* Rank 0 itself, its neighbours and distant ranks draw numbers from one counter. */
static void draw_tickets(gex_OP_t ops)
{
    const size_t count = test_scaled(500);
    uint64_t *shared = (uint64_t *)test_segment_of(0), sum = 0;
    uint64_t *tickets = test_alloc(count * sizeof *tickets);
    gex_AD_t ad;
    gex_AD_Create(&ad, test.tm, GEX_DT_U64, ops, 0);
    clear_shared_words();
    for (size_t i = 0; i < count; i++)
        while (gex_AD_OpNBI_U64(ad, &tickets[i], 0, shared, GEX_OP_FINC, 0, 0,
                                i % 2 ? GEX_FLAG_IMMEDIATE : 0))
            gasnet_AMPoll();
    gex_NBI_Wait(GEX_EC_RMW, 0);
    for (size_t i = 0; i < count; i++)
        sum += tickets[i] * tickets[i];
    gex_Event_Wait(gex_AD_OpNB_U64(ad, NULL, 0, shared + 1, GEX_OP_ADD, sum, 0, 0));
    test_barrier();
    if (test.rank == 0) {
        uint64_t n = count * test.size;
        CHECK_EQ(shared[0], n);
        CHECK_EQ(shared[1], (n - 1) * n * (2 * n - 1) / 6);
    }
    gex_AD_Destroy(ad);
    free(tickets);
}

static void add_reals(void)
{
    const size_t count = test_scaled(500);
    double *shared = (double *)test_segment_of(0);
    gex_AD_t ad;
    gex_AD_Create(&ad, test.tm, GEX_DT_DBL, GEX_OP_ADD, 0);
    clear_shared_words();
    for (size_t i = 0; i < count; i++)
        gex_AD_OpNBI_DBL(ad, NULL, 0, shared, GEX_OP_ADD, 0.5, 0, 0);
    gex_NBI_Wait(GEX_EC_RMW, 0);
    test_barrier();
    CHECK(test.rank != 0 || *shared == 0.5 * (double)(count * test.size));
    gex_AD_Destroy(ad);
}

/* A lock made of atomics guards a plain get and put. */
static void count_under_lock(void)
{
    const size_t count = test_scaled(20);
    int32_t *lock = (int32_t *)test_segment_of(0), *total = lock + 4, holder, value;
    gex_AD_t ad;
    gex_AD_Create(&ad, test.tm, GEX_DT_I32, GEX_OP_FCAS | GEX_OP_SET, 0);
    clear_shared_words();
    for (size_t i = 0; i < count; i++) {
        GASNET_BLOCKUNTIL((gex_Event_Wait(gex_AD_OpNB_I32(ad, &holder, 0, lock, GEX_OP_FCAS, 0, 1,
                                                          GEX_FLAG_AD_ACQ)),
                           !holder));
        gex_RMA_GetBlocking(test.tm, &value, 0, total, sizeof value, 0);
        gex_RMA_PutBlockingVal(test.tm, 0, total, (gex_RMA_Value_t)value + 1, sizeof value, 0);
        gex_Event_Wait(gex_AD_OpNB_I32(ad, NULL, 0, lock, GEX_OP_SET, 0, 0, GEX_FLAG_AD_REL));
    }
    test_barrier();
    if (test.rank == 0)
        CHECK_EQ(*total, count * test.size);
    gex_AD_Destroy(ad);
}

int main(int argc, char **argv)
{
    gex_TM_t reversed;
    test_start(&argc, &argv, 1 << 16);
    stream = test_random(test.rank);
    gex_TM_Split(&reversed, test.tm, 0, -(int)test.rank, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    for (size_t i = 0; i < COUNT(kinds); i++)
        try_every_operation(i % 2 ? test.tm : reversed, &kinds[i]);
    draw_tickets(ADAPTER_OPS);
    draw_tickets(INTEGER_OPS);
    add_reals();
    count_under_lock();
    return test_finish();
}
