/* A small request to this rank itself, and its reply, need no ring. */
#ifndef PL_LOOPBACK_H
#define PL_LOOPBACK_H

#include "am/handler.h"
#include "am/serve.h"

enum { PL_MAX_OWN_PAYLOAD = 4096 };

/* A reply, until its request's handler has returned. */
struct pl_own_message {
    const gex_AM_Entry_t *entry; /* null if there is none */
    size_t size;
    struct pl_header header;
    gex_AM_Arg_t args[PLI_MAX_ARGS];
    _Alignas(PL_FRAME_ALIGN) char data[PL_MAX_OWN_PAYLOAD];
};

PL_INLINE const gex_AM_Entry_t *pl_own_entry(struct pl_header header, size_t size)
{
    return size <= PL_MAX_OWN_PAYLOAD ? pl_usual_entry(pl_world.endpoint->handlers, header) : NULL;
}

/* Returns false if the reply needs the ring. */
PL_INLINE bool pl_keep_own_reply(struct pl_header header, const void *args, const void *data,
                                 size_t size)
{
    struct pl_own_message *reply = pl_self.own_reply;
    if (pl_unlikely(!reply || !(reply->entry = pl_own_entry(header, size))))
        return false;
    reply->size = size;
    pl_write_head((char *)reply + offsetof(struct pl_own_message, header), header, args);
    pl_copy(reply->data, data, size);
    return true;
}

enum pl_own_outcome {
    PL_NOT_SERVED, /* it might overtake another, or must wait for its turn */
    PL_ALL_SERVED,
    PL_REPLY_SENT, /* by the ring */
};

/* Runs the handlers of the request and of a kept reply. */
PL_INLINE enum pl_own_outcome pl_serve_own_request(struct pl_worker *worker,
                                                   struct pl_header header, const void *args,
                                                   const void *data, size_t size)
{
    const gex_AM_Entry_t *entry = pl_own_entry(header, size);
    if (pl_unlikely(!entry || !pl_trylock(&worker->serving_lock, PL_SERVING_LEVEL)))
        return PL_NOT_SERVED;
    struct pl_service service = pl_begin_service(worker);
    enum pl_own_outcome outcome = PL_NOT_SERVED;
    if (pl_likely(!pl_chores(worker) && !pl_tags_show_news(worker->tags) &&
                  pl_may_run(worker, pl_serial_handlers))) {
        _Alignas(PL_FRAME_ALIGN) char copy[PL_MAX_OWN_PAYLOAD]; /* a handler may write to it */
        struct pl_own_message reply;
        struct pl_header kept = header;
        struct pli_token token = {pl_job.rank, true, args, copy, size, &kept};
        pl_copy(copy, data, size);
        reply.entry = NULL;
        pl_self.own_reply = &reply;
        pl_call_client(entry, &token, header);
        pl_self.own_reply = NULL;
        outcome = reply.entry || token.may_reply ? PL_ALL_SERVED : PL_REPLY_SENT;
        if (reply.entry) {
            token = (struct pli_token){pl_job.rank, false,      reply.args,
                                       reply.data,  reply.size, &reply.header};
            pl_call_client(reply.entry, &token, reply.header);
        }
        pl_count_up(&worker->handled, 1);
        pl_end_dispatch(worker);
    }
    pl_end_service(worker, service);
    return outcome;
}

#endif
