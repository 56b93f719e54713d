/* LOCK, UNLOCK and CRITICAL: a queue lock, in the variant of MCS whose word names the holder's
 * successor. An image then needs a place in a queue only while it waits, and so just one. Waiters
 * are served in turn, and wait in their own memory. */
#include "coarray.h"
#include "puts.h"
#include "segment.h"
#include "stopped.h"
#include "sync.h"

/* Images of the initial team, or 0. The successor is 0 too until a new holder has filled it in. */
union lock {
    uint64_t word;
    struct {
        uint64_t holder : 21, successor : 21, last : 21;
        uint64_t is_orphaned : 1; /* its holder has stopped */
    };
};
_Static_assert(GASNET_MAXNODES < 1 << 21, "an image fits a field");

static struct waiter {
    uint64_t is_granted, follower;
} * waiter;

struct place {
    gex_Rank_t rank;
    uint64_t *own;
};

void caf_locks_start(void)
{
    waiter = caf_take_for_ever(sizeof *waiter);
}

/* Compare-and-swap, which corrects what was expected if it fails. */
static bool replace(struct place place, union lock *expected, union lock wanted)
{
    uint64_t guess = expected->word;
    caf_await(gex_AD_OpNB_U64(caf_job.words, &expected->word, place.rank,
                              caf_twin(place.rank, place.own), GEX_OP_FCAS, guess, wanted.word,
                              GEX_FLAG_AD_ACQ | GEX_FLAG_AD_REL));
    return expected->word == guess;
}

static union lock read_lock(struct place place)
{
    union lock seen = {0};
    replace(place, &seen, seen);
    return seen;
}

static uint64_t take_follower(void)
{
    CAF_WAIT_UNTIL("LOCK or CRITICAL", plenum_signal_read(&waiter->follower));
    return __atomic_exchange_n(&waiter->follower, 0, __ATOMIC_RELAXED);
}

/* The new holder gives up its place in the queue. */
static void leave_queue(struct place place)
{
    uint64_t me = caf_job.rank + 1, follower = 0;
    union lock seen = {.holder = me, .last = me}, wanted;
    do {
        wanted = seen;
        if (seen.last == me)
            wanted.last = 0;
        else
            wanted.successor = follower = follower ? follower : take_follower();
    } while (!replace(place, &seen, wanted));
}

/* Nobody joins an orphaned lock's queue, so each waiter can tell whether it has a follower. */
static bool give_up_if_orphaned(struct place place, union lock *seen)
{
    *seen = read_lock(place);
    if (!caf_is_known_to_have_stopped((gex_Rank_t)seen->holder - 1))
        return false;
    for (uint64_t holder = seen->holder; seen->holder == holder;) {
        union lock wanted = *seen;
        wanted.is_orphaned = 1;
        if (!replace(place, seen, wanted))
            continue;
        if (seen->last != caf_job.rank + 1)
            take_follower();
        return true;
    }
    return false; /* it had unlocked first */
}

static void wait_in_queue(struct place place, const struct caf_status *status)
{
    struct caf_watch watch = {0};
    union lock seen = {0};
    CAF_WAIT_UNTIL("LOCK or CRITICAL",
                   plenum_signal_read(&waiter->is_granted) ||
                       (caf_is_overdue(&watch) && give_up_if_orphaned(place, &seen)));
    if (__atomic_exchange_n(&waiter->is_granted, 0, __ATOMIC_ACQUIRE))
        leave_queue(place);
    else
        caf_fail_for_stopped("LOCK", (gex_Rank_t)seen.holder - 1, status);
}

/* A critical construct excludes the images of other teams too. */
static bool find(const struct caf_coarray *locks, size_t index, int image, struct place *place,
                 const struct caf_status *status)
{
    caf_complete_puts();
    *place = (struct place){0};
    return caf_find_word(locks, index, &place->own, status) &&
           (locks->role == CAF_CRITICAL || caf_locate_or_self(image, &place->rank, status));
}

void CAF_ENTRY(lock)(const struct caf_coarray *locks, size_t index, int image, int *acquired,
                     int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    struct place place;
    if (acquired)
        *acquired = false;
    if (!find(locks, index, image, &place, &status))
        return;
    uint64_t me = caf_job.rank + 1;
    union lock seen = {0}, wanted = {.holder = me};
    while (!replace(place, &seen, wanted)) {
        if (seen.holder == me) {
            caf_fail(&status, CAF_STAT_LOCKED, "LOCK of a lock that this image holds already.");
            return;
        }
        if (seen.holder && acquired) {
            caf_let_others_run();
            return;
        }
        if (seen.is_orphaned) {
            caf_fail_for_stopped("LOCK", (gex_Rank_t)seen.holder - 1, &status);
            return;
        }
        wanted = seen.holder ? (union lock){.holder = seen.holder,
                                            .successor = seen.last ? seen.successor : me,
                                            .last = me}
                             : (union lock){.holder = me};
    }
    if (seen.last)
        caf_signal((gex_Rank_t)seen.last - 1, &waiter->follower, PLENUM_SIGNAL_SET, me);
    if (seen.holder)
        wait_in_queue(place, &status);
    else if (acquired)
        *acquired = true;
}

void CAF_ENTRY(unlock)(const struct caf_coarray *locks, size_t index, int image, int *stat,
                       char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    struct place place;
    if (!find(locks, index, image, &place, &status))
        return;
    uint64_t me = caf_job.rank + 1;
    union lock seen = {.holder = me};
    while (seen.holder == me &&
           !replace(place, &seen, (union lock){.holder = seen.successor, .last = seen.last}))
        continue;
    if (!seen.holder)
        caf_fail(&status, CAF_STAT_UNLOCKED, "UNLOCK of a lock that no image holds.");
    else if (seen.holder != me)
        caf_fail(&status, CAF_STAT_LOCKED_OTHER_IMAGE, "UNLOCK of a lock that image %u holds.",
                 (unsigned)seen.holder);
    else if (seen.successor)
        caf_signal((gex_Rank_t)seen.successor - 1, &waiter->is_granted, PLENUM_SIGNAL_SET, 1);
}
