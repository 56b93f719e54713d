/* Scenes of the client's threads beside the library's. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "fault.h"

enum { STRANGERS = 200, SENDERS = 3 };

static pthread_t main_thread, joiner;
static pid_t first_process;
static atomic_int strangers;
static atomic_bool main_is_done;

static void start_detached(void *(*run)(void *))
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, run, NULL) && !pthread_detach(thread));
}

/* These never call the library. Each starts the next and ends, which a careless count misses. */
static void *be_stranger(void *unused)
{
    if (++strangers < STRANGERS)
        start_detached(be_stranger);
    return unused;
}

static void *succeed_joiner(void *unused)
{
    if (!option_is("main", "last"))
        REQUIRE(!pthread_join(joiner, NULL));
    traffic();
    if (world.rank == world.victim && option_is("term", "meanwhile"))
        kill(getpid(), SIGTERM);
    if (option("term", NULL) && (world.rank != world.victim || option_is("term", "meanwhile")))
        GASNET_BLOCKUNTIL(world.counted);
    sleep_ms(20);
    return be_stranger(unused);
}

static void check_all_have_ended(void)
{
    REQUIRE(strangers == (number_option("alone", 0) ? 0 : STRANGERS));
    /* A rank that GASNET_PSHM_NODES has forked has only the thread that joined. */
    REQUIRE(main_is_done || getpid() != first_process);
    if (option_is("term", "at_exit"))
        kill(getpid(), SIGTERM);
    printf("exit handler ran\nand its stream was flushed ");
}

static void *join_job(void *unused)
{
    if (option_is("main", "first"))
        REQUIRE(!pthread_join(main_thread, NULL));
    join();
    attach();
    atexit(check_all_have_ended);
    joiner = pthread_self();
    if (!number_option("alone", 0))
        start_detached(succeed_joiner);
    return unused;
}

/* No thread calls exit, or returns from main.
 *
 *   main=    joins: it joins the job; first or last: another does, and main ends before or after it
 *   alone=1  the thread that has joined starts no other
 *   term=    meanwhile or at_exit: when the victim gets SIGTERM, while the others wait for ever
 */
int scene_outlive(void)
{
    pthread_t thread;
    main_thread = pthread_self();
    first_process = getpid();
    if (option_is("main", "joins")) {
        join_job(NULL);
    } else {
        REQUIRE(!pthread_create(&thread, NULL, join_job, NULL));
        if (option_is("main", "last")) {
            REQUIRE(!pthread_join(thread, NULL));
            sleep_ms(100);
        }
    }
    main_is_done = true;
    pthread_exit(NULL);
}

static pthread_barrier_t all_have_sent;

static void *send_one(void *unused)
{
    gex_AM_RequestShort0(world.tm, world.next, PING, 0);
    pthread_barrier_wait(&all_have_sent); /* so that each has a worker of its own */
    return unused;
}

/* Gives every library thread work: rank 0's threads make its neighbour open channels while that
 * computes, and then all report. */
int scene_background(void)
{
    pthread_t senders[SENDERS];
    join();
    attach();
    if (world.rank == 0) {
        pthread_barrier_init(&all_have_sent, NULL, SENDERS);
        for (size_t i = 0; i < SENDERS; i++)
            REQUIRE(!pthread_create(&senders[i], NULL, send_one, NULL));
        for (size_t i = 0; i < SENDERS; i++)
            REQUIRE(!pthread_join(senders[i], NULL));
        GASNET_BLOCKUNTIL(world.pongs == SENDERS);
        raise(SIGUSR1);
    }
    sleep_ms(80);
    traffic();
    return 0;
}
