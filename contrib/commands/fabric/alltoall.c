/* Every member sends to all the others at once: to whom it likes, or by a schedule on the global
 * clock that gives each receiver one sender at a time. */
#include <math.h>

#include "traffic.h"

enum { MESSAGE = ALLTOALL_HANDLERS, RECEIPT };

static const struct pattern {
    enum mode mode;
    const char *key, *title, *activity;
} patterns[] = {
    {CHAOTIC, "chaotic", "Chaotic sending", "Sending chaotically"},
    {SCHEDULED, "scheduled", "Scheduled sending", "Sending in slots"},
};

static struct traffic traffic;
static uint32_t sent, answered;

static void on_message(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t serial,
                       gex_AM_Arg_t time_0, gex_AM_Arg_t time_1)
{
    double sent_at;
    memcpy(&sent_at, (gex_AM_Arg_t[]){time_0, time_1}, sizeof sent_at);
    histogram_add(&traffic.delays, plenum_global_time() - sent_at);
    traffic.received += (double)size;
    check_payload(source_of(token), (uint32_t)serial, data, size);
    gex_AM_ReplyShort0(token, RECEIPT, 0);
}

static void on_receipt(gex_Token_t token)
{
    (void)token;
    answered++;
}

static void send_next(enum mode mode)
{
    GASNET_BLOCKUNTIL(sent - answered < options.depth);
    double now = plenum_global_time();
    uint64_t choice = mode == SCHEDULED ? (uint64_t)(now / options.slot)
                                        : scramble(~((uint64_t)job.rank << 32 | sent));
    gex_Rank_t peer = (job.me + 1 + (gex_Rank_t)(choice % (job.count - 1))) % job.count;
    size_t size = message_size(sent);
    gex_AM_Arg_t time[2];
    memcpy(time, &now, sizeof now);
    gex_AM_RequestMedium3(job.tm, job.members[peer].rank, MESSAGE, payload(sent), size,
                          GEX_EVENT_NOW, 0, (gex_AM_Arg_t)sent, time[0], time[1]);
    sent++;
    traffic.sent += (double)size;
}

static struct traffic *measure(const struct pattern *pattern)
{
    traffic = (struct traffic){0};
    double start = start_together();
    while (job.me != NOT_A_MEMBER && may_send(pattern->activity, start, traffic.sent))
        send_next(pattern->mode);
    GASNET_BLOCKUNTIL(answered == sent);
    traffic.seconds = plenum_global_time() - start;
    traffic.clock_error = plenum_clock_query().error;
    barrier();
    return gather(&traffic, sizeof traffic);
}

static void report(struct traffic *const results[])
{
    static const char *const names[][3] = {{"chaotic", "chaotic, median", "chaotic, 99%"},
                                           {"scheduled", "scheduled, median", "scheduled, 99%"}};
    struct table tables[PL_COUNT(patterns)];
    struct plot plots[] = {{.title = "Rate received in MB/s"},
                           {.title = "Delay in µs", .logarithmic = true}};
    size_t count = 0;

    report_begin_test();
    report_traffic_settings();
    report_value((struct column){"slot_us", NULL, 1, SETTING}, options.slot * 1e6);
    for (size_t i = 0; i < PL_COUNT(patterns); i++) {
        if (!results[i])
            continue;
        struct table *table = &tables[count];
        *table = report_traffic(patterns[i].key, patterns[i].title, results[i]);
        plots[0].series[count] = (struct series){names[i][0], table, RECEIVED};
        plots[1].series[2 * count] = (struct series){names[i][1], table, MEDIAN};
        plots[1].series[2 * count + 1] = (struct series){names[i][2], table, P99};
        count++;
    }
    draw_plots(plots, PL_COUNT(plots));
    while (count > 0)
        free(tables[--count].cells);
}

static void run(void)
{
    gex_AM_Entry_t handlers[] = {HANDLER(MESSAGE, on_message, REQUEST, MEDIUM, 3),
                                 HANDLER(RECEIPT, on_receipt, REPLY, SHORT, 0)};
    register_handlers(handlers, PL_COUNT(handlers));

    struct traffic *results[PL_COUNT(patterns)] = {0};
    for (size_t i = 0; i < PL_COUNT(patterns); i++)
        if (options.modes & patterns[i].mode)
            results[i] = measure(&patterns[i]);
    if (job.rank == 0)
        report(results);
    for (size_t i = 0; i < PL_COUNT(patterns); i++)
        free(results[i]);
}

const struct command alltoall_command = {
    .name = "alltoall",
    .summary = "rates and delays when all ranks send at once, chaotically or in slots",
    .options = "sdmvawLB",
    .seconds = 0.5,
    .size = 8 << 10,
    .depth = 128,
    .max_size = gex_AM_LUBRequestMedium(),
    .min_members = 2,
    .figures = {"chaotic", "scheduled"},
    .run = run,
};
