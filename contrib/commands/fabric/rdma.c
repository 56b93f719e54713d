/* Puts and gets of every size, from the first member to the last. They go in batches to separate
 * slots, so that each one can be checked after the timing has stopped. */
#include "report.h"

enum { CHECK = RDMA_HANDLERS, CHECKED };
enum { MIN_SIZE = 8, MIN_BATCH = 8, MAX_BATCH = 256, MIN_SAMPLES = 3, MAX_SAMPLES = 1000 };
enum { MAX_SIZES = 32 };

enum { SIZE, PUT_LATENCY, GET_LATENCY, PUT_BANDWIDTH, GET_BANDWIDTH, COLUMNS };
static const struct column columns[COLUMNS] = {
    {"size", "bytes", 0, SETTING},
    {"put_latency_us", "put us", 3, LOWER_IS_BETTER},
    {"get_latency_us", "get us", 3, LOWER_IS_BETTER},
    {"put_bandwidth_mb_s", "put MB/s", 1, HIGHER_IS_BETTER},
    {"get_bandwidth_mb_s", "get MB/s", 1, HIGHER_IS_BETTER},
};

struct sweep {
    size_t rows;
    double cells[MAX_SIZES][COLUMNS];
};

static uint32_t serial;
static bool checked;

static size_t inbox_size(void)
{
    return MIN_BATCH * options.size;
}

static uint32_t batch_length(size_t size)
{
    return (uint32_t)PL_MIN(inbox_size() / size, MAX_BATCH);
}

static void check_batch(gex_Rank_t sender, uint32_t first, size_t size)
{
    for (uint32_t i = 0; i < batch_length(size); i++)
        check_payload(sender, first + i, job.members[job.me].inbox + i * size, size);
}

static void on_check(gex_Token_t token, gex_AM_Arg_t first, gex_AM_Arg_t size)
{
    check_batch(source_of(token), (uint32_t)first, (size_t)size);
    gex_AM_ReplyShort0(token, CHECKED, 0);
}

static void on_checked(gex_Token_t token)
{
    (void)token;
    checked = true;
}

static void transfer(const struct member *peer, size_t column, uint32_t slot, size_t size)
{
    char *here = job.members[job.me].inbox + slot * size, *there = peer->inbox + slot * size;
    const char *ours = payload(serial + slot), *theirs = peer->pool + payload_offset(serial + slot);
    if (column == PUT_LATENCY)
        gex_RMA_PutBlocking(job.tm, peer->rank, there, ours, size, 0);
    else if (column == PUT_BANDWIDTH)
        gex_RMA_PutNBI(job.tm, peer->rank, there, ours, size, GEX_EVENT_DEFER, 0);
    else if (column == GET_LATENCY)
        gex_RMA_GetBlocking(job.tm, here, peer->rank, theirs, size, 0);
    else
        gex_RMA_GetNBI(job.tm, here, peer->rank, theirs, size, 0);
}

/* Returns the seconds for each transfer. */
static double time_batch(const struct member *peer, size_t column, size_t size)
{
    uint32_t length = batch_length(size);
    double start = plenum_wtime();
    for (uint32_t slot = 0; slot < length; slot++)
        transfer(peer, column, slot, size);
    gex_NBI_Wait(GEX_EC_ALL, 0);
    double seconds = plenum_wtime() - start;

    if (column == PUT_LATENCY || column == PUT_BANDWIDTH) {
        checked = false;
        gex_AM_RequestShort2(job.tm, peer->rank, CHECK, 0, (gex_AM_Arg_t)serial,
                             (gex_AM_Arg_t)size);
        GASNET_BLOCKUNTIL(checked);
    } else {
        check_batch(peer->rank, serial, size);
    }
    serial += length;
    return seconds / length;
}

static double measure(const struct member *peer, size_t column, size_t size)
{
    double samples[MAX_SAMPLES], end = plenum_wtime() + options.seconds;
    size_t count = 0;
    while (count < MIN_SAMPLES || (count < MAX_SAMPLES && plenum_wtime() < end))
        samples[count++] = time_batch(peer, column, size);
    double seconds = median(samples, count);
    return column >= PUT_BANDWIDTH ? (double)size / seconds / 1e6 : seconds * 1e6;
}

static void report(struct sweep *sweep)
{
    const struct member *from = &job.members[0], *to = &job.members[job.count - 1];
    char title[640];
    snprintf(title, sizeof title, "From rank %u on %s to rank %u on %s", from->rank,
             from->host_name, to->rank, to->host_name);
    struct table table = {"sizes", title, columns, COLUMNS, sweep->rows, &sweep->cells[0][0]};
    report_begin_test();
    report_table(&table, SIZE_MAX);

    const double *smallest = sweep->cells[0], *largest = sweep->cells[sweep->rows - 1];
    check_latency(smallest[PUT_LATENCY], "its smallest put", from);
    check_latency(smallest[GET_LATENCY], "its smallest get", from);
    check_bandwidth(largest[PUT_BANDWIDTH], "its largest put", from);
    check_bandwidth(largest[GET_BANDWIDTH], "its largest get", from);
    const struct plot plots[] = {
        {"Latency in µs", true, {{"put", &table, PUT_LATENCY}, {"get", &table, GET_LATENCY}}},
        {"Bandwidth in MB/s",
         false,
         {{"put", &table, PUT_BANDWIDTH}, {"get", &table, GET_BANDWIDTH}}},
    };
    draw_plots(plots, PL_COUNT(plots));
}

static void run(void)
{
    gex_AM_Entry_t handlers[] = {HANDLER(CHECK, on_check, REQUEST, SHORT, 2),
                                 HANDLER(CHECKED, on_checked, REPLY, SHORT, 0)};
    register_handlers(handlers, PL_COUNT(handlers));

    size_t sizes[MAX_SIZES];
    struct sweep sweep = {0};
    for (size_t size = MIN_SIZE; size < options.size; size *= 2)
        sizes[sweep.rows++] = size;
    sizes[sweep.rows++] = options.size;

    for (size_t row = 0; row < sweep.rows; row++) {
        show_progress("Sweeping the sizes", (double)row / (double)sweep.rows);
        sweep.cells[row][SIZE] = (double)sizes[row];
        for (size_t column = PUT_LATENCY; job.me == 0 && column < COLUMNS; column++)
            sweep.cells[row][column] = measure(&job.members[job.count - 1], column, sizes[row]);
        barrier();
    }
    struct sweep *sweeps = gather(&sweep, sizeof sweep);
    if (sweeps)
        report(&sweeps[0]);
    free(sweeps);
}

const struct command rdma_command = {
    .name = "rdma",
    .summary = "put and get over a sweep of sizes, from the first rank to the last",
    .options = "sLB",
    .seconds = 0.02,
    .size = 1 << 20,
    .max_size = 64 << 20,
    .min_members = 2,
    .figures = {"sizes"},
    .inbox_size = inbox_size,
    .run = run,
};
