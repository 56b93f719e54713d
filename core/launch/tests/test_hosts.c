/* Reading lists and files of hosts, placing ranks on them, and splitting options for ssh. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launch/hosts.h"
#include "launch/placement.h"
#include "launch/words.h"

#include <cmocka.h>

static const char *show(const struct pl_hosts *hosts, bool ranks)
{
    struct pl_words words = {0};
    for (pl_rank i = 0; i < hosts->count; i++) {
        const char *login = pl_host_login(&hosts->list[i]);
        pl_rank count = ranks ? hosts->list[i].ranks : hosts->list[i].slots;
        pl_add_word(&words, count ? pl_text("%s*%u", login, count) : login);
    }
    return pl_join(&words, " ");
}

/* The hosts as "a b*4", or the error. */
static const char *parsed(const char *text, enum pl_hosts_form form)
{
    struct pl_hosts hosts = {0};
    const char *error = pl_parse_hosts(&hosts, text, form, "SOURCE");
    return error ? error : show(&hosts, false);
}

static void assert_begins(const char *text, const char *start)
{
    assert_string_equal(pl_text("%.*s", (int)strlen(start), text), start);
}

static void forms_of_lists_and_files(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a,b;c, d,", "a b c d"},
        {"\357\273\277a\r\n\r\n# b\r\n  c  # d\r\n", "a c"},
        {"a\rb\r", "a b"},
        {"a:4\nb slots=2\nc\tSLOTS = 3 max_slots=8\nd 5\ne np=6", "a*4 b*2 c*3 d*5 e*6"},
        {"a:010", "a*10"},
        {"a,4\nb,2", "a*4 b*2"},
        {"me@a:2\nb user=you\nfirst.last@corp@c", "me@a*2 you@b first.last@corp@c"},
        {"1st,a_b,A-1.example.org.,10.0.0.1:2", "1st a_b A-1.example.org. 10.0.0.1*2"},
        {"101,102", "101 102"},
        {"fd00::1\nme@[fd00::2]:4\nfe80::1%eth0 slots=2", "fd00::1 me@fd00::2*4 fe80::1%eth0*2"},
        {"n[08-10,15],r[1-2]x[1-2]:3", "n08 n09 n10 n15 r1x1*3 r1x2*3 r2x1*3 r2x2*3"},
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_string_equal(parsed(cases[i][0], PL_HOST_LIST), cases[i][1]);
        assert_string_equal(parsed(cases[i][0], PL_HOST_FILE), cases[i][1]);
    }
    assert_string_equal(parsed(" a b\tme@c ", PL_HOST_LIST), "a b me@c");
    assert_string_equal(parsed("a 4 me@b 2", PL_HOST_LIST), "a*4 me@b*2");
    assert_string_equal(parsed("a 4 all.q@a UNDEFINED\nb 2 all.q@b 0,1:0,2\n", PL_HOST_FILE),
                        "a*4 b*2");
}

static void a_bad_line_is_named(void **state)
{
    (void)state;
    struct pl_words lines = {0};
    assert_true(pl_split_words(
        &lines, "b: b:0 b:-1 b:many b:2:3 'b slots=' 'b slots=0' 'b slots=1.5' 'b:2 slots=3' "
                "'b colour=red' slots=2 -oProxyCommand=x -l@b @b me@ b/c $(b) 'these are words' "
                "'b 2 more' n[1- n[2-1] n[] n[1,] n[1-9999999] [fd00::g]:2 [fd00::1"));
    for (size_t i = 0; i < lines.count; i++)
        assert_begins(parsed(pl_text("a\r\n\r\n%s\r\n", lines.list[i]), PL_HOST_FILE),
                      pl_text("SOURCE, line 3, '%s': ", lines.list[i]));
    assert_begins(parsed("a b!", PL_HOST_LIST), "SOURCE: 'b!' is not a host");
    assert_begins(parsed("a\x1b[2J", PL_HOST_LIST), "SOURCE: 'a?[2J' is not a host");
    assert_begins(parsed("# none\n\n", PL_HOST_FILE), "SOURCE names no host");
    assert_begins(parsed(pl_text("a%0254d", 0), PL_HOST_LIST), "a000");
    assert_begins(parsed(pl_text("a%0255d", 0), PL_HOST_LIST), "SOURCE: 'a000");
}

static const char *read_back(const char *bytes, size_t size)
{
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_int_equal(write(fileno(file), bytes, size), size);
    struct pl_hosts hosts = {0};
    const char *error = pl_read_hosts(&hosts, pl_text("/proc/self/fd/%d", fileno(file)), "SOURCE");
    fclose(file);
    return error ? error : show(&hosts, false);
}

static void files(void **state)
{
    (void)state;
    assert_string_equal(read_back("a\nb", 3), "a b");
    assert_non_null(strstr(read_back("", 0), "names no host"));
    assert_non_null(strstr(read_back("\377\376a\0\n\0", 6), "is UTF-16"));
    assert_non_null(strstr(read_back("\0a\0\n", 4), "is UTF-16"));
    assert_begins(pl_read_hosts(&(struct pl_hosts){0}, "/", "SOURCE"),
                  "cannot read SOURCE /: Is a directory");
}

static void placing(void **state)
{
    (void)state;
    static const struct {
        const char *list, *placed;
        pl_rank size, excess;
        bool spread;
    } cases[] = {
        {"a b c", "a*3 b*2 c*2", 7, 0, false},   {"a b c", "a*1 b*1", 2, 0, false},
        {"a a A b", "a*2 b*2", 4, 0, false},     {"a:4 b:4", "a*4 b*2", 6, 0, false},
        {"a:4 b:4", "a*3 b*3", 6, 0, true},      {"a:1 b:4", "a*1 b*3", 4, 0, true},
        {"a:1 b", "a*1 b*3", 4, 0, false},       {"a b:1", "a*3 b*1", 4, 0, false},
        {"a:2 b:1", "a*4 b*2", 6, 3, false},     {"a:1 b:1 a:2", "a*3 b*1", 4, 0, false},
        {"a a a:1 b:1", "a*3 b*1", 4, 0, false}, {"n[1-200000]", "n1*1 n2*1", 2, 0, false},
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_hosts hosts = {0};
        assert_null(pl_parse_hosts(&hosts, cases[i].list, PL_HOST_LIST, "SOURCE"));
        pl_merge_repeats(&hosts, cases[i].size);
        assert_int_equal(pl_place_ranks(&hosts, cases[i].size, cases[i].spread), cases[i].excess);
        assert_string_equal(show(&hosts, true), cases[i].placed);
    }
}

static void splitting_as_a_shell_does(void **state)
{
    (void)state;
    struct pl_words words = {0}, again = {0};
    assert_true(pl_split_words(&words, " -o 'A b' c\\ d \"e \\\"f\\g\" '' '\\' $x\"'\"y"));
    assert_string_equal(pl_join(&words, "|"), "-o|A b|c d|e \"f\\g||\\|$x'y");
    assert_true(pl_split_words(&again, pl_quote_all(words.list)));
    assert_string_equal(pl_join(&again, "|"), pl_join(&words, "|"));
    assert_false(pl_split_words(&words, "-o 'open"));
}

int main(void)
{
    alarm(120);
    const struct CMUnitTest tests[] = {cmocka_unit_test(forms_of_lists_and_files),
                                       cmocka_unit_test(a_bad_line_is_named),
                                       cmocka_unit_test(files), cmocka_unit_test(placing),
                                       cmocka_unit_test(splitting_as_a_shell_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
