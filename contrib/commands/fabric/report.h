/* The results, as text or JSON on standard output and as a picture. For rank 0 only. */
#ifndef FABRIC_REPORT_H
#define FABRIC_REPORT_H

#include "fabric.h"

struct column {
    const char *key, *heading;
    int decimals; /* or MEMBER */
};

/* The column holds an index into job.members, and shows its rank and host. */
enum { MEMBER = -1 };

struct table {
    const char *key, *title;
    const struct column *columns;
    size_t width, rows;
    double *cells;
};

#define TABLE(key, title, columns)                      \
    (struct table)                                      \
    {                                                   \
        key, title, columns, PL_COUNT(columns), 0, NULL \
    }

void add_row(struct table *table, const double *cells);

static inline double cell(const struct table *table, size_t row, size_t column)
{
    return table->cells[row * table->width + column];
}

/* Any rank may call this. */
void show_progress(const char *activity, double fraction);

void report_begin(void);
void report_value(struct column column, double value);
void report_table(const struct table *table, size_t max_text_rows);
void report_matrix(struct column column, const double *values); /* job.count squared */
void report_note(const char *format, ...) PL_PRINTF(1, 2);      /* not in JSON */
void report_failure(const char *format, ...) PL_PRINTF(1, 2);
/* Against the user's thresholds. "what" names the result. */
void check_latency(double microseconds, const char *what, const struct member *member);
void check_bandwidth(double mb_per_second, const char *what, const struct member *member);
int report_end(void); /* returns the exit status */

/* Valid UTF-8 stays. Control characters and stray bytes become \xNN. The caller frees. */
char *printable(const char *text);

/* svg.c. Each drawing is the whole file that --svg names, with its panels side by side. */

struct heat_map {
    const char *title;
    const double *values;
    const bool *outliers;
    bool low_is_bad;
};

enum { MAX_SERIES = 6 };

/* The first column of each table is the x axis. */
struct plot {
    const char *title;
    bool logarithmic;
    struct series {
        const char *name;
        const struct table *table;
        size_t column;
    } series[MAX_SERIES];
};

void draw_heat_maps(const struct heat_map *maps, size_t count);
void draw_plots(const struct plot *plots, size_t count);

#endif
