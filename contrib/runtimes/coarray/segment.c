#include "segment.h"

#include <pthread.h>
#include <sys/mman.h>

/* Smaller blocks keep their pages for the next allocation, as in glibc's malloc. */
#define LEAST_GIVEN_BACK ((size_t)32 << 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct caf_heap heap;

void caf_segment_start(void)
{
    heap.size = caf_job.segment_size;
}

void *caf_take(enum caf_side side, size_t size)
{
    size_t offset;
    pthread_mutex_lock(&lock);
    bool fits = caf_heap_take(&heap, side, size, &offset);
    pthread_mutex_unlock(&lock);
    return fits ? caf_job.segment + offset : NULL;
}

void caf_return(enum caf_side side, size_t size, void *memory)
{
    if (size >= LEAST_GIVEN_BACK) {
        size_t before = -(uintptr_t)memory % GASNET_PAGESIZE;
        madvise((char *)memory + before, (size - before) & -(size_t)GASNET_PAGESIZE, MADV_REMOVE);
    }
    pthread_mutex_lock(&lock);
    bool noted = caf_heap_return(&heap, side, size, caf_offset(memory));
    pthread_mutex_unlock(&lock);
    if (!noted)
        caf_fatal("there is no memory left even to deallocate. See ulimit -v.");
}

char *caf_lowest_own(void)
{
    pthread_mutex_lock(&lock);
    size_t start = heap.size - heap.sides[CAF_OWN].top;
    pthread_mutex_unlock(&lock);
    return caf_job.segment + start;
}

void *caf_take_for_ever(size_t size)
{
    void *memory = caf_take(CAF_SYMMETRIC, size);
    if (!memory)
        caf_fail_for_memory("the runtime's tables", size, &(struct caf_status){0});
    return memory;
}

bool caf_fail_for_memory(const char *purpose, size_t size, const struct caf_status *status)
{
    pthread_mutex_lock(&lock);
    size_t room = caf_heap_room(&heap, CAF_SYMMETRIC);
    pthread_mutex_unlock(&lock);
    return caf_fail(status, CAF_STAT_NO_MEMORY,
                    "cannot allocate %zu bytes for %s. The limit is %zu bytes an image, and this "
                    "one has room for %zu. Run fewer images on a host, or raise the limit: "
                    "plenum-info says where it comes from.",
                    size, purpose, heap.size, room);
}
