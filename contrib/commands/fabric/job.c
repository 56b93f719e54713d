/* The members, the collective steps, and the payloads. */
#include <gasnet_coll.h>

#include "report.h"

enum {
    PAYLOAD_STARTS = 1024,
    COLLECTIVE = GASNET_COLL_LOCAL | GASNET_COLL_IN_MYSYNC | GASNET_COLL_OUT_MYSYNC
};

struct job job;

static char *pool;

static struct corruption {
    uint64_t count;
    uint64_t sender, size, offset; /* of the first */
    char name[64];                 /* or that of the present ones, if all were intact */
} corruption;

void barrier(void)
{
    gex_Event_Wait(gex_Coll_BarrierNB(job.tm, 0));
}

void broadcast(void *data, size_t size)
{
    gex_Event_Wait(gex_Coll_BroadcastNB(job.tm, 0, data, data, size, 0));
}

static void *keep_members(char *all, size_t size)
{
    for (gex_Rank_t i = 0; all && i < job.count; i++)
        memmove(all + i * size, all + job.members[i].rank * size, size);
    return all;
}

void *gather(const void *mine, size_t size)
{
    char *all = job.rank == 0 ? allocate(job.size, size) : NULL;
    gasnet_coll_gather(GASNET_TEAM_ALL, 0, all, (void *)mine, size, COLLECTIVE);
    return keep_members(all, size);
}

void *gather_all(const void *mine, size_t size)
{
    char *all = allocate(job.size, size);
    gasnet_coll_gather_all(GASNET_TEAM_ALL, all, (void *)mine, size, COLLECTIVE);
    return keep_members(all, size);
}

void register_handlers(gex_AM_Entry_t *table, size_t count)
{
    if (gex_EP_RegisterHandlers(job.ep, table, count) != GASNET_OK)
        gasnett_fatalerror("cannot register the handlers");
    barrier();
}

gex_Rank_t source_of(gex_Token_t token)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_SRCRANK);
    return info.gex_srcrank;
}

size_t largest_payload(void)
{
    return options.deviation ? options.command->max_size : options.size;
}

/* One segment serves every test. Returns the size of the pool, behind which the inbox starts. */
static size_t attach_segment(bool is_member)
{
    size_t largest = 0, inbox_size = 0;
    for (size_t i = 0; i < plan.count; i++) {
        options = plan.tests[i];
        largest = PL_MAX(largest, largest_payload());
        if (options.command->inbox_size && can_run(options.command))
            inbox_size = PL_MAX(inbox_size, options.command->inbox_size());
    }
    size_t pool_size = pl_round_up(largest + PAYLOAD_STARTS * PL_CACHE_LINE, GASNET_PAGESIZE);
    size_t size = pl_round_up(pool_size + inbox_size, GASNET_PAGESIZE);
    gex_Segment_t segment;
    if (gex_Segment_Attach(&segment, job.tm, is_member ? size : GASNET_PAGESIZE) != GASNET_OK)
        gasnett_fatalerror_nopos("cannot attach %zu bytes. Lower --size or --depth.", size);

    pool = gex_Segment_QueryAddr(segment);
    for (size_t i = 0; is_member && i < pool_size / sizeof(uint64_t); i++)
        ((uint64_t *)pool)[i] = scramble(i);
    return pool_size;
}

void meet_members(const bool *chosen)
{
    struct peer_info {
        struct member member;
        char host_name[HOST_NAME_MAX + 1];
    } mine = {.member.rank = job.rank};
    size_t pool_size = attach_segment(chosen[job.rank]);
    mine.member.pool = pool;
    mine.member.inbox = pool + pool_size;
    gex_System_QueryMyPosition(NULL, &mine.member.nbrhd, NULL, &mine.member.host);
    snprintf(mine.host_name, sizeof mine.host_name, "%s", gasnett_gethostname());

    struct peer_info *peers = allocate(job.size, sizeof *peers);
    gasnet_coll_gather_all(GASNET_TEAM_ALL, peers, &mine, sizeof mine, COLLECTIVE);
    job.members = allocate(job.count, sizeof *job.members);
    job.me = NOT_A_MEMBER;
    for (gex_Rank_t rank = 0, count = 0; rank < job.size; rank++) {
        if (!chosen[rank])
            continue;
        if (rank == job.rank)
            job.me = count;
        peers[rank].member.host_name = printable(peers[rank].host_name);
        job.members[count++] = peers[rank].member;
    }
    free(peers);
}

size_t payload_offset(uint32_t serial)
{
    return scramble(serial) % PAYLOAD_STARTS * PL_CACHE_LINE;
}

const char *payload(uint32_t serial)
{
    return pool + payload_offset(serial);
}

void check_payload(gex_Rank_t sender, uint32_t serial, const void *data, size_t size)
{
    const char *wanted = payload(serial), *got = data;
    if (memcmp(got, wanted, size) == 0 || corruption.count++ > 0)
        return;
    corruption.sender = sender;
    corruption.size = size;
    while (corruption.offset < size && got[corruption.offset] == wanted[corruption.offset])
        corruption.offset++;
}

void name_payloads(const char *name)
{
    if (corruption.count == 0)
        snprintf(corruption.name, sizeof corruption.name, ", %s", name);
}

void report_corruption(void)
{
    struct corruption *all = gather(&corruption, sizeof corruption);
    corruption = (struct corruption){0};
    if (!all)
        return;
    double total = 0;
    for (gex_Rank_t i = 0; i < job.count; i++) {
        total += (double)all[i].count;
        for (gex_Rank_t from = 0; all[i].count && from < job.count; from++)
            if (job.members[from].rank == all[i].sender)
                report_failure("rank %u on %s received %" PRIu64 " corrupt payloads, the first "
                               "from rank %u on %s, at byte %" PRIu64 " of %" PRIu64 "%s",
                               job.members[i].rank, job.members[i].host_name, all[i].count,
                               job.members[from].rank, job.members[from].host_name, all[i].offset,
                               all[i].size, all[i].name);
    }
    report_note("%s", "");
    report_value((struct column){"corrupt_payloads", "Corrupt payloads", 0, UNCOMPARED}, total);
    free(all);
}
