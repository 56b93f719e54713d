/* Usage: test_rules double|real
 * Holds the CUDA driver that the loader finds to the rules that Plenum relies on. A driver cannot
 * be initialised afresh, so every case runs in a child. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/resource.h>

#include "test_double_cases.h"
#include "test_driver_cases.h"

#include <cmocka.h>

struct example {
    const char *name;
    void (*run)(void);
    int signal;
    const char *complaint;
};

#define RETURNS(run)       \
    {                      \
#run, run, 0, NULL \
    }
#define FAULTS(run)              \
    {                            \
#run, run, SIGSEGV, NULL \
    }
#define ABORTS(run, complaint)                                    \
    {                                                             \
#run, run, SIGABRT, "FAILED: the CUDA double: " complaint \
    }

static struct example of_any_driver[] = {
    RETURNS(calls_need_init_and_a_context),
    RETURNS(each_thread_has_its_own_context),
    RETURNS(contexts_stack),
    RETURNS(the_last_release_frees_memory),
    RETURNS(a_forked_child_cannot_go_on),
    RETURNS(a_stream_keeps_its_order),
    RETURNS(blocking_streams_and_the_default_wait_for_each_other),
    RETURNS(plain_copies_keep_their_order),
    RETURNS(sync_memops_makes_plain_copies_wait),
    RETURNS(pointers_tell_what_they_are),
    RETURNS(an_ipc_handle_names_a_whole_allocation),
    RETURNS(a_process_cannot_open_its_own_handle),
    RETURNS(virtual_memory_comes_in_pieces),
    RETURNS(virtual_memory_travels_by_descriptor),
    RETURNS(dmabuf_needs_whole_mapped_pages),
};

static struct example of_the_double[] = {
    RETURNS(an_event_finishes_only_what_it_follows),
    RETURNS(a_copy_reads_its_source_late),
    RETURNS(plain_copies_land_late),
    RETURNS(bad_ranges_are_refused),
    RETURNS(stale_and_foreign_handles_are_refused),
    RETURNS(a_dmabuf_maps_the_memory),
    RETURNS(counts_follow_what_exists),
    RETURNS(a_call_can_be_made_to_fail),
    RETURNS(settings_take_abilities_away),
    RETURNS(imports_end_with_their_context_and_handles_with_their_memory),
    RETURNS(without_peers_other_devices_are_out_of_reach),
    FAULTS(reading_device_memory),
    FAULTS(writing_virtual_memory),
    ABORTS(freeing_a_destination, "device memory was freed with a copy pending"),
    ABORTS(freeing_a_source, "pinned memory was freed with a copy pending"),
    ABORTS(releasing_a_busy_context, "a context was destroyed with a copy pending"),
    ABORTS(unmapping_a_busy_piece, "memory was unmapped with a copy pending"),
    ABORTS(closing_a_busy_import, "an IPC handle was closed with a copy pending"),
    ABORTS(freeing_what_another_has_open, "device memory was freed while another process"),
};

static void judge(void **state)
{
    const struct example *example = *state;
    FILE *log = tmpfile();
    assert_non_null(log);
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        dup2(fileno(log), STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        alarm(SECONDS);
        example->run();
        exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char output[4096] = "";
    assert_true(pread(fileno(log), output, sizeof output - 1, 0) >= 0);
    fclose(log);
    bool as_expected =
        example->signal ? WIFSIGNALED(status) && WTERMSIG(status) == example->signal : !status;
    if (!as_expected || (example->complaint && !strstr(output, example->complaint)))
        fail_msg("status %#x, and this output: %s", status, output);
}

static int run_group(const char *name, struct example *examples, size_t count)
{
    struct CMUnitTest tests[count];
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){examples[i].name, judge, NULL, NULL, &examples[i]};
    return _cmocka_run_group_tests(name, tests, count, NULL, NULL);
}
#define RUN_GROUP(examples) run_group(#examples, examples, sizeof(examples) / sizeof *(examples))

int main(int argc, char **argv)
{
    if (!cuda_load()) {
        fprintf(stderr, "libcuda.so.1 is missing, or lacks a call\n");
        return 1;
    }
    const char *found = cuda.cuda_double_fail ? "double" : "real";
    if (argc != 2 || strcmp(argv[1], found) != 0) {
        fprintf(stderr, "Usage: test_rules double|real    The driver found is: %s\n", found);
        return 2;
    }
    int failures = RUN_GROUP(of_any_driver);
    if (cuda.cuda_double_fail)
        failures += RUN_GROUP(of_the_double);
    return failures != 0;
}
