/* Where the ranks of a job are, from the only two exchanges that its launcher has to carry: every
 * rank describes itself to rank 0, and rank 0 answers with a plan. */
#ifndef PL_LAYOUT_H
#define PL_LAYOUT_H

#include "job/job.h"
#include "job/socket.h"
#include "job/supervisor.h"
#include "job/system.h"
#include "net/door.h"
#include "net/ports.h"

/* A place: the ranks that can share memory, and so a supervisor. Usually they are a host's. */
struct pl_place {
    pl_rank first;
    struct pl_socket_name supervisor;
    struct in6_addr address;
    char host[PL_HOST_NAME_SIZE];
};

/* The places follow it, and then the runs that give each rank's place. */
struct pl_job_plan {
    struct pl_secret secret;
    struct pl_grace grace;
    uint64_t timeout; /* this and the ports are rank 0's settings, for the ranks that lack them */
    struct pl_ports ports;
    uint16_t port; /* rank 0's */
    pl_rank place_count;
};

/* Returns a plan from malloc with its runs and its count of places, and otherwise zeroed. */
struct pl_job_plan *pl_job_plan_new(const pl_rank *place_of, pl_rank ranks, pl_rank place_count,
                                    size_t *size);

struct pl_layout {
    const struct pl_job_plan *plan; /* from malloc; the places are part of it */
    const struct pl_place *places;
    pl_rank own;            /* this rank's place */
    const pl_rank *members; /* its ranks */
    pl_rank size;
    int listener;      /* for their sockets, in the first of them */
    int root_listener; /* for other places, in rank 0 */
    struct pl_ports ports;
    uint64_t timeout;
};

/* Collective. A job of one rank needs no launcher. What rank 0 refuses ends every rank. */
void pl_layout_learn(struct pl_layout *layout, const struct pl_job_hooks *hooks);

/* These end the job. */
void pl_check_same_conduit(const char *of_rank_0, pl_rank rank, const char *of_rank);
_Noreturn void pl_refuse_without_network(const char *conduit, bool has_several_hosts);

#define PL_APART \
    "some ranks of one host are in different network namespaces or belong to different users"

#endif
