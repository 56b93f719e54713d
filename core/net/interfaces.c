/* What the kernel says of this host's interfaces. */
#include "net/address.h"

#include "job/system.h"
#include "util/fatal.h"
#include "util/hash.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* IFF_LOWER_UP, whose header clashes with the C library's. IFF_RUNNING lags it by up to a second.
 */
enum { HAS_CARRIER = 1 << 16 };

static bool has_default_route(const char *name)
{
    FILE *routes = fopen("/proc/net/route", "re");
    if (!routes)
        return false;
    char line[256], prefix[IF_NAMESIZE + 16];
    int length = snprintf(prefix, sizeof prefix, "%s\t00000000\t", name);
    bool found = false;
    while (!found && fgets(line, sizeof line, routes))
        found = strncmp(line, prefix, length) == 0;
    fclose(routes);
    return found;
}

static void ask_device(struct pl_interface *interface)
{
    enum { ETHERNET_MTU = 1500 };
    struct ifreq request = {0};
    memcpy(request.ifr_name, interface->name, IF_NAMESIZE);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    interface->mtu = ioctl(fd, SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : ETHERNET_MTU;

    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    request.ifr_data = (void *)&link;
    if (ioctl(fd, SIOCETHTOOL, &request) == 0) {
        uint32_t speed = (uint32_t)link.speed_hi << 16 | link.speed;
        interface->speed = speed == (uint32_t)SPEED_UNKNOWN ? 0 : speed;
    }
    if (fd >= 0)
        close(fd);
}

/* Link-local IPv6 addresses mean nothing without a scope, which differs between hosts. */
static bool read_subnet(const struct ifaddrs *entry, struct pl_subnet *subnet)
{
    const union pl_socket_address *address = (void *)entry->ifa_addr;
    const union pl_socket_address *mask = (void *)entry->ifa_netmask;
    if (!address || !mask)
        return false;
    if (address->any.sa_family == AF_INET) {
        subnet->address = pl_from_v4(address->v4.sin_addr);
        subnet->prefix = 96 + __builtin_popcount(mask->v4.sin_addr.s_addr);
        return true;
    }
    if (address->any.sa_family != AF_INET6 || IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr))
        return false;
    *subnet = (struct pl_subnet){address->v6.sin6_addr, 0};
    for (size_t i = 0; i < sizeof mask->v6.sin6_addr; i++)
        subnet->prefix += __builtin_popcount(mask->v6.sin6_addr.s6_addr[i]);
    return true;
}

/* IPv4 first, then real networks before 169.254.0.0/16, which often leads to a management
 * controller, then the faster, then the one with the default route. */
static uint64_t merit(const struct pl_interface *interface)
{
    const struct in6_addr *address = &interface->subnet.address;
    bool v4 = pl_is_v4(address);
    bool link_local = v4 && address->s6_addr[12] == 169 && address->s6_addr[13] == 254;
    return (uint64_t)!link_local << 34 | (uint64_t)v4 << 33 | (uint64_t)interface->speed << 1 |
           interface->default_route;
}

struct pl_interface *pl_list_interfaces(size_t *count)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        pl_fatal("cannot list this host's interfaces: %s. Allow the job netlink sockets.",
                 strerror(errno));
    struct pl_interface *list = NULL;
    *count = 0;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        struct pl_interface found = {.loopback = entry->ifa_flags & IFF_LOOPBACK,
                                     .down = !(entry->ifa_flags & (IFF_RUNNING | HAS_CARRIER))};
        if (!read_subnet(entry, &found.subnet))
            continue;
        snprintf(found.name, sizeof found.name, "%s", entry->ifa_name);
        found.default_route = has_default_route(found.name);
        ask_device(&found);

        list = pl_realloc(list, (*count + 1) * sizeof *list);
        size_t at = (*count)++;
        for (; at > 0 && merit(&list[at - 1]) < merit(&found); at--)
            list[at] = list[at - 1];
        list[at] = found;
    }
    freeifaddrs(entries);
    return list;
}

/* Host names do not tell: containers may share a name and not a network, or the reverse. The
 * addresses count too, because machines restored from one snapshot share their boot id. */
uint64_t pl_stack_identity(const struct pl_interface *interfaces, size_t count)
{
    char boot[64] = "";
    struct stat space;
    if (!pl_read_file(PL_BOOT_ID_FILE, boot, sizeof boot))
        gethostname(boot, sizeof boot - 1);
    uint64_t identity = pl_hash(boot, strlen(boot));
    if (stat("/proc/self/ns/net", &space) == 0)
        identity += pl_hash(&space.st_ino, sizeof space.st_ino);

    /* Sums, since the order changes as links come up. IPv6 addresses may appear at any time. */
    uint64_t v4 = 0, v6 = 0;
    for (size_t i = 0; i < count; i++) {
        const struct in6_addr *address = &interfaces[i].subnet.address;
        if (!interfaces[i].loopback)
            *(pl_is_v4(address) ? &v4 : &v6) += pl_hash(address, sizeof *address);
    }
    return identity + (v4 ? v4 : v6);
}
