/* The first member multicasts to a section of all the others. A reduction counts each message's
 * receivers, and serves as its receipt. */
#include "traffic.h"

enum { ON_MESSAGE };

/* The payload follows. */
struct label {
    double sent_at;
    uint32_t serial, size;
};

static struct traffic traffic;
static uint32_t sent, answered, received;
static uint64_t miscounted;

static void on_message(plenum_section_t section, uint32_t element, const void *data, size_t size,
                       void *unused)
{
    (void)unused;
    const struct label *label = data;
    size -= sizeof *label;
    histogram_add(&traffic.delays, plenum_global_time() - label->sent_at);
    traffic.received += (double)size;
    check_payload(job.members[0].rank, received, label + 1, size);
    uint32_t as_labelled = label->serial == received++ && label->size == size;
    plenum_section_contribute(section, element, &as_labelled, GEX_DT_U32, sizeof as_labelled, 1,
                              GEX_OP_ADD, NULL, NULL);
}

static void on_receipts(plenum_section_t section, uint64_t number, const void *data, size_t size,
                        void *unused)
{
    (void)section, (void)number, (void)size, (void)unused;
    miscounted += *(const uint32_t *)data != job.count - 1;
    answered++;
}

static plenum_section_t create_section(void)
{
    plenum_member_t *members = allocate(job.count - 1, sizeof *members);
    for (gex_Rank_t i = 1; i < job.count; i++)
        members[i - 1].rank = job.members[i].rank;
    plenum_section_t section =
        plenum_section_create(job.tm, members, job.count - 1, on_receipts, NULL);
    free(members);
    return section;
}

static void send_all(double start)
{
    plenum_section_t section = create_section();
    struct label *label = allocate(1, sizeof *label + largest_payload());
    while (may_send("Multicasting", start, traffic.sent)) {
        GASNET_BLOCKUNTIL(sent - answered < options.depth);
        size_t size = message_size(sent);
        memcpy(label + 1, payload(sent), size);
        *label = (struct label){plenum_global_time(), sent++, (uint32_t)size};
        plenum_section_multicast(section, ON_MESSAGE, label, sizeof *label + size);
        traffic.sent += (double)size;
    }
    gex_Event_Wait(plenum_section_destroy(section));
    traffic.seconds = plenum_global_time() - start;
    free(label);
}

static void report(struct traffic *members)
{
    for (gex_Rank_t i = 1; i < job.count; i++)
        members[i].seconds = members[0].seconds;
    report_begin_test();
    report_traffic_settings();
    struct table table = report_traffic("members", "From the first rank to the others", members);
    const struct plot plots[] = {
        {"Rate in MB/s", false, {{"sent", &table, SENT}, {"received", &table, RECEIVED}}},
        {"Delay in µs", true, {{"median", &table, MEDIAN}, {"99%", &table, P99}}},
    };
    draw_plots(plots, PL_COUNT(plots));
    free(table.cells);
}

static void run(void)
{
    plenum_section_register(ON_MESSAGE, on_message, NULL);
    double start = start_together();
    if (job.me == 0)
        send_all(start);
    barrier();
    traffic.clock_error = plenum_clock_query().error;
    struct traffic *members = gather(&traffic, sizeof traffic);
    uint64_t *faults = gather(&miscounted, sizeof miscounted);
    if (members)
        report(members);
    if (faults && faults[0])
        report_failure("%" PRIu64 " multicasts reached a rank out of order or with a wrong size",
                       faults[0]);
    free(faults);
    free(members);
}

const struct command multicast_command = {
    .name = "multicast",
    .summary = "rate and delays through a section, from the first rank to the others",
    .options = "sdvaLB",
    .seconds = 0.5,
    .size = 64 << 10,
    .depth = 16,
    .max_size = 4 << 20,
    .min_members = 2,
    .figures = {"members"},
    .run = run,
};
