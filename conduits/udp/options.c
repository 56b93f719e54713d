#include "options.h"

#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

const struct pl_setting pl_udp_settings[] = {
    [PL_UDP_WORKERIP] = {"GASNET_WORKERIP", PL_TEXT, "", 0, 0,
                         "The network between hosts: a subnet (10.1.0.0/16), an interface (eth1), "
                         "or a list. Unset: one that all hosts share."},
    [PL_UDP_PORTS] = {"PLENUM_UDP_PORTS", PL_TEXT, "", 0, 0,
                      "The UDP and TCP ports to use, as in 50000-50999. Unset: any."},
    [PL_UDP_TIMEOUT] = {"PLENUM_UDP_TIMEOUT", PL_SECONDS, "30s", 0, 86400 * (int64_t)PL_SECOND,
                        "How long a peer may be unreachable before the job ends; 0 for ever."},
    [PL_UDP_BUFFER] = {"PLENUM_UDP_BUFFER", PL_BYTES, "4MB", 16 << 10, 512 << 20,
                       "The socket buffers to ask for. net.core.rmem_max and wmem_max cap them."},
    [PL_UDP_MTU] = {"PLENUM_UDP_MTU", PL_NUMBER, "", 576, 65536,
                    "The path's MTU, if it is less than the interfaces'. Unset: theirs."},
    [PL_UDP_OFFLOAD] = {"PLENUM_UDP_OFFLOAD", PL_SWITCH, "yes", 0, 1,
                        "Use the kernel's segmentation and receive offloads where they work."},
    [PL_UDP_LOSS] = {"PLENUM_UDP_LOSS", PL_NUMBER, "0", 0, 100,
                     "For tests: the percentage of packets to drop instead of sending."},
    [PL_UDP_OPTIONS] = {0},
};

/* Returns 0 if there is no port at *text. */
static uint16_t take_port(const char **text)
{
    char *end;
    long port = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return port >= 1 && port <= UINT16_MAX ? port : 0;
}

struct pl_udp_ports pl_udp_allowed_ports(void)
{
    const struct pl_setting *setting = &pl_udp_settings[PL_UDP_PORTS];
    const char *text = pl_setting_text(setting);
    struct pl_udp_ports ports = {0, 0};
    if (!*text)
        return ports;
    ports.first = ports.last = take_port(&text);
    if (*text == '-' || *text == ':') {
        text++;
        ports.last = take_port(&text);
    }
    if (*text || ports.first == 0 || ports.last < ports.first)
        pl_setting_refuse(setting, "a range of ports from 1 to 65535, as in 50000-50999");
    return ports;
}
