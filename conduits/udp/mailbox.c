#include "mailbox.h"

#include <stdlib.h>

struct letter {
    struct pl_node node;
    size_t size;
    _Alignas(PL_FRAME_ALIGN) char bytes[];
};

enum pl_udp_posting pl_udp_post(struct pl_udp_mailbox *mailbox, const struct pl_udp_header *packet,
                                unsigned max)
{
    if (atomic_fetch_add(&mailbox->count, 1) >= max) {
        atomic_fetch_sub(&mailbox->count, 1);
        return PL_UDP_MAILBOX_FULL;
    }
    struct letter *letter = pl_malloc(sizeof *letter + packet->size);
    letter->size = packet->size;
    memcpy(letter->bytes, packet, packet->size);
    struct pl_node *newest = atomic_load(&mailbox->newest);
    do
        letter->node.next = newest;
    while (!atomic_compare_exchange_weak(&mailbox->newest, &newest, &letter->node));
    return newest ? PL_UDP_POSTED : PL_UDP_POSTED_FIRST;
}

void pl_udp_read_mail(struct pl_udp_mailbox *mailbox, struct pl_udp *udp, uint64_t now)
{
    struct pl_node *oldest = NULL;
    for (struct pl_node *node = atomic_exchange(&mailbox->newest, NULL), *next; node; node = next) {
        next = node->next;
        node->next = oldest;
        oldest = node;
    }
    while (oldest) {
        struct letter *letter = PL_ENTRY(oldest, struct letter, node);
        oldest = oldest->next;
        pl_udp_input(udp, letter->bytes, letter->size, false, now);
        free(letter);
        atomic_fetch_sub(&mailbox->count, 1);
    }
}
