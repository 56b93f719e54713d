#include "huddle.h"

#include "segment.h"

enum { MOST_MEMBERS = 8, MOST_TEAMS = 32 };

/* A member can be one round ahead, but not two. */
struct seat {
    _Alignas(CAF_SYMMETRIC_ALIGNMENT) uint64_t round;
    struct offer {
        char data[CAF_HUDDLE_DATA];
        uint32_t size;
    } offers[2];
};
_Static_assert(sizeof(struct seat) == CAF_SYMMETRIC_ALIGNMENT, "one cache line");

/* By this image's handle of the team, and the writer's place. */
static struct seat (*seats)[MOST_MEMBERS];

void caf_huddles_start(void)
{
    seats = caf_take_for_ever(MOST_TEAMS * sizeof *seats);
}

bool caf_can_huddle(const struct caf_team *team)
{
    bool can = team->size <= MOST_MEMBERS;
    for (uint32_t i = 0; can && i < team->size; i++)
        can =
            team->members[i].handle <= MOST_TEAMS && caf_job.windows[team->members[i].rank].mapped;
    return can;
}

static uint64_t round_of(const struct caf_team *team)
{
    return atomic_load_explicit(&team->begun, memory_order_relaxed);
}

void caf_huddle_join(const struct caf_team *team, const void *data, size_t size)
{
    uint64_t round = round_of(team);
    struct offer offer = {.size = (uint32_t)size};
    if (data)
        memcpy(offer.data, data, size);
    for (uint32_t i = 0; i < team->size; i++) {
        const struct caf_member *member = &team->members[i];
        struct seat *twin = &seats[member->handle - 1][team->place],
                    *seat = caf_twin(member->rank, twin);
        if (i == team->place)
            twin->offers[round % 2] = offer;
        else
            plenum_put_signal(caf_job.tm, member->rank, &seat->offers[round % 2], &offer,
                              sizeof offer, &seat->round, PLENUM_SIGNAL_SET, round, 0);
    }
}

bool caf_huddle_is_complete(const struct caf_team *team)
{
    const struct seat *own = seats[caf_me(team)->handle - 1];
    for (uint32_t i = 0; i < team->size; i++)
        if (i != team->place && plenum_signal_read(&own[i].round) < round_of(team))
            return false;
    return true;
}

void caf_huddle_read(const struct caf_team *team, void *result, size_t size,
                     const struct caf_operator *op)
{
    const struct seat *own = seats[caf_me(team)->handle - 1];
    for (uint32_t i = team->size; i--;) {
        const struct offer *offer = &own[i].offers[round_of(team) % 2];
        if (caf_unlikely(offer->size != (uint32_t)size))
            caf_fatal("image %u is in another statement: it gives %u bytes where this one gives "
                      "%zu. All images of a team must do the same collectives, ALLOCATEs and SYNC "
                      "ALLs, in one order.",
                      team->members[i].rank + 1, offer->size, size);
        _Alignas(16) char operand[CAF_HUDDLE_DATA];
        if (result)
            memcpy(i + 1 == team->size ? result : operand, offer->data, size);
        if (result && i + 1 < team->size)
            op->fold(operand, result, size / op->size, op);
    }
}
