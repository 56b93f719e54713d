/* What the conduit needs from core, for ranks that take turns in one thread. */
#include "fake.h"

#include <poll.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "net/address.h"

struct fake fake;
struct pl_job pl_job;
struct pl_conduit_limits fake_limits;
unsigned pl_channel_limit;
bool pl_attaching_pins;

static struct pl_ibv states[FAKE_RANKS];
static const char *settings[PL_IBV_SETTINGS];

/* Each rank's open runs on a stack of its own, up to its next collective. */
static struct {
    ucontext_t scheduler, ranks[FAKE_RANKS];
    bool running, finished, failed;
    void *exchanged; /* in the collective that the ranks are entering */
} opening;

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
        for (unsigned rail = 0; rail < states[rank].rail_count; rail++)
            for (unsigned index = 0; index < PL_MAX_CHANNELS; index++)
                if (states[rank].rails[rail].channels[index])
                    close(states[rank].rails[rail].channels[index]->alarm_fd);
    opening.running = false;
    memset(states, 0, sizeof states);
    memset(settings, 0, sizeof settings);
    pl_ibv = states[0];
    pl_job = (struct pl_job){.key = 0xfedcba9887654321};
    pl_channel_limit = 4;
    pl_attaching_pins = true;
    fake = (struct fake){.locked_limit = RLIM_INFINITY,
                         .ranks_per_host = 1,
                         .segment_limit = SIZE_MAX,
                         .host_segments = 1 << 30,
                         .now = PL_SECOND,
                         .random = 1};
    fake_reset_queues();
    fake_reset_gpus();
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
    static const pl_rank lowest = 0;
    states[pl_job.rank] = pl_ibv;
    pl_ibv = states[rank];
    pl_job.rank = rank;
    pl_job.host.index = rank % fake.ranks_per_host;
    pl_job.nbrhd.members = fake.one_neighbourhood ? &lowest : &pl_job.rank;
}

static void open_rank(void)
{
    pl_conduit_ibv.open(&fake_limits);
    assert_non_null(OPS->open(0));
    opening.finished = true;
}

static void prepare_rank(pl_rank rank)
{
    static char stacks[FAKE_RANKS][256 << 10];
    ucontext_t *context = &opening.ranks[rank];
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stacks[rank], .ss_size = sizeof stacks[rank]};
    context->uc_link = &opening.scheduler;
    makecontext(context, open_rank, 0);
}

static _Noreturn void end_job(void)
{
    if (opening.running) {
        opening.failed = true;
        setcontext(&opening.scheduler);
    }
    if (fake.on_fatal)
        longjmp(*fake.on_fatal, 1);
    fail_msg("the job ended: %s", fake.message);
    abort();
}

/* Returns whether its open has returned. */
static bool resume(pl_rank rank)
{
    fake_become(rank);
    if (fake.before_open)
        fake.before_open(rank);
    opening.running = true;
    opening.finished = opening.failed = false;
    swapcontext(&opening.scheduler, &opening.ranks[rank]);
    opening.running = false;
    if (opening.failed)
        end_job();
    return opening.finished;
}

void fake_start(pl_rank size)
{
    pl_job.size = size;
    pl_job.host.size = fake.ranks_per_host;
    pl_job.nbrhd.count = fake.one_neighbourhood ? 1 : size;
    for (pl_rank rank = 0; rank < size; rank++)
        prepare_rank(rank);
    for (bool finished = false; !finished;) {
        opening.exchanged = NULL;
        finished = resume(0);
        for (pl_rank rank = 1; rank < size; rank++)
            assert_int_equal(resume(rank), finished);
    }
    fake_become(0);
    fake.started = true;
}

const void *pl_job_table(const void *mine, size_t size)
{
    if (!opening.exchanged)
        opening.exchanged = fake_alloc(pl_job.size * size);
    char *table = opening.exchanged;
    memcpy(table + pl_job.rank * size, mine, size);
    swapcontext(&opening.ranks[pl_job.rank], &opening.scheduler);
    return table;
}

void pl_job_max(uint64_t *words, size_t count)
{
    const uint64_t *all = pl_job_table(words, count * sizeof *words);
    for (size_t i = 0; i < pl_job.size * count; i++)
        words[i % count] = PL_MAX(words[i % count], all[i]);
}

/* As if all were equally near, and the last were the first rank's. */
void pl_order_adapters(const char *const *folders, size_t count, size_t *order)
{
    *fake.folders = '\0';
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(fake.folders);
        snprintf(fake.folders + length, sizeof fake.folders - length, "%s ", folders[i]);
        order[i] = (count - 1 + pl_job.host.index + i) % count;
    }
    if (pl_job.size)
        pl_job_table(&count, sizeof count);
}

/* Each port's RoCE v2 address is on a subnet of 256. */
struct pl_interface *pl_list_interfaces(size_t *count)
{
    struct pl_interface *list = pl_calloc(FAKE_DEVICES, sizeof *list);
    for (*count = 0; *count < (size_t)fake.device_count; ++*count) {
        struct pl_subnet *subnet = &list[*count].subnet;
        memcpy(&subnet->address, &fake.devices[*count].ports[0].gids[3].gid, 16);
        subnet->address.s6_addr[15] += pl_job.rank;
        subnet->prefix = 120;
    }
    return list;
}

bool pl_subnet_contains(const struct pl_subnet *subnet, const struct in6_addr *address)
{
    return memcmp(&subnet->address, address, subnet->prefix / 8) == 0;
}

void pl_channel_wanted(unsigned index)
{
    assert_in_range(index, 1, pl_channel_limit - 1);
    fake.wanted[pl_job.rank] |= UINT64_C(1) << index;
}

void fake_tend(void)
{
    for (unsigned index = 0; index < pl_channel_limit; index++) {
        if (!pl_ibv.rails[0].channels[index] && fake.wanted[pl_job.rank] >> index & 1)
            assert_non_null(OPS->open(index));
        if (pl_ibv.rails[0].channels[index])
            OPS->tend(pl_ibv.rails[0].channels[index]);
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
    char *unit;
    int64_t value = strtoll(pl_setting_text(setting), &unit, 0);
    if (strcmp(unit, "MB") == 0)
        return value << 20;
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
    end_job();
}

void pl_fatal_once(const char *format, ...) __attribute__((alias("pl_fatal")));

void pl_wait_for_cause(void) {}

void send_byte(pl_rank peer)
{
    *(char *)OPS->reserve(HERE, peer, PL_REQUEST_LANE, 1) = 'x';
    OPS->commit(HERE, 1, false);
    fake_run(100);
}

void assert_reaches(pl_rank from, pl_rank to)
{
    struct pl_arrival arrival;
    fake_connect(from, to);
    send_byte(to);
    fake_become(to);
    for (int polls = 0; !OPS->poll(HERE, &arrival, 1); polls++)
        assert_in_range(polls, 0, 100);
    assert_int_equal(arrival.peer, from);
    assert_int_equal(*(char *)arrival.data, 'x');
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

int nanosleep(const struct timespec *time, struct timespec *left)
{
    (void)left;
    fake.now += (uint64_t)time->tv_nsec;
    fake_run(100);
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
