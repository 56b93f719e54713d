#include "net/choice.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static struct pl_subnet subnet(const char *text, uint32_t prefix)
{
    struct in_addr v4;
    struct pl_subnet result = {.prefix = prefix};
    if (inet_pton(AF_INET, text, &v4) == 1)
        return (struct pl_subnet){pl_from_v4(v4), 96 + prefix};
    assert_int_equal(inet_pton(AF_INET6, text, &result.address), 1);
    return result;
}

#define AT(text, prefix, ...)             \
    {                                     \
        subnet(text, prefix), __VA_ARGS__ \
    }
#define PLAIN .name = ""
#define ROUTED .default_route = true
#define DOWN .down = true
#define DOCKER AT("172.17.0.1", 16, PLAIN)
#define OFFER(stack, ...)                                                                \
    {                                                                                    \
        stack, PL_COUNT(((struct pl_interface[]){__VA_ARGS__})), (struct pl_interface[]) \
        {                                                                                \
            __VA_ARGS__                                                                  \
        }                                                                                \
    }

/* Each host's index into its offer, as a digit, or - for none. */
static const char *choose(const struct pl_offer *offers, size_t hosts)
{
    static char text[8];
    const struct pl_interface *chosen[8];
    pl_choose_interfaces(offers, hosts, chosen);
    for (size_t i = 0; i < hosts; i++)
        text[i] = (char)(chosen[i] ? '0' + (chosen[i] - offers[i].interfaces) : '-');
    text[hosts] = '\0';
    return text;
}

#define EXPECT(text, ...) \
    assert_string_equal(choose((struct pl_offer[]){__VA_ARGS__}, sizeof(text) - 1), text)

static void an_address_that_every_host_has_is_passed_over(void **state)
{
    (void)state;
    EXPECT("110", OFFER(1, DOCKER, AT("10.0.0.1", 24, PLAIN)),
           OFFER(1, DOCKER, AT("10.0.0.1", 24, PLAIN)),
           OFFER(2, AT("10.0.0.2", 24, PLAIN), DOCKER));
    EXPECT("111", OFFER(1, AT("172.17.0.2", 16, PLAIN), AT("10.0.0.1", 24, PLAIN)),
           OFFER(2, DOCKER, AT("10.0.0.2", 24, PLAIN)),
           OFFER(3, DOCKER, AT("10.0.0.3", 24, PLAIN)));
}

static void all_take_the_first_subnet_that_all_share(void **state)
{
    (void)state;
    EXPECT(
        "12",
        OFFER(1, AT("192.0.2.9", 24, ROUTED), AT("10.1.0.1", 20, PLAIN), AT("10.2.0.1", 16, PLAIN)),
        OFFER(2, AT("10.2.0.2", 16, ROUTED), AT("10.1.16.2", 20, PLAIN),
              AT("10.1.15.2", 20, PLAIN)));
}

static void across_routers_the_default_route_decides(void **state)
{
    (void)state;
    EXPECT("21", OFFER(1, DOCKER, AT("10.9.0.1", 24, PLAIN), AT("10.128.0.7", 32, ROUTED)),
           OFFER(2, AT("172.17.0.1", 16, ROUTED), AT("10.128.0.8", 32, PLAIN)));
    EXPECT("11", OFFER(1, DOCKER, AT("10.9.0.1", 24, PLAIN), AT("10.128.0.7", 32, PLAIN)),
           OFFER(2, DOCKER, AT("10.128.0.8", 32, PLAIN)));
}

static void a_link_that_is_down_is_the_last_resort(void **state)
{
    (void)state;
    EXPECT("11", OFFER(1, AT("10.1.0.1", 16, PLAIN), AT("10.2.0.1", 16, PLAIN)),
           OFFER(2, AT("10.1.0.2", 16, DOWN), AT("10.2.0.2", 16, PLAIN)));
    EXPECT("11", OFFER(1, DOCKER, AT("10.2.0.1", 16, PLAIN)),
           OFFER(2, DOCKER, AT("10.2.0.2", 16, DOWN)));
    /* A bridge that only one host has is no way round the link. */
    EXPECT("11", OFFER(1, DOCKER, AT("10.2.0.1", 16, PLAIN)),
           OFFER(2, AT("172.18.0.1", 16, PLAIN), AT("10.2.0.2", 16, DOWN)));
    EXPECT("00", OFFER(1, AT("10.8.0.1", 16, ROUTED), AT("10.2.0.1", 16, DOWN)),
           OFFER(2, AT("10.9.0.2", 16, ROUTED), AT("10.2.0.2", 16, DOWN)));
}

static void hosts_without_an_address_of_their_own_get_none(void **state)
{
    (void)state;
    EXPECT("---", OFFER(1, AT("172.17.0.1", 16, ROUTED)), OFFER(2, DOCKER), {.stack = 3});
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
    struct pl_interface v4 = {subnet("10.1.2.3", 16), .name = "eth1"};
    struct pl_interface v6 = {subnet("fd00:1::5", 64), .name = "ib0"};
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        if (pl_list_names(cases[i].wish, &v4) != cases[i].v4 ||
            pl_list_names(cases[i].wish, &v6) != cases[i].v6)
            fail_msg("'%s' is misread", cases[i].wish);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_that_every_host_has_is_passed_over),
        cmocka_unit_test(all_take_the_first_subnet_that_all_share),
        cmocka_unit_test(across_routers_the_default_route_decides),
        cmocka_unit_test(a_link_that_is_down_is_the_last_resort),
        cmocka_unit_test(hosts_without_an_address_of_their_own_get_none),
        cmocka_unit_test(a_wish_names_subnets_and_interfaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
