#include "options.h"

const struct pl_setting pl_udp_settings[] = {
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
