/* What the conduit needs from core, for ranks that take turns in one thread. */
#include "fake.h"

#include <poll.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct fake fake;
struct pl_job pl_job;
struct pl_conduit_limits fake_limits;
unsigned pl_channel_limit;
bool pl_attaching_pins;

static struct pl_ibv states[FAKE_RANKS];
static struct pl_ibv_peer addresses[FAKE_RANKS];
static const char *settings[PL_IBV_USE_ODP + 1];

/* The conduit's memory lasts as long as its process, which here holds many jobs. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

int fake_reset(void **state)
{
    (void)state;
    states[pl_job.rank] = pl_ibv;
    for (pl_rank rank = 0; rank < FAKE_RANKS; rank++)
        for (unsigned index = 0; index < PL_MAX_CHANNELS; index++)
            if (states[rank].channels[index])
                close(states[rank].channels[index]->alarm_fd);
    memset(states, 0, sizeof states);
    memset(settings, 0, sizeof settings);
    pl_ibv = states[0];
    pl_job = (struct pl_job){.key = 0xfedcba9887654321};
    pl_channel_limit = 4;
    pl_attaching_pins = true;
    fake = (struct fake){.locked_limit = RLIM_INFINITY,
                         .segment_limit = SIZE_MAX,
                         .host_segments = 1 << 30,
                         .now = PL_SECOND,
                         .random = 1};
    fake_reset_queues();
    fake_reset_devices();
    return 0;
}

unsigned fake_random(unsigned bound)
{
    fake.random = fake.random * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(fake.random >> 33) % bound;
}

void fake_become(pl_rank rank)
{
    states[pl_job.rank] = pl_ibv;
    pl_ibv = states[rank];
    pl_job.rank = rank;
}

static void open_rank(pl_rank rank)
{
    fake_become(rank);
    if (fake.before_open)
        fake.before_open(rank);
    pl_conduit_ibv.open(&fake_limits);
    assert_non_null(OPS->open(0));
}

void fake_start(pl_rank size)
{
    pl_job.size = size;
    pl_job.nbrhd.count = fake.one_neighbourhood ? 1 : size;
    open_rank(0);
    fake.started = true;
}

/* Each rank opens the next from within its own open. */
const void *pl_job_table(const void *mine, size_t size)
{
    pl_rank rank = pl_job.rank;
    assert_int_equal(size, sizeof *addresses);
    memcpy(&addresses[rank], mine, size);
    if (rank + 1 < pl_job.size)
        open_rank(rank + 1);
    fake_become(rank);
    return addresses;
}

void pl_channel_wanted(unsigned index)
{
    assert_in_range(index, 1, pl_channel_limit - 1);
    fake.wanted[pl_job.rank] |= UINT64_C(1) << index;
}

void fake_tend(void)
{
    for (unsigned index = 0; index < pl_channel_limit; index++) {
        if (!pl_ibv.channels[index] && fake.wanted[pl_job.rank] >> index & 1)
            assert_non_null(OPS->open(index));
        if (pl_ibv.channels[index])
            OPS->tend(pl_ibv.channels[index]);
    }
}

void fake_connect(pl_rank from, pl_rank to)
{
    fake_become(from);
    if (!HERE)
        assert_non_null(OPS->open(fake.channel));
    for (int round = 0; !pl_ibv_ready(HERE, to); round++) {
        assert_in_range(round, 0, 5000);
        fake_run(100);
        fake.now += 5 * PL_MS;
        fake_become(to);
        fake_tend();
        fake_become(from);
        fake_tend();
    }
}

size_t pl_share_max_host_total(const char **source)
{
    (void)source;
    return fake.host_segments;
}

void pl_share_limit_segment(size_t size, const char *source)
{
    assert_true(strstr(source, "ulimit -l") || strstr(source, "adapter"));
    fake.segment_limit = PL_MIN(fake.segment_limit, size);
}

const char *pl_job_host_name(pl_rank rank)
{
    static char names[FAKE_RANKS][16];
    snprintf(names[rank], sizeof names[rank], "node%u", rank);
    return names[rank];
}

void fake_set(enum pl_ibv_setting setting, const char *text)
{
    settings[setting] = text;
}

const char *pl_setting_text(const struct pl_setting *setting)
{
    assert_false(fake.started); /* parsing is too slow for later */
    const char *text = settings[setting - pl_ibv_settings];
    return text ? text : setting->fallback;
}

int64_t pl_setting_value(const struct pl_setting *setting)
{
    if (setting->kind == PL_SWITCH)
        return strcmp(pl_setting_text(setting), "yes") == 0;
    int64_t value = strtoll(pl_setting_text(setting), NULL, 0);
    return setting->kind == PL_SECONDS ? value * (int64_t)PL_SECOND : value;
}

void pl_setting_refuse(const struct pl_setting *setting, const char *accepted_forms)
{
    pl_fatal("%s=%s: use %s", setting->name, pl_setting_text(setting), accepted_forms);
}

void pl_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fake.message, sizeof fake.message, format, arguments);
    va_end(arguments);
}

void pl_fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fake.message, sizeof fake.message, format, arguments);
    va_end(arguments);
    if (fake.on_fatal)
        longjmp(*fake.on_fatal, 1);
    fail_msg("the job ended: %s", fake.message);
    abort();
}

void pl_fatal_once(const char *format, ...) __attribute__((alias("pl_fatal")));

void pl_wait_for_cause(void) {}

void send_byte(pl_rank peer)
{
    *(char *)OPS->reserve(HERE, peer, PL_REQUEST_LANE, 1) = 'x';
    OPS->commit(HERE, 1, false);
    fake_run(100);
}

void read_text(void (*print)(int fd))
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    print(ends[1]);
    close(ends[1]);
    memset(fake.message, 0, sizeof fake.message);
    assert_true(read(ends[0], fake.message, sizeof fake.message - 1) > 0);
    close(ends[0]);
}

bool rings(struct pl_alarm alarm)
{
    return poll(&(struct pollfd){.fd = alarm.fd, .events = POLLIN}, 1, 0) == 1;
}

void assert_said(const char *pattern)
{
    regex_t expression;
    assert_int_equal(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB), 0);
    int result = regexec(&expression, fake.message, 0, NULL, 0);
    regfree(&expression);
    if (result != 0)
        fail_msg("\"%s\" does not match /%s/", fake.message, pattern);
}

void *pl_realloc(void *memory, size_t size)
{
    void *resized = realloc(memory, size);
    if (!resized)
        abort();
    return resized;
}

void *pl_malloc(size_t size)
{
    return pl_realloc(NULL, size);
}

void *pl_calloc(size_t count, size_t size)
{
    return memset(pl_malloc(count * size), 0, count * size);
}

/* These stand in for the C library's, so that tests depend on neither time nor the user. */

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = pl_timespec(fake.now);
    return 0;
}

int prlimit(pid_t pid, __rlimit_resource_t resource, const struct rlimit *wanted,
            struct rlimit *old)
{
    (void)pid, (void)resource, (void)wanted;
    if (old)
        *old = (struct rlimit){fake.locked_limit, fake.locked_limit};
    return 0;
}

FILE *fopen(const char *path, const char *mode)
{
    static char status[64];
    assert_string_equal(path, "/proc/thread-self/status");
    int size = snprintf(status, sizeof status, "VmLck:\t 0 kB\nVmPin:\t %zu kB\n",
                        (fake_locked() + 1023) / 1024);
    return fmemopen(status, (size_t)size, mode);
}

int mlock2(const void *memory, size_t size, unsigned flags)
{
    (void)memory, (void)flags;
    return fake.lock_exempt || size <= fake.locked_limit ? 0 : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
