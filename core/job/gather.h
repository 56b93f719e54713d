/* Start-up exchanges through the control tree. Every rank gives one range of a result, which may be
 * empty. The ranges go up, folded where they overlap and joined where they touch, and the whole
 * comes down. Like the supervisor, whose neighbours it shares, this has no socket or clock. */
#ifndef PL_GATHER_H
#define PL_GATHER_H

#include "job/supervisor.h"

struct pl_gather {
    /* Optional. Gives the result to the members as a file, in order, and returns how many have it.
     * The rest get copies. */
    size_t (*share)(const struct pl_note *piece, const char *result);

    char *result;   /* null between exchanges */
    char *previous; /* may still be on its way down, until all have given to the next */
    uint64_t total, previous_total;
    int32_t how; /* the pieces' status */
    struct pl_range {
        uint64_t start, end;
    } * ranges;
    size_t range_count, range_room, givers;
};

/* Takes a PL_NOTE_PIECE from a neighbour. */
void pl_gather_hear(struct pl_gather *gather, struct pl_supervisor *supervisor, size_t neighbour,
                    const struct pl_note *piece);

void pl_gather_free(struct pl_gather *gather);

/* Cuts a range into notes: start with its size and all else in place, and call this for the first
 * note and each later one. Returns false after the last. */
static inline bool pl_next_piece(struct pl_note *piece, uint64_t *left)
{
    if (piece->is_last)
        return false;
    if (piece->size) {
        piece->offset += piece->size;
        piece->body = (const char *)piece->body + piece->size;
    }
    piece->size = (uint32_t)PL_MIN(*left, PL_NOTE_MAX_BODY);
    *left -= piece->size;
    piece->is_last = !*left;
    return true;
}

#endif
