#include "address.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static struct pl_udp_subnet subnet(const char *text, uint32_t prefix)
{
    struct in_addr v4;
    struct pl_udp_subnet result = {.prefix = prefix};
    if (inet_pton(AF_INET, text, &v4) == 1)
        return (struct pl_udp_subnet){pl_udp_from_v4(v4), 96 + prefix};
    assert_int_equal(inet_pton(AF_INET6, text, &result.address), 1);
    return result;
}

#define OFFER(host, ...)                                                        \
    {                                                                           \
        host, PL_COUNT(((struct pl_udp_subnet[]){__VA_ARGS__})), {__VA_ARGS__}, \
    }
#define DOCKER subnet("172.17.0.1", 16)
#define CHOICE(offers, rank, routes) pl_udp_choose_offered(offers, PL_COUNT(offers), rank, routes)

static void an_address_that_every_host_has_is_passed_over(void **state)
{
    (void)state;
    struct pl_udp_offer offers[] = {
        OFFER(1, DOCKER, subnet("10.0.0.1", 24)),
        OFFER(1, DOCKER, subnet("10.0.0.1", 24)),
        OFFER(2, subnet("10.0.0.2", 24), DOCKER),
    };
    assert_int_equal(CHOICE(offers, 0, 0), 1);
    assert_int_equal(CHOICE(offers, 1, 0), 1);
    assert_int_equal(CHOICE(offers, 2, 0), 0);
}

static void all_take_the_first_subnet_that_all_share(void **state)
{
    (void)state;
    struct pl_udp_offer offers[] = {
        OFFER(1, subnet("192.0.2.9", 24), subnet("10.1.0.1", 20), subnet("10.2.0.1", 16)),
        OFFER(2, subnet("10.2.0.2", 16), subnet("10.1.16.2", 20), subnet("10.1.15.2", 20)),
    };
    assert_int_equal(CHOICE(offers, 0, 1), 1);
    assert_int_equal(CHOICE(offers, 1, 1), 2);
}

static void across_routers_the_default_route_decides(void **state)
{
    (void)state;
    struct pl_udp_offer offers[] = {
        OFFER(1, DOCKER, subnet("10.9.0.1", 24), subnet("10.128.0.7", 32)),
        OFFER(2, DOCKER, subnet("10.128.0.8", 32)),
    };
    assert_int_equal(CHOICE(offers, 0, 4), 2);
    assert_int_equal(CHOICE(offers, 0, 0), 1);
    assert_int_equal(CHOICE(offers, 1, 1), 1);
}

static void hosts_without_an_address_of_their_own_get_none(void **state)
{
    (void)state;
    struct pl_udp_offer offers[] = {OFFER(1, DOCKER), OFFER(2, DOCKER), {.stack = 3}};
    assert_int_equal(CHOICE(offers, 0, 1), -1);
    assert_int_equal(CHOICE(offers, 2, 0), -1);
}

static void a_wish_names_subnets_and_interfaces(void **state)
{
    (void)state;
    static const struct {
        const char *wish;
        int v4, v6;
    } cases[] = {
        {"10.1.2.3", 1, 0},      {"10.1.2.4", 0, 0},
        {"10.1.0.0", 1, 0},      {"10.0.0.0", 1, 0},
        {"10.2.0.0", 0, 0},      {"0.0.0.0", 1, 0},
        {"10.1.3.0/23", 1, 0},   {"10.1.3.0/24", 0, 0},
        {"fd00:1::/32", 0, 1},   {"fd00:1::", 0, 1},
        {"::/0", 0, 1},          {"eth1", 1, 0},
        {"eth", 0, 0},           {" ib0 ,eth1 ", 1, 1},
        {"10.1.0.0/33", -1, -1}, {"10.1.0.0/", -1, -1},
        {"10.1.0.0/-1", -1, -1}, {"10.1", -1, -1},
        {"eth1,10.1/8", -1, -1}, {"a-name-that-is-far-too-long", -1, -1},
    };
    struct pl_udp_interface v4 = {subnet("10.1.2.3", 16), .name = "eth1"};
    struct pl_udp_interface v6 = {subnet("fd00:1::5", 64), .name = "ib0"};
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        if (pl_udp_list_names(cases[i].wish, &v4) != cases[i].v4 ||
            pl_udp_list_names(cases[i].wish, &v6) != cases[i].v6)
            fail_msg("'%s' is misread", cases[i].wish);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_that_every_host_has_is_passed_over),
        cmocka_unit_test(all_take_the_first_subnet_that_all_share),
        cmocka_unit_test(across_routers_the_default_route_decides),
        cmocka_unit_test(hosts_without_an_address_of_their_own_get_none),
        cmocka_unit_test(a_wish_names_subnets_and_interfaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
