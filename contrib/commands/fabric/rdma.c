/* Puts and gets of every size, from the first member to the last. */
#include "sweep.h"

static void report(struct sweep *sweep)
{
    const struct member *from = &job.members[0], *to = &job.members[job.count - 1];
    char title[640];
    snprintf(title, sizeof title, "From rank %u on %s to rank %u on %s", from->rank,
             from->host_name, to->rank, to->host_name);
    report_begin_test();
    struct table table = report_sweep("sizes", title, "", sweep);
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
    const struct member *first = &job.members[0], *last = &job.members[job.count - 1];
    struct course course = {.peer = last,
                            .put = {job.tm, first->pool, last->inbox},
                            .get = {job.tm, last->pool, first->inbox}};
    struct sweep sweep;
    run_sweep(&course, &sweep, 0, 1);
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
    .inbox_size = sweep_inbox_size,
    .run = run,
};
