/* How far one clock leads another, worked out from timed round trips. This is arithmetic alone, so
 * that tests can simulate any clock and any network. All times are seconds. */
#ifndef PL_LEAD_H
#define PL_LEAD_H

#include "util/base.h"

/* Crystals are good to about 100 ppm. This is assumed only where the trips cannot tell better. */
#define PL_MAX_DRIFT 1e-3

struct pl_trip {
    double sent, received; /* by this clock */
    double remote;         /* by the other, at some moment between the two */
};

/* A straight line with bounds. They hold whatever the delays were, as long as rates are steady. */
struct pl_lead {
    double at; /* by this clock */
    double offset, error;
    double drift, drift_error;
    double round_trip; /* the best of the later half, which sets the error */
};

/* The trips are in order of time. "resolution" is the two clocks' together. Returns false if no
 * steady rate explains them all; a single trip always fits. */
bool pl_lead_fit(const struct pl_trip *trips, size_t count, double resolution,
                 struct pl_lead *lead);

/* The same line, stated at another time. */
struct pl_lead pl_lead_at(struct pl_lead lead, double time);

/* A's lead over C, from A's over B and B's over C. */
struct pl_lead pl_lead_chain(struct pl_lead near, struct pl_lead far);

#endif
