/* Finds each result's counterpart in the earlier run, or why there is none. */
#include "compare.h"

#include <math.h>

#include "changes.h"
#include "earlier.h"
#include "emit.h"

enum { MAX_TEXT_MEMBERS = 8 };

static double number(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const json_t *of_member(const char *key, size_t index)
{
    return json_array_get(json_object_get(earlier_run, key), index);
}

static const char *earlier_host(size_t index)
{
    return json_string_value(of_member("hosts", index));
}

static bool has_same_ranks(void)
{
    for (gex_Rank_t i = 0; i < job.count; i++)
        if (number(of_member("ranks", i)) != job.members[i].rank)
            return false;
    return !of_member("ranks", job.count);
}

/* The hosts may be others, as a batch system hands them out, but must hold the same ranks. */
static void check_placement(void)
{
    for (gex_Rank_t i = 0; i < job.count; i++) {
        bool shares = false;
        for (gex_Rank_t other = 0; other < i && !shares; other++) {
            shares = strcmp(job.members[i].host_name, job.members[other].host_name) == 0;
            if (shares != (strcmp(earlier_host(i), earlier_host(other)) == 0)) {
                mark_incomparable("ranks %u and %u were on %s, and now are on %s",
                                  job.members[other].rank, job.members[i].rank,
                                  shares ? "two hosts" : "one host", shares ? "one" : "two");
                return;
            }
        }
    }
}

void begin_comparison(void)
{
    if (!earlier_results(options.command))
        return;
    const char *conduit = json_string_value(json_object_get(earlier_run, "conduit"));
    size_t count = json_array_size(json_object_get(earlier_run, "ranks"));
    if (strcmp(conduit, conduit_name) != 0)
        mark_incomparable("its conduit was %s, and now is %s", conduit, conduit_name);
    else if (count != job.count)
        mark_incomparable("it had %zu ranks, and this run has %u", count, job.count);
    else if (!has_same_ranks())
        mark_incomparable("it had other --ranks");
    else
        check_placement();
}

static void describe(char *text, size_t size, const char *host, const char *link, unsigned mtu)
{
    int length = snprintf(text, size, "on %.256s%s%.512s", host, *link ? " with " : "", link);
    if (mtu)
        snprintf(text + length, size - (size_t)length, ", MTU %u", mtu);
}

void compare_members(void)
{
    if (!earlier_run || !has_same_ranks())
        return;
    size_t changed = 0;
    emit_open("changed_members", '[', ON_LINES);
    for (gex_Rank_t i = 0; i < job.count; i++) {
        const struct member *member = &job.members[i];
        const json_t *link = of_member("links", i); /* the first release wrote none */
        const char *name = json_string_value(json_object_get(link, "name"));
        double mtu = json_number_value(json_object_get(link, "mtu"));
        char was[1024], is[1024];
        describe(was, sizeof was, earlier_host(i), name ? name : "",
                 (unsigned)fmin(fmax(mtu, 0), UINT_MAX));
        describe(is, sizeof is, member->host_name, link ? member->link_name : "",
                 link ? member->mtu : 0);
        if (strcmp(was, is) == 0)
            continue;
        emit_open(NULL, '{', IN_ONE_LINE);
        emit_number("rank", member->rank, 0);
        emit_text("earlier", was);
        emit_text("now", is);
        emit_close();
        if (++changed <= MAX_TEXT_MEMBERS)
            report_note("Changed: rank %u was %s, and now is %s", member->rank, was, is);
    }
    emit_close();
    if (changed > MAX_TEXT_MEMBERS)
        report_note("and %zu more ranks have changed, which --json lists",
                    changed - MAX_TEXT_MEMBERS);
}

static const json_t *counterpart(const char *key)
{
    return json_object_get(earlier_results(options.command), key);
}

/* The first release did not write every setting. One that is missing is taken to be the same. */
static void compare_figure(const struct place *place, const struct column *column,
                           const json_t *earlier, double now)
{
    double was = number(earlier);
    if (column->role == SETTING &&
        fabs(was - now) > pow(10, -emitted_decimals(column->decimals)) / 2)
        mark_incomparable("its %s was %.10g, and now is %.10g", column->key, was, now);
    else if (column->role != SETTING && column->role != UNCOMPARED)
        add_change(place, column, was, now);
}

void compare_value(struct column column, double value)
{
    if (earlier_results(options.command))
        compare_figure(&(struct place){.size = 0}, &column, counterpart(column.key), value);
}

/* Rows are found by their rank or size, since jq may have sorted or thinned them. */
static const json_t *find_row(const json_t *rows, size_t likely, const char *key, double value)
{
    size_t count = json_array_size(rows);
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, (likely + i) % count);
        if (number(json_object_get(row, key)) == value)
            return row;
    }
    return NULL;
}

static void check_largest_size(const struct table *table, const json_t *rows)
{
    const json_t *largest = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *size = json_object_get(json_array_get(rows, i), table->columns[0].key);
        if (!largest || number(size) > number(largest))
            largest = size;
    }
    compare_figure(NULL, &table->columns[0], largest, cell(table, table->rows - 1, 0));
}

void compare_table(const struct table *table)
{
    if (!earlier_results(options.command))
        return;
    const json_t *rows = counterpart(table->key);
    const struct column *first = &table->columns[0];
    if (first->role == SETTING)
        check_largest_size(table, rows);
    for (size_t row = 0; row < table->rows; row++) {
        struct place place = {.size = 0};
        const json_t *earlier = json_array_get(rows, row);
        snprintf(place.table, sizeof place.table, "%s", table->key);
        if (first->decimals == MEMBER) {
            place.member = &job.members[(size_t)cell(table, row, 0)];
            earlier = find_row(rows, row, first->key, place.member->rank);
        } else if (first->role == SETTING) {
            place.size = cell(table, row, 0);
            earlier = find_row(rows, row, first->key, place.size);
        }
        for (size_t i = 1; i < table->width; i++)
            compare_figure(&place, &table->columns[i],
                           json_object_get(earlier, table->columns[i].key), cell(table, row, i));
    }
}

void compare_matrix(struct column column, const double *values)
{
    if (!earlier_results(options.command))
        return;
    const json_t *rows = counterpart(column.key);
    for (size_t from = 0; from < job.count; from++) {
        for (size_t to = 0; to < job.count; to++) {
            struct place place = {.member = &job.members[from], .receiver = &job.members[to]};
            if (from != to)
                compare_figure(&place, &column, json_array_get(json_array_get(rows, from), to),
                               values[from * job.count + to]);
        }
    }
}

void report_comparison(void)
{
    if (earlier_results(options.command)) {
        report_changes();
    } else if (earlier_run) {
        report_value((struct column){"comparison", NULL, 0, UNCOMPARED}, NAN);
        report_note("\nNot compared: %s has no results of %s.", options.compare,
                    options.command->name);
    }
}
