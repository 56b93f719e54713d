#include "job/tree.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job/system.h"
#include "util/clock.h"
#include "util/fatal.h"

/* A link that has only just come up may lose the first packets, and TCP repeats them slowly. */
#define MIN_PATIENCE (10 * PL_SECOND)

#define REMEDY                                                                            \
    "Check the host and its link, choose another network with GASNET_WORKERIP, open the " \
    "ports of PLENUM_UDP_PORTS in the firewall, or raise PLENUM_UDP_TIMEOUT."

/* The answer to a hello, unless it is the port of the host above. */
enum { ADOPTED = 0 };

static pl_rank above(pl_rank index)
{
    return (index - 1) / PL_TREE_WIDTH;
}

static int call_above(struct pl_tree *tree, const struct pl_layout *layout, uint16_t own_port,
                      uint64_t deadline)
{
    const struct pl_place *here = &layout->places[tree->index], *there = layout->places;
    struct pl_hello hello = {layout->plan->secret, tree->index, own_port};
    uint16_t port = layout->plan->port;
    uint32_t answer;
    int fd = pl_knock(&here->address, &there->address, port, &hello, &answer, deadline);
    if (fd >= 0 && answer != ADOPTED) {
        close(fd);
        there = &layout->places[above(tree->index)];
        port = (uint16_t)answer;
        fd = pl_knock(&here->address, &there->address, port, &hello, &answer, deadline);
    }
    const char *error = strerror(errno);
    char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];
    if (fd < 0)
        snprintf(tree->failure, sizeof tree->failure,
                 "rank %u on %s cannot reach rank %u on %s, from %s to %s TCP port %u: %s. " REMEDY,
                 here->first, here->host, there->first, there->host,
                 pl_address_text(&here->address, from), pl_address_text(&there->address, to), port,
                 error);
    return fd;
}

struct caller {
    bool has_called;
    uint16_t port;
    int fd; /* while it waits for the port of the host above it, and otherwise -1 */
};

static void send_on(struct caller *callers, pl_rank index)
{
    uint32_t port = callers[above(index)].port;
    if (callers[index].fd < 0 || !port)
        return;
    pl_send_all(callers[index].fd, &port, sizeof port, PL_NEVER);
    close(callers[index].fd);
    callers[index].fd = -1;
}

/* Admits the hosts from first to end - 1. */
static void admit(struct pl_tree *tree, const struct pl_layout *layout, struct pl_door *door,
                  pl_rank first, pl_rank end, uint64_t deadline)
{
    struct caller *callers = pl_calloc(end, sizeof *callers);
    for (pl_rank index = 0; index < end; index++)
        callers[index].fd = -1;

    struct pl_hello hello;
    int fd;
    for (pl_rank missing = end - first;
         missing && (fd = pl_door_admit(door, &hello, deadline)) >= 0;) {
        pl_rank index = hello.number;
        if (index < first || index >= end || callers[index].has_called) {
            close(fd);
            continue;
        }
        missing--;
        bool adopted = above(index) == tree->index;
        callers[index] = (struct caller){true, (uint16_t)hello.port, adopted ? -1 : fd};
        if (adopted) {
            tree->branches[index - first].fd = fd;
            pl_send_all(fd, &(uint32_t){ADOPTED}, sizeof(uint32_t), PL_NEVER);
        }
        send_on(callers, index);
        for (pl_rank i = 1; i <= PL_TREE_WIDTH && index * PL_TREE_WIDTH + i < end; i++)
            send_on(callers, index * PL_TREE_WIDTH + i);
    }

    const struct pl_place *here = &layout->places[tree->index];
    for (pl_rank index = end; index-- > first;) {
        char text[INET6_ADDRSTRLEN];
        if (callers[index].fd >= 0)
            close(callers[index].fd);
        if (!callers[index].has_called)
            snprintf(tree->failure, sizeof tree->failure,
                     "rank %u on %s has died, or cannot reach rank %u on %s at %s. " REMEDY,
                     layout->places[index].first, layout->places[index].host, here->first,
                     here->host, pl_address_text(&here->address, text));
    }
    free(callers);
}

void pl_tree_connect(struct pl_tree *tree, const struct pl_layout *layout)
{
    pl_rank index = layout->own, count = layout->plan->place_count;
    pl_rank first = PL_MIN(index * PL_TREE_WIDTH + 1, count);
    uint64_t timeout = layout->timeout;
    *tree = (struct pl_tree){.index = index,
                             .below = PL_MIN(count - first, PL_TREE_WIDTH),
                             .patience = timeout ? PL_MAX(timeout, MIN_PATIENCE) : 0};
    size_t branches = tree->below + (index > 0);
    for (size_t i = 0; i < branches; i++) {
        const struct pl_place *place = &layout->places[i < tree->below ? first + i : above(index)];
        tree->branches[i] = (struct pl_branch){.fd = -1, .rank = place->first};
        memcpy(tree->branches[i].host, place->host, sizeof place->host);
    }

    const struct in6_addr *address = &layout->places[index].address;
    uint64_t deadline = timeout ? pl_now_ns() + tree->patience : PL_NEVER;
    uint16_t port = 0;
    int listener = layout->root_listener;
    if (index && tree->below &&
        (listener = pl_open_port(address, SOCK_STREAM, layout->ports, 0, &port)) < 0)
        pl_refuse_ports("", address, SOCK_STREAM, layout->ports);
    if (index)
        tree->branches[tree->below].fd = call_above(tree, layout, port, deadline);
    if (tree->below) {
        pl_rank end = index ? first + (pl_rank)tree->below : count;
        struct pl_door door = pl_door_open(listener, layout->plan->secret, end - first);
        if (!*tree->failure)
            admit(tree, layout, &door, first, end, deadline);
        pl_door_close(&door);
    }

    /* TCP's time-out is longer than the conduit's, whose message about a lost host says more. */
    for (size_t i = 0; i < branches; i++)
        pl_limit_silence(tree->branches[i].fd, timeout ? 2 * timeout + MIN_PATIENCE : 0);
}
