/* The link between a rank and the supervisor of its host: a Unix socket that carries notes. The
 * kernel closes it however the rank dies, and its abstract name leaves no file behind. */
#ifndef PL_NOTE_H
#define PL_NOTE_H

#include <sys/types.h>

#include "util/base.h"

enum pl_note_kind {
    /* To the supervisor. */
    PL_NOTE_HELLO,
    PL_NOTE_END,           /* the job must end with this status; the text, if any, says why */
    PL_NOTE_END_ELSEWHERE, /* the same from another host, which has said why */
    PL_NOTE_FINISHED,      /* the sender is done, and the others may go on */
    PL_NOTE_EXITING,
    PL_NOTE_CRASHING,
    PL_NOTE_BUSY,      /* the sender's output is still draining */
    PL_NOTE_HOSTS_MET, /* every host's ranks are done */

    /* From the supervisor. */
    PL_NOTE_WELCOME, /* answers the hello; only from here on can notes be passed to this rank */
    PL_NOTE_QUIT,    /* the job is ending and the receiver is late */
    PL_NOTE_LEAVE,   /* the job is over */

    /* Passed on to note.rank. A signal handler wakes its own rank's watcher this way. */
    PL_NOTE_SHARE, /* comes with a descriptor */
    PL_NOTE_REPORT,
    PL_NOTE_SIGNALLED,
};

struct pl_note {
    enum pl_note_kind kind;
    pl_rank rank;
    int status;
    bool urgent; /* of an end: nobody is given time to exit by itself */
    char text[1024];
};

struct pl_socket_name {
    char text[32];
};

/* A name that nobody can guess, and the prefix by which it is known as one. */
#define PL_SOCKET_PREFIX "plenum-"
struct pl_socket_name pl_socket_new_name(void);

/* These return a descriptor, or -1 and errno. The other end is always the same user's. */
int pl_socket_listen(const struct pl_socket_name *name);
int pl_socket_accept(int listener);
int pl_socket_connect(const struct pl_socket_name *name, pl_rank rank); /* waits for the welcome */

/* The process at the other end, or 0 if it is in a namespace that hides it. */
pid_t pl_socket_peer(int link);

/* Safe in a signal handler. The descriptor may be -1. */
bool pl_note_send(int link, const struct pl_note *note, int descriptor);

/* Returns 1 for a note, 0 if the link is closed, and -1 if a link that does not block is empty. */
int pl_note_receive(int link, struct pl_note *note, int *descriptor);

#endif
