/* The limit on locked memory, ulimit -l, for conduits whose adapters pin what they register. */
#ifndef PL_LOCKED_H
#define PL_LOCKED_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "util/base.h"

#define PL_LOCKED_REMEDY                                                                        \
    "Set \"ulimit -l unlimited\" where the ranks start: memlock in /etc/security/limits.conf, " \
    "LimitMEMLOCK for a batch system's daemon, or --ulimit memlock=-1 for a container."

/* Raises it as far as it goes, and returns it in bytes. */
static inline rlim_t pl_locked_limit(void)
{
    struct rlimit limit;
    if (prlimit(0, RLIMIT_MEMLOCK, NULL, &limit) != 0)
        return RLIM_INFINITY;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return prlimit(0, RLIMIT_MEMLOCK, &raised, NULL) == 0 ? limit.rlim_max : limit.rlim_cur;
}

/* The kernel answers EPERM where the limit is 0. */
static inline bool pl_may_be_locked_limit(int error)
{
    return (error == ENOMEM || error == EPERM) && pl_locked_limit() != RLIM_INFINITY;
}

/* CAP_IPC_LOCK lifts the limit, but not from within a user namespace: so ask the kernel to lock
 * more than the limit, of pages that will never exist. */
static inline bool pl_locked_limit_applies(void)
{
    rlim_t limit = pl_locked_limit();
    if (limit == RLIM_INFINITY)
        return false;
    size_t size = limit + (1 << 20);
    void *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return true;
    bool exempt = mlock2(memory, size, MLOCK_ONFAULT) == 0;
    munmap(memory, size);
    return !exempt;
}

/* By the kernel's account, which includes what another library, such as MPI, has pinned. */
static inline size_t pl_pinned_bytes(void)
{
    static const char name[] = "VmPin:";
    size_t kib = 0;
    FILE *status = fopen("/proc/thread-self/status", "re");
    if (!status)
        return 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, name, strlen(name)) == 0)
            kib = strtoull(line + strlen(name), NULL, 10);
    fclose(status);
    return kib << 10;
}

#endif
