/* The client's requests and replies with a payload of fixed size. */
#include "am/calls.h"

#include "am/backlog.h"
#include "am/loopback.h"
#include "am/onesided.h"
#include "am/sleep.h"
#include "am/wait.h"

void pl_fail_reply(gex_Token_t token, const char *call)
{
    if (!token)
        pl_fatal("%s: the token is null. Pass the one that the handler was given.", call);
    if (token->header->kind & GEX_FLAG_AM_REPLY)
        pl_fatal("%s: called in reply handler %u. Only a request handler may reply.", call,
                 token->header->handler);
    pl_fatal("%s: a second reply in handler %u. A request takes at most one.", call,
             token->header->handler);
}

void pl_fail_payload(size_t size, size_t limit, const char *call)
{
    pl_fatal("%s: a payload of %zu bytes is too long. It may be 0 to %zu bytes.", call, size,
             limit);
}

/* A reply never blocks: without room, it waits in the backlog. */
static enum pl_when_full when_full(struct pl_header header, gex_Flags_t flags)
{
    if (flags & GEX_FLAG_IMMEDIATE)
        return PL_REFUSE;
    return header.kind & GEX_FLAG_AM_REPLY ? PL_QUEUE : PL_POLL;
}

/* The paths for a Short or a Medium are functions apart, each tail-called by the one before, so
 * that the quickest saves no registers and builds no struct in memory. */

static PL_NOINLINE bool send_slowly(pl_rank peer, struct pl_header header, const int32_t *args,
                                    const void *source, size_t size, gex_Flags_t flags)
{
    struct pl_outgoing message = {
        .header = header, .peer = peer, .args = args, .data = source, .size = size};
    return pl_send(&message, when_full(header, flags));
}

PL_INLINE bool send_medium(pl_rank peer, struct pl_header header, const int32_t *args,
                           const void *source, size_t size, gex_Flags_t flags)
{
    return pl_send_directly(peer, header, args, source, size, false) ||
           send_slowly(peer, header, args, source, size, flags);
}

static bool send_long(struct pl_addressed to, const int32_t *args, const void *source, size_t size,
                      void *dest, gex_Flags_t flags, const char *call)
{
    pl_check_payload(size, PLI_MAX_LONG, call);
    struct pl_outgoing message = {.header = to.header,
                                  .peer = to.peer,
                                  .args = args,
                                  .data = source,
                                  .size = size,
                                  .tail = {(uintptr_t)dest, size}};
    return pl_send_long(&message, when_full(to.header, flags), call);
}

/* A caller that passes GEX_FLAG_IMMEDIATE may hold locks that its handlers take. */
PL_INLINE int end_request(bool sent, pl_rank peer, size_t medium_size, gex_Flags_t flags)
{
    if (flags & GEX_FLAG_IMMEDIATE)
        return !sent;
    if (pl_unlikely(peer == pl_job.rank))
        pl_await_own_request();
    else
        pl_poll_occasionally(medium_size);
    return !sent;
}

PL_INLINE int end_reply(bool sent, gex_Token_t token)
{
    token->may_reply = !sent;
    return !sent;
}

static PL_NOINLINE int request_in_general(pl_rank peer, struct pl_header header,
                                          const int32_t *args, const void *source, size_t size,
                                          gex_Flags_t flags)
{
    return end_request(send_medium(peer, header, args, source, size, flags), peer, size, flags);
}

PL_INLINE int request_of_self(pl_rank self, struct pl_header header, const int32_t *args,
                              const void *source, size_t size, gex_Flags_t flags)
{
    struct pl_worker *worker = pl_choose_worker();
    enum pl_own_outcome outcome = flags & GEX_FLAG_IMMEDIATE
                                      ? PL_NOT_SERVED
                                      : pl_serve_own_request(worker, header, args, source, size);
    if (pl_unlikely(outcome == PL_NOT_SERVED))
        return request_in_general(self, header, args, source, size, flags);
    pl_wake_threads();
    if (pl_unlikely(outcome == PL_REPLY_SENT))
        pl_await_own_request();
    else if (pl_unlikely(pl_any_hook_is_active()))
        pl_poll();
    pl_poll_occasionally(size);
    return 0;
}

static PL_NOINLINE int request_short_of_self(pl_rank self, struct pl_header header,
                                             const int32_t *args, gex_Flags_t flags)
{
    return request_of_self(self, header, args, NULL, 0, flags);
}

static PL_NOINLINE int request_medium_of_self(pl_rank self, struct pl_header header,
                                              const int32_t *args, const void *source, size_t size,
                                              gex_Flags_t flags)
{
    return request_of_self(self, header, args, source, size, flags);
}

/* On the direct path, which it leaves. */
static PL_NOINLINE int request_short_by_conduit(pl_rank peer, struct pl_header header,
                                                const int32_t *args, struct pl_link *link,
                                                gex_Flags_t flags)
{
    bool sent = pl_write_by_conduit(link, peer, PL_REQUEST_LANE, header, args, NULL, 0, false);
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    return end_request(sent || send_slowly(peer, header, args, NULL, 0, flags), peer, 0, flags);
}

static PL_NOINLINE int wake_after_request(pl_rank peer, gex_Flags_t flags)
{
    pl_wake(peer);
    return end_request(true, peer, 0, flags);
}

static PL_NOINLINE int wake_after_reply(pl_rank peer)
{
    pl_wake(peer);
    return 0;
}

PL_INLINE bool has_line_for(const struct pl_cursor *cursor, struct pl_header header)
{
    return pl_likely(pl_cursor_has_room(cursor, 1) &&
                     pl_short_size(header.nargs) <= PL_LINE_MESSAGE);
}

static PL_NOINLINE int reply_in_general(gex_Token_t token, struct pl_header header,
                                        const int32_t *args, const void *source, size_t size,
                                        gex_Flags_t flags)
{
    return end_reply(send_medium(token->source, header, args, source, size, flags), token);
}

int pli_request_short(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                      gex_Flags_t flags)
{
    struct pl_addressed to =
        pl_address_request(tm, rank, call, GEX_FLAG_AM_SHORT, "gex_AM_RequestShort");
    if (pl_unlikely(to.peer == pl_job.rank))
        return request_short_of_self(to.peer, to.header, args, flags);
    struct pl_worker *worker = pl_self.worker;
    const struct pl_peer *peer = pl_enter_direct_path(worker, to.peer);
    if (pl_unlikely(!peer))
        return request_in_general(to.peer, to.header, args, NULL, 0, flags);
    struct pl_cursor *cursor = peer->cursors[PL_REQUEST_LANE];
    if (!has_line_for(cursor, to.header))
        return request_short_by_conduit(to.peer, to.header, args, peer->open[PL_REQUEST_LANE],
                                        flags);
    bool is_asleep = pl_write_at_cursor(worker, cursor, 1, to.header, args, NULL, 0);
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    if (pl_unlikely(is_asleep || ++pl_self.requests_since_poll >= PL_REQUESTS_PER_POLL))
        return wake_after_request(to.peer, flags);
    return 0;
}

int pli_request_medium(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                       const void *source, size_t size, gex_Flags_t flags)
{
    static const char name[] = "gex_AM_RequestMedium";
    struct pl_addressed to = pl_address_request(tm, rank, call, GEX_FLAG_AM_MEDIUM, name);
    pl_check_payload(size, PLI_MAX_MEDIUM, name);
    if (pl_unlikely(to.peer == pl_job.rank))
        return request_medium_of_self(to.peer, to.header, args, source, size, flags);
    return request_in_general(to.peer, to.header, args, source, size, flags);
}

int pli_request_long(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                     const void *source, size_t size, void *dest, gex_Flags_t flags)
{
    static const char name[] = "gex_AM_RequestLong";
    struct pl_addressed to = pl_address_request(tm, rank, call, GEX_FLAG_AM_LONG, name);
    return end_request(send_long(to, args, source, size, dest, flags, name), to.peer, 0, flags);
}

int pli_reply_short(gex_Token_t token, unsigned call, const int32_t *args, gex_Flags_t flags)
{
    struct pl_addressed to = pl_address_reply(token, call, GEX_FLAG_AM_SHORT, "gex_AM_ReplyShort");
    if (pl_unlikely(to.peer == pl_job.rank) && pl_keep_own_reply(to.header, args, NULL, 0))
        return end_reply(true, token);
    struct pl_worker *worker = pl_self.worker;
    const struct pl_peer *peer = pl_enter_direct_path(worker, to.peer);
    if (pl_unlikely(!peer))
        return reply_in_general(token, to.header, args, NULL, 0, flags);
    struct pl_cursor *cursor = peer->cursors[PL_REPLY_LANE];
    if (!has_line_for(cursor, to.header)) {
        pl_unlock_by_bias(PL_CHANNEL_LEVEL);
        return reply_in_general(token, to.header, args, NULL, 0, flags);
    }
    bool is_asleep = pl_write_at_cursor(worker, cursor, 1, to.header, args, NULL, 0);
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    token->may_reply = false;
    return pl_unlikely(is_asleep) ? wake_after_reply(to.peer) : 0;
}

int pli_reply_medium(gex_Token_t token, unsigned call, const int32_t *args, const void *source,
                     size_t size, gex_Flags_t flags)
{
    static const char name[] = "gex_AM_ReplyMedium";
    struct pl_addressed to = pl_address_reply(token, call, GEX_FLAG_AM_MEDIUM, name);
    pl_check_payload(size, PLI_MAX_MEDIUM, name);
    if (pl_unlikely(to.peer == pl_job.rank) && pl_keep_own_reply(to.header, args, source, size))
        return end_reply(true, token);
    return reply_in_general(token, to.header, args, source, size, flags);
}

int pli_reply_long(gex_Token_t token, unsigned call, const int32_t *args, const void *source,
                   size_t size, void *dest, gex_Flags_t flags)
{
    static const char name[] = "gex_AM_ReplyLong";
    struct pl_addressed to = pl_address_reply(token, call, GEX_FLAG_AM_LONG, name);
    return end_reply(send_long(to, args, source, size, dest, flags, name), token);
}
