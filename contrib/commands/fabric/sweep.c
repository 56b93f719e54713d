/* Transfers go in batches to separate slots, so that each one can be checked after the timing has
 * stopped. */
#include "sweep.h"

enum { CHECK = SWEEP_HANDLERS, CHECKED };
enum { MIN_SIZE = 8, MIN_BATCH = 8, MAX_BATCH = 256, MIN_SAMPLES = 3, MAX_SAMPLES = 1000 };

static const struct column columns[SWEEP_COLUMNS] = {
    {"size", "bytes", 0, SETTING},
    {"put_latency_us", "put us", 3, LOWER_IS_BETTER},
    {"get_latency_us", "get us", 3, LOWER_IS_BETTER},
    {"put_bandwidth_mb_s", "put MB/s", 1, HIGHER_IS_BETTER},
    {"get_bandwidth_mb_s", "get MB/s", 1, HIGHER_IS_BETTER},
};

static uint32_t serial;
static bool checked;

/* The peer checks outside the handler, where it may get from its GPU. */
static struct request {
    bool has_come, is_last;
    uint32_t first;
} request;

size_t sweep_inbox_size(void)
{
    return MIN_BATCH * options.size;
}

static uint32_t batch_length(size_t size)
{
    return (uint32_t)PL_MIN(sweep_inbox_size() / size, MAX_BATCH);
}

static void check_batch(const struct course *course, gex_Rank_t sender, uint32_t first, size_t size)
{
    if (course->fetch_inbox)
        course->fetch_inbox(batch_length(size) * size);
    for (uint32_t i = 0; i < batch_length(size); i++)
        check_payload(sender, first + i, job.members[job.me].inbox + i * size, size);
}

static void on_check(gex_Token_t token, gex_AM_Arg_t first, gex_AM_Arg_t is_last)
{
    (void)token;
    request = (struct request){true, is_last, (uint32_t)first};
}

static void on_checked(gex_Token_t token)
{
    (void)token;
    checked = true;
}

static void check_puts(const struct course *course, size_t size)
{
    for (;;) {
        GASNET_BLOCKUNTIL(request.has_come);
        request.has_come = false;
        if (request.is_last)
            return;
        check_batch(course, job.members[0].rank, request.first, size);
        gex_AM_RequestShort0(job.tm, job.members[0].rank, CHECKED, 0);
    }
}

static bool is_put(size_t column)
{
    return column == PUT_LATENCY || column == PUT_BANDWIDTH;
}

static void transfer(const struct course *course, size_t column, uint32_t slot, size_t size)
{
    const struct way *way = is_put(column) ? &course->put : &course->get;
    const char *from = way->pool + payload_offset(serial + slot);
    char *to = way->inbox + slot * size;
    gex_Rank_t peer = course->peer->rank;
    if (column == PUT_LATENCY)
        gex_RMA_PutBlocking(way->tm, peer, to, from, size, 0);
    else if (column == PUT_BANDWIDTH)
        gex_RMA_PutNBI(way->tm, peer, to, from, size, GEX_EVENT_DEFER, 0);
    else if (column == GET_LATENCY)
        gex_RMA_GetBlocking(way->tm, to, peer, from, size, 0);
    else
        gex_RMA_GetNBI(way->tm, to, peer, from, size, 0);
}

/* Returns the seconds for each transfer. */
static double time_batch(const struct course *course, size_t column, size_t size)
{
    uint32_t length = batch_length(size);
    double start = plenum_wtime();
    for (uint32_t slot = 0; slot < length; slot++)
        transfer(course, column, slot, size);
    gex_NBI_Wait(GEX_EC_ALL, 0);
    double seconds = plenum_wtime() - start;

    if (is_put(column) && course->peer->rank != job.rank) {
        checked = false;
        gex_AM_RequestShort2(job.tm, course->peer->rank, CHECK, 0, (gex_AM_Arg_t)serial, false);
        GASNET_BLOCKUNTIL(checked);
    } else {
        check_batch(course, course->peer->rank, serial, size);
    }
    serial += length;
    return seconds / length;
}

static double measure(const struct course *course, size_t column, size_t size)
{
    double samples[MAX_SAMPLES], end = plenum_wtime() + options.seconds;
    size_t count = 0;
    while (count < MIN_SAMPLES || (count < MAX_SAMPLES && plenum_wtime() < end))
        samples[count++] = time_batch(course, column, size);
    double seconds = median(samples, count);
    return column >= PUT_BANDWIDTH ? (double)size / seconds / 1e6 : seconds * 1e6;
}

static void measure_row(const struct course *course, double *row, size_t size)
{
    for (size_t column = PUT_LATENCY; column < SWEEP_COLUMNS; column++)
        row[column] = measure(course, column, size);
    if (course->peer->rank != job.rank)
        gex_AM_RequestShort2(job.tm, course->peer->rank, CHECK, 0, 0, true);
}

void run_sweep(const struct course *course, struct sweep *sweep, size_t part, size_t parts)
{
    gex_AM_Entry_t handlers[] = {HANDLER(CHECK, on_check, REQUEST, SHORT, 2),
                                 HANDLER(CHECKED, on_checked, REQUEST, SHORT, 0)};
    if (part == 0)
        register_handlers(handlers, PL_COUNT(handlers));

    *sweep = (struct sweep){0};
    for (size_t size = MIN_SIZE; size < options.size; size *= 2)
        sweep->cells[sweep->rows++][SIZE] = (double)size;
    sweep->cells[sweep->rows++][SIZE] = (double)options.size;

    for (size_t row = 0; row < sweep->rows; row++) {
        size_t size = (size_t)sweep->cells[row][SIZE];
        show_progress("Sweeping the sizes",
                      (double)(part * sweep->rows + row) / (double)(parts * sweep->rows));
        if (job.me == 0)
            measure_row(course, sweep->cells[row], size);
        else if (job.rank == course->peer->rank)
            check_puts(course, size);
        barrier();
    }
}

struct table report_sweep(const char *key, const char *title, const char *where,
                          struct sweep *sweep)
{
    struct table table = {key, title, columns, SWEEP_COLUMNS, sweep->rows, &sweep->cells[0][0]};
    report_table(&table, SIZE_MAX);
    for (size_t column = PUT_LATENCY; column < SWEEP_COLUMNS; column++) {
        bool is_latency = column < PUT_BANDWIDTH;
        char what[96];
        snprintf(what, sizeof what, "its %s %s%s%s", is_latency ? "smallest" : "largest",
                 is_put(column) ? "put" : "get", *where ? " " : "", where);
        if (is_latency)
            check_latency(cell(&table, 0, column), what, &job.members[0]);
        else
            check_bandwidth(cell(&table, table.rows - 1, column), what, &job.members[0]);
    }
    return table;
}
