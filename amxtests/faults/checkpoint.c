/* A job that saves its state when a batch system warns it.
 *
 *   signal=    the warning's number
 *   handlers=  all, odd or none: the ranks that handle it
 *   early=1    they set their handlers before joining, which needs handlers=all
 *   ms=        how long saving takes
 *   then=stay  the job does not end by itself afterwards
 *   then=raise each rank saves alone, rank 2 first, and that one dies by the signal
 *   at_exit=   after main has returned, an older exit handler takes so many milliseconds
 */
#include <signal.h>

#include "fault.h"

static volatile sig_atomic_t warnings;

static void on_warning(int signal)
{
    (void)signal;
    warnings++;
}

static void handle_warning(void)
{
    sigaction((int)number_option("signal", SIGTERM),
              &(struct sigaction){.sa_handler = on_warning, .sa_flags = SA_RESTART}, NULL);
}

static void save_at_exit(void)
{
    printf("leaving\n");
    fflush(stdout);
    sleep_ms(number_option("at_exit", 0));
    printf("rank %u has left\n", world.rank);
}

static int save_alone(void)
{
    sleep_ms(world.rank == 2 ? 0 : number_option("ms", 0));
    printf("rank %u saved after %d warning\n", world.rank, (int)warnings);
    if (world.rank == 2) {
        signal(SIGTERM, SIG_DFL);
        raise(SIGTERM);
    }
    return 0;
}

int scene_checkpoint(void)
{
    if (option("at_exit", NULL))
        atexit(save_at_exit);
    bool early = number_option("early", 0), nobody = option_is("handlers", "none");
    if (early)
        handle_warning();
    join();
    attach();
    bool handles = !nobody && (world.rank % 2 || !option_is("handlers", "odd"));
    if (handles && !early)
        handle_warning();
    barrier();
    if (world.rank == 0) {
        printf("ready\n");
        fflush(stdout);
    }

    while (nobody || (handles && !warnings)) {
        gasnet_AMPoll();
        sleep_ms(10);
    }
    if (option_is("then", "raise"))
        return save_alone();
    if (handles)
        sleep_ms(number_option("ms", 0));
    barrier();
    traffic(); /* the ranks without a handler are still there */
    if (handles) {
        printf("rank %u saved after %d warning\n", world.rank, (int)warnings);
        fflush(stdout);
    }
    if (option_is("then", "stay"))
        GASNET_BLOCKUNTIL(world.counted);
    return 0;
}
