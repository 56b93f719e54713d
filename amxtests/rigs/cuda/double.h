/* A strict double of the CUDA driver, for machines without a GPU. Its device pointers fault, its
 * copies finish as late as the rules allow, and it aborts where the manual leaves the outcome
 * undefined. One lock covers everything. */
#ifndef AMXTEST_CUDA_DOUBLE_H
#define AMXTEST_CUDA_DOUBLE_H

#include <stdint.h>

#include "calls.h"

#define DECLARE(name, ...) CUresult name(__VA_ARGS__);
TEST_CUDA_CALLS(DECLARE)
#undef DECLARE
void cuda_double_fail(const char *symbol, CUresult error);
void cuda_double_counts(struct cuda_double_counts *result);

#pragma GCC visibility push(hidden)

enum { MAX_DEVICES = 16, GRANULE = 2 << 20 };

/* driver.c */

extern struct settings {
    int devices;
    size_t memory, page;
    bool peers, rdma, uva;
} settings;
extern struct cuda_double_counts counts;

enum needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };
CUresult enter(const char *symbol, enum needs needs);
void leave(const CUresult *unused);

#define REQUIRE(condition, error) \
    do {                          \
        if (!(condition))         \
            return error;         \
    } while (0)
#define REQUIRE_VALID(condition) REQUIRE(condition, CUDA_ERROR_INVALID_VALUE)

/* Begins every call of the driver, and holds the lock until that returns. */
#define ENTER(needs)                                                                 \
    __attribute__((cleanup(leave))) const CUresult refusal = enter(__func__, needs); \
    REQUIRE(!refusal, refusal)

_Noreturn void undefined(const char *what);
void *zeroed(size_t size);
/* How many queries are to say CUDA_ERROR_NOT_READY. */
unsigned draw_delay(void);

/* handles.c: a handle is never issued twice, so a stale one cannot name a newer object. */

enum object { CONTEXT = 1, STREAM, EVENT, BACKING };
uintptr_t add_object(enum object type, void *object);
void *find_object(enum object type, uintptr_t handle);
void free_object(uintptr_t handle);
/* The next handle of the type, or 0. Start with 0. */
uintptr_t next_object(enum object type, uintptr_t handle);

/* devices.c */

bool is_device(CUdevice device);
bool can_reach(CUdevice device, CUdevice owner);
bool take_memory(CUdevice device, size_t size);
void return_memory(CUdevice device, size_t size);

/* contexts.c */

struct context {
    CUcontext handle;
    CUdevice device;
    unsigned references; /* none, once destroyed */
};
struct context *current_context(void);

/* streams.c */

/* What orders a stream's copies. It outlives the stream, in them and in events. */
struct lane {
    struct context *context;
    CUstream stream; /* null for the default stream */
    bool blocking;   /* ordered with the default stream */
};
struct lane default_lane(void);
bool find_lane(CUstream handle, struct lane *lane);
void destroy_streams_and_events(const struct context *context);

/* copies.c: each copy has a ticket, in the order of issue. */

uint64_t last_ticket(void);
bool is_pending(struct lane lane, uint64_t ticket);
void finish_lane(struct lane lane, uint64_t ticket);
void finish_context(const struct context *context);
/* Before memory or a context goes. Plain copies land; an asynchronous one is the caller's fault. */
void settle_memory(const char *view, size_t size, const char *complaint);
void settle_context(const struct context *context);

/* regions.c */

enum origin { ALLOCATED, MANAGED, PINNED, OPENED, RESERVED, PIECE };

struct region {
    struct region *next;
    enum origin origin;
    CUdeviceptr base;
    size_t size;
    char *view; /* where the processor reaches the bytes */
    int file;   /* what holds them, or -1 */
    CUdevice device;
    struct context *context; /* null for RESERVED and PIECE */
    bool sync_memops;
    unsigned opens;                       /* OPENED */
    CUipcMemHandle opened_by;             /* OPENED */
    CUmemGenericAllocationHandle backing; /* PIECE */
    unsigned char access[MAX_DEVICES];    /* PIECE */
};
/* Newest first, so a piece comes before its reservation. */
extern struct region *regions;

size_t round_up(size_t size, size_t unit);
int create_file(size_t size);
/* Addresses that fault, with a gap after them. Returns 0 on failure. */
CUdeviceptr reserve_addresses(size_t size, size_t alignment);
void free_addresses(CUdeviceptr base, size_t size);
struct region *add_region(struct region region);
/* Of the current context. Null on failure, which leaves the file open. */
struct region *add_file_region(enum origin origin, int file, size_t size, CUdevice device);
void remove_region(struct region *region);
void remove_file_region(struct region *region);
struct region *region_at(CUdeviceptr address);
/* Null unless one of that origin starts there. */
struct region *region_from(CUdeviceptr base, enum origin origin);

/* memory.c */

void destroy_memory(const struct context *context);

/* ipc.c */

bool is_open_elsewhere(const struct region *region);
void close_import(struct region *region);

/* virtual.c */

/* Whether pieces cover the range, and give the device that access. */
bool is_mapped(CUdeviceptr address, size_t size, CUdevice device, unsigned access);

#pragma GCC visibility pop

#endif
