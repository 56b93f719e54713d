/* Notes are the messages of the control tree, between a rank and its host's supervisor and between
 * supervisors. "Up" is towards rank 0's supervisor. */
#ifndef PL_NOTE_H
#define PL_NOTE_H

#include "util/base.h"

enum pl_note_kind {
    /* Both ways. */
    PL_NOTE_END,    /* the job must end with this status; a body says why */
    PL_NOTE_LEAVE,  /* the job is over. Between hosts, the last note each way. */
    PL_NOTE_PIECE,  /* of an exchange, with its fold in "status" */
    PL_NOTE_REPORT, /* from a rank, it is for that rank alone */

    /* Up. */
    PL_NOTE_HELLO,
    PL_NOTE_EXITING,   /* the rank is on its way out, and need not be killed */
    PL_NOTE_CRASHING,  /* the same, but it may take long */
    PL_NOTE_DONE,      /* all below the sender have finished or exited, and flushed their output */
    PL_NOTE_BUSY,      /* the rank's output is still draining */
    PL_NOTE_INTERRUPT, /* the launcher has got the signal in "status" */
    PL_NOTE_TAKEN,     /* a rank's answers to an offer */
    PL_NOTE_DECLINED,

    /* Down. */
    PL_NOTE_WELCOME, /* answers the hello: the job's size in "rank", and a level in "status" */
    PL_NOTE_QUIT,    /* the job is ending and the receiver is late */
    PL_NOTE_OFFER,   /* of the signal in "status", to the ranks that have a handler for it */

    /* Passed on to note.rank of the same host. A signal handler wakes its own watcher this way. */
    PL_NOTE_SHARE, /* comes with a descriptor */
    PL_NOTE_SIGNALLED,
};

/* How long an end lets ranks go on by themselves. A later end can only raise it. */
enum pl_urgency { PL_NOT_ENDING, PL_ORDERLY, PL_CHECKPOINT, PL_URGENT };

/* What becomes of the pieces for one part of a result, which starts as zeros. A maximum is of
 * 64-bit words. With PL_AS_FILE, ranks may get the result as one empty piece with a descriptor. */
enum pl_fold { PL_FOLD_COPY, PL_FOLD_OR, PL_FOLD_MAX };
enum { PL_AS_FILE = 4 };

/* A supervisor serves ranks of its own level or a lower one. Level 0 knew only PL_FOLD_COPY. */
enum { PL_NOTE_LEVEL = 1 };

enum { PL_NOTE_MAX_TEXT = 1024, PL_NOTE_MAX_BODY = 32 << 10 };

struct pl_note {
    uint8_t kind, urgency;
    uint16_t is_last; /* of the sender's pieces */
    pl_rank rank;
    int32_t status;
    uint32_t size;          /* of the body; text includes its terminator */
    uint64_t offset, total; /* where a piece belongs, in a result of how many bytes */
    const void *body;       /* on the wire, it follows the fields above */
};

enum { PL_NOTE_HEADER = offsetof(struct pl_note, body) };

/* A received body. The byte after it is zeroed, so that it is always safe as text. */
typedef char pl_note_room[PL_NOTE_MAX_BODY + 1];

#endif
