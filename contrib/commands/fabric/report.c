/* Text and JSON. */
#include "report.h"

#include <fcntl.h>
#include <math.h>

#include "compare.h"
#include "emit.h"

enum { MAX_TEXT_MATRIX = 16, MAX_FAILURES = 20, MAX_COLUMNS = 12, CELL_SIZE = 320 };

/* Each test has its own share of them, so that the first cannot hide those of the rest. */
static char *failures[(COMMANDS + 1) * MAX_FAILURES];
static size_t failure_count, kept_count, failures_before_test, incomparable_count;
static bool is_incomparable, tests_have_ended;
static char summary[COMMANDS * 32];

void add_row(struct table *table, const double *cells)
{
    size_t row_size = table->width * sizeof *cells;
    table->cells = resize(table->cells, table->rows + 1, row_size);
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

void emit_member(const char *key, const struct member *member)
{
    char host_key[32];
    snprintf(host_key, sizeof host_key, "%s_host", key);
    emit_number(key, member->rank, 0);
    emit_text(host_key, member->host_name);
}

void report_begin(void)
{
    report_note("plenum-fabric %s on %u of %u ranks, %s conduit", plan.name, job.count, job.size,
                conduit_name);
    emit_open(NULL, '{', ON_LINES);
    emit_text("command", plan.name);
    emit_text("conduit", conduit_name);
    emit_open("ranks", '[', IN_ONE_LINE);
    for (gex_Rank_t i = 0; i < job.count; i++)
        emit_number(NULL, job.members[i].rank, 0);
    emit_close();
    emit_open("hosts", '[', IN_ONE_LINE);
    for (gex_Rank_t i = 0; i < job.count; i++)
        emit_text(NULL, job.members[i].host_name);
    emit_close();
}

void report_begin_test(void)
{
    put_progress("");
    if (plan.count == 1)
        return;
    if (options.command == plan.tests[0].command)
        emit_open("tests", '{', ON_LINES);
    emit_open(options.command->name, '{', ON_LINES);
    report_note("\n== %s ==", options.command->name);
}

static void add_to_summary(const char *outcome)
{
    size_t length = strlen(summary);
    snprintf(summary + length, sizeof summary - length, "%s%s %s", length ? ", " : "",
             options.command->name, outcome);
}

void report_skipped(const char *reason)
{
    report_begin_test();
    report_note("Skipped: %s", reason);
    emit_text("skipped", reason);
    emit_close();
    add_to_summary("skipped");
}

void report_end_test(void)
{
    size_t count = failure_count - failures_before_test;
    if (plan.count > 1) {
        emit_switch("passed", count == 0);
        emit_close();
    }
    add_to_summary(count == 0 ? "passed" : count == is_incomparable ? "not comparable" : "FAILED");
    failures_before_test = failure_count;
    is_incomparable = false;
    fflush(stdout);
}

void report_value(struct column column, double value)
{
    emit_number(column.key, value, column.decimals);
    compare_value(column, value);
    if (column.heading)
        report_note("%s: %.*f", column.heading, column.decimals, value);
}

void emit_table(const struct table *table)
{
    emit_open(table->key, '[', ON_LINES);
    for (size_t row = 0; row < table->rows; row++) {
        emit_open(NULL, '{', IN_ONE_LINE);
        for (size_t i = 0; i < table->width; i++) {
            const struct column *column = &table->columns[i];
            if (column->decimals == MEMBER)
                emit_member(column->key, &job.members[(size_t)cell(table, row, i)]);
            else
                emit_number(column->key, cell(table, row, i), column->decimals);
        }
        emit_close();
    }
    emit_close();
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

void print_table(const struct table *table, size_t max_rows)
{
    if (options.json)
        return;
    printf("\n%s%s\n", table->title, table->rows ? "" : ": none");
    size_t rows = PL_MIN(table->rows, max_rows);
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

void report_table(const struct table *table, size_t max_text_rows)
{
    emit_table(table);
    compare_table(table);
    print_table(table, max_text_rows);
}

static void emit_matrix(struct column column, const double *values)
{
    emit_open(column.key, '[', ON_LINES);
    for (size_t from = 0; from < job.count; from++) {
        emit_open(NULL, '[', IN_ONE_LINE);
        for (size_t to = 0; to < job.count; to++)
            emit_number(NULL, values[from * job.count + to], column.decimals);
        emit_close();
    }
    emit_close();
}

void report_matrix(struct column column, const double *values)
{
    emit_matrix(column, values);
    compare_matrix(column, values);
    if (options.json)
        return;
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

/* Names from the command line and from an earlier run's file pass through here. */
static char *format_printable(const char *prefix, const char *format, va_list arguments)
{
    char text[PATH_MAX + 1024];
    int start = snprintf(text, sizeof text, "%s%s", prefix, *prefix ? ": " : "");
    vsnprintf(text + start, sizeof text - (size_t)start, format, arguments);
    return printable(text);
}

void report_note(const char *format, ...)
{
    if (options.json)
        return;
    for (; *format == '\n'; format++)
        putchar('\n');
    va_list arguments;
    va_start(arguments, format);
    char *text = format_printable("", format, arguments);
    va_end(arguments);
    puts(text);
    free(text);
}

void report_failure(const char *format, ...)
{
    if (failure_count++ - failures_before_test >= MAX_FAILURES)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *test = plan.count > 1 && !tests_have_ended ? options.command->name : "";
    failures[kept_count++] = format_printable(test, format, arguments);
    va_end(arguments);
}

void report_incomparable(const char *reason)
{
    report_failure("not comparable with %s: %s", options.compare, reason);
    is_incomparable = true;
    incomparable_count++;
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
    tests_have_ended = true;
    if (plan.count > 1) {
        emit_close();
        report_note("\nSummary: %s", summary);
    }
    if (options.svg)
        write_file("--svg", options.svg, write_drawings);
    emit_open("failures", '[', ON_LINES);
    for (size_t i = 0; i < kept_count; i++)
        emit_text(NULL, failures[i]);
    emit_close();
    emit_switch("passed", failure_count == 0);
    emit_close();
    if (options.save)
        save_run(write_emitted);
    if ((options.json && !write_emitted(stdout)) || fflush(stdout) != 0 || ferror(stdout))
        report_failure("cannot write the results: %s", strerror(errno));

    for (size_t i = 0; i < kept_count; i++)
        fprintf(stderr, "plenum-fabric: %s\n", failures[i]);
    if (failure_count > kept_count)
        fprintf(stderr, "plenum-fabric: and %zu more failures\n", failure_count - kept_count);
    if (failure_count > incomparable_count)
        return EXIT_FINDING;
    return incomparable_count ? EXIT_INCOMPARABLE : 0;
}
