#include "net/nearest.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job/job.h"
#include "job/system.h"
#include "util/hash.h"

enum { MAX_ADAPTERS = 64, MAX_NUMBERS = 8192, TEXT_SIZE = 32 << 10 };
enum { LOCAL = 0, REMOTE = INT_MAX - 1, UNKNOWN = INT_MAX }; /* beside the kernel's distances */

const char *pl_nearest_root = "";

/* Of processors, or of NUMA nodes. */
struct set {
    cpu_set_t bits[MAX_NUMBERS / CPU_SETSIZE];
};

/* What each rank publishes. */
struct wish {
    uint64_t list;    /* a hash of its folders */
    uint64_t nearest; /* a bit for each adapter */
};

static bool read_in(const char *folder, const char *name, char text[TEXT_SIZE])
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path &&
           pl_read_file(path, text, TEXT_SIZE);
}

/* The kernel writes a set as 0-3,8,10-11. */
static bool read_set(const char *folder, const char *name, struct set *set)
{
    char text[TEXT_SIZE], *at = text;
    memset(set, 0, sizeof *set);
    if (!read_in(folder, name, text))
        return false;
    while (*at >= '0' && *at <= '9') {
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (; first <= last && first < MAX_NUMBERS; first++)
            CPU_SET_S(first, sizeof set->bits, set->bits);
        at += *at == ',';
    }
    return true;
}

static bool overlaps(struct set *spoilt, const struct set *other)
{
    CPU_AND_S(sizeof spoilt->bits, spoilt->bits, spoilt->bits, other->bits);
    return CPU_COUNT_S(sizeof spoilt->bits, spoilt->bits) > 0;
}

/* To the nearest node that has one of the cores. A node's row has a column for each online node. */
static int distance_from_node(long node, const struct set *cores)
{
    char nodes[PATH_MAX], name[64], row[TEXT_SIZE], *column = row;
    struct set online, own;
    snprintf(nodes, sizeof nodes, "%s/sys/devices/system/node", pl_nearest_root);
    snprintf(name, sizeof name, "node%ld/distance", node);
    if (!read_in(nodes, name, row) || !read_set(nodes, "online", &online))
        return REMOTE;
    long least = REMOTE;
    for (unsigned other = 0; other < MAX_NUMBERS; other++) {
        if (!CPU_ISSET_S(other, sizeof online.bits, online.bits))
            continue;
        long distance = strtol(column, &column, 10);
        snprintf(name, sizeof name, "node%u/cpulist", other);
        if (distance > 0 && distance < least && read_set(nodes, name, &own) &&
            overlaps(&own, cores))
            least = distance;
    }
    return (int)least;
}

static int distance_of(const char *folder, const struct set *cores)
{
    char text[TEXT_SIZE];
    struct set local;
    if (!folder || !*folder)
        return UNKNOWN;
    bool has_list = read_set(folder, "local_cpulist", &local);
    if (overlaps(&local, cores))
        return LOCAL;
    long node = read_in(folder, "numa_node", text) ? strtol(text, NULL, 10) : -1;
    if (node >= 0)
        return distance_from_node(node, cores);
    return has_list ? REMOTE : UNKNOWN;
}

static uint64_t hash_of(const char *const *folders, size_t count)
{
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++)
        hash = pl_mix(hash ^ pl_hash(folders[i], folders[i] ? strlen(folders[i]) : 0));
    return hash;
}

static size_t least_used(uint64_t among, const pl_rank users[MAX_ADAPTERS])
{
    size_t best = (size_t)__builtin_ctzll(among);
    for (size_t i = best; i < MAX_ADAPTERS; i++)
        if (among >> i & 1 && users[i] < users[best])
            best = i;
    return best;
}

/* Every rank plays through the same turns, in which the ranks with the least choice go first. */
static size_t first_choice(const struct wish *mine)
{
    pl_rank users[MAX_ADAPTERS] = {0};
    static const struct wish *volatile all; /* it lasts as long as the job, and is no leak */
    all = pl_job.size ? pl_job_table(mine, sizeof *mine) : NULL;
    if (!mine->nearest)
        return 0;
    int own_width = __builtin_popcountll(mine->nearest);
    for (int width = 1; all && width <= own_width; width++) {
        pl_rank end = width < own_width ? pl_job.host.size : pl_job.host.index;
        for (pl_rank i = 0; i < end; i++) {
            const struct wish *theirs = &all[pl_job.host.members[i]];
            if (theirs->list == mine->list && __builtin_popcountll(theirs->nearest) == width)
                users[least_used(theirs->nearest, users)]++;
        }
    }
    return least_used(mine->nearest, users);
}

void pl_order_adapters(const char *const *folders, size_t count, size_t *order)
{
    struct set cores;
    if (sched_getaffinity(0, sizeof cores.bits, cores.bits))
        memset(&cores, 0xff, sizeof cores);
    for (; count > MAX_ADAPTERS; count--)
        order[count - 1] = count - 1;

    int distances[MAX_ADAPTERS], least = UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        distances[i] = distance_of(folders[i], &cores);
        least = PL_MIN(least, distances[i]);
    }
    struct wish mine = {.list = hash_of(folders, count)};
    for (size_t i = 0; i < count; i++)
        mine.nearest |= (uint64_t)(distances[i] == least) << i;

    /* Equals follow round from the first choice, so that second choices spread too. */
    size_t first = first_choice(&mine);
    for (size_t sorted = 0; sorted < count; sorted++) {
        size_t next = (first + sorted) % count, at = sorted;
        for (; at > 0 && distances[order[at - 1]] > distances[next]; at--)
            order[at] = order[at - 1];
        order[at] = next;
    }
}
