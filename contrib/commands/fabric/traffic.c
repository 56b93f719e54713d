#include "traffic.h"

#include <math.h>

#define DRIFT_SECONDS 0.25

static const struct column columns[] = {
    [WHO] = {"rank", "rank", MEMBER, UNCOMPARED},
    [SENT] = {"sent_mb_s", "sent MB/s", 1, HIGHER_IS_BETTER},
    [RECEIVED] = {"received_mb_s", "received MB/s", 1, HIGHER_IS_BETTER},
    [MEDIAN] = {"delay_p50_us", "delay us: 50%", 2, LOWER_IS_BETTER},
    [P90] = {"delay_p90_us", "90%", 2, UNCOMPARED},
    [P99] = {"delay_p99_us", "99%", 2, UNJUDGED},
    [LARGEST] = {"delay_max_us", "largest", 2, UNCOMPARED},
};

double start_together(void)
{
    show_progress("Synchronising the clocks", 0);
    plenum_clock_sync(fmin(options.seconds, DRIFT_SECONDS));
    barrier();
    return plenum_global_time();
}

bool may_send(const char *activity, double start, double bytes_sent)
{
    static double shown_at;
    if (bytes_sent == 0)
        return true; /* so that every rank has a result, however late it woke */
    double due = options.rate ? start + bytes_sent / options.rate / 1e6 : start, now;
    do {
        gasnet_AMPoll();
        now = plenum_global_time();
        if (now > shown_at + 0.2) {
            show_progress(activity, fmin((now - start) / options.seconds, 1));
            shown_at = now;
        }
    } while (now < due && now < start + options.seconds);
    return now < start + options.seconds;
}

/* Normal, by the Box-Muller transform, and cut to what a message can hold. */
size_t message_size(uint32_t serial)
{
    if (!options.deviation)
        return options.size;
    uint64_t bits = scramble((uint64_t)job.rank << 32 | serial);
    double radius = sqrt(-2 * log(((double)(bits >> 32) + 1) / 0x1p32));
    double normal = radius * cos(2 * M_PI * (uint32_t)bits / 0x1p32);
    double size = round((double)options.size + normal * (double)options.deviation);
    return (size_t)fmax(1, fmin(size, (double)options.command->max_size));
}

void report_traffic_settings(void)
{
    report_value((struct column){"size", "Bytes in a message", 0, SETTING}, (double)options.size);
    report_value((struct column){"depth", "Queue depth", 0, SETTING}, (double)options.depth);
    report_value((struct column){"deviation", NULL, 0, SETTING}, (double)options.deviation);
    report_value((struct column){"rate_mb_s", NULL, 6, SETTING}, options.rate);
}

static void add_traffic(struct table *table, double who, const struct traffic *traffic)
{
    const struct histogram *delays = &traffic->delays;
    double row[] = {who,
                    traffic->sent / traffic->seconds / 1e6,
                    traffic->received / traffic->seconds / 1e6,
                    percentile(delays, 50) * 1e6,
                    percentile(delays, 90) * 1e6,
                    percentile(delays, 99) * 1e6,
                    delays->count ? delays->largest * 1e6 : NAN};
    add_row(table, row);
}

struct table report_traffic(const char *key, const char *title, const struct traffic *members)
{
    struct table table = TABLE(key, title, columns);
    struct traffic total = {0};
    for (gex_Rank_t i = 0; i < job.count; i++) {
        add_traffic(&table, i, &members[i]);
        total.sent += members[i].sent;
        total.received += members[i].received;
        total.seconds = fmax(total.seconds, members[i].seconds);
        total.clock_error = fmax(total.clock_error, members[i].clock_error);
        histogram_merge(&total.delays, &members[i].delays);
        check_latency(cell(&table, i, P99), "the 99th percentile of its delays", &job.members[i]);
        if (members[i].sent)
            check_bandwidth(cell(&table, i, SENT), "its sending rate", &job.members[i]);
    }
    report_table(&table, SIZE_MAX);

    char name[64];
    struct column total_columns[PL_COUNT(columns)];
    memcpy(total_columns, columns, sizeof columns);
    total_columns[WHO] = (struct column){"messages", "messages", 0, UNCOMPARED};
    snprintf(name, sizeof name, "%s_total", key);
    struct table sum = TABLE(name, "In total", total_columns);
    add_traffic(&sum, (double)total.delays.count, &total);
    report_table(&sum, SIZE_MAX);
    free(sum.cells);

    /* Each end of a delay is read from one clock. */
    snprintf(name, sizeof name, "%s_delay_error_us", key);
    report_value(
        (struct column){name, "The clocks' part in a delay is at most, in us", 2, UNCOMPARED},
        2e6 * total.clock_error);
    return table;
}
