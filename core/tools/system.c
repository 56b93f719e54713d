/* Facts about the host, control of this process, and small work on bytes. */
#include <gasnet_tools.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tools/fatal.h"
#include "util/clock.h"

static char host_name[HOST_NAME_MAX + 1], program_path[PATH_MAX];
static pthread_once_t names_once = PTHREAD_ONCE_INIT;

static void find_names(void)
{
    gethostname(host_name, sizeof host_name - 1);
    if (readlink("/proc/self/exe", program_path, sizeof program_path - 1) < 0)
        program_path[0] = '\0';
}

const char *gasnett_gethostname(void)
{
    pthread_once(&names_once, find_names);
    return host_name;
}

const char *gasnett_exe_name(void)
{
    pthread_once(&names_once, find_names);
    return program_path;
}

int gasnett_cpu_count(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 0;
}

uint64_t gasnett_getPhysMemSz(int failure_is_fatal)
{
    long pages = sysconf(_SC_PHYS_PAGES);
    if (pages <= 0 && failure_is_fatal)
        pl_tools_fatal("gasnett_getPhysMemSz: the system does not say how much memory it has");
    return pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

const char *gasnett_performance_warning_str(void)
{
#ifdef GASNET_DEBUG
    return "        internal assertions (--enable-debug)\n";
#else
    return "";
#endif
}

const char *gasnett_release_version_str(void)
{
    return PLI_QUOTE(GASNET_RELEASE_VERSION_MAJOR) "." PLI_QUOTE(
        GASNET_RELEASE_VERSION_MINOR) "." PLI_QUOTE(GASNET_RELEASE_VERSION_PATCH);
}

uint64_t gasnett_release_version(void)
{
    return GASNET_RELEASE_VERSION_MAJOR * UINT64_C(1000000) +
           GASNET_RELEASE_VERSION_MINOR * UINT64_C(10000) + GASNET_RELEASE_VERSION_PATCH;
}

void gasnett_sched_yield(void)
{
    sched_yield();
}

int gasnett_nsleep(uint64_t ns)
{
    struct timespec delay = pl_timespec(ns);
    return ns ? nanosleep(&delay, NULL) : 0;
}

void gasnett_flush_streams(void)
{
    fflush(NULL);
}

void gasnett_close_streams(void)
{
    fflush(NULL);
    /* Unlike fclose, this may be repeated. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
}

void gasnett_killmyprocess(int status)
{
    _exit(status);
}

gasnett_sighandlerfn_t gasnett_reghandler(int signal_number, gasnett_sighandlerfn_t handler)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, previous;
    if (sigaction(signal_number, &action, &previous) != 0)
        pl_tools_fatal("gasnett_reghandler: cannot catch signal %d: %m", signal_number);
    return previous.sa_handler;
}

int gasnett_set_affinity(int processor)
{
    int count = gasnett_cpu_count();
    cpu_set_t *set = count && processor >= 0 ? CPU_ALLOC(count) : NULL;
    if (!set)
        return -1;
    size_t size = CPU_ALLOC_SIZE(count);
    CPU_ZERO_S(size, set);
    CPU_SET_S(processor % count, size, set);
    int result = sched_setaffinity(0, size, set);
    CPU_FREE(set);
    return result;
}

int gasnett_maximize_rlimit(int resource, const char *name)
{
    char setting[128];
    snprintf(setting, sizeof setting, "GASNET_MAXIMIZE_%s", name);
    if (!gasnett_getenv_yesno_withdefault(setting, true))
        return true;
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

int gasnett_maximize_rlimits(void)
{
    int all = true;
#define MAXIMIZE(resource) (all &= gasnett_maximize_rlimit(resource, #resource))
    MAXIMIZE(RLIMIT_CPU);
    MAXIMIZE(RLIMIT_DATA);
    MAXIMIZE(RLIMIT_RSS);
    MAXIMIZE(RLIMIT_STACK);
    MAXIMIZE(RLIMIT_AS);
    return all;
}

void *gasnett_mmap(size_t size)
{
    /* The kernel's pages may be smaller than GASNETT_PAGESIZE. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t slack = PL_MAX(page, GASNETT_PAGESIZE) - page;
    size_t total = size > SIZE_MAX - slack ? SIZE_MAX : size + slack;
    void *memory = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        pl_tools_fatal("gasnett_mmap: cannot map %zu bytes: %m", size);
    return (void *)pl_round_up((uintptr_t)memory, GASNETT_PAGESIZE);
}

/* FNV-1a. */
uint64_t gasnett_checksum(const void *data, int size)
{
    const unsigned char *bytes = data;
    uint64_t sum = UINT64_C(0xcbf29ce484222325);
    for (int i = 0; i < size; i++)
        sum = (sum ^ bytes[i]) * UINT64_C(0x100000001b3);
    return sum;
}

int gasnett_count0s_uint64_t(uint64_t word)
{
    const uint64_t ones = UINT64_C(0x0101010101010101), low_bits = 0x7f * ones;
    /* The sum carries into a byte's top bit unless its low bits are all zero. */
    uint64_t zero_bytes = ~(((word & low_bits) + low_bits) | word) >> 7 & ones;
    return (int)(zero_bytes * ones >> 56);
}

int gasnett_count0s_uint32_t(uint32_t word)
{
    return gasnett_count0s_uint64_t(word) - 4;
}

int gasnett_count0s_uintptr_t(uintptr_t word)
{
    return gasnett_count0s_uint64_t(word) - (int)(8 - sizeof word);
}

size_t gasnett_count0s(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    size_t count = 0, at = 0;
    for (uint64_t word; size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        count += (size_t)gasnett_count0s_uint64_t(word);
    }
    for (; at < size; at++)
        count += bytes[at] == 0;
    return count;
}

size_t gasnett_count0s_copy(void *restrict to, const void *restrict from, size_t size)
{
    return size ? gasnett_count0s(memcpy(to, from, size), size) : 0;
}
