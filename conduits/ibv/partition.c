/* Choosing an InfiniBand partition key. Two limited members of a partition cannot talk. */
#include "ibv.h"

#include <arpa/inet.h>

enum { FULL_MEMBER = 0x8000, PARTITION = 0x7fff };

/* 0 if the entry is unused, or cannot be read. */
static uint16_t key_at(const struct pl_ibv_port *port, int index)
{
    __be16 key;
    if (ibv_query_pkey(port->context, port->number, index, &key) != 0)
        return 0;
    return ntohs(key) & PARTITION ? ntohs(key) : 0;
}

static bool is_limited(const struct pl_ibv_port *port)
{
    return port->pkey && !(port->pkey & FULL_MEMBER);
}

/* A port may hold both keys of a partition. */
static bool join(struct pl_ibv_port *port, uint16_t partition)
{
    port->pkey = 0;
    for (int index = 0; index < port->attributes.pkey_tbl_len && !(port->pkey & FULL_MEMBER);
         index++) {
        uint16_t key = key_at(port, index);
        if ((key & PARTITION) == partition && key > port->pkey) {
            port->pkey = key;
            port->pkey_index = (uint16_t)index;
        }
    }
    return port->pkey;
}

bool pl_ibv_choose_partition(struct pl_ibv_port *port)
{
    port->pkey_index = 0;
    if (pl_ibv_is_set(PL_IBV_PKEY))
        return join(port, pl_ibv_setting(PL_IBV_PKEY) & PARTITION);
    port->pkey = key_at(port, 0);
    return !is_limited(port) || join(port, port->pkey & PARTITION);
}

static uint16_t first_full_partition(const struct pl_ibv_port *port)
{
    for (int index = 0; index < port->attributes.pkey_tbl_len; index++) {
        uint16_t key = key_at(port, index);
        if (key & FULL_MEMBER)
            return key & PARTITION;
    }
    return 0;
}

/* A rank cannot decide alone: one limited member among full ones works, and a full member must
 * follow the limited ones when they move. */
void pl_ibv_agree_on_partition(struct pl_ibv_ports *ports)
{
    /* The highest and the lowest neighbourhood that is limited, and where they could go. */
    enum { HIGHEST, NOT_LOWEST, BETTER, WORDS };
    uint64_t words[WORDS] = {0};
    struct pl_ibv_port *first = ports->list;
    bool may_move = !pl_ibv_is_set(PL_IBV_PKEY) && !pl_ibv_is_ethernet(first);
    if (is_limited(first)) {
        words[HIGHEST] = pl_job.nbrhd.members[0];
        words[NOT_LOWEST] = ~words[HIGHEST];
        words[BETTER] = may_move ? first_full_partition(first) : 0;
    }
    pl_job_max(words, WORDS);
    if (words[HIGHEST] <= ~words[NOT_LOWEST])
        return;

    uint16_t better = (uint16_t)words[BETTER];
    if (!better && pl_job.rank == words[HIGHEST])
        pl_warn(
            "this rank and rank %u are both limited members of the partition %#x, and so cannot "
            "talk. Name a partition of which their ports are full members in GASNET_IBV_PKEY.",
            (pl_rank)~words[NOT_LOWEST], first->pkey);
    if (!better || !may_move)
        return;
    if (!join(first, better))
        pl_fatal_once(
            "ranks %u and %u are limited members of their first partition, and %s port %u "
            "is not in the partition %#x that they could use instead. Name one that all "
            "hosts are in with GASNET_IBV_PKEY.",
            (pl_rank)~words[NOT_LOWEST], (pl_rank)words[HIGHEST], first->device_name, first->number,
            better);
    for (size_t i = ports->count; i-- > 1;)
        if (!join(&ports->list[i], better) || ports->list[i].pkey != first->pkey)
            pl_ibv_drop_port(ports, i);
}
