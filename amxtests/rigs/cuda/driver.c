/* What every call goes through: the lock, initialisation, settings and injected failures. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "double.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct settings settings;
struct cuda_double_counts counts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialised, inherited;
static unsigned random_state;

#define FAILURE(name, ...) {#name, CUDA_SUCCESS},
static struct {
    const char *symbol;
    CUresult error;
} failures[] = {TEST_CUDA_CALLS(FAILURE)};

#define CONSTANT(name, value) {#name, value},
static const struct {
    const char *name;
    unsigned value;
} constants[] = {PL_CUDA_CONSTANTS(CONSTANT) TEST_CUDA_CONSTANTS(CONSTANT)};

void undefined(const char *what)
{
    fprintf(stderr, "FAILED: the CUDA double: %s\n", what);
    abort();
}

void *zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        undefined("the host is out of memory");
    return memory;
}

unsigned draw_delay(void)
{
    unsigned draw = (unsigned)rand_r(&random_state) % 64;
    return draw == 0 ? 50 : draw < 13 ? 0 : 1 + draw % 3;
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void begin_child(void)
{
    inherited |= initialised;
    initialised = false;
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, begin_child);
}

CUresult enter(const char *symbol, enum needs needs)
{
    take_lock();
    for (size_t i = 0; i < COUNT(failures); i++)
        REQUIRE(!failures[i].error || strcmp(failures[i].symbol, symbol) != 0, failures[i].error);
    REQUIRE(needs == NEEDS_NOTHING || initialised, CUDA_ERROR_NOT_INITIALIZED);
    if (needs == NEEDS_CONTEXT) {
        REQUIRE(current_context(), CUDA_ERROR_INVALID_CONTEXT);
        REQUIRE(current_context()->references, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    }
    return CUDA_SUCCESS;
}

void leave(const CUresult *unused)
{
    (void)unused;
    drop_lock();
}

static size_t setting(const char *name, size_t fallback, size_t limit)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return fallback;
    char *end, complaint[128];
    size_t value = strtoull(text, &end, 0);
    if (!*end && value <= limit)
        return value;
    snprintf(complaint, sizeof complaint, "%s must be a number up to %zu", name, limit);
    undefined(complaint);
}

CUresult cuInit(unsigned flags)
{
    ENTER(NEEDS_NOTHING);
    REQUIRE(!inherited, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE_VALID(!flags);
    if (initialised)
        return CUDA_SUCCESS;
    settings = (struct settings){.devices = (int)setting("CUDA_DOUBLE_DEVICES", 2, MAX_DEVICES),
                                 .memory = setting("CUDA_DOUBLE_MEMORY", 1 << 30, SIZE_MAX / 4),
                                 .page = (size_t)sysconf(_SC_PAGESIZE),
                                 .peers = setting("CUDA_DOUBLE_PEERS", 1, 1),
                                 .rdma = setting("CUDA_DOUBLE_RDMA", 1, 1),
                                 .uva = setting("CUDA_DOUBLE_UVA", 1, 1)};
    random_state = (unsigned)setting("AMXTEST_SEED", 1, SIZE_MAX);
    REQUIRE(settings.devices, CUDA_ERROR_NO_DEVICE);
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER(NEEDS_NOTHING);
    REQUIRE_VALID(version);
    *version = 12000;
    return CUDA_SUCCESS;
}

static const char *name_of(CUresult error)
{
    for (size_t i = 0; i < COUNT(constants); i++)
        if (constants[i].value == error && !strncmp(constants[i].name, "CUDA_", 5))
            return constants[i].name;
    return NULL;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    ENTER(NEEDS_NOTHING);
    REQUIRE_VALID(name);
    *name = name_of(error);
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    ENTER(NEEDS_NOTHING);
    REQUIRE_VALID(text);
    *text = name_of(error) ? "reported by the CUDA double" : NULL;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void cuda_double_fail(const char *symbol, CUresult error)
{
    for (size_t i = 0; i < COUNT(failures); i++)
        if (!strcmp(failures[i].symbol, symbol)) {
            take_lock();
            failures[i].error = error;
            drop_lock();
            return;
        }
    undefined("cuda_double_fail was given an unknown symbol");
}

void cuda_double_counts(struct cuda_double_counts *result)
{
    take_lock();
    *result = counts;
    drop_lock();
}
