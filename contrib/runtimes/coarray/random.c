#include "random.h"

#include <stdlib.h>
#include <sys/random.h>

#include "call.h"

void _gfortran_random_seed_i4(int32_t *size, struct caf_descriptor *put,
                              struct caf_descriptor *get);

static uint64_t job_seed;

void caf_random_start(void)
{
    uint64_t own;
    if (getrandom(&own, sizeof own, 0) != sizeof own)
        caf_fatal("the kernel gives no random numbers. Allow the system call getrandom.");
    caf_await_in("the program's start",
                 gex_Coll_ReduceToAllNB(caf_job.tm, &job_seed, &own, GEX_DT_U64, sizeof own, 1,
                                        GEX_OP_XOR, NULL, NULL, 0));
}

/* SplitMix64. */
static uint64_t next(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

void CAF_ENTRY(random_init)(bool repeatable, bool image_distinct)
{
    /* Calls for a distinct seed do not count towards the next common one. */
    static _Atomic uint64_t calls[2];
    caf_start(NULL, NULL);
    uint64_t state = repeatable ? 0 : job_seed + ++calls[image_distinct];
    state = next(&state) ^ (image_distinct ? caf_job.rank + 1 : 0);

    int32_t size;
    _gfortran_random_seed_i4(&size, NULL, NULL);
    int32_t *seed = caf_calloc((size_t)size, sizeof *seed);
    for (int32_t i = 0; i < size; i++)
        seed[i] = (int32_t)next(&state);
    _gfortran_random_seed_i4(NULL,
                             &(struct caf_descriptor){.data = (char *)seed,
                                                      .element_size = sizeof *seed,
                                                      .rank = 1,
                                                      .type = CAF_INTEGER,
                                                      .span = sizeof *seed,
                                                      .dims = {{1, 0, size - 1}}},
                             NULL);
    free(seed);
}
