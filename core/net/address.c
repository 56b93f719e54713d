#include "net/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

socklen_t pl_socket_address(union pl_socket_address *result, const struct in6_addr *address,
                            uint16_t port)
{
    if (pl_is_v4(address)) {
        result->v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {address->s6_addr32[3]}};
        return sizeof result->v4;
    }
    result->v6 = (struct sockaddr_in6){
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address};
    return sizeof result->v6;
}

const char *pl_address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
    if (pl_is_v4(address))
        return inet_ntop(AF_INET, &address->s6_addr32[3], text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}

bool pl_parse_address(const char *text, struct in6_addr *address)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = pl_from_v4(v4);
    return true;
}

bool pl_subnet_contains(const struct pl_subnet *subnet, const struct in6_addr *address)
{
    size_t bytes = subnet->prefix / 8, bits = subnet->prefix % 8;
    const uint8_t *a = subnet->address.s6_addr, *b = address->s6_addr;
    return pl_is_v4(&subnet->address) == pl_is_v4(address) && memcmp(a, b, bytes) == 0 &&
           (bits == 0 || (a[bytes] ^ b[bytes]) >> (8 - bits) == 0);
}

/* Without a prefix, an address's last zero bytes match anything: 10.1.0.0 is 10.1.0.0/16. */
static bool parse_subnet(char *text, struct pl_subnet *subnet)
{
    char *prefix = strchr(text, '/');
    if (prefix)
        *prefix++ = '\0';
    if (!pl_parse_address(text, &subnet->address))
        return false;
    uint32_t least = strchr(text, ':') ? 0 : 96;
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

int pl_list_names(const char *list, const struct pl_interface *interface)
{
    static const char separators[] = ", \t";
    bool named = false;
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        char word[INET6_ADDRSTRLEN + sizeof "/128"];
        size_t length = strcspn(list, separators);
        snprintf(word, sizeof word, "%.*s", (int)length, list);
        bool could_be_name =
            length < IF_NAMESIZE && !strchr(word, '/') && strspn(word, "0123456789.") != length;
        struct pl_subnet subnet;
        if (length < sizeof word && parse_subnet(word, &subnet))
            named |= pl_subnet_contains(&subnet, &interface->subnet.address);
        else if (could_be_name)
            named |= strcmp(word, interface->name) == 0;
        else
            return -1;
        list += length;
    }
    return named;
}
