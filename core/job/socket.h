/* The Unix socket that carries notes between a rank and the supervisor of its host. The
 * kernel closes it however the rank dies, and its abstract name leaves no file behind. */
#ifndef PL_JOB_SOCKET_H
#define PL_JOB_SOCKET_H

#include <sys/types.h>

#include "job/note.h"

struct pl_socket_name {
    char text[24];
};

/* A name that nobody can guess, and the prefix by which it is known as one. The prefix changes with
 * the notes: a program with another version linked in then takes plenum-run for any launcher. */
#define PL_SOCKET_PREFIX "plenum."
struct pl_socket_name pl_socket_new_name(void);

/* These return a descriptor, or -1 and errno. The other end is always the same user's. */
int pl_socket_listen(const struct pl_socket_name *name);
int pl_socket_accept(int listener);
int pl_socket_connect(const struct pl_socket_name *name, pl_rank rank, pl_rank *job_size);

/* The process at the other end, or 0 if it is in a namespace that hides it. */
pid_t pl_socket_peer(int fd);

/* Safe in a signal handler. The descriptor may be -1. */
bool pl_note_send(int fd, const struct pl_note *note, int descriptor);

/* Returns 1 for a note, 0 if the socket is closed, and -1 if a socket that does not block is empty.
 * Without room, the body is dropped. */
int pl_note_receive(int fd, struct pl_note *note, char *room, int *descriptor);

#endif
