#include "job/threads.h"

#include <locale.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "job/system.h"
#include "util/fatal.h"

/* Fields of /proc/self/stat, as proc(5) numbers them. */
enum { STATE_FIELD = 3, THREADS_FIELD = 20 };

/* A thread counts only while it surely exists. */
static atomic_long started, ended;
static pthread_key_t own_thread;
static locale_t plain_locale;

static void note_end(void *unused)
{
    (void)unused;
    ended++;
}

static void prepare(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain_locale || pthread_key_create(&own_thread, note_end))
        pl_fatal("no thread-specific key is left. Make fewer before starting Plenum.");
}

static void prepare_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
}

void pl_adopt_thread(void)
{
    prepare_once();
    if (!pthread_getspecific(own_thread) && !pthread_setspecific(own_thread, &own_thread))
        started++;
}

struct start {
    void *(*run)(void *);
    void *argument;
};

/* It frees last, since a thread's first use of the heap takes 64 MiB of address space. */
static void *run_own_thread(void *given)
{
    struct start *start = given;
    pl_adopt_thread();
    uselocale(plain_locale);
    void *result = start->run(start->argument);
    free(start);
    return result;
}

pthread_t pl_start_thread(void *(*run)(void *), void *argument)
{
    prepare_once();
    struct start *start = pl_malloc(sizeof *start);
    *start = (struct start){run, argument};
    sigset_t before = pl_block_signals();
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_own_thread, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        pl_fatal("cannot start a thread: %s. Raise ulimit -u or ulimit -v.", strerror(error));
    return thread;
}

/* The kernel's count is of one moment, whereas a list of /proc/self/task could miss a thread that
 * starts another and ends. Returns 0 if it cannot be read. */
static long live_threads(void)
{
    char text[1024];
    const char *field =
        pl_read_file("/proc/self/stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    bool main_has_ended = false;
    for (int number = STATE_FIELD; field && (field = strchr(field + 1, ' ')); number++) {
        if (number == STATE_FIELD)
            main_has_ended = field[1] == 'Z'; /* it stays in the count */
        if (number == THREADS_FIELD)
            return strtol(field, NULL, 10) - main_has_ended;
    }
    return 0;
}

enum pl_census pl_count_threads(void)
{
    long own = started;
    long all = live_threads();
    own -= ended; /* in this order, each of those existed when the kernel counted */
    return all <= 0 ? PL_CENSUS_FAILED : all > own ? PL_CLIENT_RUNS : PL_CLIENT_HAS_ENDED;
}
