/* A door is an authenticating TCP listener: it admits holders of one secret. Any other connection
 * is dropped, and delays nobody. */
#ifndef PL_DOOR_H
#define PL_DOOR_H

#include "net/address.h"

struct pl_secret {
    uint64_t words[2];
};

/* The caller's first bytes. The answer is one uint32_t. */
struct pl_hello {
    struct pl_secret secret;
    uint32_t number, port;
};

struct pl_door {
    struct pl_secret secret;
    struct pollfd *waiting; /* the listener, then those that have said nothing yet, oldest first */
    size_t count, capacity;
};

/* Takes over a listener, at which that many callers may come at once. */
struct pl_door pl_door_open(int listener, struct pl_secret secret, size_t callers);
void pl_door_close(struct pl_door *door);

/* Returns the connection of the next caller that knows the secret, or -1 at the deadline. */
int pl_door_admit(struct pl_door *door, struct pl_hello *hello, uint64_t deadline);

/* Returns a connection that has been answered, or -1 and errno. Until the deadline it calls again
 * while there is no route, as on a link that is coming up. */
int pl_knock(const struct in6_addr *from, const struct in6_addr *to, uint16_t port,
             const struct pl_hello *hello, uint32_t *answer, uint64_t deadline);

/* Makes the kernel break an idle connection whose other host is silent for so long; 0 for never. */
void pl_keep_alive(int fd, uint64_t timeout);

/* The same for one that carries data: while that is unacknowledged, no probes are sent. */
void pl_limit_silence(int fd, uint64_t timeout);

#endif
