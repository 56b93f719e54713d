/* Handlers: the client's, and those of the library's own layers. */
#ifndef PL_DISPATCH_H
#define PL_DISPATCH_H

#include "am/counter.h"
#include "am/message.h"

struct pl_worker;

/* A message while its handler runs. */
struct pli_token {
    pl_rank source;
    bool may_reply;
    const void *head; /* the arguments, aligned to 8 */
    void *data;       /* a Medium's payload, aligned to 16, or where a Long's was placed */
    size_t size;
    const struct pl_header *header;
};

/* A handler is restricted. It may wait for a lock, unless that is ever held across client code. */
typedef void pl_handler(struct pli_token *token);

/* What may run beside a handler. One worker's handlers always run in turn, in order of arrival. */
enum pl_exclusion {
    PL_CONCURRENT,     /* any other worker's */
    PL_LIKE_A_CLIENTS, /* it calls a client's handler, and so has pl_handler_lock if that would */
    PL_SERIAL,         /* it always has pl_handler_lock */
};

/* In the same order on every rank, and before any message for it can come. */
pl_handler_id pl_am_register(pl_handler *handler, enum pl_exclusion exclusion);

/* From a handler: finishes one part of a counter of the message's sender. Acknowledgements in a row
 * for one counter share a reply. */
void pl_am_acknowledge(const struct pli_token *token, struct pl_counter *remote_counter);

/* From a handler: nobody waits for this message, so it disturbs no sleeper's rest. */
void pl_am_is_no_news(void);

/* From a handler: answers with data for any memory of the sender's, and then finishes one part of
 * its counter. The source lies in a segment, and is read only as room comes. */
void pl_am_answer_with(const struct pli_token *token, struct pl_counter *remote_counter, void *dest,
                       const void *source, size_t size);

/* From a PL_LIKE_A_CLIENTS handler: runs one of the client's as a Medium reply of no arguments. */
void pl_am_run_client_handler(const struct pli_token *token, gex_EP_Index_t endpoint,
                              gex_AM_Index_t handler, void *data, size_t size);

/* The rest is for core. */

void pl_dispatch_start(void);

/* Sends this rank a message that finishes one more part of the counter. By then, all that this
 * thread has sent it in that lane has been handled. */
void pl_mark_own_lane(enum pl_lane lane, struct pl_counter *counter);

/* With the worker's serving lock: handles arrivals, and returns how many, for pl_count_handled.
 * It stops early at one that needs pl_handler_lock while another thread has that. */
size_t pl_dispatch(struct pl_worker *worker, const struct pl_arrival *arrivals, size_t count);

/* The same for one request that was held back. */
bool pl_dispatch_held(struct pl_worker *worker, const struct pl_arrival *arrival);

/* Sends the acknowledgement that the worker's handlers have left owing. */
void pl_send_owed(struct pl_worker *worker);

#endif
