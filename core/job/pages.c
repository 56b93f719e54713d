#include "job/pages.h"

#include <errno.h>
#include <gasnet_tools.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "job/settings.h"
#include "job/system.h"

#define HUGE_PAGE_FOLDER "/sys/kernel/mm/transparent_hugepage/"

static size_t kernel_page(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t pl_page_size(void)
{
    return PL_MAX(kernel_page(), GASNETT_PAGESIZE);
}

/* 0 if the kernel has none, or the user wants none. */
static size_t huge_page(void)
{
    static atomic_size_t known = SIZE_MAX;
    char text[32];
    if (known == SIZE_MAX)
        known = pl_setting_value(&pl_settings[PL_PLENUM_HUGE_PAGES]) &&
                        pl_read_file(HUGE_PAGE_FOLDER "hpage_pmd_size", text, sizeof text)
                    ? strtoul(text, NULL, 10)
                    : 0;
    return known;
}

void pl_ask_for_huge_pages(void *start, size_t size)
{
    size_t huge = huge_page(), before = -(uintptr_t)start & (huge - 1);
    if (huge && size >= before + huge)
        madvise((char *)start + before, (size - before) & ~(huge - 1), MADV_HUGEPAGE);
}

static size_t none_because(const char *why, char *reason, size_t size)
{
    snprintf(reason, size, "%s", why);
    return 0;
}

size_t pl_shared_huge_page_size(char *reason, size_t size)
{
    char text[128], mode[32];
    if (!pl_setting_value(&pl_settings[PL_PLENUM_HUGE_PAGES]))
        return none_because("PLENUM_HUGE_PAGES is off", reason, size);
    if (prctl(PR_GET_THP_DISABLE, 0L, 0L, 0L, 0L) == 1)
        return none_because("a parent process has set PR_SET_THP_DISABLE", reason, size);
    /* As in "always within_size [advise] never deny force". */
    if (!huge_page() || !pl_read_file(HUGE_PAGE_FOLDER "shmem_enabled", text, sizeof text) ||
        sscanf(strchrnul(text, '['), "[%31[a-z_]", mode) != 1)
        return none_because("the kernel shows no transparent huge pages", reason, size);
    bool is_off = !strcmp(mode, "never") || !strcmp(mode, "deny");
    snprintf(reason, size, HUGE_PAGE_FOLDER "shmem_enabled is %s%s", mode,
             is_off ? "; advise would allow them" : "");
    return is_off ? 0 : huge_page();
}

/* Takes more address space than it needs, and gives back both ends. */
static char *reserve_aligned(size_t size, size_t alignment)
{
    size_t slack = alignment - kernel_page();
    char *start = mmap(NULL, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)start & (alignment - 1);
    if (before)
        munmap(start, before);
    if (before < slack)
        munmap(start + before + size, slack - before);
    return start + before;
}

void *pl_map_pages(size_t size, int fd)
{
    size_t huge = huge_page();
    if (size > SIZE_MAX - PL_MAX(pl_page_size(), huge)) {
        errno = ENOMEM;
        return NULL;
    }
    size = pl_round_up(size, kernel_page());
    /* ulimit -v may leave no room for the larger alignment. */
    char *place = huge && size >= huge ? reserve_aligned(size, huge) : NULL;
    if (!place && pl_page_size() > kernel_page() &&
        !(place = reserve_aligned(size, pl_page_size())))
        return NULL;
    int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (place ? MAP_FIXED : 0);
    void *memory = mmap(place, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (memory != MAP_FAILED) {
        if (fd >= 0)
            madvise(memory, size, MADV_NOHUGEPAGE);
        return memory;
    }
    int error = errno;
    if (place)
        munmap(place, size);
    errno = error;
    return NULL;
}
