#include "job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

struct caf_job caf_job;

/* Untouched pages cost nothing, so the heap is as large as the host allows. Under ulimit -v they do
 * cost, and half is left for the program's other variables. */
static size_t segment_size(void)
{
    struct rlimit limit;
    uint64_t own = gasnet_getMaxLocalSegmentSize(), least;
    if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
        own /= 2;
    gex_Event_Wait(gex_Coll_ReduceToAllNB(caf_job.tm, &least, &own, GEX_DT_U64, sizeof own, 1,
                                          GEX_OP_MIN, NULL, NULL, 0));
    return least & -(uint64_t)GASNET_PAGESIZE;
}

void caf_job_start(int *argc, char ***argv)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    PLENUM_NEED_SEGMENT_MODE(LARGE); /* an adapter must not pin all of that */
    if (gex_Client_Init(&client, &endpoint, &caf_job.tm, "COARRAYS", argc, argv, 0))
        caf_fatal("cannot start. A coarray program must not call gex_Client_Init itself.");
    caf_job.rank = gex_TM_QueryRank(caf_job.tm);
    caf_job.size = gex_TM_QuerySize(caf_job.tm);
    if (gex_System_QueryMaxThreads() == 1)
        caf_fatal("the program is linked with a SEQ library. Link it with plenum-caf.");

    size_t size = segment_size();
    if (!size || gex_Segment_Attach(&segment, caf_job.tm, size))
        caf_fatal("cannot have %zu bytes for coarrays. See GASNET_MAX_SEGSIZE.", size);
    caf_job.segment = gex_Segment_QueryAddr(segment);
    caf_job.segment_size = size;
    bool uses_messages = gasnett_getenv_yesno_withdefault("PLENUM_REFERENCE", 0);
    caf_job.windows = caf_calloc(caf_job.size, sizeof *caf_job.windows);
    for (gex_Rank_t rank = 0; rank < caf_job.size; rank++) {
        void *owners, *mapped;
        gex_Event_Wait(gex_EP_QueryBoundSegmentNB(caf_job.tm, rank, &owners, &mapped, NULL, 0));
        caf_job.windows[rank] = (struct caf_window){owners, uses_messages ? NULL : mapped};
    }
    gex_AD_Create(&caf_job.atomics, caf_job.tm, GEX_DT_I32,
                  GEX_OP_SET | GEX_OP_GET | GEX_OP_FCAS | GEX_OP_FADD | GEX_OP_FAND | GEX_OP_FOR |
                      GEX_OP_FXOR,
                  GEX_FLAG_AD_FAVOR_MY_NBRHD);
    gex_AD_Create(&caf_job.words, caf_job.tm, GEX_DT_U64, GEX_OP_FCAS | GEX_OP_INC,
                  GEX_FLAG_AD_FAVOR_MY_NBRHD);
}

bool caf_fail(const struct caf_status *status, enum caf_stat code, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!status->stat)
        caf_fatal("%s", text);
    *status->stat = code;
    if (status->message) {
        memset(status->message, ' ', status->length);
        memcpy(status->message, text, strnlen(text, status->length));
    }
    return false;
}

void caf_fatal(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (caf_job.size)
        gasnett_fatalerror_nopos("image %u: %s", caf_job.rank + 1, text);
    gasnett_fatalerror_nopos("%s", text);
}

static void *checked(void *memory, size_t size)
{
    if (!memory)
        caf_fatal("there is no memory for %zu bytes. See ulimit -v, or move less at a time.", size);
    return memory;
}

void *caf_malloc(size_t size)
{
    return checked(malloc(size ? size : 1), size);
}

void *caf_calloc(size_t count, size_t size)
{
    return checked(calloc(count, size), count * size);
}

void *caf_realloc(void *memory, size_t size)
{
    return checked(realloc(memory, size), size);
}
