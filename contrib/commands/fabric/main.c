#include <fcntl.h>

#include "report.h"

/* Before the test rather than after it, and without emptying what is there. */
static int check_svg_file(void)
{
    int error = 0;
    if (job.rank == 0 && options.svg) {
        int fd = open(options.svg, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0)
            unlink(options.svg);
        else if (errno == EEXIST)
            fd = open(options.svg, O_WRONLY | O_CLOEXEC);
        error = fd < 0 ? errno : close(fd);
    }
    broadcast(&error, sizeof error);
    return error;
}

/* Every rank finds the same fault, and one names it. */
static _Noreturn PL_PRINTF(1, 2) void refuse(const char *format, ...)
{
    if (job.rank == 0) {
        va_list arguments;
        va_start(arguments, format);
        fputs("plenum-fabric: ", stderr);
        vfprintf(stderr, format, arguments);
        fputc('\n', stderr);
        va_end(arguments);
    }
    barrier();
    gasnet_exit(EXIT_USAGE);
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
    const char *fault = parse_options(argc, argv);
    if (fault || (fault = parse_ranks(options.ranks, job.size, chosen)))
        refuse("%s", fault);
    for (gex_Rank_t rank = 0; rank < job.size; rank++)
        job.count += chosen[rank];
    if (job.count < options.command->min_members)
        refuse("%s needs at least %u ranks, and has %u. %s", options.command->name,
               options.command->min_members, job.count,
               options.ranks ? "Give more in --ranks." : "Start it with plenum-run -n 4, say.");
    int error = check_svg_file();
    if (error)
        refuse("--svg %s: %s", options.svg, strerror(error));

    meet_members(chosen);
    free(chosen);
    options.command->run();
    report_corruption();

    int status = job.rank == 0 ? report_end() : 0;
    broadcast(&status, sizeof status);
    barrier();
    gasnet_exit(status);
}
