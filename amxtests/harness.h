/* What the GASNet-EX tests share. docs/testing.md shows a whole test. */
#ifndef AMXTESTS_HARNESS_H
#define AMXTESTS_HARNESS_H

#include <gasnetex.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Starting and ending. */

extern struct test {
    gex_Client_t client;
    gex_EP_t ep;
    gex_TM_t tm;
    gex_Segment_t segment;
    gex_Rank_t rank, size;
    gex_Rank_t next, previous; /* neighbours in a ring; this rank itself if it is alone */
    char *base;                /* of this rank's segment */
    size_t segment_size;
    uint64_t seed;   /* AMXTEST_SEED, or 1 */
    bool everything; /* the segment mode, in which private memory stands in for the segment */
} test;

/* Before test_start: as if the program were compiled with -DGASNET_SEGMENT_EVERYTHING. */
void test_use_everything(void);

/* Joins the job, in the segment mode that AMXTEST_SEGMENT names, if any, and attaches a segment of
 * at least that size. */
void test_start(int *argc, char ***argv, size_t segment_size);

/* For a test that starts the job in its own way. Some collective call, such as attaching the
 * segment, must follow before the first test_barrier. */
void test_adopt(gex_TM_t world);

/* Sets only the ranks and the seed, for a test that uses no GASNet-EX objects. */
void test_identify(void);

/* Collective: attaches the segment after test_adopt. */
void test_attach(size_t segment_size);

/* Collective: prints the line that the runner looks for. End main with "return test_finish();". */
int test_finish(void);

/* Collective: ends a test that cannot run in this job. */
_Noreturn void test_skip(const char *reason);

/* Handlers. The harness keeps GEX_AM_INDEX_BASE for itself. */

enum { TEST_FIRST_HANDLER = GEX_AM_INDEX_BASE + 1 };

/* As in HANDLER(PING, on_ping, REQUEST, SHORT, 2). */
#define HANDLER(index, function, direction, shape, nargs)                                         \
    {                                                                                             \
        (index), (gex_AM_Fn_t)(function), GEX_FLAG_AM_##direction | GEX_FLAG_AM_##shape, (nargs), \
            NULL, #function                                                                       \
    }

/* Collective: returns once every rank has registered its table. */
void test_register(gex_AM_Entry_t *table, size_t count);

gex_Rank_t test_source(gex_Token_t token);

/* The job. */

/* Built on Short messages alone. One thread of each rank calls it. */
void test_barrier(void);

/* The base of a rank's segment, in that rank's address space. */
char *test_segment_of(gex_Rank_t rank);

/* Collective: every rank's pointer, in a table that the caller frees. */
char **test_addresses_of(const void *mine);

/* Collective. Makes the memory the segment of a new endpoint, which no neighbour can map. Returns
 * the pair that leads to those endpoints, and the next rank's address. */
gex_TM_t test_private_segment(void *memory, size_t size, gex_EP_Capabilities_t capabilities,
                              void **at_next);

/* For a flag that needs no poll: a rank's segment in this address space, if this rank shares memory
 * with all ranks from 0 to last. Otherwise null. */
char *test_shared_segment(gex_Rank_t rank, gex_Rank_t last);

/* Collective. Where the kernel lets ranks 0 and 1 copy across, rank 0 gets and puts a word of
 * unshared memory while rank 1 does not poll. */
void test_needs_no_poll(gex_TM_t tm, uint64_t *own, uint64_t *at_next);

/* Checks. A failure prints the place and the values, and ends the job. */

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void test_check_equal(const char *file, int line, const char *text, int64_t got, int64_t wanted);
void test_check_pattern(const char *file, int line, const void *data, size_t size, uint64_t seed);
void test_check_bytes(const char *file, int line, const void *data, size_t size, int byte);

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
/* For integers and pointers. */
#define CHECK_EQ(got, wanted) \
    test_check_equal(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(wanted))
#define CHECK_OK(call) CHECK_EQ(call, GASNET_OK)
/* The data is what test_fill wrote with that seed. */
#define CHECK_PATTERN(data, size, seed) test_check_pattern(__FILE__, __LINE__, data, size, seed)
/* Every byte has that value. */
#define CHECK_BYTES(data, size, byte) test_check_bytes(__FILE__, __LINE__, data, size, byte)

/* Data. */

/* Every seed and every offset gives different bytes; a shorter fill is a prefix of a longer. */
void test_fill(void *data, size_t size, uint64_t seed);

/* Zeroed memory, or a failure. */
void *test_alloc(size_t size);

/* One stream of random numbers. Equal numbers give equal streams, on every rank. */
struct random {
    uint64_t state;
};
struct random test_random(uint64_t stream);
uint64_t random_next(struct random *random);
uint64_t random_below(struct random *random, uint64_t bound);
/* From 0 to most, with small sizes as likely as large ones. */
size_t random_size(struct random *random, size_t most);

/* Work and time. */

/* AMXTEST_SCALE percent of count, and at least 1. */
size_t test_scaled(size_t count);

void test_sleep_ms(unsigned milliseconds);
double test_seconds(void);

/* So long a wait means that its operation starves, on however slow a machine. */
enum { TEST_PATIENCE_SECONDS = 60 };
#define CHECK_PATIENCE(start, victim) \
    CHECK_THAT(test_seconds() - (start) < TEST_PATIENCE_SECONDS, "%s starves", victim)

/* What this process has from malloc now. */
size_t test_heap_bytes(void);

/* Refusals: misuse that must end the job with a message. */

struct refusal {
    const char *name;
    void (*provoke)(void); /* runs on rank 0 while the other ranks poll */
    const char *message;   /* an extended regular expression that the job's output must match */
};

/* The whole main of a program in REFUSAL_TESTS. prepare, unless null, runs on every rank after
 * test_start. */
int test_refusals(int argc, char **argv, void (*prepare)(void), const struct refusal *cases,
                  size_t count);

#endif
