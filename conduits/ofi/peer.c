/* Meeting peers, and noticing when they stop answering.
 *
 * Only the addresses of channel 0 are published. So a channel's first hello goes there, and is
 * forwarded to the peer's channel of the same index. Each side says hello, and each hello gets a
 * welcome, from poll or tend. Nothing else is sent before that, since EFA drops the transfers of a
 * sender whose address it does not know. */
#include "ofi.h"

#include <stdlib.h>

/* In each round, the peers that were used in the last one get a hello. Counting rounds, and not
 * time, lets a job be stopped and continued as a whole. */
enum { ROUNDS_PER_TIMEOUT = 4 };

static fi_addr_t insert(const struct pl_channel *channel, const struct pl_ofi_name *name)
{
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    int count = fi_av_insert(channel->addresses, name, 1, &address, 0, NULL);
    pl_ofi_check(count == 0 ? -FI_EADDRNOTAVAIL : count, "fi_av_insert");
    return address;
}

static void greet(struct pl_channel *channel, struct pl_ofi_peer *peer, enum pl_ofi_kind kind)
{
    struct pl_ofi_greeting greeting = {pl_ofi_header(peer, kind), channel->index, channel->name};
    peer->asked |= kind == PL_OFI_HELLO;
    pl_ofi_send(channel, pl_ofi_copy(peer, &greeting, sizeof greeting));
}

/* A region under FI_MR_ENDPOINT is reached through the endpoint of channel 0 alone. */
static void set_address(struct pl_channel *channel, struct pl_ofi_peer *peer,
                        const struct pl_ofi_name *name)
{
    peer->found = true;
    peer->address = insert(channel, name);
    if (!(pl_ofi.mr_mode & FI_MR_ENDPOINT))
        peer->region_address = peer->address;
}

/* The name is that of its channel, if known. */
static struct pl_ofi_peer *add_peer(struct pl_channel *channel, pl_rank rank,
                                    const struct pl_ofi_name *name)
{
    struct pl_ofi_peer *peer = pl_alloc_unshared(sizeof *peer);
    peer->rank = rank;
    peer->found = channel->index == 0;
    peer->address = peer->region_address = insert(channel, &pl_ofi.cards[rank].name);
    if (name && !peer->found)
        set_address(channel, peer, name);
    pl_credit_open(&channel->credits, &peer->credits, 0);
    channel->counts.peers++;
    __atomic_store_n(&channel->peers[rank], peer, __ATOMIC_RELEASE);
    pl_ofi_note_use(channel, peer);
    greet(channel, peer, PL_OFI_HELLO);
    return peer;
}

struct pl_ofi_peer *pl_ofi_meet(struct pl_channel *channel, pl_rank rank)
{
    return add_peer(channel, rank, NULL);
}

bool pl_ofi_find_sibling(struct pl_channel *channel, struct pl_ofi_peer *sibling)
{
    for (unsigned index = 1; index < pl_channel_limit; index++) {
        const struct pl_channel *open = pl_ofi.channels[index];
        if (channel->siblings[index] == sibling && open)
            set_address(channel, sibling, &open->name);
    }
    return sibling->found;
}

/* Through the network, so that the two channels need no lock between them. */
static void forward(struct pl_channel *channel, const struct pl_ofi_greeting *hello)
{
    struct pl_ofi_peer **sibling = &channel->siblings[hello->channel];
    if (!*sibling) {
        *sibling = pl_alloc_unshared(sizeof **sibling);
        **sibling = (struct pl_ofi_peer){.rank = pl_job.rank, .address = FI_ADDR_NOTAVAIL};
    }
    pl_channel_wanted((unsigned)hello->channel);
    pl_ofi_send(channel, pl_ofi_copy(*sibling, hello, sizeof *hello));
}

void pl_ofi_take_greeting(struct pl_channel *channel, const struct pl_ofi_greeting *greeting)
{
    if (greeting->channel != channel->index) {
        forward(channel, greeting);
        return;
    }
    struct pl_ofi_peer *peer = channel->peers[greeting->header.source];
    if (!peer)
        peer = add_peer(channel, greeting->header.source, &greeting->name);
    else if (!peer->found)
        set_address(channel, peer, &greeting->name);
    pl_credit_accept(&peer->credits, greeting->header.grant);
    if (greeting->header.kind == PL_OFI_HELLO) {
        greet(channel, peer, PL_OFI_WELCOME);
        return;
    }
    peer->welcomed = true;
    peer->asked = false;
    peer->silent_rounds = 0;
}

/* A peer stays watched until it has answered a hello that followed its last use. */
static void start_round(struct pl_channel *channel)
{
    struct pl_queue watched = pl_queue_take(&channel->watched);
    for (struct pl_node *node; (node = pl_queue_pop(&watched));) {
        struct pl_ofi_peer *peer = PL_ENTRY(node, struct pl_ofi_peer, watch_node);
        if (peer->asked && ++peer->silent_rounds >= ROUNDS_PER_TIMEOUT)
            pl_ofi_give_up_on(peer);
        if (!peer->asked && (peer->used || peer->under_way))
            greet(channel, peer, PL_OFI_HELLO);
        peer->used = false;
        peer->watched = peer->asked;
        if (peer->watched)
            pl_queue_push(&channel->watched, node);
    }
}

uint64_t pl_ofi_watch(struct pl_channel *channel)
{
    uint64_t now = pl_now_ns(), due = pl_ofi_report_failure(channel, now);
    if (!channel->watched.first || !pl_ofi.timeout) {
        channel->next_round = 0;
        return due;
    }
    if (now >= channel->next_round) {
        if (channel->next_round)
            start_round(channel);
        channel->next_round = now + pl_ofi.timeout / ROUNDS_PER_TIMEOUT;
    }
    return PL_MIN(due, channel->next_round);
}
