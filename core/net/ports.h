/* The ports that the user lets a job listen on. */
#ifndef PL_PORTS_H
#define PL_PORTS_H

#include "net/address.h"

/* From 0 to 0 if any port will do. */
struct pl_ports {
    uint16_t first, last;
};

/* Null, or the accepted forms if that value of PLENUM_UDP_PORTS cannot be read. */
const char *pl_ports_fault(const char *text);

/* Ends the job if the setting cannot be read. */
struct pl_ports pl_allowed_ports(void);

/* Returns a socket that does not block, bound to the first free port after skipping so many, or -1
 * and errno. A SOCK_STREAM one listens. */
int pl_open_port(const struct in6_addr *address, int type, struct pl_ports ports, unsigned skip,
                 uint16_t *port);

/* Ends the job over that failure. */
_Noreturn void pl_refuse_ports(const char *prefix, const struct in6_addr *address, int type,
                               struct pl_ports ports);

/* Returns a socket that does not block, bound even if the address's link is not yet up, or -1. */
int pl_bound_socket(const struct in6_addr *address, int type, uint16_t port);

#endif
