/* The client may change the environment at any time, so the library's threads must not read it. */
#include <errno.h>
#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job/settings.h"
#include "job/threads.h"

#include <cmocka.h>

static const struct pl_setting conduit_settings[] = {
    {"PLENUM_OF_A_CONDUIT", PL_NUMBER, "1", 0, 0, ""}, {0}};

/* A thread that reads the environment crashes. */
static const char *in_library_thread(void *(*run)(void *), const void *argument)
{
    char **readable = environ;
    void *result, *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(page != MAP_FAILED);
    environ = page;
    pthread_join(pl_start_thread(run, (void *)argument), &result);
    environ = readable;
    munmap(page, 1);
    return result;
}

static void *read_setting(void *setting)
{
    return (void *)pl_setting_text(setting);
}

static void settings_keep_their_first_values(void **state)
{
    (void)state;
    static char variable[] = "PLENUM_OF_A_CONDUIT=7";
    const struct pl_setting *workers = &pl_settings[PL_PLENUM_WORKERS];
    putenv(variable);
    unsetenv(workers->name);
    pl_settings_keep((const struct pl_setting *[]){conduit_settings, NULL});
    variable[sizeof variable - 2] = '8';
    assert_string_equal(in_library_thread(read_setting, conduit_settings), "7");
    assert_ptr_equal(in_library_thread(read_setting, workers), workers->fallback);
}

static void *explain_error(void *unused)
{
    (void)unused;
    return strerror(ENOENT);
}

static void errors_are_explained_without_the_locale(void **state)
{
    (void)state;
    if (!setlocale(LC_ALL, "C.UTF-8"))
        skip();
    assert_string_equal(in_library_thread(explain_error, NULL), "No such file or directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_keep_their_first_values),
        cmocka_unit_test(errors_are_explained_without_the_locale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
