/* Stands between plenum-fabric and the library, by the linker's --wrap, and makes a network faulty.
 *
 *   FAULT_HOST=NAME   every rank's host name
 *   FAULT_LINKS=LIST  each rank's link, as NAME,MTU,rank|host|none,RISE, separated by spaces
 *   FAULT=slow        time stands still, but a request takes 20 us, or 100 us between ranks 0 and 2
 *   FAULT=corrupt     one bit flips in rank 0's first transfer of more than 8 bytes
 *   FAULT=misread     the first implicit put, and get, with each endpoint reads one byte too late
 */
#include <plenum.h>
#include <stdbool.h>

#include "am/link.h"

#define WRAP(function) __typeof__(function) __real_##function, __wrap_##function
WRAP(gasnett_gethostname);
WRAP(pli_request_medium);
WRAP(pli_request_long);
WRAP(pli_put);
WRAP(pli_get);
WRAP(pli_query_link);
WRAP(plenum_wtime);
WRAP(plenum_section_multicast);

static bool has_fault(const char *name)
{
    return strcmp(gasnett_getenv_withdefault("FAULT", ""), name) == 0;
}

const char *__wrap_gasnett_gethostname(void)
{
    return gasnett_getenv_withdefault("FAULT_HOST", __real_gasnett_gethostname());
}

void __wrap_pli_query_link(struct pl_link_info *link)
{
    static long readings;
    const char *list = gasnett_getenv("FAULT_LINKS");
    __real_pli_query_link(link);
    if (!list)
        return;
    for (gex_Rank_t rank = gex_System_QueryJobRank(); rank > 0; rank--)
        list = strchr(list, ' ') + 1;
    char *rest;
    int length = (int)strcspn(list, ",");
    snprintf(link->name, sizeof link->name, "%.*s", length, list);
    link->mtu = (unsigned)strtoul(list + length + 1, &rest, 10);
    link->counted = rest[1] == 'r'   ? PL_COUNTED_BY_RANK
                    : rest[1] == 'h' ? PL_COUNTED_BY_HOST
                                     : PL_UNCOUNTED;
    link->retransmissions = 1000 + ++readings * strtol(strchr(rest + 1, ',') + 1, NULL, 10);
}

static double pretended_time;

double __wrap_plenum_wtime(void)
{
    return has_fault("slow") ? pretended_time : __real_plenum_wtime();
}

static const void *spoil(gex_Rank_t peer, const void *data, size_t size)
{
    static char copy[PLI_MAX_MEDIUM];
    static unsigned transfers;
    gex_Rank_t rank = gex_System_QueryJobRank();
    pretended_time += rank + peer == 2 ? 100e-6 : 20e-6;
    if (!has_fault("corrupt") || rank != 0 || size <= 8 || size > sizeof copy || ++transfers != 1)
        return data;
    memcpy(copy, data, size);
    copy[size - 1] ^= 1;
    return copy;
}

int __wrap_pli_request_medium(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                              const void *source, size_t size, gex_Flags_t flags)
{
    return __real_pli_request_medium(tm, rank, call, args, spoil(rank, source, size), size, flags);
}

int __wrap_pli_request_long(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                            const void *source, size_t size, void *dest, gex_Flags_t flags)
{
    return __real_pli_request_long(tm, rank, call, args, spoil(rank, source, size), size, dest,
                                   flags);
}

/* Unlike spoil, this does not touch the data, which may be in a GPU. */
static const void *shift(gex_TM_t tm, gex_Rank_t rank, bool is_put, enum pli_sync sync,
                         const char *source)
{
    static struct way {
        gex_TM_t tm;
        gex_Rank_t rank;
        bool is_put;
    } seen[64];
    static size_t count;
    if (sync != PLI_IMPLICIT || count == sizeof seen / sizeof *seen || !has_fault("misread"))
        return source;
    for (const struct way *way = seen; way < seen + count; way++)
        if (way->tm == tm && way->rank == rank && way->is_put == is_put)
            return source;
    seen[count++] = (struct way){tm, rank, is_put};
    return source + 1;
}

gex_Event_t __wrap_pli_get(gex_TM_t tm, void *dest, gex_Rank_t rank, const void *source,
                           size_t size, gex_Flags_t flags, enum pli_sync sync)
{
    return __real_pli_get(tm, dest, rank, shift(tm, rank, false, sync, source), size, flags, sync);
}

gex_Event_t __wrap_pli_put(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source,
                           size_t size, gex_Event_t *lc_opt, gex_Flags_t flags, enum pli_sync sync)
{
    source = shift(tm, rank, true, sync, source);
    return __real_pli_put(tm, rank, dest, spoil(rank, source, size), size, lc_opt, flags, sync);
}

void __wrap_plenum_section_multicast(plenum_section_t section, unsigned index, const void *data,
                                     size_t size)
{
    __real_plenum_section_multicast(section, index, spoil(GEX_RANK_INVALID, data, size), size);
}
