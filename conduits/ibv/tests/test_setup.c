/* Choosing a port, setting up and connecting, on devices that Soft-RoCE cannot be. */
#include "fake.h"

#include <errno.h>
#include <stdio.h>

/* The first of the best, with all closed again. */
static struct pl_ibv_port best_port(void)
{
    struct pl_ibv_ports ports;
    free(pl_ibv_survey(&ports));
    assert_true(ports.count > 0);
    assert_int_equal(fake.contexts, ports.count);
    struct pl_ibv_port first = ports.list[0];
    while (ports.count)
        pl_ibv_drop_port(&ports, 0);
    free(ports.list);
    return first;
}

static void assert_choice(const char *device, int number)
{
    struct pl_ibv_port port = best_port();
    assert_string_equal(port.device_name, device);
    assert_int_equal(port.number, number);
}

static int chosen_gid(void)
{
    return best_port().gid_index;
}

TEST(prefers_infiniband_then_speed_then_the_first)
{
    fake_add_device("roce", ETHERNET)->ports[0].attributes.active_speed = 128;
    struct fake_device *first = fake_add_device("ib0", IB), *second = fake_add_device("ib1", IB);
    assert_choice("ib0", 1);
    second->attributes.phys_port_cnt = 2;
    second->ports[1].attributes.active_speed = 64;
    assert_choice("ib1", 2);
    second->ports[1].attributes.state = first->ports[0].attributes.state = IBV_PORT_DOWN;
    assert_choice("ib1", 1);
    second->attributes.max_srq = 0;
    assert_choice("roce", 1);
}

TEST(prefers_an_ethernet_port_that_has_an_ip_address)
{
    struct fake_port *bare = fake_add_device("bare", ETHERNET)->ports;
    bare->gids[2] = bare->gids[3] = (struct ibv_gid_entry){0};
    fake_add_device("configured", ETHERNET);
    assert_choice("configured", 1);
}

TEST(obeys_the_port_filter)
{
    fake_add_device("mlx5_1", IB)->attributes.phys_port_cnt = 2;
    fake_add_device("mlx5_10", IB)->attributes.phys_port_cnt = 2;
    static const struct {
        const char *filter, *device;
        int port;
    } cases[] = {
        {"mlx5_10", "mlx5_10", 1},
        {"mlx5_1:2", "mlx5_1", 2},
        {"mlx5_10+mlx5_1:2", "mlx5_1", 2},
        {"absent+mlx5_10:3,2", "mlx5_10", 2},
        {"mlx5_1:3,mlx5_10:2", "mlx5_10", 2},
        {" absent + mlx5_1 : 3, 2 ", "mlx5_1", 2},
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        fake_set(PL_IBV_PORTS, cases[i].filter);
        assert_choice(cases[i].device, cases[i].port);
    }
    fake_set(PL_IBV_PORTS, "mlx5");
    assert_fatal(fake_start(1), "GASNET_IBV_PORTS=mlx5:.*mlx5_1 is left out.*mlx5_10 is left out");

    static const char *const malformed[] = {":1",   "a:",   "a:0",  "a:256",
                                            "a:-1", "a:1x", "a++b", "a b"};
    for (volatile size_t i = 0; i < PL_COUNT(malformed); i++) {
        fake_set(PL_IBV_PORTS, malformed[i]);
        assert_fatal(fake_start(1), "^GASNET_IBV_PORTS=.*as in mlx5_0");
    }
}

TEST(ranks_roce_addresses)
{
    struct fake_port *port = fake_add_device("roce", ETHERNET)->ports;
    fake_set_gid(port, 3, IBV_GID_TYPE_ROCE_V2, "::ffff:169.254.0.1");
    fake_set_gid(port, 5, IBV_GID_TYPE_ROCE_V2, "2001:db8::1");
    fake_set_gid(port, 7, IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.1");
    static const int order[] = {7, 5, 3, 1, 0, 2};
    for (size_t i = 0; i < PL_COUNT(order); i++) {
        assert_int_equal(chosen_gid(), order[i]);
        port->gids[order[i]] = (struct ibv_gid_entry){0};
    }
    assert_fatal(fake_start(1), "roce port 1 has no address: give");
}

TEST(obeys_the_gid_setting)
{
    fake_add_device("roce", ETHERNET);
    fake_set(PL_IBV_GID_INDEX, "0");
    assert_int_equal(chosen_gid(), 0);
    fake_set(PL_IBV_GID_INDEX, "4");
    assert_fatal(fake_start(1), "no address at PLENUM_IBV_GID_INDEX=4");
    fake_set(PL_IBV_GID_INDEX, "200");
    assert_fatal(fake_start(1), "no address at PLENUM_IBV_GID_INDEX=200");
}

TEST(says_why_no_port_is_usable)
{
    assert_fatal(fake_start(1), "no RDMA device: load");
    fake_fail("ibv_get_device_list", ENOSYS, 1);
    assert_fatal(fake_start(1), "no RDMA device: load");
    fake_add_device("iwarp", ETHERNET)->verbs.transport_type = IBV_TRANSPORT_IWARP;
    struct fake_device *device = fake_add_device("ib", IB);
    device->attributes.phys_port_cnt = 2;
    device->ports[0].attributes.state = IBV_PORT_DOWN;
    device->ports[1].attributes.state = IBV_PORT_INIT;
    assert_fatal(fake_start(1), "iwarp is neither.*ib port 1 is down.*ib port 2 .*subnet manager");
    fake_fail("ibv_open_device", EACCES, 1);
    assert_fatal(fake_start(1), "ib cannot be opened: Permission denied.*/dev/infiniband");
    assert_int_equal(fake.contexts, 0);
}

TEST(describes_the_host)
{
    read_text(pl_conduit_ibv.describe);
    assert_said("no usable port.*no RDMA device.*unlimited");
    fake_add_device("roce", ETHERNET);
    fake.locked_limit = 65536;
    read_text(pl_conduit_ibv.describe);
    assert_said("use roce port 1.*RoCE, 100 Gb/s, MTU 4096.*GID 3 .::ffff:192.0.2.1.*65536 bytes");
    assert_int_equal(fake.contexts, 0);
}

TEST(addresses_infiniband_by_lid)
{
    fake_add_device("ib", IB)->ports[0].pkeys[2] = 0x8123;
    fake_set(PL_IBV_PKEY, "0x124");
    assert_fatal(fake_start(1), "not in the partition GASNET_IBV_PKEY=0x124");
    fake_set(PL_IBV_PKEY, "0x123");
    fake_set(PL_IBV_SERVICE_LEVEL, "5");
    fake_set(PL_IBV_QP_TIMEOUT, "21");
    fake_set(PL_IBV_QP_RETRY_COUNT, "3");
    fake_start(3);
    assert_reaches(0, 2);
    assert_false(fake.connection.ah_attr.is_global);
    assert_int_equal(fake.connection.ah_attr.dlid, 102);
    assert_int_equal(fake.connection.ah_attr.sl, 5);
    assert_int_equal(fake.connection.pkey_index, 2);
    assert_int_equal(fake.connection.timeout, 21);
    assert_int_equal(fake.connection.retry_cnt, 3);
}

TEST(addresses_ethernet_by_gid)
{
    fake_add_device("roce", ETHERNET);
    fake_set(PL_IBV_TRAFFIC_CLASS, "104");
    fake_set(PL_IBV_MAX_MTU, "1500");
    assert_fatal(fake_start(1), "GASNET_MAX_MTU=1500: use 256");
    fake_set(PL_IBV_MAX_MTU, "1024");
    fake_start(2);
    assert_reaches(0, 1);
    assert_int_equal(fake.connection.ah_attr.grh.sgid_index, 3);
    assert_int_equal(fake.connection.ah_attr.grh.traffic_class, 104);
    assert_int_equal(fake.connection.path_mtu, IBV_MTU_1024);
}

static void weaken_rank_1(pl_rank rank)
{
    struct fake_device *device = &fake.devices[0];
    if (rank != 1)
        return;
    device->ports[0].attributes.active_mtu = IBV_MTU_2048;
    device->ports[0].attributes.flags = IBV_QPF_GRH_REQUIRED;
    device->ports[0].attributes.max_msg_sz = 1 << 16;
    device->attributes.max_qp_rd_atom = 4;
    device->attributes.max_qp_init_rd_atom = 2;
    device->attributes.atomic_cap = IBV_ATOMIC_NONE;
}

TEST(unequal_adapters_agree_on_the_least)
{
    static char memory[64];
    struct pl_region region;
    fake_add_device("ib", IB);
    fake.before_open = weaken_rank_1;
    fake_start(2);
    assert_int_equal(fake_limits.atomics_64, 0);
    assert_int_equal(pl_ibv.max_transfer, 1 << 16);
    assert_reaches(0, 1);
    assert_true(pl_conduit_ibv.register_memory(memory, sizeof memory, &region));
    assert_reaches(1, 0);
    assert_int_equal(fake.connection.path_mtu, IBV_MTU_2048);
}

static void choose_by_rank(pl_rank rank)
{
    fake_set(PL_IBV_PORTS, rank == 1 ? "roce" : "ib");
}

TEST(refuses_a_job_on_two_networks)
{
    fake_add_device("ib", IB);
    fake_add_device("roce", ETHERNET);
    fake.before_open = choose_by_rank;
    assert_fatal(fake_start(3), "node0 uses InfiniBand, but rank 1 on host node1 uses RoCE over "
                                "IPv4.*GASNET_IBV_PORTS");
}

TEST(probes_the_inline_size)
{
    static const uint32_t offered[] = {828, 220, 101, 64, 8, 0}, found[] = {220, 220, 96, 64, 0, 0};
    for (size_t i = 0; i < PL_COUNT(offered); i++) {
        fake_reset(NULL);
        fake_add_device("ib", IB)->max_inline = offered[i];
        fake_start(2);
        assert_reaches(0, 1);
        assert_int_equal(HERE->connections[0]->inline_bytes, found[i]);
        assert_int_equal(fake.inlined, found[i] > 0);
    }
}

static void grant_rank_1_less(pl_rank rank)
{
    struct fake_device *device = &fake.devices[0];
    if (rank != 1)
        return;
    device->grants.mtu = IBV_MTU_1024;
    device->grants.reads = 3;
}

TEST(both_ends_obey_what_one_was_granted)
{
    fake_add_device("ib", IB);
    fake.before_open = grant_rank_1_less;
    fake_start(2);
    assert_reaches(0, 1);
    assert_reaches(1, 0);
    assert_int_equal(fake.connection.path_mtu, IBV_MTU_1024);
}

TEST(a_device_that_does_not_say_what_it_granted_is_believed)
{
    fake_add_device("ib", IB)->attributes.max_qp_rd_atom = 6;
    fake_fail("ibv_query_qp", EOPNOTSUPP, 2);
    fake_start(2);
    assert_reaches(0, 1);
    assert_int_equal(fake.connection.path_mtu, IBV_MTU_4096);
}

TEST(refuses_grants_that_are_too_small)
{
    struct fake_grants *grants = &fake.devices[0].grants;
    const struct {
        uint32_t *limit, value;
        const char *pattern;
    } cases[] = {
        {&grants->completions, 15, "^ibv_create_cq on toy .* too small"},
        {&grants->shared_receives, 7, "^ibv_create_srq on toy .* too small"},
        {&grants->shared_pieces, 0, "^ibv_create_srq on toy .* too small"},
        {&grants->sends, 1, "^ibv_create_qp on toy .* too small"},
        {&grants->receives, 1, "^ibv_create_qp on toy .* too small"},
        {&grants->send_pieces, 0, "^ibv_create_qp on toy .* too small"},
        {&grants->receive_pieces, 0, "^ibv_create_qp on toy .* too small"},
        {&fake.devices[0].ports[0].attributes.max_msg_sz, 256, "messages of only 256 bytes"},
    };
    for (volatile size_t i = 0; i < PL_COUNT(cases); i++) {
        fake_reset(NULL);
        fake_add_device("toy", IB);
        *cases[i].limit = cases[i].value;
        assert_fatal(fake_start(1), cases[i].pattern);
        assert_int_equal(fake.queues, 0);
    }
}

TEST(refuses_queues_that_are_too_small)
{
    fake_add_device("toy", IB)->attributes.max_cqe = 15;
    assert_fatal(fake_start(1), "queues of toy are too small.* 15 completions");
}

TEST(names_each_call_that_fails)
{
    static const char *const calls[] = {
        "ibv_alloc_pd",   "ibv_create_comp_channel", "ibv_create_cq",
        "ibv_create_srq", "ibv_create_qp",           "ibv_post_srq_recv",
        "ibv_modify_qp",  "ibv_create_ah",           "ibv_post_send",
        "ibv_poll_cq",
    };
    for (volatile size_t i = 0; i < PL_COUNT(calls); i++) {
        char pattern[100];
        snprintf(pattern, sizeof pattern, "^%s failed on ib: Input/output error", calls[i]);
        fake_reset(NULL);
        fake_add_device("ib", IB);
        fake_fail(calls[i], EIO, 100);
        assert_fatal((fake_start(2), fake_connect(0, 1)), pattern);
    }
}

TEST(gives_the_locked_bytes_needed_and_allowed)
{
    static char segment[2 << 20];
    struct pl_region region;
    fake_add_device("ib", IB);
    fake.locked_limit = 0;
    assert_fatal(fake_start(1), "needs 3319808 bytes of locked.*allows 0\\. Set \"ulimit -l");
    fake.locked_limit = 4 << 20;
    fake_start(2);
    assert_false(pl_conduit_ibv.register_memory(segment, sizeof segment, &region));
    assert_said("segment of 2097152 bytes: ib needs 5416960 bytes.*allows 4194304");
    fake_fail("ibv_reg_mr", EFAULT, 1);
    assert_false(pl_conduit_ibv.register_memory(segment, 1, &region));
    assert_said("Bad address. The memory must be writable");
    fake_fail("ibv_create_qp", ENOMEM, 1);
    assert_fatal(fake_connect(0, 1), "ibv_create_qp failed.*4194304 that ulimit -l allows");
}

TEST(prepares_for_fork_only_on_old_kernels)
{
    fake_add_device("ib", IB);
    fake_start(1);
    assert_false(fake.fork_initialised);
    assert_true(pl_ibv.may_pin);
    fake_reset(NULL);
    fake_add_device("ib", IB);
    fake.old_kernel = true;
    fake_start(1);
    assert_true(fake.fork_initialised);
    assert_false(pl_ibv.may_pin);
}

TEST(memory_follows_the_peers_in_use)
{
    fake_add_device("ib", IB);
    fake_start(2);
    size_t registered = pl_ibv.registered;
    fake_reset(NULL);
    fake_add_device("ib", IB);
    fake_start(FAKE_RANKS);
    assert_int_equal(fake.reliable_qps, 0);
    assert_reaches(3, 77);
    assert_reaches(77, 3);
    assert_int_equal(fake.reliable_qps, 2);
    assert_int_equal(pl_ibv.registered, registered);
    OPS->tend(HERE);
    fake_become(77);
    OPS->tend(HERE);
    assert_int_equal(fake.handles, 0);
}

TEST(connects_from_both_sides_despite_loss)
{
    for (unsigned seed = 1; seed <= 40; seed++) {
        fake_reset(NULL);
        fake.random = seed;
        fake.datagram_loss = 40;
        fake_add_device("roce", ETHERNET);
        fake_start(2);
        assert_null(OPS->reserve(HERE, 1, PL_REQUEST_LANE, 1));
        fake_become(1);
        assert_null(OPS->reserve(HERE, 0, PL_REQUEST_LANE, 1));
        fake_fail(seed % 2 ? "ibv_create_ah" : "ibv_modify_qp", ETIMEDOUT, 2);
        assert_reaches(0, 1);
        assert_reaches(1, 0);
        assert_int_equal(fake.reliable_qps, 2);
    }
}

TEST(alarms_ring_for_work_and_then_fall_silent)
{
    struct pl_arrival arrival;
    fake_add_device("ib", IB);
    fake_start(2);
    struct pl_alarm alarm = OPS->tend(HERE);
    assert_false(rings(alarm));
    assert_int_equal(alarm.deadline, PL_NEVER);
    fake_become(1);
    assert_null(OPS->reserve(HERE, 0, PL_REQUEST_LANE, 1));
    assert_in_range(OPS->arm(HERE).deadline, fake.now + 1, fake.now + PL_SECOND);
    fake_run(100);
    assert_true(rings(alarm));

    fake_connect(1, 0);
    send_byte(0);
    fake_become(0);
    alarm = OPS->tend(HERE);
    assert_false(rings(alarm));
    assert_int_equal(alarm.deadline, PL_NEVER);
    assert_int_equal(OPS->arm(HERE).deadline, 0);
    assert_int_equal(OPS->poll(HERE, &arrival, 1), 1);
    alarm = OPS->arm(HERE);
    assert_int_equal(alarm.deadline, PL_NEVER);
    fake_become(1);
    send_byte(0);
    assert_true(rings(alarm));
}

static const struct ibv_odp_caps implicit_paging = {
    IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
    {IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ, 0, 0}};

static void weaken_paging_of_rank_1(pl_rank rank)
{
    fake.devices[0].paging = implicit_paging;
    if (rank == 1)
        fake.devices[0].paging.general_caps = IBV_ODP_SUPPORT;
}

TEST(pages_on_demand_as_far_as_every_device_can)
{
    fake_add_device("ib0", IB);
    fake.before_open = weaken_paging_of_rank_1;
    fake_start(3);
    assert_int_equal(fake_limits.paging, PL_PAGES_RANGES);
}

TEST(says_what_on_demand_paging_serves)
{
    struct fake_device *device = fake_add_device("ib0", IB);
    device->paging = implicit_paging;
    read_text(pl_conduit_ibv.describe);
    assert_said("paging serves the modes large and everything");
    fake_set(PL_IBV_USE_ODP, "no");
    read_text(pl_conduit_ibv.describe);
    assert_said("paging is not used");
    fake_set(PL_IBV_USE_ODP, "yes");
    device->attributes.vendor_id = 0xffffff; /* Soft-RoCE */
    read_text(pl_conduit_ibv.describe);
    assert_said("paging is not used");
    device->attributes.vendor_id = 0;
    device->paging.per_transport_caps.rc_odp_caps = IBV_ODP_SUPPORT_WRITE;
    read_text(pl_conduit_ibv.describe);
    assert_said("paging is not used");
}

TEST(a_region_on_demand_locks_nothing_and_reaches_any_address)
{
    struct pl_region region;
    fake_add_device("ib0", IB)->paging = implicit_paging;
    fake.locked_limit = 16 << 20;
    pl_attaching_pins = false;
    fake_start(2);
    assert_int_equal(fake_limits.paging, PL_PAGES_ALL);
    assert_true(pl_channel_limit > 1);
    size_t locked = fake_locked(), registered = pl_ibv.registered;
    assert_true(pl_conduit_ibv.register_on_demand(NULL, SIZE_MAX, &region));
    assert_int_equal(fake_locked(), locked);
    assert_true(fake_is_registered(pl_ibv.rails[0].pd, (uint32_t)region.key, (uintptr_t)&region,
                                   sizeof region,
                                   IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
    pl_conduit_ibv.deregister_memory(&region);
    assert_int_equal(pl_ibv.registered, registered);

    fake_fail("ibv_reg_mr", EOPNOTSUPP, 1);
    assert_false(pl_conduit_ibv.register_on_demand(NULL, SIZE_MAX, &region));
    assert_said("ib0 offers on-demand paging, but refuses it .*GASNET_USE_ODP=0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRY(prefers_infiniband_then_speed_then_the_first),
        ENTRY(prefers_an_ethernet_port_that_has_an_ip_address),
        ENTRY(obeys_the_port_filter),
        ENTRY(ranks_roce_addresses),
        ENTRY(obeys_the_gid_setting),
        ENTRY(says_why_no_port_is_usable),
        ENTRY(describes_the_host),
        ENTRY(addresses_infiniband_by_lid),
        ENTRY(addresses_ethernet_by_gid),
        ENTRY(unequal_adapters_agree_on_the_least),
        ENTRY(refuses_a_job_on_two_networks),
        ENTRY(probes_the_inline_size),
        ENTRY(both_ends_obey_what_one_was_granted),
        ENTRY(a_device_that_does_not_say_what_it_granted_is_believed),
        ENTRY(refuses_grants_that_are_too_small),
        ENTRY(refuses_queues_that_are_too_small),
        ENTRY(names_each_call_that_fails),
        ENTRY(gives_the_locked_bytes_needed_and_allowed),
        ENTRY(pages_on_demand_as_far_as_every_device_can),
        ENTRY(says_what_on_demand_paging_serves),
        ENTRY(a_region_on_demand_locks_nothing_and_reaches_any_address),
        ENTRY(prepares_for_fork_only_on_old_kernels),
        ENTRY(memory_follows_the_peers_in_use),
        ENTRY(connects_from_both_sides_despite_loss),
        ENTRY(alarms_ring_for_work_and_then_fall_silent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
