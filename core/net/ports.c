#include "net/ports.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "job/settings.h"
#include "job/system.h"
#include "util/fatal.h"

/* Returns 0 if there is no port at *text. */
static uint16_t take_port(const char **text)
{
    char *end;
    long port = strtol(*text, &end, 10);
    *text = end + strspn(end, " \t\r\n");
    return port >= 1 && port <= UINT16_MAX ? (uint16_t)port : 0;
}

static const char *parse_ports(const char *text, struct pl_ports *ports)
{
    *ports = (struct pl_ports){0, 0};
    if (!*text)
        return NULL;
    ports->first = ports->last = take_port(&text);
    if (*text == '-' || *text == ':') {
        text++;
        ports->last = take_port(&text);
    }
    if (*text || ports->first == 0 || ports->last < ports->first)
        return "a range of ports from 1 to 65535, as in 50000-50999";
    return NULL;
}

const char *pl_ports_fault(const char *text)
{
    return parse_ports(text, &(struct pl_ports){0, 0});
}

struct pl_ports pl_allowed_ports(void)
{
    const struct pl_setting *setting = &pl_settings[PL_PLENUM_UDP_PORTS];
    struct pl_ports ports;
    const char *forms = parse_ports(pl_setting_text(setting), &ports);
    if (forms)
        pl_setting_refuse(setting, forms);
    return ports;
}

int pl_bound_socket(const struct in6_addr *address, int type, uint16_t port)
{
    union pl_socket_address here;
    socklen_t size = pl_socket_address(&here, address, port);
    int fd = socket(here.any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1;
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof on);
    /* Earlier connections must not block the port. For UDP this would share it. */
    if (type == SOCK_STREAM)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return bind(fd, &here.any, size) ? pl_discard(fd, errno) : fd;
}

int pl_open_port(const struct in6_addr *address, int type, struct pl_ports ports, unsigned skip,
                 uint16_t *port)
{
    unsigned span = ports.last - ports.first + 1U;
    for (unsigned i = 0; i < span; i++) {
        union pl_socket_address bound = {0};
        int fd = pl_bound_socket(address, type, (uint16_t)(ports.first + (skip + i) % span));
        if (fd < 0)
            continue;
        if ((type != SOCK_STREAM || !listen(fd, INT32_MAX)) &&
            !getsockname(fd, &bound.any, &(socklen_t){sizeof bound})) {
            *port = ntohs(pl_is_v4(address) ? bound.v4.sin_port : bound.v6.sin6_port);
            return fd;
        }
        pl_discard(fd, errno);
    }
    return -1;
}

void pl_refuse_ports(const char *prefix, const struct in6_addr *address, int type,
                     struct pl_ports ports)
{
    char text[INET6_ADDRSTRLEN];
    int error = errno;
    pl_fatal_once("%scannot get a %s port from %u to %u on %s: %s. %s", prefix,
                  type == SOCK_STREAM ? "TCP" : "UDP", ports.first,
                  ports.last ? ports.last : UINT16_MAX, pl_address_text(address, text),
                  strerror(error),
                  error == EMFILE ? "Raise ulimit -n."
                                  : "Give PLENUM_UDP_PORTS a free port for each rank of a host.");
}
