/* Ranks share one pipe or terminal, so each line must leave in one write. */
#include <setjmp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job/streams.h"

#include <cmocka.h>

/* This kind of socket keeps writes apart. */
static void check_line_leaves_whole(int mode)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    fflush(stdout);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        dup2(ends[1], STDOUT_FILENO);
        setvbuf(stdout, NULL, mode, 0);
        pl_streams_start();
        printf("line %d\n", 1);
        _exit(0);
    }
    close(ends[1]);
    char first[32] = "";
    assert_true(read(ends[0], first, sizeof first - 1) >= 0);
    close(ends[0]);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_string_equal(first, "line 1\n");
}

static void after_full_buffering(void **state)
{
    (void)state;
    check_line_leaves_whole(_IOFBF);
}

static void after_no_buffering(void **state)
{
    (void)state;
    check_line_leaves_whole(_IONBF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_full_buffering),
        cmocka_unit_test(after_no_buffering),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
