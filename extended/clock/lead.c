#include "clock/lead.h"

#include <math.h>

/* A message cannot arrive before it was sent. So the lead was at least this when the trip began,
 * and at most that when it ended. */
static double min_lead(const struct pl_trip *trip, double resolution)
{
    return trip->sent - trip->remote - resolution;
}

static double max_lead(const struct pl_trip *trip, double resolution)
{
    return trip->received - trip->remote + resolution;
}

struct range {
    double min, max;
};

/* Every pair of a lower and an upper limit bounds the slope of the line that runs between them. */
static struct range fit_drift(const struct pl_trip *trips, size_t count, double resolution)
{
    struct range drift = {-INFINITY, INFINITY};
    for (const struct pl_trip *low = trips; low < trips + count; low++) {
        for (const struct pl_trip *high = trips; high < trips + count; high++) {
            double rise = max_lead(high, resolution) - min_lead(low, resolution);
            double run = high->received - low->sent;
            if (run > 0)
                drift.max = PL_MIN(drift.max, rise / run);
            else if (run < 0)
                drift.min = PL_MAX(drift.min, rise / run);
        }
    }
    if (drift.min < PL_MAX_DRIFT && drift.max > -PL_MAX_DRIFT) {
        drift.min = PL_MAX(drift.min, -PL_MAX_DRIFT);
        drift.max = PL_MIN(drift.max, PL_MAX_DRIFT);
    }
    return drift;
}

bool pl_lead_fit(const struct pl_trip *trips, size_t count, double resolution, struct pl_lead *lead)
{
    struct range drift = fit_drift(trips, count, resolution);
    if (drift.min > drift.max || isinf(drift.max - drift.min))
        return false;

    double at = trips[count - 1].received, round_trip = INFINITY;
    struct range offset = {-INFINITY, INFINITY};
    for (const struct pl_trip *trip = trips; trip < trips + count; trip++) {
        double min = min_lead(trip, resolution) + drift.min * (at - trip->sent);
        double max = max_lead(trip, resolution) + drift.max * (at - trip->received);
        offset.min = PL_MAX(offset.min, min);
        offset.max = PL_MIN(offset.max, max);
        if (trip >= trips + count / 2)
            round_trip = PL_MIN(round_trip, trip->received - trip->sent);
    }
    *lead = (struct pl_lead){
        .at = at,
        .offset = (offset.min + offset.max) / 2,
        .error = (offset.max - offset.min) / 2,
        .drift = (drift.min + drift.max) / 2,
        .drift_error = (drift.max - drift.min) / 2,
        .round_trip = round_trip,
    };
    return offset.min <= offset.max;
}

struct pl_lead pl_lead_at(struct pl_lead lead, double time)
{
    lead.offset += lead.drift * (time - lead.at);
    lead.error += lead.drift_error * fabs(time - lead.at);
    lead.at = time;
    return lead;
}

struct pl_lead pl_lead_chain(struct pl_lead near, struct pl_lead far)
{
    far = pl_lead_at(far, near.at - near.offset);
    double stretch = 1 + fabs(far.drift) + far.drift_error;
    return (struct pl_lead){
        .at = near.at,
        .offset = near.offset + far.offset,
        .error = near.error * stretch + far.error,
        .drift = near.drift + far.drift * (1 - near.drift),
        .drift_error = near.drift_error * stretch + far.drift_error * (1 + fabs(near.drift)),
        .round_trip = near.round_trip + far.round_trip,
    };
}
