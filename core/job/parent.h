/* The parent of a host's ranks, for plenum-run and for GASNET_PSHM_NODES alike. */
#ifndef PL_PARENT_H
#define PL_PARENT_H

#include <signal.h>

#include "job/socket.h"

enum { PL_MAX_RANKS_PER_HOST = 4096 };

/* Ends the job if one host cannot have this many ranks. */
void pl_check_host_size(int64_t size);

/* Forks the ranks, and returns in each with its number. The calling process stays behind as their
 * supervisor, under the given name: it relays their output and exits with the job's status. */
pl_rank pl_fork_ranks(pl_rank size, const struct pl_socket_name *name, bool label_output);

/* For any process that stays behind: blocks the signals that it has to pass on, and gives them. */
void pl_take_signals(sigset_t *signals);

/* For its child: undoes that, and has this process killed when the parent dies. */
void pl_become_child_of(pid_t expected_parent);

#endif
