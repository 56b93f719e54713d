/* Which of its addresses each host of a job uses. The choice sends no packet. */
#ifndef PL_CHOICE_H
#define PL_CHOICE_H

#include "net/address.h"

struct pl_offer {
    uint64_t stack; /* pl_stack_identity */
    size_t count;
    const struct pl_interface *interfaces; /* best first */
};

/* Sets chosen[host] to one of its offer, or to null if none can be reached. */
void pl_choose_interfaces(const struct pl_offer *offers, size_t hosts,
                          const struct pl_interface **chosen);

/* Copies those that a value of GASNET_WORKERIP allows, in their order, and returns how many. */
size_t pl_allowed_interfaces(const char *wish, const struct pl_interface *all, size_t count,
                             struct pl_interface *allowed);

/* Null, or the accepted forms if that value cannot be read. */
const char *pl_wish_fault(const char *wish);

/* What this host would offer to a job on several hosts, in one line. */
void pl_describe_network(char *text, size_t size);

/* " eth0 10.1.0.1, ib0 10.2.0.1 (no link)", or " none". */
void pl_describe_interfaces(const struct pl_interface *list, size_t count, char *text, size_t size);

#endif
