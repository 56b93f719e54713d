#include "cubic.h"

#include "util/base.h"
#include "util/clock.h"

#include <math.h>

#define SCALE 0.4
#define DECREASE 0.7
#define RENO_INCREASE (3 * (1 - DECREASE) / (1 + DECREASE))

enum { FIRST_WINDOW = 10, MIN_WINDOW = 2, SLOW_SAMPLES = 8 };

bool cubic_send(struct cubic *flow)
{
    if (flow->window == 0)
        flow->window = FIRST_WINDOW;
    bool sends = flow->flying + 1 <= flow->window;
    flow->flying += sends;
    return sends;
}

static void begin_epoch(struct cubic *flow, double plateau, uint64_t now)
{
    flow->epoch = now;
    flow->plateau = plateau;
    flow->reno_window = flow->window;
    flow->seconds_to_plateau = cbrt((plateau - flow->window) / SCALE);
}

static void start_slowly(struct cubic *flow, uint64_t round_trip, uint64_t now)
{
    uint64_t least = flow->least_round_trip;
    bool slow = round_trip > least + PL_MIN(PL_MAX(least / 8, 4 * PL_MS), 16 * PL_MS);
    flow->slow_samples = slow ? flow->slow_samples + 1 : 0;
    flow->window++;
    if (flow->slow_samples == SLOW_SAMPLES)
        begin_epoch(flow, flow->window, now);
}

void cubic_acknowledged(struct cubic *flow, uint64_t sent_at, uint64_t now)
{
    flow->flying--;
    if (!flow->least_round_trip || now - sent_at < flow->least_round_trip)
        flow->least_round_trip = now - sent_at;
    if (!flow->epoch) {
        start_slowly(flow, now - sent_at, now);
        return;
    }
    if (sent_at < flow->epoch)
        return;
    double past_plateau =
        (double)(now + flow->least_round_trip - flow->epoch) / PL_SECOND - flow->seconds_to_plateau;
    double target = flow->plateau + SCALE * past_plateau * past_plateau * past_plateau;
    flow->reno_window += RENO_INCREASE / flow->window;
    flow->window += PL_MIN(PL_MAX(target / flow->window - 1, 0), 0.5);
    flow->window = PL_MAX(flow->window, flow->reno_window);
}

void cubic_lost(struct cubic *flow, uint64_t sent_at, uint64_t now)
{
    flow->flying--;
    if (sent_at < flow->epoch)
        return;
    double before = flow->window;
    double plateau = before < flow->plateau ? before * (1 + DECREASE) / 2 : before;
    flow->window = PL_MAX(before * DECREASE, MIN_WINDOW);
    begin_epoch(flow, plateau, now);
}
