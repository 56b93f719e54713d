/* What the members' links sent again during a test. */
#include <math.h>

#include "am/link.h"
#include "report.h"

enum { MAX_TEXT_ROWS = 8 };

enum { WHO, COUNT };
static const struct column rank_columns[] = {{"rank", "rank", MEMBER, UNCOMPARED},
                                             {"count", "sent again", 0, UNCOMPARED}};
static const struct column host_columns[] = {{"rank", "read by rank", MEMBER, UNCOMPARED},
                                             {"count", "sent again", 0, UNCOMPARED}};

static struct pl_link_info at_start;

void start_counting_retransmissions(void)
{
    pli_query_link(&at_start);
    barrier();
}

static struct pl_link_info since_start(void)
{
    struct pl_link_info link;
    pli_query_link(&link);
    /* A host's counter may wrap, be reset, or become unreadable. */
    if (link.counted != at_start.counted || link.retransmissions < at_start.retransmissions)
        link.counted = PL_UNCOUNTED;
    link.retransmissions -= at_start.retransmissions;
    return link;
}

static int most_first(const void *a, const void *b)
{
    const double *first = a, *second = b;
    if (first[COUNT] != second[COUNT])
        return first[COUNT] < second[COUNT] ? 1 : -1;
    return first[WHO] < second[WHO] ? -1 : 1;
}

/* Text leaves out those that sent nothing again. */
static void report_senders(struct table *table)
{
    if (table->rows)
        qsort(table->cells, table->rows, table->width * sizeof(double), most_first);
    emit_table(table);
    while (table->rows && cell(table, table->rows - 1, COUNT) == 0)
        table->rows--;
    if (table->rows)
        print_table(table, MAX_TEXT_ROWS);
    free(table->cells);
}

static void report(const struct pl_link_info *links)
{
    struct table by_rank =
        TABLE("retransmissions_by_rank", "Retransmissions by rank", rank_columns);
    struct table by_host = TABLE("retransmissions_by_host",
                                 "Retransmissions by host, other programs' too", host_columns);
    bool *host_is_counted = allocate(job.size, sizeof *host_is_counted);
    gex_Rank_t uncounted = 0;
    double total = 0;
    for (gex_Rank_t i = 0; i < job.count; i++) {
        bool host_wide = links[i].counted == PL_COUNTED_BY_HOST;
        uncounted += links[i].counted == PL_UNCOUNTED;
        if (links[i].counted == PL_UNCOUNTED || (host_wide && host_is_counted[job.members[i].host]))
            continue;
        host_is_counted[job.members[i].host] |= host_wide;
        total += (double)links[i].retransmissions;
        add_row(host_wide ? &by_host : &by_rank, (double[]){i, (double)links[i].retransmissions});
    }
    free(host_is_counted);

    report_value((struct column){"retransmissions", NULL, 0, UNJUDGED},
                 uncounted < job.count ? total : NAN);
    report_value((struct column){"retransmissions_uncounted_ranks", NULL, 0, UNCOMPARED},
                 uncounted);
    if (uncounted == job.count)
        report_note("Retransmissions: not counted");
    else if (uncounted)
        report_note("Retransmissions: %.0f, but not counted on %u of %u ranks", total, uncounted,
                    job.count);
    else
        report_note("Retransmissions: %.0f", total);
    report_senders(&by_rank);
    report_senders(&by_host);
}

void report_retransmissions(void)
{
    barrier();
    struct pl_link_info mine = since_start(), *links = gather(&mine, sizeof mine);
    if (links)
        report(links);
    free(links);
}
