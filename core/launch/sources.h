/* The variables that name hosts, in the order of GASNet's launchers. */
#ifndef PL_SOURCES_H
#define PL_SOURCES_H

#include "launch/hosts.h"

struct pl_host_source {
    const char *variable;
    enum pl_hosts_form form;
    bool is_batch_system;
};

/* The first that is set, after the given one or null. Slurm's are not among them. */
const struct pl_host_source *pl_next_host_source(const struct pl_host_source *previous);

const char *pl_read_host_source(struct pl_hosts *hosts, const struct pl_host_source *source);

/* Whether reaching the host needs no ssh. A batch system may add or drop the domain. */
bool pl_host_is_here(const struct pl_host *host, bool any_domain);
bool pl_hosts_are_here(const struct pl_hosts *hosts, bool any_domain);

#endif
