#include "compare.h"

/* Rank 0 names the fault, which the others need not know. */
static void refuse_if(const char *message)
{
    bool refused = message;
    broadcast(&refused, sizeof refused);
    if (!refused)
        return;
    if (job.rank == 0 && message) {
        char *clean = printable(message);
        fprintf(stderr, "plenum-fabric: %s\n", clean);
        free(clean);
    }
    barrier();
    gasnet_exit(EXIT_USAGE);
}

bool can_run(const struct command *command)
{
    return job.count >= command->min_members;
}

static const char *why_it_cannot_run(void)
{
    if (can_run(options.command))
        return NULL;
    return fault("%s needs at least %u ranks, and has %u. %s", options.command->name,
                 options.command->min_members, job.count,
                 options.ranks ? "Give more in --ranks." : "Start it with plenum-run -n 4, say.");
}

static const char *prepare(int argc, char **argv, bool *chosen)
{
    const char *message = parse_options(argc, argv);
    if (message || (message = parse_ranks(options.ranks, job.size, chosen)))
        return message;
    for (gex_Rank_t rank = 0; rank < job.size; rank++)
        job.count += chosen[rank];
    if (plan.count == 1 && (message = why_it_cannot_run()))
        return message;
    if (job.rank != 0)
        return NULL;
    return (message = load_earlier_run()) ? message : check_files();
}

static void run_test(void)
{
    if (!can_run(options.command)) {
        if (job.rank == 0)
            report_skipped(why_it_cannot_run());
        return;
    }
    if (job.rank == 0)
        begin_comparison();
    start_counting_retransmissions();
    options.command->run();
    report_corruption();
    report_retransmissions();
    if (job.rank == 0) {
        report_comparison();
        report_end_test();
    }
}

int main(int argc, char **argv)
{
    if (asks_for_help(argc, argv))
        return 0;

    gex_Client_t client;
    if (gex_Client_Init(&client, &job.ep, &job.tm, "PLENUM_FABRIC", &argc, &argv, 0) != GASNET_OK)
        return EXIT_FAILURE;
    job.rank = gex_TM_QueryRank(job.tm);
    job.size = gex_TM_QuerySize(job.tm);

    bool *chosen = allocate(job.size, sizeof *chosen);
    refuse_if(prepare(argc, argv, chosen));
    meet_members(chosen);
    free(chosen);
    for (size_t i = 0; i < plan.count; i++) {
        options = plan.tests[i];
        if (options.command->prepare)
            refuse_if(options.command->prepare());
    }
    gather_links();
    if (job.rank == 0) {
        report_begin();
        report_links();
        compare_members();
    }
    for (size_t i = 0; i < plan.count; i++) {
        options = plan.tests[i];
        run_test();
    }

    int status = job.rank == 0 ? report_end() : 0;
    broadcast(&status, sizeof status);
    barrier();
    gasnet_exit(status);
}
