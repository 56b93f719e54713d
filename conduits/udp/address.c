#include "address.h"

#include "job/fatal.h"
#include "job/job.h"
#include "options.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

socklen_t pl_udp_endpoint(union pl_udp_endpoint *endpoint, const struct in6_addr *address,
                          uint16_t port)
{
    if (pl_udp_is_v4(address)) {
        endpoint->v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {address->s6_addr32[3]}};
        return sizeof endpoint->v4;
    }
    endpoint->v6 = (struct sockaddr_in6){
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address};
    return sizeof endpoint->v6;
}

const char *pl_udp_address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
    if (pl_udp_is_v4(address))
        return inet_ntop(AF_INET, &address->s6_addr32[3], text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}

static bool contains(const struct pl_udp_subnet *subnet, const struct in6_addr *address)
{
    size_t bytes = subnet->prefix / 8, bits = subnet->prefix % 8;
    const uint8_t *a = subnet->address.s6_addr, *b = address->s6_addr;
    return pl_udp_is_v4(&subnet->address) == pl_udp_is_v4(address) && memcmp(a, b, bytes) == 0 &&
           (bits == 0 || (a[bytes] ^ b[bytes]) >> (8 - bits) == 0);
}

/* Without a prefix, an address's last zero bytes match anything: 10.1.0.0 is 10.1.0.0/16. */
static bool parse_subnet(char *text, struct pl_udp_subnet *subnet)
{
    char *prefix = strchr(text, '/');
    if (prefix)
        *prefix++ = '\0';
    struct in_addr v4;
    uint32_t least = 0;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        subnet->address = pl_udp_from_v4(v4);
        least = 96;
    } else if (inet_pton(AF_INET6, text, &subnet->address) != 1) {
        return false;
    }
    if (!prefix) {
        subnet->prefix = 128;
        while (subnet->prefix > least && subnet->address.s6_addr[subnet->prefix / 8 - 1] == 0)
            subnet->prefix -= 8;
        return true;
    }
    char *end;
    unsigned long bits = strtoul(prefix, &end, 10);
    subnet->prefix = least + bits;
    return isdigit((unsigned char)*prefix) && !*end && bits <= 128 - least;
}

int pl_udp_list_names(const char *list, const struct pl_udp_interface *interface)
{
    static const char separators[] = ", \t";
    bool named = false;
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        char word[INET6_ADDRSTRLEN + sizeof "/128"];
        size_t length = strcspn(list, separators);
        snprintf(word, sizeof word, "%.*s", (int)length, list);
        bool could_be_name =
            length < IF_NAMESIZE && !strchr(word, '/') && strspn(word, "0123456789.") != length;
        struct pl_udp_subnet subnet;
        if (length < sizeof word && parse_subnet(word, &subnet))
            named |= contains(&subnet, &interface->subnet.address);
        else if (could_be_name)
            named |= strcmp(word, interface->name) == 0;
        else
            return -1;
        list += length;
    }
    return named;
}

static int find_within(const struct pl_udp_offer *offer, const struct pl_udp_subnet *subnet)
{
    for (uint32_t i = 0; i < offer->count; i++)
        if (contains(subnet, &offer->subnets[i].address))
            return (int)i;
    return -1;
}

/* An address that two hosts have leads to neither: docker0 and virbr0 are like that. */
static bool is_unique(const struct pl_udp_offer *offers, pl_rank ranks, pl_rank owner, int index)
{
    struct pl_udp_subnet alone = {offers[owner].subnets[index].address, 128};
    for (pl_rank rank = 0; rank < ranks; rank++)
        if (offers[rank].stack != offers[owner].stack && find_within(&offers[rank], &alone) >= 0)
            return false;
    return true;
}

static bool all_share(const struct pl_udp_offer *offers, pl_rank ranks,
                      const struct pl_udp_subnet *subnet)
{
    for (pl_rank rank = 0; rank < ranks; rank++)
        if (find_within(&offers[rank], subnet) < 0)
            return false;
    return true;
}

int pl_udp_choose_offered(const struct pl_udp_offer *offers, pl_rank ranks, pl_rank rank,
                          unsigned default_routes)
{
    /* Every rank goes by rank 0's order, so all arrive at the same subnet. */
    for (int i = 0; i < (int)offers[0].count; i++)
        if (all_share(offers, ranks, &offers[0].subnets[i]) && is_unique(offers, ranks, 0, i))
            return find_within(&offers[rank], &offers[0].subnets[i]);

    /* There are routers in between. */
    int best = -1;
    for (int i = 0; i < (int)offers[rank].count; i++) {
        bool better = best < 0 || (default_routes >> i & 1) > (default_routes >> best & 1);
        if (better && is_unique(offers, ranks, rank, i))
            best = i;
    }
    return best;
}

static _Noreturn void refuse(const struct pl_udp_interface *interfaces, size_t count,
                             const char *wish)
{
    char list[512] = " none", text[INET6_ADDRSTRLEN];
    for (size_t i = 0, at = 0; i < count && at < sizeof list; i++)
        at += snprintf(list + at, sizeof list - at, "%s %s %s", i ? "," : "", interfaces[i].name,
                       pl_udp_address_text(&interfaces[i].subnet.address, text));
    if (*wish)
        pl_fatal_once("udp: GASNET_WORKERIP=%s matches no address by which other hosts can reach "
                      "this one. Name one of its working interfaces, or their subnet:%s.",
                      wish, list);
    pl_fatal_once("udp: this host has no address of its own by which other hosts can reach it. "
                  "Bring up an interface that joins them. Its working interfaces:%s.",
                  list);
}

static struct pl_udp_interface loopback(const struct pl_udp_interface *interfaces, size_t count)
{
    struct pl_udp_subnet home = {pl_udp_from_v4((struct in_addr){htonl(INADDR_LOOPBACK)}), 128};
    for (size_t i = 0; i < count; i++)
        if (contains(&home, &interfaces[i].subnet.address))
            return interfaces[i];
    pl_fatal_once("udp: this host has no working 127.0.0.1. Run `ip link set lo up`.");
}

struct pl_udp_interface pl_udp_choose_interface(void)
{
    const struct pl_setting *setting = &pl_udp_settings[PL_UDP_WORKERIP];
    const char *wish = pl_setting_text(setting);
    size_t count;
    struct pl_udp_interface *interfaces = pl_udp_list_interfaces(&count);

    struct pl_udp_offer offer;
    memset(&offer, 0, sizeof offer);
    offer.stack = pl_udp_stack_identity(interfaces, count);
    const struct pl_udp_interface *offered[PL_UDP_MOST_OFFERED];
    unsigned default_routes = 0;
    for (size_t i = 0; i < count && offer.count < PL_UDP_MOST_OFFERED; i++) {
        int named = *wish ? pl_udp_list_names(wish, &interfaces[i]) : !interfaces[i].loopback;
        if (named < 0)
            pl_setting_refuse(setting, "a subnet such as 10.1.0.0 or 10.1.0.0/16, an interface "
                                       "such as eth1, or several with commas between");
        if (!named)
            continue;
        default_routes |= (unsigned)interfaces[i].default_route << offer.count;
        offered[offer.count] = &interfaces[i];
        offer.subnets[offer.count++] = interfaces[i].subnet;
    }

    struct pl_udp_offer *offers = pl_calloc(pl_job.size, sizeof *offers);
    pl_job_allgather(&offer, sizeof offer, offers);
    bool one_stack = true;
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        one_stack &= offers[rank].stack == offer.stack;

    struct pl_udp_interface chosen;
    if (one_stack) {
        chosen = loopback(interfaces, count);
    } else {
        int index = pl_udp_choose_offered(offers, pl_job.size, pl_job.rank, default_routes);
        if (index < 0 || (uint32_t)index >= offer.count)
            refuse(interfaces, count, wish);
        chosen = *offered[index]; /* NOLINT(*.NullDereference): the gather only reads "offer" */
    }
    free(offers);
    free(interfaces);
    return chosen;
}
