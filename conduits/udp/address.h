/* Which of its addresses a rank uses. They come from interfaces, never from names, and the choice
 * sends no packet. */
#ifndef PL_UDP_ADDRESS_H
#define PL_UDP_ADDRESS_H

#include "util/base.h"

#include <net/if.h>
#include <netinet/in.h>

/* An IPv4 address is held as ::ffff:a.b.c.d, with 96 more bits of prefix. */
struct pl_udp_subnet {
    struct in6_addr address;
    uint32_t prefix;
};

struct pl_udp_interface {
    struct pl_udp_subnet subnet;
    char name[IF_NAMESIZE];
    uint32_t mtu;
    uint32_t speed; /* in Mbit/s; 0 if unknown */
    bool loopback, default_route;
};

enum { PL_UDP_MOST_OFFERED = 8 };

/* What a rank tells the others before it chooses. */
struct pl_udp_offer {
    uint64_t stack; /* the same for ranks that share a loopback */
    uint32_t count;
    struct pl_udp_subnet subnets[PL_UDP_MOST_OFFERED]; /* best first */
};

union pl_udp_endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* interfaces.c: this host's working addresses, best first. The caller frees them. */
struct pl_udp_interface *pl_udp_list_interfaces(size_t *count);
uint64_t pl_udp_stack_identity(const struct pl_udp_interface *interfaces, size_t count);

/* Collective. Ends the job if there is no address to use. */
struct pl_udp_interface pl_udp_choose_interface(void);

/* Its steps. The first returns an index into the rank's offer, or -1. The second returns whether
 * a list like GASNET_WORKERIP names the interface, or -1 if the list cannot be read. */
int pl_udp_choose_offered(const struct pl_udp_offer *offers, pl_rank ranks, pl_rank rank,
                          unsigned default_routes);
int pl_udp_list_names(const char *list, const struct pl_udp_interface *interface);

socklen_t pl_udp_endpoint(union pl_udp_endpoint *endpoint, const struct in6_addr *address,
                          uint16_t port);
const char *pl_udp_address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN]);

static inline bool pl_udp_is_v4(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address);
}

static inline struct in6_addr pl_udp_from_v4(struct in_addr v4)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), v4.s_addr}};
}

#endif
