/* Remote procedure calls, and waiting.
 *
 * A service may run the program's code, and make calls in turn, so it cannot be a handler. Handlers
 * only queue requests. Every wait serves that queue, and so does a thread that stands by while the
 * image computes. */
#ifndef CAF_CALL_H
#define CAF_CALL_H

#include <stdatomic.h>

#include "job.h"

enum caf_service { CAF_ACCESS, CAF_LAST_WORDS, CAF_ANSWER };

/* A request or an answer, of any size. */
struct caf_parcel {
    struct caf_parcel *next;
    void *ticket; /* the caller's */
    size_t size, arrived;
    gex_Rank_t source;
    enum caf_service service;
    _Alignas(16) char data[];
};

/* Each must answer once. */
void caf_serve_access(struct caf_parcel *parcel);
void caf_serve_last_words(const struct caf_parcel *request);

/* Sends the parts as one request. Returns the answer, which the caller frees. */
struct caf_parcel *caf_call(gex_Rank_t rank, enum caf_service service, const gex_Memvec_t *parts,
                            size_t count);
void caf_answer(const struct caf_parcel *request, const gex_Memvec_t *parts, size_t count);

void caf_calls_start(void);

extern struct caf_parcel *_Atomic caf_first_request;
void caf_serve_all(void);

static inline void caf_serve(void)
{
    if (caf_unlikely(atomic_load_explicit(&caf_first_request, memory_order_relaxed)))
        caf_serve_all();
}

#define CAF_WAIT_UNTIL(statement, condition) \
    PLENUM_BLOCKUNTIL(statement, (caf_serve(), (condition)))

static inline void caf_await_in(const char *statement, gex_Event_t event)
{
    if (event != GEX_EVENT_INVALID)
        CAF_WAIT_UNTIL(statement, gex_Event_Test(event) == GASNET_OK);
}

static inline void caf_await(gex_Event_t event)
{
    caf_await_in("an access to another image", event);
}

/* For a query that the program may be spinning on. Now and then it serves others, and yields the
 * core if they need it. */
static inline void caf_let_others_run(void)
{
    enum { QUERIES_PER_POLL = 4 };
    static _Thread_local unsigned queries __attribute__((tls_model("initial-exec")));
    if (++queries % QUERIES_PER_POLL == 0) {
        gasnet_AMPoll();
        caf_serve();
    }
}

#endif
