/* Judges and shows how the figures of one test have changed. */
#ifndef FABRIC_CHANGES_H
#define FABRIC_CHANGES_H

#include "report.h"

/* Which figure of a test is meant. What does not apply is empty, null or 0. */
struct place {
    char table[32];
    const struct member *member, *receiver;
    double size;
};

void add_change(const struct place *place, const struct column *column, double earlier, double now);

/* The first reason counts, and then no figure is judged. */
void mark_incomparable(const char *format, ...) PL_PRINTF(1, 2);

/* Reports all that was added, and forgets it. */
void report_changes(void);

#endif
