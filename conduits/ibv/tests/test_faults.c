/* How a running job meets silent peers, failed requests and the device's events. */
#include "fake.h"

#include <errno.h>

static void set_port_state(enum ibv_port_state state)
{
    ((struct fake_context *)pl_ibv.rails[0].port.context)->device.ports[0].attributes.state = state;
    fake_raise_event(state == IBV_PORT_ACTIVE ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, 1);
}

static void tend_for(uint64_t time)
{
    for (uint64_t end = fake.now + time; fake.now < end; fake.now = OPS->tend(HERE).deadline)
        fake_run(100);
}

TEST(gives_up_on_a_silent_peer)
{
    fake_add_device("ib", IB);
    fake_start(2);
    fake.cut = true;
    assert_null(OPS->reserve(HERE, 1, PL_REQUEST_LANE, 1));
    read_text(pl_conduit_ibv.report);
    assert_said("waiting for rank 1 on host node1 to accept a connection");
    /* As if this rank had been stopped for an hour. */
    fake.now += 3600 * PL_SECOND;
    tend_for(50 * PL_SECOND);
    assert_fatal(tend_for(20 * PL_SECOND),
                 "cannot connect to rank 1 on host node1: no answer in 60");
}

TEST(explains_failed_requests)
{
    struct pl_arrival arrival;
    fake_add_device("ib", IB);
    fake_start(3);
    fake_connect(0, 1);
    fake_connect(0, 2);
    assert_int_equal(OPS->put(HERE, &(struct pl_transfer){.peer = 1, .local = "x", .size = 1}), 1);
    fake_run(100);
    assert_fatal(OPS->tend(HERE), "remote access error: rank 1 on host node1");
    fake.cut = true;
    set_port_state(IBV_PORT_DOWN);
    send_byte(2);
    assert_fatal(OPS->poll(HERE, &arrival, 1),
                 "retries exceeded: rank 2 on host node2 .* ib port 1, which is down");
    send_byte(1);
    fake_fail("ibv_post_send", EINVAL, 1);
    assert_fatal(send_byte(1), "retries exceeded: rank 1");
    struct ibv_wc unsent = {.wr_id = pl_ibv_id(PL_IBV_SENT, 2, 0), .status = IBV_WC_LOC_QP_OP_ERR};
    assert_fatal(pl_ibv_fail_completion(HERE, &unsent),
                 "cannot send to rank 2 on host node2 .* is up");
}

TEST(ends_the_job_only_for_fatal_events)
{
    fake_add_device("ib", IB);
    fake_start(1);
    fake_raise_event(IBV_EVENT_PORT_ERR, 1);
    assert_false(rings(OPS->tend(HERE)));
    fake_raise_event(IBV_EVENT_DEVICE_FATAL, 0);
    assert_fatal(OPS->tend(HERE), "ib has failed");
}

static void lose_port_in_use(void)
{
    fake_add_device("ib", IB);
    fake_start(2);
    fake_connect(0, 1);
    set_port_state(IBV_PORT_DOWN);
}

TEST(gives_up_on_a_port_that_stays_down)
{
    lose_port_in_use();
    assert_int_equal(OPS->tend(HERE).deadline, fake.now + 60 * PL_SECOND);
    fake.now += 59 * PL_SECOND;
    fake_raise_event(IBV_EVENT_PORT_ERR, 2);
    assert_int_equal(OPS->tend(HERE).deadline, fake.now + PL_SECOND);
    fake.now += PL_SECOND;
    assert_fatal(OPS->arm(HERE), "ib port 1 has been down for 60 s.*PLENUM_IBV_TIMEOUT");
}

static void spin(void)
{
    struct pl_arrival arrival;
    for (int i = 0; i < 10000; i++)
        OPS->poll(HERE, &arrival, 1);
}

TEST(sees_events_while_the_client_spins)
{
    lose_port_in_use();
    spin();
    fake.now += 60 * PL_SECOND;
    assert_fatal(spin(), "ib port 1 has been down");
    fake_raise_event(IBV_EVENT_DEVICE_FATAL, 0);
    assert_fatal(spin(), "ib has failed");
}

TEST(sits_out_short_outages)
{
    lose_port_in_use();
    for (int outage = 0; outage < 3; outage++) {
        set_port_state(IBV_PORT_DOWN);
        OPS->tend(HERE);
        fake.now += 40 * PL_SECOND;
        OPS->tend(HERE);
        set_port_state(IBV_PORT_ACTIVE);
        OPS->tend(HERE);
    }
    fake.now += 20 * PL_SECOND;
    assert_int_equal(OPS->tend(HERE).deadline, PL_NEVER);
}

TEST(sits_out_any_outage_if_told_to)
{
    fake_set(PL_IBV_TIMEOUT, "0");
    lose_port_in_use();
    assert_int_equal(OPS->tend(HERE).deadline, PL_NEVER);
}

TEST(does_not_miss_an_unused_port)
{
    fake_add_device("ib", IB);
    fake_start(2);
    set_port_state(IBV_PORT_DOWN);
    fake.now = OPS->tend(HERE).deadline;
    assert_int_equal(OPS->tend(HERE).deadline, PL_NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRY(gives_up_on_a_silent_peer),          ENTRY(explains_failed_requests),
        ENTRY(ends_the_job_only_for_fatal_events), ENTRY(gives_up_on_a_port_that_stays_down),
        ENTRY(sees_events_while_the_client_spins), ENTRY(sits_out_short_outages),
        ENTRY(sits_out_any_outage_if_told_to),     ENTRY(does_not_miss_an_unused_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
