/* The PMIx server that plenum-run embeds for the ranks of one host. */
#ifndef PLENUM_RUN_SERVER_H
#define PLENUM_RUN_SERVER_H

#include "util/base.h"

void start_server(const char *job_name, pl_rank size);

/* In a forked rank: adds what it needs to find the server. */
void set_rank_environment(pl_rank rank);

#endif
