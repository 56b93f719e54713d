/* The results, as text or JSON on standard output and as a picture. For rank 0 only. */
#ifndef FABRIC_REPORT_H
#define FABRIC_REPORT_H

#include "fabric.h"

/* What --compare makes of a figure. */
enum role {
    UNCOMPARED,
    SETTING,  /* runs that differ in it are not comparable */
    UNJUDGED, /* shown, but too noisy for a verdict */
    LOWER_IS_BETTER,
    HIGHER_IS_BETTER,
};

struct column {
    const char *key, *heading; /* a value without a heading is only in JSON */
    int decimals;              /* or MEMBER */
    enum role role;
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

/* Between report_begin and report_end, each test is skipped, or begins and ends. */
void report_begin(void);
void report_skipped(const char *reason);
void report_begin_test(void);
void report_end_test(void);
int report_end(void); /* returns the exit status */

void report_value(struct column column, double value);
void report_table(const struct table *table, size_t max_text_rows);
void report_matrix(struct column column, const double *values); /* job.count squared */
void report_note(const char *format, ...) PL_PRINTF(1, 2);      /* not in JSON */
void report_failure(const char *format, ...) PL_PRINTF(1, 2);
/* Against the user's thresholds. "what" names the result. */
void check_latency(double microseconds, const char *what, const struct member *member);
void check_bandwidth(double mb_per_second, const char *what, const struct member *member);
void report_incomparable(const char *reason);

/* The halves of report_table, for a table that text shows otherwise than JSON. */
void emit_table(const struct table *table);
void print_table(const struct table *table, size_t max_rows);
/* The rank under the key, and the host under KEY_host. */
void emit_member(const char *key, const struct member *member);

/* Valid UTF-8 stays. Control characters and stray bytes become \xNN. The caller frees. */
char *printable(const char *text);

/* files.c */

/* Text that grows in memory. It starts zeroed. */
struct draft {
    FILE *stream;
    char *text;
    size_t size;
};

void open_draft(struct draft *draft); /* unless it is open */
bool copy_draft(struct draft *draft, FILE *file);

/* Before the tests. Returns why --svg or --save would fail, or null. */
const char *check_files(void);
void write_file(const char *option, const char *path, bool (*write_contents)(FILE *));
/* To the file of --save, without losing that of --compare. */
void save_run(bool (*write_contents)(FILE *));

/* svg.c. A test makes one drawing, with its panels side by side, below that of the test before. */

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
bool write_drawings(FILE *file);

#endif
