#include "job/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job/socket.h"
#include "util/fatal.h"

struct pl_queued_note {
    struct pl_node node;
    struct pl_note note;
    int descriptor;
};

struct pl_partial_note {
    struct pl_note note;
    size_t received;
    int error; /* which a send has taken from the socket */
    pl_note_room body;
};

struct pl_wire pl_wire_of_stream(int fd)
{
    return (struct pl_wire){.fd = fd, .partial = pl_calloc(1, sizeof(struct pl_partial_note))};
}

static void pop(struct pl_wire *wire)
{
    struct pl_queued_note *first =
        PL_ENTRY(pl_queue_pop(&wire->unsent), struct pl_queued_note, node);
    if (first->descriptor >= 0)
        close(first->descriptor);
    free(first);
}

void pl_wire_close(struct pl_wire *wire)
{
    while (wire->unsent.first)
        pop(wire);
    free(wire->partial);
    close(wire->fd);
    *wire = (struct pl_wire){.fd = -1};
}

static int send_on_stream(struct pl_wire *wire, const struct pl_note *note)
{
    while (wire->sent < PL_NOTE_HEADER + note->size) {
        size_t header = PL_MIN(wire->sent, PL_NOTE_HEADER), body = wire->sent - header;
        struct iovec parts[] = {{(char *)note + header, PL_NOTE_HEADER - header},
                                {note->size ? (char *)note->body + body : NULL, note->size - body}};
        ssize_t size =
            sendmsg(wire->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
        if (size < 0 && errno == EAGAIN)
            return EAGAIN;
        if (size < 0) {
            wire->partial->error = wire->partial->error ? wire->partial->error : errno;
            break;
        }
        wire->sent += (size_t)size;
    }
    wire->sent = 0;
    return 0;
}

static int try_to_send(struct pl_wire *wire, const struct pl_note *note, int descriptor)
{
    if (wire->partial)
        return send_on_stream(wire, note);
    return pl_note_send(wire->fd, note, descriptor) || errno == EPIPE || errno == ECONNRESET
               ? 0
               : errno;
}

int pl_wire_send(struct pl_wire *wire, const struct pl_note *note, int descriptor)
{
    int error = wire->unsent.first ? EAGAIN : try_to_send(wire, note, descriptor);
    if (error != EAGAIN)
        return error;

    struct pl_queued_note *queued = malloc(sizeof *queued);
    if (!queued || (descriptor >= 0 && (descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) < 0)) {
        error = errno;
        free(queued);
        return error;
    }
    *queued = (struct pl_queued_note){.note = *note, .descriptor = descriptor};
    pl_queue_push(&wire->unsent, &queued->node);
    return 0;
}

int pl_wire_flush(struct pl_wire *wire)
{
    int error = 0;
    while (wire->unsent.first && !error) {
        struct pl_queued_note *first = PL_ENTRY(wire->unsent.first, struct pl_queued_note, node);
        error = try_to_send(wire, &first->note, first->descriptor);
        if (error == EAGAIN)
            return 0;
        pop(wire);
    }
    return error;
}

int pl_wire_receive(struct pl_wire *wire, struct pl_note *note, char *room, int *descriptor)
{
    struct pl_partial_note *partial = wire->partial;
    if (!partial) {
        int result = pl_note_receive(wire->fd, note, room, descriptor);
        errno = 0;
        return result;
    }

    *descriptor = -1;
    for (;;) {
        bool has_header = partial->received >= PL_NOTE_HEADER;
        size_t wanted = PL_NOTE_HEADER + (has_header ? partial->note.size : 0) - partial->received;
        if (!wanted)
            break;
        if (has_header && partial->note.size > PL_NOTE_MAX_BODY) {
            errno = EPROTO;
            return 0;
        }
        char *to = has_header ? partial->body + (partial->received - PL_NOTE_HEADER)
                              : (char *)&partial->note + partial->received;
        ssize_t size = recv(wire->fd, to, wanted, 0);
        if (size < 0 && errno == EAGAIN)
            return -1;
        if (size <= 0) {
            int error = size ? errno : partial->error;
            errno = error == ECONNRESET || error == EPIPE ? 0 : error;
            return 0;
        }
        partial->received += (size_t)size;
    }
    partial->received = 0;
    partial->body[partial->note.size] = '\0';
    *note = partial->note;
    note->body = partial->body;
    return 1;
}
