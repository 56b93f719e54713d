/* Synchronises the global clock, and then checks it with round trips of its own from rank 0. */
#include <math.h>

#include "report.h"

enum { QUESTION = TIMESYNC_HANDLERS, ANSWER };
enum { TRIPS = 64 };

enum { WHO, OFFSET, DRIFT, DRIFT_ERROR, BOUND, RESIDUAL, ROUND_TRIP };
static const struct column columns[] = {
    {"rank", "rank", MEMBER, UNCOMPARED},
    {"offset_s", "offset s", 9, UNCOMPARED},
    {"drift_ppm", "drift ppm", 2, UNCOMPARED},
    {"drift_error_ppm", "+/-", 2, UNCOMPARED},
    {"bound_us", "bound us", 3, UNJUDGED},
    {"residual_us", "residual us", 3, UNCOMPARED},
    {"round_trip_us", "round trip us", 3, LOWER_IS_BETTER},
};

static double answer;

static void on_question(gex_Token_t token)
{
    double now = plenum_global_time();
    gex_AM_ReplyMedium0(token, ANSWER, &now, sizeof now, GEX_EVENT_NOW, 0);
}

static void on_answer(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)size;
    memcpy(&answer, data, sizeof answer);
}

struct check {
    double residual, round_trip;
};

/* How far a rank's reading is from the middle of the quickest trip. */
static struct check check_clock(gex_Rank_t rank)
{
    struct check best = {0, rank == job.rank ? 0 : INFINITY};
    for (int trip = 0; rank != job.rank && trip < TRIPS; trip++) {
        answer = NAN;
        double start = plenum_global_time();
        gex_AM_RequestShort0(job.tm, rank, QUESTION, 0);
        GASNET_BLOCKUNTIL(!isnan(answer));
        double round_trip = plenum_global_time() - start;
        if (round_trip < best.round_trip)
            best = (struct check){answer - start - round_trip / 2, round_trip};
    }
    return best;
}

static void check_and_report(const plenum_clock_info_t *clocks)
{
    struct table table = TABLE("clocks", "Each clock against rank 0's", columns);
    for (gex_Rank_t i = 0; i < job.count; i++) {
        show_progress("Checking the clocks", (double)i / job.count);
        const struct member *member = &job.members[i];
        struct check check = check_clock(member->rank);
        add_row(&table,
                (double[]){i, clocks[i].offset, clocks[i].drift * 1e6, clocks[i].drift_error * 1e6,
                           clocks[i].error * 1e6, check.residual * 1e6, check.round_trip * 1e6});
        if (options.max_error && fabs(check.residual) * 1e6 > options.max_error)
            report_failure("rank %u on %s: its residual error is %.3f us, past --max-error %g",
                           member->rank, member->host_name, check.residual * 1e6,
                           options.max_error);
    }
    report_begin_test();
    report_table(&table, SIZE_MAX);
    const struct plot plots[] = {
        {"Error in µs", false, {{"bound", &table, BOUND}, {"residual", &table, RESIDUAL}}},
        {"Drift in ppm", false, {{"drift", &table, DRIFT}}},
    };
    draw_plots(plots, PL_COUNT(plots));
    free(table.cells);
}

static void run(void)
{
    gex_AM_Entry_t handlers[] = {HANDLER(QUESTION, on_question, REQUEST, SHORT, 0),
                                 HANDLER(ANSWER, on_answer, REPLY, MEDIUM, 0)};
    register_handlers(handlers, PL_COUNT(handlers));

    show_progress("Synchronising the clocks", 0);
    plenum_clock_sync(options.seconds);
    plenum_clock_info_t mine = plenum_clock_query();
    plenum_clock_info_t *clocks = gather(&mine, sizeof mine);
    if (clocks)
        check_and_report(clocks);
    free(clocks);
    barrier();
}

const struct command timesync_command = {
    .name = "timesync",
    .summary = "each rank's clock: offset, drift and the error that is left",
    .options = "E",
    .seconds = 1,
    .min_members = 1,
    .figures = {"clocks"},
    .run = run,
};
