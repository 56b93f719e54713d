/* The timer: the processor's counter where that is safe, otherwise the kernel's clock. */
#include "tools/ticks.h"

#include <fcntl.h>
#include <gasnet_tools.h>
#include <stdatomic.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "tools/env.h"
#include "util/clock.h"

#define CALIBRATION_NS (1200 * PL_US)

#if defined(__x86_64__)
#define COUNTER_CLOCKSOURCE "tsc\n"

static bool counter_is_invariant(void)
{
    unsigned a, b, c, power_features;
    return __get_cpuid(0x80000007, &a, &b, &c, &power_features) && (power_features & 1U << 8);
}

PL_INLINE uint64_t read_counter(void)
{
    return __builtin_ia32_rdtsc();
}

PL_INLINE void finish_instructions(void)
{
    __asm__ volatile("lfence" ::: "memory");
}
#elif defined(__aarch64__)
#define COUNTER_CLOCKSOURCE "arch_sys_counter\n"
#define counter_is_invariant() true

PL_INLINE uint64_t read_counter(void)
{
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}

PL_INLINE void finish_instructions(void)
{
    __asm__ volatile("isb" ::: "memory");
}
#else
#define COUNTER_CLOCKSOURCE ""
#define counter_is_invariant() false
#define read_counter() UINT64_C(0)
#define finish_instructions() ((void)0)
#endif

static struct pl_ticks source;
static uint64_t ns_per_tick; /* in units of 2^-32 */
static atomic_bool ready;

/* The raw clock, because NTP changes the rate of the others while it corrects them. */
static uint64_t kernel_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * PL_SECOND + (uint64_t)now.tv_nsec;
}

static uint64_t counter_in_order(void)
{
    finish_instructions();
    uint64_t count = read_counter();
    finish_instructions();
    return count;
}

/* The kernel leaves the counter when it sees it stop, or differ between processors. */
static bool kernel_trusts_counter(void)
{
    char name[32] = "";
    int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                  O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, name, sizeof name - 1);
    close(fd);
    return length > 0 && strcmp(name, COUNTER_CLOCKSOURCE) == 0;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

struct moment {
    uint64_t count, ns;
};

/* Reads both clocks at once. Of several tries it keeps the one that was disturbed least. */
static struct moment read_both(void)
{
    struct moment best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int tries = 0; tries < 64; tries++) {
        uint64_t before = counter_in_order();
        uint64_t ns = kernel_ns();
        uint64_t width = counter_in_order() - before;
        source.step = common_divisor(width, source.step);
        if (width < narrowest) {
            narrowest = width;
            best = (struct moment){before + width / 2, ns};
        }
    }
    return best;
}

static double calibrate_counter(void)
{
    struct moment start = read_both();
    while (kernel_ns() - start.ns < CALIBRATION_NS)
        pl_cpu_relax();
    struct moment end = read_both();
    return (double)(end.ns - start.ns) / (double)(end.count - start.count);
}

static void choose_source(void)
{
    double ns = 1;
    source.from_counter = pl_env_switch("PLENUM_CYCLE_COUNTER", true) && counter_is_invariant() &&
                          kernel_trusts_counter();
    if (source.from_counter) {
        ns = calibrate_counter();
    } else {
        struct timespec resolution = {0};
        clock_getres(CLOCK_MONOTONIC_RAW, &resolution);
        source.step = (uint64_t)resolution.tv_nsec;
    }
    source.step = PL_MAX(source.step, 1);
    ns_per_tick = (uint64_t)(ns * 0x1p32);
    source.seconds_per_tick = (double)ns_per_tick / 0x1p32 / 1e9;
    atomic_store_explicit(&ready, true, memory_order_release);
}

PL_INLINE void prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (pl_unlikely(!atomic_load_explicit(&ready, memory_order_acquire)))
        pthread_once(&once, choose_source);
}

const struct pl_ticks *pl_ticks(void)
{
    prepare();
    return &source;
}

uint64_t pl_ticks_in_order(void)
{
    prepare();
    return source.from_counter ? counter_in_order() : kernel_ns();
}

gasnett_tick_t gasnett_ticks_now(void)
{
    prepare();
    return source.from_counter ? read_counter() : kernel_ns();
}

uint64_t gasnett_ticks_to_ns(gasnett_tick_t ticks)
{
    prepare();
    /* The upper 96 bits of the product, from halves that cannot overflow. */
    uint64_t low = ticks & UINT32_MAX;
    return (ticks >> 32) * ns_per_tick + low * (ns_per_tick >> 32) +
           (low * (ns_per_tick & UINT32_MAX) >> 32);
}

uint64_t gasnett_gettimeofday_us(void)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_usec;
}

double gasnett_tick_granularityus(void)
{
    uint64_t least = UINT64_MAX;
    for (int tries = 0; tries < 16; tries++) {
        uint64_t first = gasnett_ticks_now(), next;
        while ((next = gasnett_ticks_now()) == first)
            continue;
        least = PL_MIN(least, next - first);
    }
    /* Within one step, AMD's counters add 1 to each reading to keep them distinct. */
    return (double)PL_MAX(least, source.step) * source.seconds_per_tick * 1e6;
}

double gasnett_tick_overheadus(void)
{
    uint64_t first = gasnett_ticks_now(), last = first, readings = 0;
    for (; readings < 1000 || last == first; readings++)
        last = gasnett_ticks_now();
    return (double)(last - first) * source.seconds_per_tick * 1e6 / (double)readings;
}
