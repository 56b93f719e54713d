/* Compares the results, as report.c is given them, with those of an earlier run. For rank 0 only.
 * Without --compare, none of these does anything. */
#ifndef FABRIC_COMPARE_H
#define FABRIC_COMPARE_H

#include "report.h"

/* Returns what is wrong with the file, or null. */
const char *load_earlier_run(void);

/* Notes the members whose host or link was another. */
void compare_members(void);

void compare_value(struct column column, double value);
void compare_table(const struct table *table);
void compare_matrix(struct column column, const double *values);

/* Round each test's results. */
void begin_comparison(void);
void report_comparison(void);

#endif
