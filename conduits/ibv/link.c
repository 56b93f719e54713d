/* What a rank sends through, and how often its ports have had to send again. */
#include "ibv.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

/* Each driver names its own. Each counts the times that a sender went back, not its packets. */
static const char *const counters[] = {
    "completer_retry_err",                                                                /* rxe */
    "local_ack_timeout_err", "packet_seq_err", "implied_nak_seq_err", "roce_adp_retrans", /* mlx5 */
};

static bool add_counter(const struct pl_ibv_port *port, const char *name, uint64_t *sum)
{
    char path[PATH_MAX], text[32] = "";
    snprintf(path, sizeof path, "%s/ports/%u/hw_counters/%s", port->folder, port->number, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool found = read(fd, text, sizeof text - 1) > 0;
    close(fd);
    *sum += strtoull(text, NULL, 10);
    return found;
}

void pl_ibv_link(struct pl_link_info *link)
{
    bool all_counted = true;
    for (unsigned rail = 0; rail < pl_ibv.rail_count; rail++) {
        const struct pl_ibv_port *port = &pl_ibv.rails[rail].port;
        size_t length = strlen(link->name);
        snprintf(link->name + length, sizeof link->name - length, "%s%s:%u", rail ? "+" : "",
                 port->device_name, port->number);
        bool counted = false;
        for (size_t i = 0; i < PL_COUNT(counters); i++)
            counted |= add_counter(port, counters[i], &link->retransmissions);
        all_counted &= counted;
    }
    link->mtu = pl_ibv_mtu_bytes(pl_ibv.rails[0].port.mtu);
    link->counted = all_counted ? PL_COUNTED_BY_HOST : PL_UNCOUNTED;
    if (!all_counted)
        link->retransmissions = 0;
}
