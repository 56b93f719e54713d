/* A rank's side of the front, which launch/front.h describes. */
#ifndef PL_CALLER_H
#define PL_CALLER_H

#include "bootstrap/bootstrap.h"
#include "net/door.h"

/* Holds a pl_front_contact in hexadecimal. */
#define PL_FRONT_VARIABLE "PLENUM_FRONT"

enum { PL_FRONT_MAX_ADDRESSES = 8 };

/* A hello's number is the rank that the caller wants, or PL_NO_RANK, and the answer is its rank.
 * With starts_ranks, the exchanges follow. Then the front sends rank 0 signals, and rank 0 sends
 * the job's status, each as an int32_t. */
struct pl_front_contact {
    struct pl_secret secret;
    uint64_t stack;
    pl_rank size;
    uint16_t port;
    uint8_t starts_ranks, count;
    struct pl_front_address {
        struct pl_subnet subnet;
        uint32_t default_route;
    } addresses[PL_FRONT_MAX_ADDRESSES]; /* only "count" of them are sent */
};

/* On such a connection. A blob that cannot be received has no data. */
bool pl_send_blob(int fd, struct pl_blob blob);
struct pl_blob pl_receive_blob(int fd, uint64_t deadline);

bool pl_front_starts_ranks(void);

/* For rank 0: passes on the front's signals, and its death, from now on. */
void pl_front_attend(void);

/* Does nothing in a rank that has no connection. */
void pl_front_report(int status);

#endif
