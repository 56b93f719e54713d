/* The network's own puts, gets and atomics. */
#ifndef PL_ONESIDED_H
#define PL_ONESIDED_H

#include "am/counter.h"
#include "am/directory.h"
#include "am/send.h"

/* Up to this size, copying a put's source is quicker than waiting until the network has read it. */
enum { PL_COPY_PUTS_UP_TO = 32 << 10 };

/* Bit 1 << op for each enum pl_atomic_op that the network does on words of that size. None without
 * a network, under PLENUM_REFERENCE, and outside GASNET_SEGMENT_FAST. */
unsigned pl_network_atomics(size_t size);

/* Each starts or queues the whole operation, counts its parts unless the counter is null, and
 * returns true. With PL_REFUSE, it returns false instead if it cannot even begin. An atomic cannot
 * be queued. */
bool pl_network_put(const struct pl_target *target, void *dest, const void *source, size_t size,
                    bool copy, struct pl_counter *counter, enum pl_when_full when_full);
bool pl_network_get(const struct pl_target *target, void *dest, const void *source, size_t size,
                    struct pl_counter *counter, enum pl_when_full when_full);
/* Either, with device memory. The peer, the key, the regions and the offsets need not be set. */
bool pl_network_transfer(const struct pl_target *target, bool is_put,
                         const struct pl_transfer *transfer, enum pl_when_full when_full);
bool pl_network_atomic(const struct pl_atomic *atomic, enum pl_when_full when_full);

/* Between puts and a request that must find their data in place. Where the network does not keep
 * that order, it waits until the counter is done. */
void pl_order_after_puts(const struct pl_counter *counter, const char *call);

/* As pl_am_request, for a message whose "dest" the target holds. Its data takes the way of a
 * client's Long, on which no later one overtakes it. */
bool pl_am_request_long(const struct pl_target *target, const struct pl_message *message,
                        enum pl_when_full when_full, const char *call);

/* For core: sends a client's Long by the quickest way to its destination, which it checks. */
bool pl_send_long(struct pl_outgoing *message, enum pl_when_full when_full, const char *call);

#endif
