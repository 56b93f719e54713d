/* On an invented host, whose ranks take turns in this process. */
#include "net/nearest.h"

#include <ftw.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "job/job.h"

enum { MAX_RANKS = 32, WISH_SIZE = 16, UNBOUND = -1 };

static char root[] = "/tmp/plenum-nearest-XXXXXX";
static char table[MAX_RANKS][WISH_SIZE];
static int own_core, collectives;

struct pl_job pl_job;

const void *pl_job_table(const void *mine, size_t size)
{
    assert_int_equal(size, WISH_SIZE);
    memcpy(table[pl_job.rank], mine, size);
    collectives++;
    return table;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cores)
{
    (void)pid;
    memset(cores, own_core == UNBOUND ? 0xff : 0, size);
    if (own_core != UNBOUND)
        CPU_SET_S(own_core, size, cores);
    return 0;
}

static void write_file(const char *folder, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

/* Two sockets of two nodes, numbered with a gap. A letter names an adapter's folder. */
static int make_host(void **state)
{
    (void)state;
    static const struct {
        const char *node, *cores, *distances, *adapters;
    } nodes[] = {
        {"0", "0-1,8-9", "10 12 32 32", "ab"},
        {"1", "2-3,10-11", "12 10 32 32", "c"},
        {"8", "4-5,12-13", "32 32 10 12", "de"},
        {"9", "6,7,2000", "32 32 12 10", ""},
    };
    if (!mkdtemp(root) || chdir(root))
        return -1;
    pl_nearest_root = root;
    write_file("sys/devices/system/node", "online", "0-1,8-9");
    for (size_t i = 0; i < PL_COUNT(nodes); i++) {
        char folder[64];
        snprintf(folder, sizeof folder, "sys/devices/system/node/node%s", nodes[i].node);
        write_file(folder, "cpulist", nodes[i].cores);
        write_file(folder, "distance", nodes[i].distances);
        for (const char *adapter = nodes[i].adapters; *adapter; adapter++) {
            write_file((char[]){*adapter, 0}, "numa_node", nodes[i].node);
            write_file((char[]){*adapter, 0}, "local_cpulist", nodes[i].cores);
        }
    }
    write_file("l", "local_cpulist", "6-7");
    write_file("l", "numa_node", "-1");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_host(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* The letters in the order chosen. A 0 stands for a null folder, and a space for an empty one. */
static const char *ordered(const char *letters, int core)
{
    static char result[80];
    char names[sizeof result][2] = {{0}};
    const char *folders[sizeof result] = {0};
    size_t count = strlen(letters), order[sizeof result];
    for (size_t i = 0; i < count; i++) {
        if (letters[i] != ' ')
            names[i][0] = letters[i];
        folders[i] = letters[i] == '0' ? NULL : names[i];
    }
    own_core = core;
    pl_order_adapters(folders, count, order);
    for (size_t i = 0; i < count; i++)
        result[i] = letters[order[i]];
    result[count] = '\0';
    return result;
}

/* Each rank's choice at that position, or - for none. Lists are separated by commas, and repeat.
 * This host has the job's odd ranks; the first pass only fills the table. */
static const char *choices(const char *lists, size_t position, const int *cores, pl_rank ranks)
{
    static char result[MAX_RANKS];
    static pl_rank members[MAX_RANKS];
    for (pl_rank i = 0; i < ranks; i++)
        members[i] = 2 * i + 1;
    memset(result, 0, sizeof result);
    collectives = 0;
    for (int pass = 0; pass < 2; pass++) {
        const char *next = lists;
        for (pl_rank i = 0; i < ranks; i++) {
            char list[16] = {0};
            size_t length = strcspn(next, ",");
            memcpy(list, next, length);
            next = next[length] ? next + length + 1 : lists;
            pl_job = (struct pl_job){.rank = members[i],
                                     .size = 2 * ranks,
                                     .host = {.members = members, .size = ranks, .index = i}};
            const char *order = ordered(list, cores[i]);
            result[i] = *(length ? order + position : "-");
            memcpy(table[members[i] - 1], table[members[i]], WISH_SIZE);
        }
    }
    assert_int_equal(collectives, 2 * ranks);
    pl_job = (struct pl_job){0};
    return result;
}

#define CHOICES(lists, position, ...) \
    choices(lists, position, (int[]){__VA_ARGS__}, PL_COUNT(((int[]){__VA_ARGS__})))
#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(orders_by_distance_without_a_job)
{
    collectives = 0;
    assert_string_equal(ordered("dca", 9), "acd");
    assert_string_equal(ordered("dac", 2), "cad");
    assert_string_equal(ordered("acd", 7), "dac");
    assert_string_equal(ordered("acd", 2000), "dac");
    assert_string_equal(ordered("dca", UNBOUND), "dca");
    assert_int_equal(collectives, 0);
}

TEST(an_adapter_of_unknown_place_comes_last)
{
    assert_string_equal(ordered("0 xld", 0), "dl0 x");
    assert_string_equal(ordered("dl", 6), "ld");
    assert_string_equal(CHOICES("0 x", 0, 0, 0, 4, 4), "0 x0");
}

TEST(unbound_ranks_spread_over_all)
{
    assert_string_equal(CHOICES("acd", 0, UNBOUND, UNBOUND, UNBOUND, UNBOUND), "acda");
    assert_string_equal(CHOICES("acd", 1, UNBOUND, UNBOUND, UNBOUND, UNBOUND), "cdac");
}

TEST(bound_ranks_spread_over_the_nearest)
{
    assert_string_equal(CHOICES("abde", 0, 0, 1, 8, 9, 4, 5, 12, 13), "ababdede");
    assert_string_equal(CHOICES("abde", 0, 0, 4, 1, 5, 8, 12, 9, 13), "adbeadbe");
    assert_string_equal(CHOICES("abde", 1, 0, 4, 1, 5), "bead");
    assert_string_equal(CHOICES("abde", 0, 2, 0, 6, 4), "abde");
}

TEST(ranks_with_a_choice_avoid_those_without)
{
    assert_string_equal(CHOICES("ac", 0, 4, 5, 0, 1), "ccaa");
}

TEST(ranks_may_give_different_lists)
{
    assert_string_equal(CHOICES("ab,,dec", 0, 0, 0, 4, 0, 0, 4), "a-db-e");
    assert_string_equal(CHOICES("ab,de", 0, 0, 4, 0, 4), "adbe");
}

TEST(takes_any_number_of_adapters)
{
    char letters[71] = {0};
    memset(letters, 'd', 70);
    letters[63] = 'a';
    letters[69] = 'b';
    const char *result = ordered(letters, 0);
    assert_int_equal(result[0], 'a');
    assert_int_equal(strspn(result + 1, "d"), 68);
    assert_int_equal(result[69], 'b');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(orders_by_distance_without_a_job),
        cmocka_unit_test(an_adapter_of_unknown_place_comes_last),
        cmocka_unit_test(unbound_ranks_spread_over_all),
        cmocka_unit_test(bound_ranks_spread_over_the_nearest),
        cmocka_unit_test(ranks_with_a_choice_avoid_those_without),
        cmocka_unit_test(ranks_may_give_different_lists),
        cmocka_unit_test(takes_any_number_of_adapters),
    };
    return cmocka_run_group_tests(tests, make_host, remove_host);
}
