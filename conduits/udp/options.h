/* The conduit's settings. */
#ifndef PL_UDP_OPTIONS_H
#define PL_UDP_OPTIONS_H

#include "job/settings.h"

enum pl_udp_option {
    PL_UDP_WORKERIP,
    PL_UDP_PORTS,
    PL_UDP_TIMEOUT,
    PL_UDP_BUFFER,
    PL_UDP_MTU,
    PL_UDP_OFFLOAD,
    PL_UDP_LOSS,
    PL_UDP_OPTIONS
};

extern const struct pl_setting pl_udp_settings[PL_UDP_OPTIONS + 1];

static inline int64_t pl_udp_option(enum pl_udp_option option)
{
    return pl_setting_value(&pl_udp_settings[option]);
}

/* From 0 to 0 if any port will do. */
struct pl_udp_ports {
    uint16_t first, last;
};

/* Ends the job if the setting cannot be read. */
struct pl_udp_ports pl_udp_allowed_ports(void);

#endif
