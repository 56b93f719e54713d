#include "changes.h"

#include <math.h>

#include "emit.h"

/* Text lists every figure of a small job, and of a large one only those that changed most. */
enum { MAX_FULL_LIST = 80, MAX_SHORT_LIST = 20, NAME_SIZE = 700 };

enum verdict { WORSE, BETTER, SAME, NO_VERDICT, VERDICTS };
static const char *const verdict_keys[] = {"worse", "better", "same", NULL};
static const char *const verdict_marks[] = {"  WORSE", "  better", "", "  (not judged)"};

static struct change {
    struct place place;
    const char *key;
    int decimals;
    enum verdict verdict;
    double earlier, now;
    size_t order;
} * changes;
static size_t count, room, missing;
static char incomparable[256];

/* The earlier figure was rounded for JSON, so its last digit is in doubt. */
static enum verdict judge(const struct column *column, double earlier, double now)
{
    if (column->role == UNJUDGED)
        return NO_VERDICT;
    double doubt = pow(10, -emitted_decimals(column->decimals)) / 2;
    if (now > (earlier + doubt) * options.max_slowdown)
        return column->role == LOWER_IS_BETTER ? WORSE : BETTER;
    if (now * options.max_slowdown < earlier - doubt)
        return column->role == LOWER_IS_BETTER ? BETTER : WORSE;
    return SAME;
}

void add_change(const struct place *place, const struct column *column, double earlier, double now)
{
    /* Such as the rate at which a multicast's receiver sends. */
    bool has_no_meaning = column->role != UNJUDGED && earlier == 0 && now == 0;
    if (!isfinite(now) || has_no_meaning)
        return;
    if (!isfinite(earlier)) {
        missing += column->role != UNJUDGED;
        return;
    }
    if (count == room) {
        room = 2 * room + MAX_FULL_LIST;
        changes = resize(changes, room, sizeof *changes);
    }
    changes[count] = (struct change){
        *place, column->key, column->decimals, judge(column, earlier, now), earlier, now, count};
    count++;
}

void mark_incomparable(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*incomparable)
        vsnprintf(incomparable, sizeof incomparable, format, arguments);
    va_end(arguments);
}

static double factor(const struct change *change)
{
    return fmax(change->now, change->earlier) / fmin(change->now, change->earlier);
}

static int worst_first(const void *a, const void *b)
{
    const struct change *first = a, *second = b;
    if (PL_MIN(first->verdict, SAME) != PL_MIN(second->verdict, SAME))
        return first->verdict < second->verdict ? -1 : 1;
    if (first->verdict < SAME && factor(first) != factor(second))
        return factor(first) > factor(second) ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

static int name_figure(const struct change *change, char name[NAME_SIZE])
{
    const struct place *at = &change->place;
    if (at->receiver)
        return snprintf(name, NAME_SIZE, "%s, rank %u on %s to %u on %s", change->key,
                        at->member->rank, at->member->host_name, at->receiver->rank,
                        at->receiver->host_name);
    if (at->member)
        return snprintf(name, NAME_SIZE, "%s %s, rank %u on %s", at->table, change->key,
                        at->member->rank, at->member->host_name);
    if (at->size && strcmp(at->table, "sizes") == 0)
        return snprintf(name, NAME_SIZE, "%s, %.0f bytes", change->key, at->size);
    if (at->size)
        return snprintf(name, NAME_SIZE, "%s %s, %.0f bytes", at->table, change->key, at->size);
    return snprintf(name, NAME_SIZE, "%s%s%s", at->table, *at->table ? " " : "", change->key);
}

static void print_changes(size_t rows)
{
    char name[NAME_SIZE];
    int width = 0;
    for (size_t i = 0; i < rows; i++)
        width = (int)fmax(width, name_figure(&changes[i], name));
    if (rows)
        report_note("  %-*s %11s %11s %8s", width, "figure", "earlier", "now", "change");
    for (size_t i = 0; i < rows; i++) {
        const struct change *change = &changes[i];
        char percent[32] = "-";
        if (change->earlier > 0)
            snprintf(percent, sizeof percent, "%+.0f%%", 100 * (change->now / change->earlier - 1));
        name_figure(change, name);
        report_note("  %-*s %11.*f %11.*f %8s%s", width, name, change->decimals, change->earlier,
                    change->decimals, change->now, percent, verdict_marks[change->verdict]);
    }
    if (rows < count)
        report_note("  and %zu more, which --json lists", count - rows);
}

static void emit_change(const struct change *change)
{
    const struct place *at = &change->place;
    emit_open(NULL, '{', IN_ONE_LINE);
    if (*at->table)
        emit_text("table", at->table);
    emit_text("figure", change->key);
    if (at->member)
        emit_member(at->receiver ? "sender" : "rank", at->member);
    if (at->receiver)
        emit_member("receiver", at->receiver);
    if (at->size)
        emit_number("size", at->size, 0);
    emit_number("earlier", change->earlier, change->decimals);
    emit_number("now", change->now, change->decimals);
    emit_text("verdict", verdict_keys[change->verdict]);
    emit_close();
}

static void report_verdicts(const size_t tally[VERDICTS])
{
    size_t judged = count - tally[NO_VERDICT];
    qsort(changes, count, sizeof *changes, worst_first);
    emit_number("max_slowdown", options.max_slowdown, 2);
    for (enum verdict verdict = 0; verdict < NO_VERDICT; verdict++)
        emit_number(verdict_keys[verdict], (double)tally[verdict], 0);
    emit_number("missing", (double)missing, 0);
    emit_open("changes", '[', ON_LINES);
    for (size_t i = 0; i < count; i++)
        emit_change(&changes[i]);
    emit_close();

    report_note("\nCompared with %s: %zu worse, %zu better and %zu within a factor of %g",
                options.compare, tally[WORSE], tally[BETTER], tally[SAME], options.max_slowdown);
    print_changes(count <= MAX_FULL_LIST ? count
                                         : PL_MIN(tally[WORSE] + tally[BETTER], MAX_SHORT_LIST));
    if (missing)
        report_note("  The earlier run lacks %zu of this one's figures.", missing);
    if (tally[WORSE]) {
        char name[NAME_SIZE];
        name_figure(changes, name);
        report_failure("%zu of %zu figures are worse than in %s, past --max-slowdown %g. The worst "
                       "is %s: %.*f, and earlier %.*f",
                       tally[WORSE], judged, options.compare, options.max_slowdown, name,
                       changes->decimals, changes->now, changes->decimals, changes->earlier);
    }
}

void report_changes(void)
{
    size_t tally[VERDICTS] = {0};
    for (size_t i = 0; i < count; i++)
        tally[changes[i].verdict]++;
    if (tally[NO_VERDICT] == count)
        mark_incomparable("it has none of this run's figures");

    emit_open("comparison", '{', ON_LINES);
    emit_text("file", options.compare);
    emit_switch("comparable", !*incomparable);
    if (*incomparable) {
        emit_text("reason", incomparable);
        report_note("\nNot comparable with %s: %s.", options.compare, incomparable);
        report_incomparable(incomparable);
    } else {
        report_verdicts(tally);
    }
    emit_close();
    count = missing = 0;
    *incomparable = '\0';
}
