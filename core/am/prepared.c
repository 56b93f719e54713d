/* Negotiated payloads. In SEQ, a Medium that fits the conduit is built in place, with the channel
 * lock held from prepare to commit. In PAR another thread might wait for that lock, so there, and
 * for anything else, the payload is sent at commit like a fixed one. */
#include <plenum/prepared.h>

#include <stdlib.h>

#include "am/backlog.h"
#include "am/budget.h"
#include "am/calls.h"
#include "am/onesided.h"
#include "am/wait.h"
#include "library.h"

struct pli_prepared {
    struct pl_header header;
    pl_rank peer;
    bool open, staged;
    enum pl_when_full when_full;
    char *room; /* the conduit's, if the message is built in place */
    void *buffer;
    size_t size;
    gex_Event_t *lc_opt;
    gex_Token_t token;
};

static _Thread_local struct pli_prepared prepared __attribute__((tls_model("initial-exec")));

static bool reserve_in_place(struct pli_prepared *sd, size_t least)
{
    struct pl_link *link = &pl_self.worker->links[pl_transport_to(sd->peer)];
    enum pl_lane lane = pl_lane_of(sd->header);
    size_t data_at = pl_medium_data_at(sd->header.nargs);
    size_t size = PL_MIN(sd->size, link->max_message - data_at);
    if (size < least || pl_library.threaded)
        return false;
    pl_lock_channels(pl_self.worker);
    if (!pl_lane_has_backlog(pl_self.worker, sd->peer, lane))
        sd->room = link->ops.reserve(link->channel, sd->peer, lane, data_at + size);
    if (!sd->room) {
        pl_unlock_channels(pl_self.worker);
        return false;
    }
    sd->buffer = sd->room + data_at;
    sd->size = size;
    return true;
}

static void open_descriptor(struct pli_prepared *sd)
{
    sd->open = true;
    pl_self.restricted++;
    if (sd->token)
        sd->token->may_reply = false;
}

static gex_AM_SrcDesc_t prepare(struct pl_addressed to, gex_Token_t token, const void *buffer,
                                size_t least, size_t most, gex_Event_t *lc_opt, gex_Flags_t flags,
                                unsigned nargs, const char *call)
{
    bool medium = to.header.kind & GEX_FLAG_AM_MEDIUM, immediate = flags & GEX_FLAG_IMMEDIATE;
    size_t limit = medium ? PLI_MAX_MEDIUM : PLI_MAX_LONG;
    pl_check_payload(least, limit, call);
    if (most < least)
        pl_fatal("%s: most_payload is %zu. It must be at least least_payload, %zu.", call, most,
                 least);
    if (nargs > PLI_MAX_ARGS)
        pl_fatal("%s: %u arguments are too many. There may be 0 to %d.", call, nargs, PLI_MAX_ARGS);
    if (prepared.open)
        pl_fatal("%s: this thread has a prepared message. Commit or cancel that first.", call);
    pl_choose_worker();
    if (!token && !immediate)
        pl_poll_occasionally(medium ? least : 0);

    struct pli_prepared *sd = &prepared;
    *sd = (struct pli_prepared){
        .header = to.header,
        .peer = to.peer,
        /* After a prepare that could not block, the commit does not either. */
        .when_full = token || immediate ? PL_QUEUE : PL_POLL,
        .buffer = (void *)buffer,
        .size = PL_MIN(most, limit),
        .lc_opt = lc_opt,
        .token = token,
    };
    sd->header.nargs = (uint8_t)nargs;
    if (buffer || !medium || !reserve_in_place(sd, least)) {
        if (immediate && !pl_can_afford(pl_lane_of(to.header), sd->size))
            sd->size = most = PL_MAX(least, PL_SMALL_CHANGE);
        if (immediate && !pl_may_queue(to.peer, pl_lane_of(to.header), sd->size))
            return GEX_AM_SRCDESC_NO_OP;
        if (!buffer) {
            sd->size = PL_MAX(least, PL_MIN(most, PLI_MAX_MEDIUM));
            sd->buffer = pl_malloc(PL_MAX(sd->size, 1));
            sd->staged = true;
        }
    }
    open_descriptor(sd);
    return sd;
}

gex_AM_SrcDesc_t gex_AM_PrepareRequestMedium(gex_TM_t tm, gex_Rank_t rank, const void *buffer,
                                             size_t least, size_t most, gex_Event_t *lc_opt,
                                             gex_Flags_t flags, unsigned int nargs)
{
    return prepare(pl_address_request(tm, rank, 0, GEX_FLAG_AM_MEDIUM, __func__), NULL, buffer,
                   least, most, lc_opt, flags, nargs, __func__);
}

gex_AM_SrcDesc_t gex_AM_PrepareReplyMedium(gex_Token_t token, const void *buffer, size_t least,
                                           size_t most, gex_Event_t *lc_opt, gex_Flags_t flags,
                                           unsigned int nargs)
{
    return prepare(pl_address_reply(token, 0, GEX_FLAG_AM_MEDIUM, __func__), token, buffer, least,
                   most, lc_opt, flags, nargs, __func__);
}

gex_AM_SrcDesc_t gex_AM_PrepareRequestLong(gex_TM_t tm, gex_Rank_t rank, const void *buffer,
                                           size_t least, size_t most, void *dest,
                                           gex_Event_t *lc_opt, gex_Flags_t flags,
                                           unsigned int nargs)
{
    (void)dest;
    return prepare(pl_address_request(tm, rank, 0, GEX_FLAG_AM_LONG, __func__), NULL, buffer, least,
                   most, lc_opt, flags, nargs, __func__);
}

gex_AM_SrcDesc_t gex_AM_PrepareReplyLong(gex_Token_t token, const void *buffer, size_t least,
                                         size_t most, void *dest, gex_Event_t *lc_opt,
                                         gex_Flags_t flags, unsigned int nargs)
{
    (void)dest;
    return prepare(pl_address_reply(token, 0, GEX_FLAG_AM_LONG, __func__), token, buffer, least,
                   most, lc_opt, flags, nargs, __func__);
}

static struct pli_prepared *check_open(gex_AM_SrcDesc_t sd, const char *call)
{
    if (pl_unlikely(sd != &prepared || !sd->open))
        pl_fatal("%s: descriptor %p is not this thread's prepared message. Use each once, in the "
                 "thread that prepared it.",
                 call, (void *)sd);
    return sd;
}

void *gex_AM_SrcDescAddr(gex_AM_SrcDesc_t sd)
{
    return check_open(sd, __func__)->buffer;
}

size_t gex_AM_SrcDescSize(gex_AM_SrcDesc_t sd)
{
    return check_open(sd, __func__)->size;
}

/* A total of 0 gives the room back. */
static void commit_in_place(const struct pli_prepared *sd, size_t total)
{
    struct pl_link *link = &pl_self.worker->links[pl_transport_to(sd->peer)];
    link->ops.commit(link->channel, total, false);
    pl_link_used(link);
    pl_unlock_channels(pl_self.worker);
}

/* Takes the message out of the thread's descriptor, which a handler may need while this polls. */
static struct pli_prepared close_descriptor(struct pli_prepared *sd)
{
    struct pli_prepared message = *sd;
    sd->open = false;
    pl_self.restricted--;
    return message;
}

static bool send_buffer(const struct pli_prepared *message, const int32_t *args, size_t size,
                        void *dest, enum pl_when_full when_full, const char *call)
{
    struct pl_outgoing outgoing = {.header = message->header,
                                   .peer = message->peer,
                                   .args = args,
                                   .data = message->buffer,
                                   .size = size,
                                   .tail = {(uintptr_t)dest, size}};
    return message->header.kind & GEX_FLAG_AM_LONG ? pl_send_long(&outgoing, when_full, call)
                                                   : pl_send(&outgoing, when_full);
}

int pli_commit(gex_AM_SrcDesc_t sd, unsigned call, const int32_t *args, size_t size, void *dest,
               gex_Flags_t flags)
{
    static const char name[] = "gex_AM_Commit";
    pl_check_payload(size, check_open(sd, name)->size, name);
    if (call >> 8 != sd->header.nargs)
        pl_fatal("%s: %u arguments, after a prepare for %u. Give the same number to both.", name,
                 call >> 8, sd->header.nargs);

    struct pli_prepared message = close_descriptor(sd);
    message.header.handler = (uint8_t)call;
    if (message.room) {
        pl_write_head(message.room, message.header, args);
        commit_in_place(&message, pl_medium_data_at(message.header.nargs) + size);
    } else if (!send_buffer(&message, args, size, dest,
                            flags & GEX_FLAG_IMMEDIATE ? PL_REFUSE : message.when_full, name)) {
        open_descriptor(sd);
        return 1;
    }
    if (message.staged)
        free(message.buffer);
    pli_locally_complete(message.lc_opt);
    if (pl_unlikely(message.peer == pl_job.rank) && message.when_full == PL_POLL &&
        !(flags & GEX_FLAG_IMMEDIATE))
        pl_await_own_request();
    return 0;
}

static int cancel(gex_AM_SrcDesc_t sd, gex_Flags_t flags, const char *call)
{
    if (flags)
        return pl_error(GASNET_ERR_BAD_ARG, "%s: flags are %#x. They must be 0.", call, flags);
    struct pli_prepared message = close_descriptor(check_open(sd, call));
    if (message.room)
        commit_in_place(&message, 0);
    if (message.staged)
        free(message.buffer);
    if (message.token)
        message.token->may_reply = true;
    return GASNET_OK;
}

int gex_AM_CancelRequestMedium(gex_AM_SrcDesc_t sd, gex_Flags_t flags)
{
    return cancel(sd, flags, __func__);
}

int gex_AM_CancelReplyMedium(gex_AM_SrcDesc_t sd, gex_Flags_t flags)
{
    return cancel(sd, flags, __func__);
}

int gex_AM_CancelRequestLong(gex_AM_SrcDesc_t sd, gex_Flags_t flags)
{
    return cancel(sd, flags, __func__);
}

int gex_AM_CancelReplyLong(gex_AM_SrcDesc_t sd, gex_Flags_t flags)
{
    return cancel(sd, flags, __func__);
}
