/* Takes the place of compare.c in a build without the JSON parser. */
#include "compare.h"

const char *load_earlier_run(void)
{
    if (!options.compare)
        return NULL;
    return fault("--compare %s: this Plenum was built without Jansson, which reads JSON. Install "
                 "libjansson-dev (Debian, Ubuntu) or jansson-devel (Fedora, RHEL), and configure "
                 "and build again.",
                 options.compare);
}

void compare_members(void) {}

void compare_value(struct column column, double value)
{
    (void)column, (void)value;
}

void compare_table(const struct table *table)
{
    (void)table;
}

void compare_matrix(struct column column, const double *values)
{
    (void)column, (void)values;
}

void begin_comparison(void) {}

void report_comparison(void) {}
