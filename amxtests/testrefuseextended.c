/* Misuse of atomics, non-contiguous transfers, GASNet-1 and signals ends the job and says why. */
#include "harness.h"

#include <gasnet.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>
#include <plenum.h>

static gex_AD_t domain;
static char *remote, local[64];
static uint64_t result;

static void prepare(void)
{
    gex_AD_Create(&domain, test.tm, GEX_DT_U64, GEX_OP_FADD | GEX_OP_XOR, 0);
    remote = test_segment_of(test.next);
}

static void bitwise_reals(void)
{
    gex_AD_Create(&domain, test.tm, GEX_DT_DBL, GEX_OP_FXOR, 0);
}

static void other_type(void)
{
    gex_AD_OpNBI_I64(domain, NULL, test.next, remote, GEX_OP_XOR, 1, 0, 0);
}

static void other_operation(void)
{
    gex_AD_OpNBI_U64(domain, NULL, test.next, remote, GEX_OP_MAX, 1, 0, 0);
}

static void two_operations(void)
{
    gex_AD_OpNBI_U64(domain, &result, test.next, remote, GEX_OP_FADD | GEX_OP_XOR, 1, 0, 0);
}

static void misaligned(void)
{
    gex_AD_OpNBI_U64(domain, NULL, test.next, remote + 4, GEX_OP_XOR, 1, 0, 0);
}

static void no_result(void)
{
    gex_AD_OpNBI_U64(domain, NULL, test.next, remote, GEX_OP_FADD, 1, 0, 0);
}

static void word_outside(void)
{
    gex_AD_OpNBI_U64(domain, NULL, test.next, remote + test.segment_size, GEX_OP_XOR, 1, 0, 0);
}

static void unequal_sides(void)
{
    const gex_Memvec_t dest = {remote, 8}, source = {local, 9};
    gex_VIS_VectorPutBlocking(test.tm, test.next, 1, &dest, 1, &source, 0);
}

static void index_outside(void)
{
    void *const dest = local, *const sources[] = {remote, remote + test.segment_size - 7};
    gex_VIS_IndexedGetBlocking(test.tm, 1, &dest, 16, test.next, 2, sources, 8, 0);
}

static void put_strided(ptrdiff_t stride, size_t count)
{
    const ptrdiff_t same = 0;
    gex_VIS_StridedPutBlocking(test.tm, test.next, remote, &stride, local, &same, 8, &count, 1, 0);
}

static void stride_below(void)
{
    put_strided(-8, 2);
}

/* The size is 8, modulo 2^64. */
static void dense_size_wraps(void)
{
    const ptrdiff_t dense = 8;
    const size_t count = ((size_t)1 << 61) + 1;
    gex_VIS_StridedPutBlocking(test.tm, test.next, remote, &dense, local, &dense, 8, &count, 1, 0);
}

static void stride_wraps(void)
{
    put_strided((ptrdiff_t)1 << 62, 5);
}

static void completion_of_get(void)
{
    gex_VIS_SetPeerCompletionHandler(TEST_FIRST_HANDLER, NULL, 0, 0);
    gex_VIS_StridedGetBlocking(test.tm, local, NULL, test.next, remote, NULL, 8, NULL, 0, 0);
}

static void memset_outside(void)
{
    gasnet_memset(test.next, remote + 1, 0, test.segment_size);
}

static void flag_outside(void)
{
    plenum_put_signal(test.tm, test.next, remote, local, 8, &result, PLENUM_SIGNAL_SET, 1, 0);
}

static void signalled_data_outside(void)
{
    plenum_put_signal(test.tm, test.next, remote - 1, local, 8, (uint64_t *)remote + 1,
                      PLENUM_SIGNAL_SET, 1, 0);
}

static void other_rank(void)
{
    AMUDP_SPMDSetProc(0);
    AMUDP_SPMDSetProc(5);
}

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        {"bitwise_reals", bitwise_reals, "gex_AD_Create: .* need an integer type"},
        {"other_type", other_type, "gex_AD_OpNBI_I64: the domain was made for GEX_DT_U64"},
        {"other_operation", other_operation, "the domain was made without GEX_OP_MAX"},
        {"two_operations", two_operations, "must be a single GEX_OP_ value"},
        {"misaligned", misaligned, "is not aligned to 8 bytes"},
        {"no_result", no_result, "GEX_OP_FADD fetches a value, but the place for it is null"},
        {"word_outside", word_outside, "gex_AD_OpNBI_U64: 8 bytes .* outside the segment"},
        {"unequal_sides", unequal_sides, "the destination holds 8 bytes and the source 9"},
        {"index_outside", index_outside, "gex_VIS_IndexedGetBlocking: .* outside the segment"},
        {"stride_below", stride_below, "gex_VIS_StridedPutBlocking: 16 bytes .* outside"},
        {"dense_size_wraps", dense_size_wraps, "past the end of the address space"},
        {"stride_wraps", stride_wraps, "past the end of the address space"},
        {"completion_of_get", completion_of_get, "only a put can take one"},
        {"memset_outside", memset_outside, "gasnet_memset: .* outside the segment"},
        {"other_rank", other_rank, "asks to be rank 5, but the launcher made it 0"},
        {"flag_outside", flag_outside, "plenum_put_signal: 8 bytes .* outside the segment"},
        {"signalled_data_outside", signalled_data_outside, "plenum_put_signal: .* outside"},
    };
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
