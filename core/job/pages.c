#include "job/pages.h"

#include <errno.h>
#include <gasnet_tools.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t kernel_page(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t pl_page_size(void)
{
    return PL_MAX(kernel_page(), GASNETT_PAGESIZE);
}

/* Takes more address space than it needs, and gives back both ends. */
static char *reserve_aligned(size_t size)
{
    size_t slack = pl_page_size() - kernel_page();
    char *start = mmap(NULL, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)start & (pl_page_size() - 1);
    if (before)
        munmap(start, before);
    if (before < slack)
        munmap(start + before + size, slack - before);
    return start + before;
}

void *pl_map_pages(size_t size, int fd)
{
    if (size > SIZE_MAX - pl_page_size()) {
        errno = ENOMEM;
        return NULL;
    }
    size = pl_round_up(size, kernel_page());
    char *place = NULL;
    if (pl_page_size() > kernel_page() && !(place = reserve_aligned(size)))
        return NULL;
    int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (place ? MAP_FIXED : 0);
    void *memory = mmap(place, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (memory != MAP_FAILED)
        return memory;
    int error = errno;
    if (place)
        munmap(place, size);
    errno = error;
    return NULL;
}
