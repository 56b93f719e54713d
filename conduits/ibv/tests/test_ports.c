/* Hosts with several ports or partitions: which one each rank takes, and what it says of it. */
#include "fake.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { RANKS = 4 };

static void add_infiniband(int count)
{
    static const char *const names[FAKE_DEVICES] = {"a", "b", "c", "d"};
    for (int i = 0; i < count; i++)
        fake_add_device(names[i], IB);
}

static void add_roce(const char *name, const char *address)
{
    fake_set_gid(fake_add_device(name, ETHERNET)->ports, 3, IBV_GID_TYPE_ROCE_V2, address);
}

/* Starts two hosts of two ranks, which must all reach each other and hold nothing else open. */
static void assert_taken(const char *expected)
{
    char taken[RANKS + 1] = "";
    fake.ranks_per_host = 2;
    fake_start(RANKS);
    assert_int_equal(fake.contexts, RANKS);
    assert_int_equal(fake.domains, RANKS);
    assert_int_equal(fake.regions, RANKS);
    assert_int_equal(fake.queues, 3 * RANKS);
    assert_int_equal(fake.handles, 0);
    for (pl_rank rank = 0; rank < RANKS; rank++) {
        fake_become(rank);
        taken[rank] = *pl_ibv.rails[0].port.device_name;
    }
    assert_string_equal(taken, expected);
    for (pl_rank pair = 0; pair < RANKS * RANKS; pair++)
        assert_reaches(pair / RANKS, pair % RANKS);
}

TEST(ranks_take_the_ports_of_one_network_in_the_given_order)
{
    add_infiniband(3);
    assert_taken("caca");
    assert_string_equal(fake.folders, "/absent/a/device /absent/b/device /absent/c/device ");
}

TEST(ranks_spread_over_the_ports_of_one_device)
{
    fake_add_device("a", IB)->attributes.phys_port_cnt = 2;
    assert_taken("aaaa");
    assert_int_equal(pl_ibv.rails[0].port.number, 1);
    fake_become(0);
    assert_int_equal(pl_ibv.rails[0].port.number, 2);
}

TEST(a_subnet_that_looks_the_same_is_left_out)
{
    add_infiniband(3);
    fake.devices[2].ports[0].network = 1;
    assert_taken("baba");
}

TEST(a_subnet_that_looks_different_costs_no_wait)
{
    add_infiniband(4);
    fake.devices[1].ports[0].attributes.sm_lid = 7;
    fake.devices[2].ports[0].attributes.lid = fake.devices[0].ports[0].attributes.lid;
    fake_set_gid(fake.devices[3].ports, 0, IBV_GID_TYPE_IB, "fec0::1");
    fake_start(1);
    assert_string_equal(pl_ibv.rails[0].port.device_name, "a");
    assert_int_equal(fake.now, PL_SECOND);
}

TEST(roce_ports_must_share_a_subnet_and_a_switch)
{
    add_roce("a", "::ffff:192.0.2.10");
    add_roce("b", "::ffff:192.0.2.20");
    add_roce("cut off", "::ffff:192.0.2.30");
    add_roce("storage", "::ffff:198.51.100.10");
    fake.devices[2].ports[0].network = 1;
    assert_taken("baba");
}

TEST(only_ports_that_are_alike_are_taken)
{
    for (int difference = 0; difference < 5; difference++) {
        fake_reset(NULL);
        add_infiniband(2);
        struct fake_device *second = &fake.devices[1];
        if (difference == 0)
            second->ports[0].attributes.active_speed = 16;
        if (difference == 1)
            second->ports[0].attributes.active_mtu = IBV_MTU_2048;
        if (difference == 2)
            second->ports[0].pkeys[0] = 0x7fff;
        if (difference == 3)
            second->attributes.atomic_cap = IBV_ATOMIC_NONE;
        if (difference == 4)
            second->attributes.vendor_part_id = 1;
        assert_taken("aaaa");
    }
}

TEST(the_test_outlasts_lost_datagrams)
{
    for (unsigned seed = 1; seed <= 8; seed++) {
        fake_reset(NULL);
        add_infiniband(2);
        fake.random = seed;
        fake.datagram_loss = 60;
        assert_taken("baba");
    }
}

TEST(a_test_that_cannot_be_made_leaves_the_first_port)
{
    static const char *const calls[] = {"ibv_alloc_pd",  "ibv_reg_mr",    "ibv_create_cq",
                                        "ibv_create_qp", "ibv_modify_qp", "ibv_create_ah"};
    for (size_t i = 0; i < PL_COUNT(calls); i++) {
        fake_reset(NULL);
        add_infiniband(2);
        fake_fail(calls[i], ENOMEM, RANKS);
        assert_taken("aaaa");
    }
}

TEST(each_rank_waits_for_only_one_lookup_that_times_out)
{
    add_infiniband(3);
    fake_fail("ibv_create_ah", ETIMEDOUT, RANKS);
    assert_taken("aaaa");
}

TEST(the_setting_overrules_the_test)
{
    add_infiniband(2);
    fake_set(PL_IBV_SPREAD, "no");
    assert_taken("aaaa");

    fake_reset(NULL);
    add_roce("a", "::ffff:192.0.2.10");
    add_roce("b", "::ffff:198.51.100.10");
    fake_set(PL_IBV_SPREAD, "yes");
    assert_taken("baba");
}

TEST(a_job_on_shared_memory_tests_nothing)
{
    add_infiniband(2);
    fake.one_neighbourhood = true;
    fake_set(PL_IBV_RAILS, "2");
    fake_start(2);
    assert_int_equal(fake.requests, 0);
    assert_int_equal(fake.contexts, 2);
}

TEST(describes_the_choice)
{
    add_infiniband(3);
    fake.devices[1].ports[0].network = 1;
    fake_set(PL_IBV_RAILS, "3");
    read_text(pl_conduit_ibv.describe);
    assert_said("would use c port 1:.*spread over the nearest of c:1, a:1\\.\n"
                "Only for striping.*: b:1\\.\n.*striped over c:1, a:1, b:1\\.");
    assert_int_equal(fake.contexts + fake.domains + fake.queues, 0);
}

static uint16_t tables[RANKS][3];

static void give_own_keys(pl_rank rank)
{
    for (int i = 0; i < fake.device_count; i++)
        memcpy(fake.devices[i].ports[0].pkeys, tables[rank], sizeof *tables);
}

/* Rank 0 has the first table, and the others the second. */
static void set_keys(const uint16_t first[3], const uint16_t others[3])
{
    for (pl_rank rank = 0; rank < RANKS; rank++)
        memcpy(tables[rank], rank ? others : first, sizeof *tables);
    fake.before_open = give_own_keys;
}

#define KEYS(...) ((uint16_t[3]){__VA_ARGS__})

TEST(takes_the_full_members_key_of_a_partition)
{
    add_infiniband(1);
    set_keys(KEYS(0x7fff, 0x8002, 0xffff), KEYS(0x7fff, 0xffff));
    assert_taken("aaaa");
    assert_int_equal(pl_ibv.rails[0].port.pkey, 0xffff);

    fake_reset(NULL);
    add_infiniband(1);
    set_keys(KEYS(0xffff, 0x0002, 0x8002), KEYS(0x0002, 0xffff, 0x8002));
    fake_set(PL_IBV_PKEY, "2");
    assert_taken("aaaa");
    assert_int_equal(pl_ibv.rails[0].port.pkey, 0x8002);
}

/* Rank 0's host runs the subnet manager. */
TEST(limited_members_take_the_job_to_another_partition)
{
    add_infiniband(2);
    set_keys(KEYS(0xffff, 0x8005, 0x8002), KEYS(0x7fff, 0x8002));
    assert_taken("baba");
    assert_int_equal(pl_ibv.rails[0].port.pkey, 0x8002);
    assert_string_equal(fake.message, "");
}

TEST(one_limited_member_stays_with_the_full_ones)
{
    add_infiniband(1);
    set_keys(KEYS(0x7fff, 0x8002), KEYS(0xffff));
    fake_start(RANKS);
    assert_reaches(0, 3);
    assert_string_equal(fake.message, "");
}

TEST(says_when_no_partition_will_do)
{
    add_infiniband(1);
    set_keys(KEYS(0xffff), KEYS(0x7fff));
    fake_start(RANKS);
    assert_said("rank 1 are both limited members of the partition 0x7fff.*GASNET_IBV_PKEY");

    fake_reset(NULL);
    add_infiniband(1);
    set_keys(KEYS(0xffff), KEYS(0x7fff, 0x8002));
    assert_fatal(fake_start(RANKS),
                 "ranks 1 and 3 .* a port 1 is not in the partition 0x2 .*GASNET_IBV_PKEY");
}

static struct pl_link_info own_link(void)
{
    struct pl_link_info link = {.mtu = 0};
    pl_conduit_ibv.link(&link);
    return link;
}

static void write_counter(const char *path, const char *text)
{
    int fd = creat(path, 0600);
    assert_true(pl_write_all(fd, text, strlen(text)));
    close(fd);
}

TEST(names_its_link_and_counts_retransmissions)
{
    static const char *const folders[] = {"ports", "ports/1", "ports/1/hw_counters"};
    static const char *const files[] = {"ports/1/hw_counters/local_ack_timeout_err",
                                        "ports/1/hw_counters/packet_seq_err",
                                        "ports/1/hw_counters/out_of_buffer"};
    char root[] = "/tmp/plenum-ibv-XXXXXX";
    add_infiniband(2);
    fake_set(PL_IBV_MAX_MTU, "2048");
    fake_set(PL_IBV_RAILS, "2");
    fake_start(2);

    assert_non_null(mkdtemp(root));
    assert_int_equal(chdir(root), 0);
    for (size_t i = 0; i < PL_COUNT(folders); i++)
        mkdir(folders[i], 0700);
    write_counter(files[0], "5000000000\n");
    write_counter(files[1], "3\n");
    write_counter(files[2], "100\n");
    memcpy(fake.devices[0].verbs.ibdev_path, root, sizeof root);
    struct pl_link_info partly = own_link();
    memcpy(fake.devices[1].verbs.ibdev_path, root, sizeof root);
    struct pl_link_info wholly = own_link();
    for (size_t i = 0; i < PL_COUNT(files); i++)
        unlink(files[i]);
    for (size_t i = PL_COUNT(folders); i-- > 0;)
        rmdir(folders[i]);
    assert_int_equal(rmdir(root), 0);

    assert_string_equal(partly.name, "b:1+a:1");
    assert_int_equal(partly.mtu, 2048);
    assert_int_equal(partly.counted, PL_UNCOUNTED);
    assert_int_equal(wholly.counted, PL_COUNTED_BY_HOST);
    assert_int_equal(wholly.retransmissions, 2 * UINT64_C(5000000003));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRY(ranks_take_the_ports_of_one_network_in_the_given_order),
        ENTRY(ranks_spread_over_the_ports_of_one_device),
        ENTRY(a_subnet_that_looks_the_same_is_left_out),
        ENTRY(a_subnet_that_looks_different_costs_no_wait),
        ENTRY(roce_ports_must_share_a_subnet_and_a_switch),
        ENTRY(only_ports_that_are_alike_are_taken),
        ENTRY(the_test_outlasts_lost_datagrams),
        ENTRY(a_test_that_cannot_be_made_leaves_the_first_port),
        ENTRY(each_rank_waits_for_only_one_lookup_that_times_out),
        ENTRY(the_setting_overrules_the_test),
        ENTRY(a_job_on_shared_memory_tests_nothing),
        ENTRY(describes_the_choice),
        ENTRY(takes_the_full_members_key_of_a_partition),
        ENTRY(limited_members_take_the_job_to_another_partition),
        ENTRY(one_limited_member_stays_with_the_full_ones),
        ENTRY(says_when_no_partition_will_do),
        ENTRY(names_its_link_and_counts_retransmissions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
