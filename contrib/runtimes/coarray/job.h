/* The images and their segments, and how errors are reported. A "rank" is Plenum's, and counts from
 * 0 over the job. An "image" is Fortran's, and counts from 1 within a team. */
#ifndef CAF_JOB_H
#define CAF_JOB_H

#include <gasnet_coll.h>
#include <gasnet_ratomic.h>
#include <gasnetex.h>
#include <plenum.h>
#include <stdatomic.h>
#include <stdio.h>

#include "gfortran.h"

#define caf_likely(condition) __builtin_expect(!!(condition), 1)
#define caf_unlikely(condition) __builtin_expect(!!(condition), 0)
#define CAF_COUNT(array) (sizeof(array) / sizeof *(array))

extern struct caf_job {
    gex_TM_t tm;
    gex_Rank_t rank, size;
    gex_AD_t atomics, words; /* on 32 and on 64 bits */
    char *segment;           /* this rank's */
    size_t segment_size;     /* every rank's */
    struct caf_window {
        char *owners; /* the segment's address as its owner sees it */
        char *mapped; /* and in this process, or null */
    } * windows;
} caf_job;

/* Starts everything, unless that has been done. Static coarrays are registered before main. */
void caf_start(int *argc, char ***argv);

/* The first step of that. */
void caf_job_start(int *argc, char ***argv);

static inline void *caf_address(gex_Rank_t rank, size_t offset)
{
    return caf_job.windows[rank].owners + offset;
}

static inline size_t caf_offset(const void *own)
{
    return (uintptr_t)own - (uintptr_t)caf_job.segment;
}

static inline bool caf_is_in_segment(const void *own)
{
    return caf_offset(own) < caf_job.segment_size;
}

/* The address of the same symmetric object in another rank. */
static inline void *caf_twin(gex_Rank_t rank, const void *own)
{
    return caf_address(rank, caf_offset(own));
}

/* A statement's STAT= and ERRMSG=, either of which may be absent. */
struct caf_status {
    int *stat;
    char *message;
    size_t length;
};

/* Starts from success. */
static inline struct caf_status caf_status(int *stat, char *message, size_t length)
{
    if (stat)
        *stat = 0;
    return (struct caf_status){stat, message, length};
}

/* Tells the program if it has asked, and otherwise ends the job. Returns false. */
__attribute__((cold, format(printf, 3, 4))) bool
caf_fail(const struct caf_status *status, enum caf_stat code, const char *format, ...);

__attribute__((cold, format(printf, 1, 2))) _Noreturn void caf_fatal(const char *format, ...);

#define CAF_WARN_ONCE(format, ...)                                                            \
    do {                                                                                      \
        static atomic_flag warned = ATOMIC_FLAG_INIT;                                         \
        if (!atomic_flag_test_and_set(&warned))                                               \
            fprintf(stderr, "plenum: image %u: " format "\n", caf_job.rank + 1, __VA_ARGS__); \
    } while (0)

/* These never return null. */
__attribute__((returns_nonnull)) void *caf_malloc(size_t size);
__attribute__((returns_nonnull)) void *caf_calloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *caf_realloc(void *memory, size_t size);

#endif
