/* IP addresses and this host's interfaces. Addresses come from interfaces, never from names. */
#ifndef PL_ADDRESS_H
#define PL_ADDRESS_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "util/base.h"

/* An IPv4 address is held as ::ffff:a.b.c.d, with 96 more bits of prefix. */
struct pl_subnet {
    struct in6_addr address;
    uint32_t prefix;
};

struct pl_interface {
    struct pl_subnet subnet;
    char name[IF_NAMESIZE];
    uint32_t mtu;
    uint32_t speed; /* in Mbit/s; 0 if unknown */
    bool loopback, default_route;
    bool down; /* it has no link, but may be about to get one */
};

union pl_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* interfaces.c: this host's addresses, best first. The caller frees them. */
struct pl_interface *pl_list_interfaces(size_t *count);

/* The same for processes that share a loopback. The list may be empty. */
uint64_t pl_stack_identity(const struct pl_interface *interfaces, size_t count);

bool pl_subnet_contains(const struct pl_subnet *subnet, const struct in6_addr *address);

/* Whether this host has the address "own", in a subnet that holds the other too. */
static inline bool pl_shares_subnet(const struct in6_addr *own, const struct in6_addr *other)
{
    size_t count;
    struct pl_interface *interfaces = pl_list_interfaces(&count);
    bool shared = false;
    for (size_t i = 0; i < count; i++)
        shared |= IN6_ARE_ADDR_EQUAL(&interfaces[i].subnet.address, own) &&
                  pl_subnet_contains(&interfaces[i].subnet, other);
    free(interfaces);
    return shared;
}

/* Whether a list like GASNET_WORKERIP names the interface, or -1 if the list cannot be read. */
int pl_list_names(const char *list, const struct pl_interface *interface);

socklen_t pl_socket_address(union pl_socket_address *result, const struct in6_addr *address,
                            uint16_t port);
const char *pl_address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN]);
bool pl_parse_address(const char *text, struct in6_addr *address);

static inline bool pl_is_v4(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address);
}

static inline struct in6_addr pl_from_v4(struct in_addr v4)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), v4.s_addr}};
}

static inline struct in6_addr pl_loopback(void)
{
    return pl_from_v4((struct in_addr){htonl(INADDR_LOOPBACK)});
}

#endif
