/* Hands a job that needs other hosts to the site's launcher. */
#ifndef PL_HANDOVER_H
#define PL_HANDOVER_H

#include "util/base.h"

enum pl_binding { PL_UNBOUND, PL_BIND_TO_CORE, PL_BIND_TO_NUMA };

/* What the user has asked for. */
struct pl_handover {
    pl_rank size;
    const char *hosts;     /* "a,b" or "a:4 b:2" */
    const char *host_file; /* with neither, the environment names the hosts */
    pl_rank host_count;    /* how many of them to use; 0 for all */
    bool needs_hosts;      /* it is an error if nothing names any */
    bool local;            /* stay on this host, whatever the environment names */
    bool custom;           /* start the ranks with GASNET_CSPAWN_CMD */
    bool as_gasnet;        /* the user has called one of GASNet's launchers */
    bool label_output;
    bool verbose;             /* say how the job starts */
    bool dry_run;             /* only say it */
    const char *variables;    /* "A,B": pass these on even if they describe this host */
    const char *program_name; /* as it was typed; null for this process's own */
    char *const *command;
    enum pl_binding binding;
    const char *binder; /* with a binding: a shell command that, given --as-rank, binds a rank */
};

struct pl_launch_plan;

/* Plans the job, or ends the process with the reason. Gives the warnings, and leaves the
 * environment as the ranks should have it. */
const struct pl_launch_plan *pl_prepare_launch(const struct pl_handover *job);

/* Runs the plan's launcher. The command and the environment reach every rank unchanged. */
_Noreturn void pl_follow_plan(const struct pl_handover *job, const struct pl_launch_plan *plan);

/* Both, for a program that starts its own job. */
_Noreturn void pl_hand_over(const struct pl_handover *job);

/* One line on how plenum-run would start a job here, and on which hosts. Never ends the process. */
void pl_describe_handover(char *text, size_t size);

/* For a program that was started without a launcher: warns if GASNet's variables name others. */
void pl_warn_of_unused_hosts(void);

#endif
