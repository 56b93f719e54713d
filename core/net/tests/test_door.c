#include "net/door.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

#include "job/system.h"
#include "net/ports.h"
#include "util/clock.h"

static const struct pl_secret secret = {{0x1234, 0x5678}};
static struct in6_addr home;
static uint16_t port;

static struct pl_door open_door(void)
{
    home = pl_loopback();
    int listener = pl_open_port(&home, SOCK_STREAM, (struct pl_ports){0, 0}, 0, &port);
    assert_true(listener >= 0);
    return pl_door_open(listener, secret, 1);
}

static int intrude(const void *bytes, size_t size)
{
    union pl_socket_address there;
    socklen_t length = pl_socket_address(&there, &home, port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, &there.any, length), 0);
    assert_int_equal(write(fd, bytes, size), size);
    return fd;
}

static void *knock(void *answer)
{
    struct pl_hello hello = {secret, 7, 0};
    close(pl_knock(&home, &home, port, &hello, answer, pl_now_ns() + 60 * PL_SECOND));
    return NULL;
}

static void only_the_holder_of_the_secret_gets_past_strangers(void **state)
{
    (void)state;
    struct pl_door door = open_door();
    struct pl_hello wrong[] = {{{{0x1234, 0}}, 1, 0}, {{{0, 0x5678}}, 2, 0}}, hello;
    int strangers[100];
    for (size_t i = 0; i < PL_COUNT(strangers); i++) /* silent, cut short, and wrong */
        strangers[i] = intrude(&wrong[i % 2], i < 70 ? i % sizeof hello : sizeof hello);

    pthread_t caller;
    uint32_t answer = 0;
    pthread_create(&caller, NULL, knock, &answer);
    int fd = pl_door_admit(&door, &hello, pl_now_ns() + 60 * PL_SECOND);
    assert_true(fd >= 0);
    assert_int_equal(hello.number, 7);
    assert_true(pl_send_all(fd, &(uint32_t){42}, sizeof answer, PL_NEVER));
    pthread_join(caller, NULL);
    assert_int_equal(answer, 42);
    assert_int_equal(pl_door_admit(&door, &hello, pl_now_ns() + 20 * PL_MS), -1);

    close(fd);
    pl_door_close(&door);
    for (size_t i = 0; i < PL_COUNT(strangers); i++)
        close(strangers[i]);
}

static void a_caller_that_is_dropped_calls_again(void **state)
{
    (void)state;
    struct pl_door door = open_door();
    struct pl_hello hello;
    pthread_t caller;
    uint32_t answer = 0;
    pthread_create(&caller, NULL, knock, &answer);
    close(pl_door_admit(&door, &hello, pl_now_ns() + 60 * PL_SECOND));
    int fd = pl_door_admit(&door, &hello, pl_now_ns() + 60 * PL_SECOND);
    assert_true(pl_send_all(fd, &(uint32_t){42}, sizeof answer, PL_NEVER));
    pthread_join(caller, NULL);
    assert_int_equal(answer, 42);
    close(fd);
    pl_door_close(&door);
}

static void silence_and_a_closed_port_are_told_apart(void **state)
{
    (void)state;
    struct pl_door door = open_door();
    struct pl_hello hello = {secret, 7, 0};
    uint32_t answer;
    assert_int_equal(pl_knock(&home, &home, port, &hello, &answer, pl_now_ns() + 20 * PL_MS), -1);
    assert_int_equal(errno, ETIMEDOUT);
    pl_door_close(&door);
    assert_int_equal(pl_knock(&home, &home, port, &hello, &answer, PL_NEVER), -1);
    assert_int_equal(errno, ECONNREFUSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_holder_of_the_secret_gets_past_strangers),
        cmocka_unit_test(a_caller_that_is_dropped_calls_again),
        cmocka_unit_test(silence_and_a_closed_port_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
