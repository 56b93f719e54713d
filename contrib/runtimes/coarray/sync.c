#include "sync.h"

#include "coarray.h"
#include "puts.h"
#include "segment.h"
#include "stopped.h"

/* By rank: how many SYNC IMAGES it has executed with this image, and this image with it. */
static uint64_t *arrivals;
static struct partner {
    uint64_t meetings, last_statement;
} * partners;

void caf_sync_start(void)
{
    arrivals = caf_take_for_ever(caf_job.size * sizeof *arrivals);
    partners = caf_calloc(caf_job.size, sizeof *partners);
}

void caf_sync_memory(void)
{
    caf_complete_puts();
    gasnett_local_mb();
    if (caf_current)
        caf_let_others_run();
}

static bool check_list(size_t count, const int *images, const struct caf_status *status)
{
    static uint64_t statement;
    statement++;
    for (size_t i = 0; i < count; i++) {
        gex_Rank_t rank;
        if (!caf_locate(images[i], &rank, CAF_STAT_BAD_STATEMENT, status))
            return false;
        if (partners[rank].last_statement == statement)
            return caf_fail(status, CAF_STAT_BAD_STATEMENT,
                            "SYNC IMAGES names image %d twice. Name each image once.", images[i]);
        partners[rank].last_statement = statement;
    }
    return true;
}

static bool has_arrived(gex_Rank_t rank)
{
    return plenum_signal_read(&arrivals[rank]) >= partners[rank].meetings;
}

struct meeting {
    const struct caf_member *members;
    const int *images; /* or null for all */
    size_t count, met;
    gex_Rank_t deserter;
};

static gex_Rank_t partner(const struct meeting *meeting, size_t i)
{
    return meeting->members[meeting->images ? (size_t)meeting->images[i] - 1 : i].rank;
}

static bool have_all_arrived(struct meeting *meeting)
{
    while (meeting->met < meeting->count && has_arrived(partner(meeting, meeting->met)))
        meeting->met++;
    return meeting->met == meeting->count;
}

static bool has_any_deserted(struct meeting *meeting)
{
    for (size_t i = meeting->met; i < meeting->count; i++) {
        meeting->deserter = partner(meeting, i);
        if (caf_is_known_to_have_stopped(meeting->deserter) && !has_arrived(meeting->deserter))
            return true;
    }
    return false;
}

void caf_sync_images(int count, const int *images, const struct caf_status *status)
{
    const struct caf_team *team = caf_current_team();
    struct meeting meeting = {.members = team->members,
                              .images = count < 0 ? NULL : images,
                              .count = count < 0 ? team->size : (size_t)count};
    if (meeting.images && !check_list(meeting.count, images, status))
        return;
    caf_complete_puts();
    for (size_t i = 0; i < meeting.count; i++) {
        gex_Rank_t rank = partner(&meeting, i);
        caf_signal(rank, &arrivals[caf_job.rank], PLENUM_SIGNAL_SET, ++partners[rank].meetings);
    }
    struct caf_watch watch = {0};
    CAF_WAIT_UNTIL("SYNC IMAGES", have_all_arrived(&meeting) ||
                                      (caf_is_overdue(&watch) && has_any_deserted(&meeting)));
    if (meeting.met < meeting.count)
        caf_fail_for_stopped("SYNC IMAGES", meeting.deserter, status);
}

/* Asking whether the target has stopped costs a round trip, so only STAT= does. */
void CAF_ENTRY(event_post)(const struct caf_coarray *events, size_t index, int image, int *stat,
                           char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    uint64_t *posts = NULL;
    gex_Rank_t rank;
    if (!caf_find_word(events, index, &posts, &status) ||
        !caf_locate_or_self(image, &rank, &status))
        return;
    if (stat && caf_has_stopped(rank)) {
        caf_fail_for_stopped("EVENT POST", rank, &status);
    } else if (caf_job.windows[rank].mapped) {
        caf_complete_puts();
        caf_signal(rank, posts, PLENUM_SIGNAL_ADD, 1);
    } else {
        caf_post(rank, caf_twin(rank, posts)); /* a signal could land after DEALLOCATE */
    }
}

void CAF_ENTRY(event_wait)(const struct caf_coarray *events, size_t index, int until_count,
                           int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    uint64_t *posts = NULL, wanted = until_count > 1 ? (uint64_t)until_count : 1;
    if (!caf_find_word(events, index, &posts, &status))
        return;
    struct caf_watch watch = {0};
    CAF_WAIT_UNTIL("EVENT WAIT",
                   plenum_signal_read(posts) >= wanted ||
                       (caf_is_overdue(&watch) && caf_are_all_others_known_to_have_stopped()));
    if (plenum_signal_read(posts) >= wanted)
        __atomic_fetch_sub(posts, wanted, __ATOMIC_ACQUIRE);
    else
        caf_fail(&status, CAF_STAT_STOPPED_IMAGE,
                 "EVENT WAIT has %d of %d posts, and no other image is still running.",
                 (int)plenum_signal_read(posts), (int)wanted);
}

/* The standard allows no coindex here. */
void CAF_ENTRY(event_query)(const struct caf_coarray *events, size_t index, int image, int *count,
                            int *stat)
{
    (void)image;
    struct caf_status status = caf_status(stat, NULL, 0);
    uint64_t *posts = NULL;
    *count = -1;
    if (!caf_find_word(events, index, &posts, &status))
        return;
    caf_let_others_run();
    *count = (int)plenum_signal_read(posts);
}
