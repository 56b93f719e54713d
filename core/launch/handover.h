/* Hands a job that needs other hosts to the site's PMIx launcher. */
#ifndef PL_HANDOVER_H
#define PL_HANDOVER_H

#include "util/base.h"

struct pl_handover {
    pl_rank size;
    const char *hosts;  /* "a,b" or "a:4 b:2"; null for those of the batch system */
    pl_rank host_count; /* how many of them to use; 0 for all */
    bool needs_hosts;   /* it is an error if nothing names any */
    bool custom;        /* start the ranks with GASNET_CSPAWN_CMD */
    bool label_output;
    char *const *command;
};

/* Whether the list names no host but this one. */
bool pl_hosts_are_local(const char *hosts);

/* Becomes srun, mpirun or prterun. The command and the environment reach every rank unchanged. */
_Noreturn void pl_hand_over(const struct pl_handover *job);

/* One line on how plenum-run would start a job here, and on which hosts. Never ends the process. */
void pl_describe_handover(char *text, size_t size);

#endif
