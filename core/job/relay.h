/* Copies several pipes to one descriptor, so that no line is torn by another and yet a prompt
 * without a newline shows. */
#ifndef PL_RELAY_H
#define PL_RELAY_H

#include "util/base.h"

struct pl_relay;

/* Takes over the pipes. The first "labelled" of them have their numbers put before their lines. If
 * the output cannot be written, this process gets SIGPIPE. */
struct pl_relay *pl_relay_start(int output, const int *pipes, size_t count, size_t labelled);

/* Copies what the pipes hold now, and frees the relay. Gives up at the deadline, which may be
 * PL_NEVER. Returns 0, or the errno that lost some output. */
int pl_relay_finish(struct pl_relay *relay, uint64_t deadline);

#endif
