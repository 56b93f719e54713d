#include "clock/lead.h"

#include <math.h>

/* A message cannot arrive before it was sent. So the lead was at least this when the trip began,
 * and at most that when it ended. */
static double least_lead(const struct pl_trip *trip, double resolution)
{
    return trip->sent - trip->remote - resolution;
}

static double most_lead(const struct pl_trip *trip, double resolution)
{
    return trip->received - trip->remote + resolution;
}

struct range {
    double least, most;
};

/* Every pair of a lower and an upper limit bounds the slope of the line that runs between them. */
static struct range fit_drift(const struct pl_trip *trips, size_t count, double resolution)
{
    struct range drift = {-INFINITY, INFINITY};
    for (const struct pl_trip *low = trips; low < trips + count; low++) {
        for (const struct pl_trip *high = trips; high < trips + count; high++) {
            double rise = most_lead(high, resolution) - least_lead(low, resolution);
            double run = high->received - low->sent;
            if (run > 0)
                drift.most = PL_MIN(drift.most, rise / run);
            else if (run < 0)
                drift.least = PL_MAX(drift.least, rise / run);
        }
    }
    if (drift.least < PL_MAX_DRIFT && drift.most > -PL_MAX_DRIFT) {
        drift.least = PL_MAX(drift.least, -PL_MAX_DRIFT);
        drift.most = PL_MIN(drift.most, PL_MAX_DRIFT);
    }
    return drift;
}

bool pl_lead_fit(const struct pl_trip *trips, size_t count, double resolution, struct pl_lead *lead)
{
    struct range drift = fit_drift(trips, count, resolution);
    if (drift.least > drift.most || isinf(drift.most - drift.least))
        return false;

    double at = trips[count - 1].received, round_trip = INFINITY;
    struct range offset = {-INFINITY, INFINITY};
    for (const struct pl_trip *trip = trips; trip < trips + count; trip++) {
        double least = least_lead(trip, resolution) + drift.least * (at - trip->sent);
        double most = most_lead(trip, resolution) + drift.most * (at - trip->received);
        offset.least = PL_MAX(offset.least, least);
        offset.most = PL_MIN(offset.most, most);
        if (trip >= trips + count / 2)
            round_trip = PL_MIN(round_trip, trip->received - trip->sent);
    }
    *lead = (struct pl_lead){
        .at = at,
        .offset = (offset.least + offset.most) / 2,
        .error = (offset.most - offset.least) / 2,
        .drift = (drift.least + drift.most) / 2,
        .drift_error = (drift.most - drift.least) / 2,
        .round_trip = round_trip,
    };
    return offset.least <= offset.most;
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
