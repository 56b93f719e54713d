/* Packets that one channel has read and another must take: because that one is not open yet, or has
 * no socket of its own, or because the kernel joined packets of both. Any thread may post. */
#ifndef PL_UDP_MAILBOX_H
#define PL_UDP_MAILBOX_H

#include "protocol.h"

#include <stdatomic.h>

/* A lock-free stack, which its one reader empties whole. Zeroed memory is an empty one. */
struct pl_udp_mailbox {
    struct pl_node *_Atomic newest;
    atomic_uint count;
};

enum pl_udp_posting { PL_UDP_MAILBOX_FULL, PL_UDP_POSTED_FIRST, PL_UDP_POSTED };

/* Copies a valid packet, unless max are there already. */
enum pl_udp_posting pl_udp_post(struct pl_udp_mailbox *mailbox, const struct pl_udp_header *packet,
                                unsigned max);

static inline bool pl_udp_has_mail(struct pl_udp_mailbox *mailbox)
{
    return atomic_load(&mailbox->newest) != NULL;
}

/* Passes them all to pl_udp_input, oldest first. */
void pl_udp_read_mail(struct pl_udp_mailbox *mailbox, struct pl_udp *udp, uint64_t now);

#endif
