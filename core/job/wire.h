/* One connection of a supervisor, which must never wait for it: a rank's Unix socket, or a TCP
 * stream to another host. What the kernel will not take yet is queued. */
#ifndef PL_WIRE_H
#define PL_WIRE_H

#include "job/note.h"
#include "util/queue.h"

struct pl_wire {
    int fd; /* or -1 */
    struct pl_queue unsent;

    /* A stream's notes come and go in parts. */
    struct pl_partial_note *partial; /* null on a Unix socket */
    size_t sent;
};

struct pl_wire pl_wire_of_stream(int fd);
void pl_wire_close(struct pl_wire *wire);

/* The body is not copied; the descriptor, which may be -1, is. These two return 0, or an errno that
 * has lost a note. The other end's death is no error here, since pl_wire_receive reports it. */
int pl_wire_send(struct pl_wire *wire, const struct pl_note *note, int descriptor);
int pl_wire_flush(struct pl_wire *wire);

/* As pl_note_receive. At the end, errno is 0 if the other process closed it or died. */
int pl_wire_receive(struct pl_wire *wire, struct pl_note *note, char *room, int *descriptor);

#endif
