/* Runs a function in a process of its own: for what ends a process, or happens once in one. */
#ifndef PL_TESTS_CHILD_H
#define PL_TESTS_CHILD_H

#include <gasnet_tools.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cmocka.h>

struct outcome {
    int status;
    char output[16384]; /* its standard error */
};

#define REQUIRE(condition) ((condition) ? (void)0 : gasnett_fatalerror("false: %s", #condition))

static inline struct outcome run_child(void (*function)(void))
{
    struct outcome outcome = {0};
    FILE *output = tmpfile();
    assert_non_null(output);
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        alarm(120);
        dup2(fileno(output), STDERR_FILENO);
        function();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &outcome.status, 0), child);
    assert_true(pread(fileno(output), outcome.output, sizeof outcome.output - 1, 0) >= 0);
    fclose(output);
    return outcome;
}

static inline struct outcome assert_passes(void (*function)(void))
{
    struct outcome outcome = run_child(function);
    if (outcome.status != 0)
        fail_msg("status %#x: %s", (unsigned)outcome.status, outcome.output);
    return outcome;
}

static inline struct outcome assert_fatal(void (*function)(void), const char *message)
{
    struct outcome outcome = run_child(function);
    assert_true(WIFSIGNALED(outcome.status) && WTERMSIG(outcome.status) == SIGABRT);
    if (!strstr(outcome.output, message))
        fail_msg("no \"%s\" in: %s", message, outcome.output);
    return outcome;
}

#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
