/* The conduit's settings. */
#ifndef PL_UDP_OPTIONS_H
#define PL_UDP_OPTIONS_H

#include "conduit.h"

enum pl_udp_option { PL_UDP_BUFFER, PL_UDP_MTU, PL_UDP_OFFLOAD, PL_UDP_LOSS, PL_UDP_OPTIONS };

extern const struct pl_setting pl_udp_settings[PL_UDP_OPTIONS + 1];

static inline int64_t pl_udp_option(enum pl_udp_option option)
{
    return pl_setting_value(&pl_udp_settings[option]);
}

#endif
