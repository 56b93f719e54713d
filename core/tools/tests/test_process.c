/* The environment, the host, fatal errors and backtraces. */
#include "child.h"

#include <sched.h>

static const char *with(const char *value)
{
    gasnett_setenv("TOOLS_TEST", value);
    return "TOOLS_TEST";
}

TEST(settings_are_read_as_people_type_them)
{
    assert_int_equal(gasnett_getenv_int_withdefault(with(" -0x10 "), 7, 0), -16);
    assert_int_equal(gasnett_getenv_int_withdefault(with(""), 7, 0), 7);
    assert_int_equal(gasnett_getenv_int_withdefault(with("1.5 gb"), 7, 1024), INT64_C(3) << 29);
    assert_int_equal(gasnett_getenv_int_withdefault(with("128"), 7, 1 << 20), 128 << 20);
    assert_int_equal(gasnett_getenv_int_withdefault(with("128B"), 7, 1 << 20), 128);
    assert_int_equal(gasnett_getenv_int_withdefault(with("-1"), 7, 1), -1);
    assert_true(gasnett_getenv_yesno_withdefault(with("Y"), 0));
    assert_false(gasnett_getenv_yesno_withdefault(with("no"), 1));
    assert_true(gasnett_getenv_dbl_withdefault(with("3 / 8"), 1) == 0.375);
    assert_true(gasnett_getenv_dbl_withdefault(with("-1e4"), 1) == -10000);
    assert_string_equal(gasnett_getenv_withdefault(with(""), "fallback"), "");
    gasnett_unsetenv("TOOLS_TEST");
    assert_string_equal(gasnett_getenv_withdefault("TOOLS_TEST", "fallback"), "fallback");
}

TEST(formatted_numbers_parse_back)
{
    const int64_t values[] = {0, 1, 1023, 1536, -4096, (INT64_C(1) << 55) + 1, INT64_MAX};
    char text[32];
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        gasnett_format_number(values[i], text, sizeof text, true);
        assert_int_equal(gasnett_parse_int(text, 1024), values[i]);
        gasnett_format_number(values[i], text, sizeof text, false);
        assert_int_equal(gasnett_parse_int(text, 0), values[i]);
    }
    assert_string_equal(gasnett_format_number(3 << 20, text, sizeof text, true), "3 MB");
}

static void read_bad_size(void)
{
    gasnett_getenv_int_withdefault(with("12 apples"), 0, 1);
}

static void read_bad_switch(void)
{
    gasnett_getenv_yesno_withdefault(with("maybe"), 0);
}

static void read_bad_fraction(void)
{
    gasnett_getenv_dbl_withdefault(with("1/0"), 0);
}

TEST(a_bad_setting_is_named)
{
    assert_fatal(read_bad_size, "TOOLS_TEST=\"12 apples\" is not a size");
    assert_fatal(read_bad_switch, "TOOLS_TEST=\"maybe\" is neither");
    assert_fatal(read_bad_fraction, "TOOLS_TEST=\"1/0\" is not a number");
}

static void read_verbosely(void)
{
    gasnett_getenv_int_withdefault("TOOLS_QUIET", 1, 0);
    gasnett_setenv("GASNET_VERBOSEENV", "1");
    for (int i = 0; i < 2; i++) {
        gasnett_getenv_int_withdefault(with("2048"), 0, 1);
        gasnett_getenv_yesno_withdefault("TOOLS_UNSET", 1);
    }
}

TEST(each_setting_is_reported_once)
{
    assert_string_equal(assert_passes(read_verbosely).output,
                        "TOOLS_TEST=2 KB\nTOOLS_UNSET=yes (default)\n");
}

static int client_result;

static int client_backtrace(int fd)
{
    dprintf(fd, "the client's frames\n");
    return client_result;
}

gasnett_backtrace_type_t gasnett_backtrace_user = {"CLIENT", client_backtrace, 1};

static void give_up(void)
{
    gasnett_fatalerror("%d %s\n", 7, "100%s");
}

TEST(a_fatal_error_traces_back_only_if_asked)
{
    const char *const frame = "test_process(";
    assert_null(strstr(assert_fatal(give_up, "7 100%s (in give_up at ").output, "frames"));
    gasnett_setenv("GASNET_BACKTRACE", "yes");
    assert_null(strstr(assert_fatal(give_up, "the client's frames").output, frame));
    client_result = 1;
    assert_fatal(give_up, frame);
    gasnett_setenv("GASNET_BACKTRACE_TYPE", "dbx,execinfo,client");
    assert_null(strstr(assert_fatal(give_up, frame).output, "frames"));
    assert_fatal(give_up, "there is no \"dbx\"");
    gasnett_unsetenv("GASNET_BACKTRACE_TYPE");
    gasnett_unsetenv("GASNET_BACKTRACE");
}

static volatile int frozen;

static void send_continue(int signal_number)
{
    (void)signal_number;
    if (frozen)
        raise(SIGCONT);
}

static void freeze(void)
{
    REQUIRE(gasnett_reghandler(SIGALRM, send_continue) == SIG_DFL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    gasnett_freezeForDebuggerNow(&frozen, "frozen");
}

TEST(a_frozen_process_can_be_continued)
{
    assert_non_null(strstr(assert_passes(freeze).output, "set frozen to 0"));
}

static void bind_and_raise_limits(void)
{
    cpu_set_t set;
    int processor = sched_getcpu() % gasnett_cpu_count();
    REQUIRE(gasnett_set_affinity(processor + gasnett_cpu_count()) == 0);
    REQUIRE(sched_getaffinity(0, sizeof set, &set) == 0);
    REQUIRE(CPU_COUNT(&set) == 1 && CPU_ISSET(processor, &set));

    struct rlimit limit;
    getrlimit(RLIMIT_CPU, &limit);
    limit.rlim_cur = 100;
    REQUIRE(setrlimit(RLIMIT_CPU, &limit) == 0);
    gasnett_setenv("GASNET_MAXIMIZE_RLIMIT_CPU", "0");
    REQUIRE(gasnett_maximize_rlimits() && !getrlimit(RLIMIT_CPU, &limit) && limit.rlim_cur == 100);
    gasnett_unsetenv("GASNET_MAXIMIZE_RLIMIT_CPU");
    REQUIRE(gasnett_maximize_rlimits() && !getrlimit(RLIMIT_CPU, &limit));
    REQUIRE(limit.rlim_cur == limit.rlim_max);
}

TEST(the_process_and_host_are_known)
{
    assert_passes(bind_and_raise_limits);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    assert_string_equal(gasnett_gethostname(), host);
    assert_string_equal(strrchr(gasnett_exe_name(), '/'), "/test_process");
    assert_true(gasnett_getPhysMemSz(true) > 1 << 24);
    assert_int_equal(gasnett_release_version(), 2025080000);
    assert_string_equal(gasnett_release_version_str(), "2025.8.0");
    assert_int_equal((uintptr_t)gasnett_mmap(1) % GASNETT_PAGESIZE, 0);
}

TEST(zero_bytes_are_counted)
{
    const unsigned char tricky[] = {0, 0, 1, 0x7f, 0x80, 0xff};
    unsigned char bytes[40], copy[40];
    for (int round = 0; round < 2000; round++) {
        size_t start = (size_t)round % 8, size = (size_t)round % 33, zeros = 0;
        for (size_t i = start; i < start + size; i++)
            zeros += (bytes[i] = tricky[(size_t)lrand48() % sizeof tricky]) == 0;
        assert_int_equal(gasnett_count0s_copy(copy, bytes + start, size), zeros);
        assert_memory_equal(copy, bytes + start, size);
    }
    assert_int_equal(gasnett_count0s_uint32_t(0x80000100), 2);
    assert_int_not_equal(gasnett_checksum("ab", 2), gasnett_checksum("ba", 2));
}

int main(void)
{
    gasnett_unsetenv("GASNET_VERBOSEENV");
    gasnett_unsetenv("GASNET_BACKTRACE");
    gasnett_unsetenv("GASNET_BACKTRACE_TYPE");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_are_read_as_people_type_them),
        cmocka_unit_test(formatted_numbers_parse_back),
        cmocka_unit_test(a_bad_setting_is_named),
        cmocka_unit_test(each_setting_is_reported_once),
        cmocka_unit_test(a_fatal_error_traces_back_only_if_asked),
        cmocka_unit_test(a_frozen_process_can_be_continued),
        cmocka_unit_test(the_process_and_host_are_known),
        cmocka_unit_test(zero_bytes_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
