/* Printing while another thread flushes every stream, as a rank that exits does. */
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

#include "util/print.h"

#include <cmocka.h>

static atomic_bool done;

static void *keep_flushing(void *unused)
{
    while (!done)
        fflush(NULL);
    return unused;
}

static void each_line_comes_once(void **state)
{
    (void)state;
    enum { LINES = 50000 };
    FILE *file = tmpfile();
    pthread_t flusher;
    assert_non_null(file);
    assert_int_equal(pthread_create(&flusher, NULL, keep_flushing, NULL), 0);
    for (int i = 0; i < LINES; i++)
        pl_print(fileno(file), "%7d\n", i);
    done = true;
    pthread_join(flusher, NULL);
    assert_int_equal(lseek(fileno(file), 0, SEEK_END), 8 * LINES);
    fclose(file);
}

static void a_long_text_is_cut(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    assert_non_null(file);
    pl_print(fileno(file), "%10000d", 1);
    assert_int_equal(lseek(fileno(file), 0, SEEK_END), 8191);
    fclose(file);
}

int main(void)
{
    alarm(120);
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_line_comes_once),
                                       cmocka_unit_test(a_long_text_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
