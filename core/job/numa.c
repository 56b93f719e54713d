#include "job/numa.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "job/settings.h"

enum { MAX_NODES = 1024, MAX_PROCESSORS = 8192, WORD_BITS = CHAR_BIT * sizeof(unsigned long) };

struct policy {
    int mode;
    unsigned long nodes[MAX_NODES / WORD_BITS];
};

/* The kernel takes one bit fewer than it is told. */
#define NODE_BITS (MAX_NODES + 1UL)

static bool is_confined_to(unsigned node)
{
    cpu_set_t allowed[MAX_PROCESSORS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed))
        return false;
    for (unsigned processor = 0; processor < MAX_PROCESSORS; processor++) {
        if (!CPU_ISSET_S(processor, sizeof allowed, allowed))
            continue;
        char path[64];
        snprintf(path, sizeof path, "/sys/devices/system/node/node%u/cpu%u", node, processor);
        if (access(path, F_OK))
            return false;
    }
    return true;
}

static bool find_own_policy(struct policy *policy)
{
    if (syscall(SYS_get_mempolicy, &policy->mode, policy->nodes, NODE_BITS, NULL, 0UL))
        return false;
    if (policy->mode != MPOL_DEFAULT)
        return true;
    unsigned node;
    if (syscall(SYS_getcpu, NULL, &node, NULL) || node >= MAX_NODES || !is_confined_to(node))
        return false;
    policy->mode = MPOL_PREFERRED; /* a full node then costs speed, and not the job */
    policy->nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;
    return true;
}

void pl_keep_in_own_node(void *start, size_t size)
{
    uintptr_t page_start = -(uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t first = (uintptr_t)start & page_start, end = ((uintptr_t)start + size) & page_start;
    struct policy policy = {0};
    /* The policy of shared memory belongs to its file, so it holds for every process. */
    if (first < end && pl_setting_value(&pl_settings[PL_PLENUM_NUMA_PLACEMENT]) &&
        find_own_policy(&policy))
        syscall(SYS_mbind, first, end - first, (long)policy.mode, policy.nodes, NODE_BITS, 0UL);
}
