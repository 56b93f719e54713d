/* The kernel's steering of one port's datagrams to the channels' sockets, on loopback. Mailboxes
 * would hide its failure from any whole job. */
#include "net/ports.h"
#include "socket.h"

#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

static struct pl_udp_peer_info me;
static struct pl_udp_port port = {.peers = &me, .buffer_size = 1 << 16};
static struct pl_udp_socket sockets[PL_MAX_CHANNELS];

static int open_port(void **state)
{
    (void)state;
    me.address = port.interface.subnet.address = pl_loopback();
    port.fd = pl_open_port(&me.address, SOCK_DGRAM, (struct pl_ports){0, 0}, 0, &me.port);
    pl_udp_socket_open(&sockets[0], &port, 0);
    return port.fd < 0;
}

static void expect_at(unsigned reader, unsigned channel, size_t size)
{
    _Alignas(PL_FRAME_ALIGN) static char buffer[PL_UDP_MAX_DATAGRAM_SIZE];
    size_t received;
    assert_int_equal(poll(&(struct pollfd){sockets[reader].fd, POLLIN, 0}, 1, 10000), 1);
    assert_true(pl_udp_socket_is_readable(&sockets[reader]));
    assert_true(pl_udp_socket_read(&sockets[reader], buffer, &received, 0));
    assert_int_equal(received, size);
    assert_int_equal(buffer[offsetof(struct pl_udp_header, channel)], channel);
    assert_int_equal(pl_udp_check(buffer, size, pl_job.key, 1, 1024) == PL_UDP_WAKE_UP,
                     size == PL_UDP_WAKE_UP_SIZE);
    assert_false(pl_udp_socket_is_readable(&sockets[reader]));
}

static void send_on_every_channel(void)
{
    static struct pl_udp_peer peer; /* it gets a connected socket on the way */
    for (unsigned channel = 0; channel < PL_MAX_CHANNELS; channel++) {
        struct pl_udp_header header = {.channel = channel};
        pl_udp_socket_send(&sockets[0], &peer, &(struct iovec){&header, sizeof header}, 1);
        expect_at(sockets[channel].port ? channel : 0, channel, sizeof header);
    }
}

static void without_descriptors_to_spare_a_channel_shares_the_first_socket(void **state)
{
    (void)state;
    int next = dup(port.fd);
    close(next);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    for (rlim_t factor = 1; factor <= 2; factor++) {
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){factor * next, limit.rlim_max}),
                         0);
        pl_udp_socket_open(&sockets[factor], &port, factor);
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
        assert_int_equal(sockets[factor].fd, port.fd);
    }
    send_on_every_channel();
}

static void a_skip_drops_the_datagram_that_was_peeked_at_and_no_other(void **state)
{
    (void)state;
    static char buffer[PL_UDP_MAX_DATAGRAM_SIZE];
    size_t size;
    assert_false(pl_udp_socket_read(&sockets[0], buffer, &size, MSG_PEEK));
    pl_udp_socket_wake(&sockets[0], 1);
    assert_int_equal(poll(&(struct pollfd){port.fd, POLLIN, 0}, 1, 10000), 1);
    pl_udp_socket_wake(&sockets[0], 2);
    assert_true(pl_udp_socket_read(&sockets[0], buffer, &size, MSG_PEEK));
    assert_int_equal(size, PL_UDP_WAKE_UP_SIZE);
    assert_int_equal(buffer[offsetof(struct pl_udp_header, channel)], 1);
    pl_udp_socket_skip(&sockets[0]);
    expect_at(0, 2, PL_UDP_WAKE_UP_SIZE);
}

/* An emulator such as qemu-user lacks the option. A kernel knows it, and refuses only the value. */
static bool system_can_steer(void)
{
    int nothing = 0;
    assert_int_equal(
        setsockopt(port.fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &nothing, sizeof nothing), -1);
    return errno != ENOPROTOOPT;
}

static void an_open_channel_gets_its_datagrams_and_channel_0_the_rest(void **state)
{
    (void)state;
    if (!system_can_steer())
        skip();
    for (unsigned i = 1, coprime_step = 37; i < PL_MAX_CHANNELS; i++) {
        unsigned channel = i * coprime_step % PL_MAX_CHANNELS;
        pl_udp_socket_open(&sockets[channel], &port, channel);
        assert_int_not_equal(sockets[channel].fd, port.fd);
        send_on_every_channel();
        pl_udp_socket_wake(&sockets[0], channel);
        expect_at(channel, channel, PL_UDP_WAKE_UP_SIZE);
    }
    assert_int_equal(sockets[0].connected_count, 1);
}

static void another_rank_still_cannot_take_the_port(void **state)
{
    (void)state;
    assert_int_equal(pl_bound_socket(&me.address, SOCK_DGRAM, me.port), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_descriptors_to_spare_a_channel_shares_the_first_socket),
        cmocka_unit_test(a_skip_drops_the_datagram_that_was_peeked_at_and_no_other),
        cmocka_unit_test(an_open_channel_gets_its_datagrams_and_channel_0_the_rest),
        cmocka_unit_test(another_rank_still_cannot_take_the_port),
    };
    return cmocka_run_group_tests(tests, open_port, NULL);
}
