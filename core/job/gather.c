#include "job/gather.h"

#include <stdlib.h>
#include <string.h>

#include "util/sparse.h"

static void send_range(const struct pl_gather *gather, const struct pl_supervisor *supervisor,
                       size_t neighbour, struct pl_range range, bool is_last)
{
    struct pl_note piece = {PL_NOTE_PIECE, .status = gather->how, .offset = range.start,
                            .total = gather->total, .body = gather->result + range.start};
    for (uint64_t left = range.end - range.start; pl_next_piece(&piece, &left);) {
        struct pl_note sent = piece;
        sent.is_last &= is_last;
        if (supervisor->config.neighbours[neighbour].connected)
            supervisor->config.actions->send(supervisor->config.context, neighbour, &sent);
    }
}

static int compare_ranges(const void *a, const void *b)
{
    uint64_t first = ((const struct pl_range *)a)->start;
    uint64_t second = ((const struct pl_range *)b)->start;
    return (first > second) - (first < second);
}

static void send_up(struct pl_gather *gather, const struct pl_supervisor *supervisor, size_t above)
{
    struct pl_range run = {0, 0};
    if (gather->range_count)
        qsort(gather->ranges, gather->range_count, sizeof *gather->ranges, compare_ranges);
    for (size_t i = 0; i < gather->range_count; i++) {
        if (gather->ranges[i].start > run.end) {
            if (run.end > run.start)
                send_range(gather, supervisor, above, run, false);
            run.start = gather->ranges[i].start;
        }
        run.end = PL_MAX(run.end, gather->ranges[i].end);
    }
    send_range(gather, supervisor, above, run, true);
}

static void send_down(struct pl_gather *gather, const struct pl_supervisor *supervisor,
                      size_t below)
{
    pl_sparse_free(gather->previous, gather->previous_total);
    struct pl_range whole = {0, gather->total};
    size_t members = supervisor->config.members, served = 0;
    for (size_t host = members; host < below; host++) /* they have further to go */
        send_range(gather, supervisor, host, whole, true);
    if (gather->how & PL_AS_FILE && gather->share)
        served = gather->share(&(struct pl_note){PL_NOTE_PIECE, .is_last = true,
                                                 .status = gather->how, .total = gather->total},
                               gather->result);
    for (size_t member = served; member < members; member++)
        send_range(gather, supervisor, member, whole, true);
    gather->previous_total = gather->total;
    gather->previous = gather->result;
    gather->result = NULL;
    gather->range_count = gather->givers = 0;
}

/* Not pl_calloc: its failure would wait for the very thread that runs this. */
static bool make_room(struct pl_gather *gather, const struct pl_note *piece)
{
    if (!gather->result) {
        gather->total = piece->total;
        gather->how = piece->status;
        gather->result = pl_sparse_try_alloc(piece->total);
    }
    if (gather->range_count == gather->range_room) {
        size_t room = 2 * gather->range_room + 16;
        struct pl_range *ranges = realloc(gather->ranges, room * sizeof *ranges);
        if (!ranges)
            return false;
        gather->ranges = ranges;
        gather->range_room = room;
    }
    return gather->result;
}

static void fold(char *part, const struct pl_note *piece)
{
    const char *body = piece->body;
    switch (piece->status & ~PL_AS_FILE) {
    case PL_FOLD_OR:
        for (size_t at = 0; at < piece->size; at++)
            part[at] = (char)(part[at] | body[at]);
        break;
    case PL_FOLD_MAX:
        for (size_t at = 0; at + sizeof(uint64_t) <= piece->size; at += sizeof(uint64_t)) {
            uint64_t old, given;
            memcpy(&old, part + at, sizeof old);
            memcpy(&given, body + at, sizeof given);
            if (given > old)
                memcpy(part + at, &given, sizeof given);
        }
        break;
    default:
        memcpy(part, body, piece->size);
    }
}

void pl_gather_free(struct pl_gather *gather)
{
    pl_sparse_free(gather->result, gather->total);
    pl_sparse_free(gather->previous, gather->previous_total);
    free(gather->ranges);
}

void pl_gather_hear(struct pl_gather *gather, struct pl_supervisor *supervisor, size_t neighbour,
                    const struct pl_note *piece)
{
    const struct pl_supervisor_config *config = &supervisor->config;
    size_t below = config->members + config->below;
    if (supervisor->phase == PL_PHASE_RELEASED)
        return;
    if (!make_room(gather, piece)) {
        pl_supervisor_fail(supervisor, "out of memory for a start-up exchange. Check ulimit -v.");
        return;
    }
    if (piece->total != gather->total || piece->status != gather->how ||
        piece->offset > gather->total || piece->size > gather->total - piece->offset) {
        pl_supervisor_fail(supervisor,
                           "rank %u uses another conduit or another version of Plenum than the "
                           "ranks before it. Link every program of a job with the same library.",
                           config->neighbours[neighbour].rank);
        return;
    }

    if (piece->size) {
        fold(gather->result + piece->offset, piece);
        gather->ranges[gather->range_count++] =
            (struct pl_range){piece->offset, piece->offset + piece->size};
    }
    if (!piece->is_last || (neighbour < below && ++gather->givers < below))
        return;
    if (neighbour < below && config->has_above)
        send_up(gather, supervisor, below);
    else
        send_down(gather, supervisor, below);
}
