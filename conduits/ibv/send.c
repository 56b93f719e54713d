/* Send queues: which requests are signalled, and what their completions give back. */
#include "ibv.h"

void pl_ibv_flush(void)
{
    if (!pl_ibv.unsent.count)
        return;
    struct ibv_send_wr *bad;
    pl_ibv.unsent.requests[pl_ibv.unsent.count - 1].next = NULL;
    pl_ibv.unsent.count = 0;
    int error = ibv_post_send(pl_ibv.unsent.link->qp, pl_ibv.unsent.requests, &bad);
    if (pl_unlikely(error))
        pl_ibv_fail_post(pl_ibv.unsent.link, error);
}

/* A request ends with the next signalled one of its queue, which may never come. So that neither
 * a queue nor the pool of slots can fill up for good, only a part of each goes unsignalled. */
static bool needs_signal(const struct pl_ibv_link *link, const struct pl_ibv_work *work)
{
    return work->reported || link->posted - link->last_signalled >= pl_ibv.most.depth / 4 ||
           (work->pool && work->pool->count < PL_IBV_SLOTS / 2);
}

struct ibv_send_wr *pl_ibv_add(struct pl_ibv_link *link, enum ibv_wr_opcode opcode,
                               struct ibv_sge piece, const struct pl_ibv_work *work)
{
    if (pl_ibv.unsent.link != link || pl_ibv.unsent.count == PL_IBV_BATCH)
        pl_ibv_flush();
    pl_ibv.unsent.link = link;
    unsigned at = pl_ibv.unsent.count++;
    pl_ibv.unsent.pieces[at] = piece;

    uint32_t number = link->posted++;
    link->work[number & (pl_ibv.most.depth - 1)] = *work;
    struct ibv_send_wr *request = &pl_ibv.unsent.requests[at];
    request->wr_id = pl_ibv_id(PL_IBV_SENT, link->peer, number);
    request->next = request + 1;
    request->sg_list = &pl_ibv.unsent.pieces[at];
    request->num_sge = 1;
    request->opcode = opcode;
    request->send_flags = 0;
    if (needs_signal(link, work)) {
        request->send_flags = IBV_SEND_SIGNALED;
        link->last_signalled = link->posted;
        pl_ibv.signalled++;
    }
    return request;
}

bool pl_ibv_retire(struct pl_ibv_link *link, uint32_t number, struct pl_arrival *arrival)
{
    const struct pl_ibv_work *work;
    pl_ibv.signalled--;
    do {
        work = &link->work[link->retired & (pl_ibv.most.depth - 1)];
        if (work->pool)
            work->pool->free[work->pool->count++] = work->buffer;
    } while (link->retired++ != number);

    /* Whatever is reported is signalled, so only the last can be. */
    if (work->dest)
        memcpy(work->dest, work->buffer, work->size);
    if (work->pinned)
        pl_ibv_deregister(work->pinned);
    *arrival = (struct pl_arrival){.data = work->cookie, .peer = link->peer};
    return work->reported;
}
