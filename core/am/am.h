/* Active messages for the library's own layers. They travel beside the client's, between job
 * ranks, with a struct in place of the arguments. */
#ifndef PL_AM_H
#define PL_AM_H

#include <plenum/am.h>

#include "conduit.h"

enum pl_handler_id {
    PL_H_EXCHANGE,

    PL_H_AMX,

    PL_H_PUT,
    PL_H_GET,
    PL_H_ACKNOWLEDGE,

    PL_H_ATOMIC,
    PL_H_ATOMIC_ANSWER,

    PL_H_VIS_PUT,
    PL_H_VIS_GET,
    PL_H_VIS_DATA,
    PL_H_VIS_NOTICE,

    PL_H_MEMSET,
    PL_H_SIGNAL,

    PL_H_COLL,
    PL_H_COLL_CREDIT,
    PL_H_COLL_PROBE,

    PL_H_SECTION,
    PL_H_SECTION_RECEIPT,

    PL_H_CLOCK,

    PL_HANDLER_IDS
};

enum { PL_MAX_HEAD = 96 };

/* A message while its handler runs. */
struct pli_token {
    pl_rank source;
    bool may_reply;
    const void *head; /* the arguments, aligned to 8 */
    void *data;       /* a Medium's payload, aligned to 16, or where a Long's was placed */
    size_t size;
    const struct pl_header *header;
};

/* Handlers run one at a time, under the progress lock. */
typedef void pl_handler(struct pli_token *token);

/* During start-up only. */
void pl_am_register(enum pl_handler_id id, pl_handler *handler);

/* The head is a struct of at most PL_MAX_HEAD bytes, in whole 4-byte words. With dest set, the
 * message is a Long of any size, whose data is copied to that address unchecked. Otherwise it is a
 * Medium of at most PLI_MAX_MEDIUM bytes. Both head and data are free for reuse on return. */
struct pl_message {
    enum pl_handler_id handler;
    const void *head;
    size_t head_size;
    const void *data;
    size_t size;
    void *dest;
    bool borrowed; /* data stays as it is until it has arrived, so a backlog need not copy it */
    bool more;     /* another message to this peer follows at once */
};

/* What a request does when the conduit has no room. */
enum pl_when_full {
    PL_POLL,   /* polls until there is; not for restricted contexts */
    PL_REFUSE, /* returns false, having sent nothing */
    PL_QUEUE,  /* waits in the peer's backlog: the sender must bound how much it sends this way */
};

/* Handlers and hooks may send requests too, with PL_REFUSE or PL_QUEUE. A thread's messages to one
 * peer arrive in order within each lane. */
bool pl_am_request(pl_rank peer, const struct pl_message *message, enum pl_when_full when_full);

/* For handlers and hooks. Never blocks, and any number may answer one request. */
void pl_am_reply(pl_rank peer, const struct pl_message *message);

/* From a handler: runs one of the client's as a Medium reply without arguments. */
void pl_am_run_client_handler(const struct pli_token *token, gex_EP_Index_t endpoint,
                              gex_AM_Index_t handler, void *data, size_t size);

/* The largest payload that reaches this peer in one piece, after a head of that size. Larger
 * Mediums cost the receiver a copy. */
size_t pl_am_piece_size(pl_rank peer, size_t head_size);

/* Collective over the job: gathers size bytes from every rank, or with size 0 is a barrier. It
 * serves messages while it waits. This is for set-up; extended has the fast collectives. */
void pl_exchange(const void *mine, size_t size, void *all, const char *call);

void pl_exchange_start(void);

/* Prints the message if errors are verbose, and returns the code. For calls that return errors. */
PL_COLD int pl_error(int code, const char *format, ...) PL_PRINTF(2, 3);

#endif
