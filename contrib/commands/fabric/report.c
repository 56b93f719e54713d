/* Text and JSON. */
#include "report.h"

#include <fcntl.h>
#include <math.h>

enum { MAX_TEXT_MATRIX = 16, MAX_FAILURES = 20, MAX_COLUMNS = 12, CELL_SIZE = 320 };

static char failures[MAX_FAILURES][1024];
static size_t failure_count;

void add_row(struct table *table, const double *cells)
{
    size_t row_size = table->width * sizeof *cells;
    table->cells = reallocarray(table->cells, table->rows + 1, row_size);
    if (!table->cells)
        gasnett_fatalerror_nopos("no memory for %zu rows of results", table->rows);
    memcpy(table->cells + table->rows++ * table->width, cells, row_size);
}

/* A launcher gives its ranks pipes, but those on its own host still have its terminal. */
static int open_progress(void)
{
    if (options.progress || isatty(STDERR_FILENO))
        return STDERR_FILENO;
    int terminal = open("/dev/tty", O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0 || tcgetpgrp(terminal) == getpgrp())
        return terminal;
    close(terminal);
    return -1;
}

static void put_progress(const char *text)
{
    static bool opened;
    static int fd = -1;
    if (!opened && job.rank == 0)
        fd = open_progress();
    opened = true;
    if (fd >= 0)
        dprintf(fd, "\r%-33s\r", text);
}

void show_progress(const char *activity, double fraction)
{
    char text[64];
    snprintf(text, sizeof text, "%-28s %3.0f%%", activity, 100 * fraction);
    put_progress(text);
}

/* The length of the printable character that starts here, or 0. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    size_t length = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    uint32_t code = length == 1 ? *text : *text & 0xffU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool excluded = code == 0x7f || (code >= 0xd800 && code < 0xe000) || code == 0xfffe ||
                    code == 0xffff || code > 0x10ffff;
    return code < least[length] || excluded ? 0 : length;
}

char *printable(const char *text)
{
    char *result = allocate(strlen(text) + 1, sizeof "\\xNN"), *end = result;
    while (*text) {
        size_t length = character_length((const unsigned char *)text);
        if (length)
            end = mempcpy(end, text, length);
        else
            end += sprintf(end, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    return result;
}

static void json_text(const char *text)
{
    char *clean = printable(text);
    putchar('"');
    for (const char *at = clean; *at; at++)
        printf("%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    putchar('"');
    free(clean);
}

static void json_number(double value, int decimals)
{
    if (isfinite(value))
        printf("%.*f", decimals ? PL_MAX(decimals, 3) : 0, value);
    else
        printf("null");
}

void report_begin(void)
{
    put_progress("");
    if (!options.json) {
        printf("plenum-fabric %s on %u of %u ranks, %s conduit\n", options.command->name, job.count,
               job.size, conduit_name);
        return;
    }
    printf("{\n  \"command\": \"%s\",\n  \"conduit\": \"%s\",\n  \"ranks\": [",
           options.command->name, conduit_name);
    for (gex_Rank_t i = 0; i < job.count; i++)
        printf("%s%u", i ? ", " : "", job.members[i].rank);
    printf("],\n  \"hosts\": [");
    for (gex_Rank_t i = 0; i < job.count; i++) {
        printf("%s", i ? ", " : "");
        json_text(job.members[i].host_name);
    }
    printf("]");
}

void report_value(struct column column, double value)
{
    if (options.json) {
        printf(",\n  \"%s\": ", column.key);
        json_number(value, column.decimals);
    } else {
        printf("%s: %.*f\n", column.heading, column.decimals, value);
    }
}

static void json_table(const struct table *table)
{
    printf(",\n  \"%s\": [", table->key);
    for (size_t row = 0; row < table->rows; row++) {
        printf("%s\n    {", row ? "," : "");
        for (size_t i = 0; i < table->width; i++) {
            const struct column *column = &table->columns[i];
            printf("%s\"%s\": ", i ? ", " : "", column->key);
            if (column->decimals == MEMBER) {
                const struct member *member = &job.members[(size_t)cell(table, row, i)];
                printf("%u, \"%s_host\": ", member->rank, column->key);
                json_text(member->host_name);
            } else {
                json_number(cell(table, row, i), column->decimals);
            }
        }
        putchar('}');
    }
    printf("%s]", table->rows ? "\n  " : "");
}

/* Row 0 is the heading. */
static int format_cell(const struct table *table, size_t row, size_t column, char text[CELL_SIZE])
{
    int decimals = table->columns[column].decimals;
    if (row == 0)
        return snprintf(text, CELL_SIZE, "%s", table->columns[column].heading);
    double value = cell(table, row - 1, column);
    if (decimals == MEMBER)
        return snprintf(text, CELL_SIZE, "%u on %s", job.members[(size_t)value].rank,
                        job.members[(size_t)value].host_name);
    return snprintf(text, CELL_SIZE, isfinite(value) ? "%.*f" : "-", decimals, value);
}

void report_table(const struct table *table, size_t max_text_rows)
{
    if (options.json) {
        json_table(table);
        return;
    }
    printf("\n%s%s\n", table->title, table->rows ? "" : ": none");
    size_t rows = PL_MIN(table->rows, max_text_rows);
    int widths[MAX_COLUMNS] = {0};
    char text[CELL_SIZE];
    for (size_t row = 0; row <= rows; row++)
        for (size_t i = 0; i < table->width; i++)
            widths[i] = (int)fmax(widths[i], format_cell(table, row, i, text));
    for (size_t row = 0; rows && row <= rows; row++) {
        for (size_t i = 0; i < table->width; i++) {
            format_cell(table, row, i, text);
            printf("  %*s", table->columns[i].decimals == MEMBER ? -widths[i] : widths[i], text);
        }
        putchar('\n');
    }
    if (rows < table->rows)
        printf("  and %zu more, which --json lists\n", table->rows - rows);
}

static void json_matrix(struct column column, const double *values)
{
    printf(",\n  \"%s\": [", column.key);
    for (size_t from = 0; from < job.count; from++) {
        printf("%s\n    [", from ? "," : "");
        for (size_t to = 0; to < job.count; to++) {
            printf("%s", to ? ", " : "");
            json_number(values[from * job.count + to], column.decimals);
        }
        putchar(']');
    }
    printf("\n  ]");
}

void report_matrix(struct column column, const double *values)
{
    if (options.json) {
        json_matrix(column, values);
        return;
    }
    if (job.count > MAX_TEXT_MATRIX) {
        printf("\n%s: too many ranks for a table. Use --svg or --json.\n", column.heading);
        return;
    }
    printf("\n%s\n  from/to", column.heading);
    for (size_t to = 0; to < job.count; to++)
        printf(" %9u", job.members[to].rank);
    for (size_t from = 0; from < job.count; from++) {
        printf("\n  %7u", job.members[from].rank);
        for (size_t to = 0; to < job.count; to++)
            printf(from == to ? "         -" : " %9.*f", column.decimals,
                   values[from * job.count + to]);
        printf("  %s", job.members[from].host_name);
    }
    putchar('\n');
}

void report_note(const char *format, ...)
{
    if (options.json)
        return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void report_failure(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (failure_count < MAX_FAILURES)
        vsnprintf(failures[failure_count], sizeof *failures, format, arguments);
    va_end(arguments);
    failure_count++;
}

void check_latency(double microseconds, const char *what, const struct member *member)
{
    if (options.max_latency && microseconds > options.max_latency)
        report_failure("rank %u on %s: %s is %.3f us, above --max-latency %g", member->rank,
                       member->host_name, what, microseconds, options.max_latency);
}

void check_bandwidth(double mb_per_second, const char *what, const struct member *member)
{
    if (mb_per_second < options.min_bandwidth)
        report_failure("rank %u on %s: %s is %.1f MB/s, below --min-bandwidth %g", member->rank,
                       member->host_name, what, mb_per_second, options.min_bandwidth);
}

int report_end(void)
{
    if (options.json) {
        printf(",\n  \"failures\": [");
        for (size_t i = 0; i < PL_MIN(failure_count, MAX_FAILURES); i++) {
            printf("%s\n    ", i ? "," : "");
            json_text(failures[i]);
        }
        printf("],\n  \"passed\": %s\n}\n", failure_count ? "false" : "true");
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        report_failure("cannot write the results: %s", strerror(errno));
    for (size_t i = 0; i < PL_MIN(failure_count, MAX_FAILURES); i++)
        fprintf(stderr, "plenum-fabric: %s\n", failures[i]);
    if (failure_count > MAX_FAILURES)
        fprintf(stderr, "plenum-fabric: and %zu more failures\n", failure_count - MAX_FAILURES);
    return failure_count ? EXIT_FINDING : 0;
}
