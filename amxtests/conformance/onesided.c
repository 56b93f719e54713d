/* Scenarios for put, get and atomic. Every rank works on the next rank's region. */
#include "job/fatal.h"
#include "rig.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LARGEST = 300000, MARGIN = 64, REGION_SIZE = LARGEST + 2 * MARGIN, ADDS = 20 };

static struct exposure {
    uint64_t base, key;
} * exposures;
static uint8_t *region, *buffer;
static pl_rank next, previous;

static uint8_t *map(void)
{
    void *memory =
        mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        pl_fatal("cannot map %d bytes", REGION_SIZE);
    return memory;
}

static uint8_t pattern(size_t at, size_t salt)
{
    return (uint8_t)(1 + (at + salt) % 251);
}

static void fill(uint8_t *memory, size_t size, size_t salt)
{
    for (size_t at = 0; at < size; at++)
        memory[at] = pattern(at, salt);
}

/* Checks the pattern and the zeros around it, and leaves all zero. */
static void verify(enum rule rule, uint8_t *memory, size_t offset, size_t size, size_t salt)
{
    for (size_t at = 0; at < offset + size + MARGIN; at++)
        if (memory[at] != (at - offset < size ? pattern(at - offset, salt) : 0))
            broken(rule, "byte %td of %zu is wrong", (ptrdiff_t)(at - offset), size);
    memset(memory + offset, 0, size);
}

static void start(size_t (*move)(const struct pl_transfer *), uint8_t *local, size_t offset,
                  size_t size, bool copy)
{
    operation.peer = next;
    for (size_t done = 0; done < size;) {
        size_t taken = move(&(struct pl_transfer){.peer = next,
                                                  .local = local + done,
                                                  .remote = exposures[next].base + offset + done,
                                                  .key = exposures[next].key,
                                                  .size = size - done,
                                                  .copy = copy,
                                                  .cookie = &operation});
        if (taken > size - done)
            broken(RULE_transfer, "it took %zu bytes of %zu", taken, size - done);
        done += taken;
        if (taken)
            operation.started++;
        else
            keep_polling();
    }
}

static void finish(void)
{
    while (operation.ended < operation.started)
        keep_polling();
}

static void put_and_get(size_t offset, size_t size)
{
    begin(RULE_cookie, "putting from read-only memory and getting it back");
    fill(buffer + 1, size, size);
    mprotect(buffer, REGION_SIZE, PROT_READ);
    start(conduit.put, buffer + 1, offset, size, false);
    finish();
    mprotect(buffer, REGION_SIZE, PROT_READ | PROT_WRITE);
    memset(buffer + 1, 0, size);

    start(conduit.get, buffer + 3, offset, size, false);
    finish();
    verify(RULE_transfer, buffer, 3, size, size);
    meet(keep_polling);
    verify(RULE_transfer, region, offset, size, size);
    meet(keep_polling);
}

static void reuse_the_source(size_t size)
{
    begin(RULE_cookie, "overwriting the source of a put");
    fill(buffer, size, 0);
    start(conduit.put, buffer, 0, size, true);
    memset(buffer, 0, size);
    finish();
    meet(keep_polling);
    verify(RULE_copy, region, 0, size, 0);
    meet(keep_polling);
}

static void overtake_a_put(void)
{
    begin(RULE_cookie, "following two puts with a request");
    uint64_t requests = received(previous, PL_REQUEST_LANE);
    meet(keep_tending);
    fill(buffer, LARGEST, 0);
    start(conduit.put, buffer + 1, 0, LARGEST - 1, false);
    start(conduit.put, buffer, 0, LARGEST, false);
    send_message(next, PL_REQUEST_LANE, 1, false);
    while (received(previous, PL_REQUEST_LANE) == requests)
        keep_polling();
    verify(RULE_placement, region, 0, LARGEST, 0);
    finish();
    settle();
}

static uint64_t on_rank_0(enum pl_atomic_op op, size_t word, uint64_t operand, uint64_t swap)
{
    uint64_t fetched = UINT64_MAX;
    operation.peer = 0;
    while (!conduit.atomic(&(struct pl_atomic){.peer = 0,
                                               .remote = exposures[0].base + word * sizeof fetched,
                                               .key = exposures[0].key,
                                               .op = op,
                                               .operand = operand,
                                               .swap = swap,
                                               .fetched = &fetched,
                                               .cookie = &operation}))
        keep_polling();
    operation.started++;
    finish();
    return fetched;
}

static void count_together(void)
{
    begin(RULE_cookie, "all ranks count in rank 0's memory");
    uint64_t total = (uint64_t)ADDS * pl_job.size, sum = 0, expected = 0;
    for (int i = 0; i < ADDS; i++) {
        sum += on_rank_0(PL_FETCH_ADD, 0, 1, 0);
        for (uint64_t seen;
             (seen = on_rank_0(PL_COMPARE_SWAP, 1, expected, expected + 1)) != expected;)
            expected = seen;
        expected++;
    }
    uint64_t *sums = pl_calloc(pl_job.size, sizeof sum);
    gather(&sum, sizeof sum, sums, keep_polling);
    sum = 0;
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        sum += sums[rank];
    free(sums);
    if (sum != total * (total - 1) / 2)
        broken(RULE_atomic, "additions fetched a value twice, or none");
    for (size_t word = 0; word < 2; word++)
        if (on_rank_0(PL_FETCH_ADD, word, 0, 0) != total)
            broken(RULE_atomic, "counting by %s missed its total", word ? "swaps" : "additions");
    meet(keep_polling);
}

void check_one_sided(void)
{
    begin(RULE_transfer, "exposing memory");
    next = (pl_job.rank + 1) % pl_job.size;
    previous = (pl_job.rank + pl_job.size - 1) % pl_job.size;
    region = map();
    buffer = map();
    struct pl_region exposed;
    if (!conduit.expose(region, REGION_SIZE, &exposed))
        broken(RULE_transfer, "expose refused %d bytes", REGION_SIZE);
    struct exposure mine = {.base = (uintptr_t)region, .key = exposed.key};
    exposures = pl_calloc(pl_job.size, sizeof mine);
    gather(&mine, sizeof mine, exposures, keep_polling);

    static const size_t sizes[] = {1, 8, 1001, LARGEST};
    for (size_t i = 0; reaches(next) && i < PL_COUNT(sizes); i++) {
        put_and_get(7 * i, sizes[i]);
        reuse_the_source(sizes[i]);
    }
    if (reaches(next))
        overtake_a_put();
    if (limits.atomics)
        count_together();

    conduit.conceal(&exposed);
    munmap(region, REGION_SIZE);
    munmap(buffer, REGION_SIZE);
    free(exposures);
}
