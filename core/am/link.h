/* A link is a conduit in use. Each rank has one to its neighbours and perhaps one to the rest. */
#ifndef PL_LINK_H
#define PL_LINK_H

#include "am/objects.h"
#include "am/thread.h"

/* Everything but the constants belongs to the lock. The atomics are read without it too. */
struct pl_link {
    struct pl_conduit conduit;
    struct pl_conduit_limits limits;
    enum pl_lock_id lock;
    atomic_bool rouses_caretaker; /* the next send does; only ever set on the network */
    struct pl_backlog *_Atomic backlogs;
    atomic_size_t sent, received, queued;
};

struct pl_peer {
    struct pl_link *link;
    struct pl_backlog *backlog;       /* under the link's lock; null while nothing waits */
    atomic_bool congested;            /* too many replies wait in the backlog */
    struct pl_hold *hold;             /* under the progress lock; null while none is held */
    struct pl_assembly *assemblies;   /* under the progress lock */
    struct pl_remote_segment segment; /* of endpoint 0 */
    char *mapped;                     /* where that is in this process, if anywhere */
    struct pl_published *_Atomic other_segments;
};

/* The network comes second, and counts only if the job has several neighbourhoods. */
extern struct pl_link pl_links[2];
extern unsigned pl_link_count;
#define pl_local_link (&pl_links[0])
#define pl_network_link (&pl_links[1])

extern struct pl_peer *pl_peers;

void pl_links_start(void);

/* For a count with one writer at a time. */
PL_INLINE void pl_count_up(atomic_size_t *count, size_t by)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + by,
                          memory_order_relaxed);
}

/* The caretaker is a thread that looks after the links while the client does not poll. */
extern atomic_size_t pl_poll_count;
void pl_caretaker_start(void);
PL_COLD void pl_caretaker_rouse(void);

/* With the lock held, after handing the conduit something that may need tending. */
PL_INLINE void pl_link_used(struct pl_link *link)
{
    pl_count_up(&link->sent, 1);
    if (pl_unlikely(atomic_load_explicit(&link->rouses_caretaker, memory_order_relaxed)))
        pl_caretaker_rouse();
}

PL_INLINE bool pl_link_has_backlog(const struct pl_link *link)
{
    return atomic_load_explicit(&link->backlogs, memory_order_relaxed) != NULL;
}

#endif
