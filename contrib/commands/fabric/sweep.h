/* Puts and gets of every size by the first member, for rdma and gpu. */
#ifndef FABRIC_SWEEP_H
#define FABRIC_SWEEP_H

#include "report.h"

/* Payloads go from a pool to an inbox. Either may be in a GPU. */
struct way {
    gex_TM_t tm;
    const char *pool;
    char *inbox;
};

struct course {
    const struct member *peer; /* may be the first member itself */
    struct way put, get;
    /* If the inboxes are in GPUs, this copies the start of the caller's to the one in its host. */
    void (*fetch_inbox)(size_t size);
};

enum { SIZE, PUT_LATENCY, GET_LATENCY, PUT_BANDWIDTH, GET_BANDWIDTH, SWEEP_COLUMNS };
enum { MAX_SIZES = 32 };

struct sweep {
    size_t rows;
    double cells[MAX_SIZES][SWEEP_COLUMNS];
};

size_t sweep_inbox_size(void);

/* Collective. Only the first member gets the figures. Progress shows it as one of so many parts. */
void run_sweep(const struct course *course, struct sweep *sweep, size_t part, size_t parts);

/* Also applies the thresholds, whose failures name the put or get and then add "where". */
struct table report_sweep(const char *key, const char *title, const char *where,
                          struct sweep *sweep);

#endif
