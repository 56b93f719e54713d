/* Writing a message into a channel, whole or in pieces. */
#ifndef PL_PIECES_H
#define PL_PIECES_H

#include "am/message.h"
#include "am/worker.h"

/* With the channel lock: hands the channel as much as it takes. Returns whether that was all. */
bool pl_write_message(struct pl_link *link, struct pl_outgoing *message);

#endif
