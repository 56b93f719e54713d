/* What alltoall and multicast share: timed messages of varying size, at an offered rate. */
#ifndef FABRIC_TRAFFIC_H
#define FABRIC_TRAFFIC_H

#include "report.h"

/* What one rank saw. */
struct traffic {
    double sent, received; /* bytes */
    double seconds;
    double clock_error; /* at the end */
    struct histogram delays;
};

/* Collective: synchronises the clocks, and returns the global time at which the ranks start. */
double start_together(void);

/* Waits until the offered rate allows another message. Returns false when the time is up. */
bool may_send(const char *activity, double start, double bytes_sent);

size_t message_size(uint32_t serial);

/* The columns of a table of traffic. */
enum { WHO, SENT, RECEIVED, MEDIAN, P90, P99, LARGEST };

void report_traffic_settings(void);

/* Reports each member's traffic and the total under keys that start so. Returns the table. */
struct table report_traffic(const char *key, const char *title, const struct traffic *members);

#endif
