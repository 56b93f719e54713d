#include "job/resources.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "job/system.h"

/* Reads up to two numbers. A missing file, "max" and -1 all give UINT64_MAX. */
static uint64_t read_numbers(const char *folder, const char *name, uint64_t *second)
{
    char path[PATH_MAX + 64], text[128], *end;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!pl_read_file(path, text, sizeof text) || text[0] < '0' || text[0] > '9')
        return UINT64_MAX;
    uint64_t first = strtoull(text, &end, 10);
    if (second)
        *second = strtoull(end, NULL, 10);
    return first;
}

/* In version 1, a folder has only its own controllers' files. */
static void read_cgroup(struct pl_resources *resources, const char *folder, const char *controllers)
{
    uint64_t memory = UINT64_MAX, quota = UINT64_MAX, period = 0;
    if (!*controllers) {
        memory = read_numbers(folder, "memory.max", NULL);
        quota = read_numbers(folder, "cpu.max", &period);
    }
    if (strstr(controllers, "memory"))
        memory = read_numbers(folder, "memory.limit_in_bytes", NULL);
    if (strstr(controllers, "cpu") &&
        (quota = read_numbers(folder, "cpu.cfs_quota_us", NULL)) < UINT64_MAX)
        period = read_numbers(folder, "cpu.cfs_period_us", NULL);

    resources->cgroup_memory = PL_MIN(resources->cgroup_memory, memory);
    if (quota < UINT64_MAX && period && period < UINT64_MAX)
        resources->core_quota = PL_MIN(resources->core_quota, (quota + period - 1) / period);
}

/* Each line is "number:controllers:path", without controllers in version 2. Every ancestor's limit
 * binds, and in a container only an ancestor may be visible. */
static void read_cgroups(struct pl_resources *resources, const char *root)
{
    char folder[PATH_MAX], text[8192], *rest;
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    if (!pl_read_file(folder, text, sizeof text))
        return;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line ||
            (*controllers && !strstr(controllers, "memory") && !strstr(controllers, "cpu")))
            continue;
        for (char *cut = strchr(line, '\0'); cut; cut = strrchr(line, '/')) {
            *cut = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, line);
            read_cgroup(resources, folder, controllers);
        }
    }
}

static uint64_t soft_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX
                                                                          : limit.rlim_cur;
}

void pl_resources_measure(struct pl_resources *resources, const char *root)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    *resources = (struct pl_resources){
        .core_quota = UINT64_MAX,
        .physical_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * page,
        .cgroup_memory = UINT64_MAX,
        .address_space = soft_limit(RLIMIT_AS),
        .file_size = soft_limit(RLIMIT_FSIZE),
    };
    if (sched_getaffinity(0, sizeof resources->cores, &resources->cores))
        memset(&resources->cores, 0xff, sizeof resources->cores); /* more than the set holds */
    read_cgroups(resources, root);

    if (resources->address_space < UINT64_MAX) {
        uint64_t pages = read_numbers("/proc/thread-self", "statm", NULL);
        if (pages < UINT64_MAX)
            resources->address_space -= PL_MIN(resources->address_space, pages * page);
    }
}

uint64_t pl_resources_cores(const struct pl_resources *resources)
{
    return PL_MIN((uint64_t)CPU_COUNT(&resources->cores), resources->core_quota);
}
