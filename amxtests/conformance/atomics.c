/* Scenarios for every atomic operation in the conduit's masks. */
#include "rig.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* For each channel, each rank has a slot in every region, with its word in the middle. */
enum { SLOT = 24, FILLER = 0x5a, TURNS = 10 };

static const char *const names[PL_ATOMIC_OPS] = {
    [PL_FETCH_ADD] = "PL_FETCH_ADD", [PL_COMPARE_SWAP] = "PL_COMPARE_SWAP",
    [PL_SWAP] = "PL_SWAP",           [PL_FETCH_AND] = "PL_FETCH_AND",
    [PL_FETCH_OR] = "PL_FETCH_OR",   [PL_FETCH_XOR] = "PL_FETCH_XOR",
};

static struct region region;
static enum pl_atomic_op op; /* under test */
static size_t size;

static uint64_t cut(uint64_t value)
{
    return size == 4 ? (uint32_t)value : value;
}

/* A 32-bit word is not aligned to 8 bytes. */
static size_t word_of(pl_rank rank)
{
    return (size_t)rank * SLOT + 16 - size;
}

static void store(void *word, uint64_t value)
{
    if (size == 4)
        memcpy(word, &(uint32_t){(uint32_t)value}, size);
    else
        memcpy(word, &value, size);
}

static uint64_t load(const void *word)
{
    uint32_t narrow;
    uint64_t wide;
    return size == 4 ? (memcpy(&narrow, word, 4), narrow) : (memcpy(&wide, word, 8), wide);
}

static void check_filler(const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bytes[i] != FILLER)
            broken(RULE_arithmetic, "%s on %zu bytes wrote beside its word", names[op], size);
}

static void apply(pl_rank peer, size_t offset, uint64_t operand, uint64_t swap, uint64_t *fetched)
{
    uint64_t ignored = size == 4 ? UINT64_C(0xa5c3e187) << 32 : 0;
    struct pl_atomic atomic = {.peer = peer,
                               .remote = region.of[peer].base + offset,
                               .key = region.of[peer].key,
                               .remote_offset = offset,
                               .op = op,
                               .size = size,
                               .operand = cut(operand) | ignored,
                               .swap = cut(swap) | ignored,
                               .fetched = fetched,
                               .cookie = &channel->operation};
    channel->operation.peer = peer;
    while (!CALL(atomic, &atomic))
        keep_polling();
    channel->operation.started++;
    finish_operations();
}

static uint64_t fetch(pl_rank peer, size_t offset, uint64_t operand, uint64_t swap)
{
    uint64_t fetched[2];
    memset(fetched, FILLER, sizeof fetched);
    apply(peer, offset, operand, swap, fetched);
    check_filler((uint8_t *)fetched + size, sizeof fetched - size);
    return load(fetched);
}

static uint64_t result_of(uint64_t old, uint64_t operand, uint64_t swap)
{
    const uint64_t results[PL_ATOMIC_OPS] = {
        [PL_FETCH_ADD] = old + operand,
        [PL_COMPARE_SWAP] = old == cut(operand) ? swap : old,
        [PL_SWAP] = operand,
        [PL_FETCH_AND] = old & operand,
        [PL_FETCH_OR] = old | operand,
        [PL_FETCH_XOR] = old ^ operand,
    };
    return cut(results[op]);
}

static void check_value(const char *what, uint64_t got, uint64_t due)
{
    if (got != due)
        broken(RULE_arithmetic, "%s on %zu bytes %s %#" PRIx64 " when %#" PRIx64 " was due",
               names[op], size, what, got, due);
}

/* Each rank works on a word of its own, here and on the next rank. The values carry out of both
 * halves; one comparison succeeds, and one fails in the top bit alone. */
static void compute(void)
{
    const uint64_t initial = cut(UINT64_C(0xf0e1d2c3b4a59687)), swap = UINT64_C(0x8899aabbccddeeff);
    const uint64_t operands[] = {initial, swap ^ UINT64_C(1) << (8 * size - 1),
                                 UINT64_C(0x7fedcba9f7654321), UINT64_C(0xdb6db6db6db6db6d)};
    begin(RULE_cookie, "each rank applies atomic operations to words of its own");
    memset(region.memory, FILLER, (size_t)SLOT * pl_job.size);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        store(region.memory + word_of(rank), initial);
    meet(keep_polling);

    uint64_t value = initial;
    for (pl_rank step = 0; step < PL_MIN(2, pl_job.size); step++) {
        pl_rank peer = (pl_job.rank + step) % pl_job.size;
        value = initial;
        for (size_t i = 0; i < PL_COUNT(operands); i++) {
            if (i + 1 < PL_COUNT(operands))
                check_value("fetched", fetch(peer, word_of(pl_job.rank), operands[i], swap + i),
                            value);
            else
                apply(peer, word_of(pl_job.rank), operands[i], swap + i, NULL);
            value = result_of(value, operands[i], swap + i);
        }
    }
    meet(keep_polling);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        bool used = rank == pl_job.rank || (rank + 1) % pl_job.size == pl_job.rank;
        uint8_t *word = region.memory + word_of(rank);
        check_value("left", load(word), used ? value : initial);
        memset(word, FILLER, size);
    }
    check_filler(region.memory, (size_t)SLOT * pl_job.size);
}

static uint64_t scramble(uint64_t value)
{
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
}

/* If operations act one at a time, every value that the word holds is made once and replaced once,
 * but for the first and the last. So a sum over the values made and replaced leaves those two. */
static void contend(void)
{
    begin(RULE_cookie, "all ranks apply atomic operations to one word of rank 0");
    uint64_t initial = op == PL_FETCH_AND ? cut(UINT64_MAX) : 0, balance = 0, expected = 0;
    store(region.memory + word_of(0), initial);
    meet(keep_polling);
    for (uint64_t turn = 0; turn < TURNS; turn++) {
        uint64_t mine = turn * pl_job.size + pl_job.rank, bit = UINT64_C(1) << mine % (8 * size);
        uint64_t operand = op == PL_COMPARE_SWAP ? expected : op == PL_FETCH_AND ? ~bit : bit;
        uint64_t old = fetch(0, word_of(0), operand, mine + 1);
        expected = result_of(old, operand, mine + 1);
        balance += scramble(expected) - scramble(old);
    }
    uint64_t *balances = pl_calloc(pl_job.size, sizeof balance);
    gather(&balance, sizeof balance, balances, keep_polling);
    balance = scramble(initial);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        balance += balances[rank];
    free(balances);
    if (pl_job.rank == 0 && balance != scramble(load(region.memory + word_of(0))))
        broken(RULE_atomicity, "%s on %zu bytes lost an update", names[op], size);
}

void apply_an_atomic(void)
{
    size_t word = word_of((pl_rank)(channel - channels) * pl_job.size + pl_job.rank);
    for (pl_rank step = 0; subject.limits.atomics && step < 2; step++) {
        pl_rank peer = (pl_job.rank + step) % pl_job.size;
        uint64_t old = fetch(peer, word, 1, 2);
        check_value("fetched", fetch(peer, word, 6, 3), result_of(old, 1, 2));
    }
}

/* The last operation stays chosen, for apply_an_atomic. */
void check_atomics(void)
{
    begin(RULE_transfer, "registering memory");
    make_region(&region, (size_t)SLOT * CHANNELS * pl_job.size, 40);
    for (size_t bytes = 4; bytes <= 8; bytes += 4)
        for (enum pl_atomic_op each = 0; each < PL_ATOMIC_OPS; each++)
            if ((bytes == 4 ? subject.limits.atomics_32 : subject.limits.atomics_64) >> each & 1) {
                op = each;
                size = bytes;
                compute();
                contend();
            }
}
