/* Scenarios for put and get. Every rank works on the next rank's regions. */
#include "rig.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each channel has a part of every region and of the buffer to itself. */
enum { LARGEST = 300000, MARGIN = 64, PART = 5 << 16, REGION_SIZE = CHANNELS * PART };

static struct region first, second;
static uint8_t *buffer; /* not registered */
static pl_rank next, previous;

static uint8_t *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        pl_fatal("cannot map %zu bytes", size);
    return memory;
}

static void publish(struct region *region, const void *base)
{
    struct remote mine = {.base = (uintptr_t)base, .key = region->registered.key};
    region->of = pl_calloc(pl_job.size, sizeof mine);
    gather(&mine, sizeof mine, region->of, keep_polling);
}

void make_region(struct region *region, size_t size, size_t into_page)
{
    region->memory = map(into_page + size) + into_page;
    if (!subject.conduit->register_memory(region->memory, size, &region->registered))
        broken(RULE_transfer, "register_memory refused %zu bytes", size);
    publish(region, region->memory);
}

static size_t part(void)
{
    return (size_t)(channel - channels) * PART;
}

static uint8_t pattern(size_t at, size_t salt)
{
    return (uint8_t)(1 + (at + salt) % 251);
}

static void fill(uint8_t *memory, size_t size, size_t salt)
{
    for (size_t at = 0; at < size; at++)
        memory[at] = pattern(at, salt);
}

/* Checks the pattern and the zeros around it, and leaves all zero. */
static void verify(enum rule rule, uint8_t *memory, size_t offset, size_t size, size_t salt)
{
    for (size_t at = 0; at < offset + size + MARGIN; at++)
        if (memory[at] != (at - offset < size ? pattern(at - offset, salt) : 0))
            broken(rule, "byte %td of %zu is wrong", (ptrdiff_t)(at - offset), size);
    memset(memory + offset, 0, size);
}

static struct pl_transfer between(uint8_t *local, const struct region *remote, size_t offset,
                                  size_t size)
{
    return (struct pl_transfer){.peer = next,
                                .local = local,
                                .remote = remote->of[next].base + offset,
                                .key = remote->of[next].key,
                                .remote_offset = offset,
                                .size = size,
                                .cookie = &channel->operation};
}

enum direction { PUT, GET };

static void start(enum direction direction, struct pl_transfer rest)
{
    channel->operation.peer = next;
    while (rest.size) {
        size_t taken = direction == PUT ? CALL(put, &rest) : CALL(get, &rest);
        if (taken > rest.size)
            broken(RULE_transfer, "it took %zu bytes of %zu", taken, rest.size);
        if (taken)
            channel->operation.started++;
        else
            keep_polling();
        rest.local = (uint8_t *)rest.local + taken;
        rest.local_offset += rest.local_region ? taken : 0;
        rest.remote += taken;
        rest.remote_offset += taken;
        rest.size -= taken;
    }
}

void finish_operations(void)
{
    while (channel->operation.ended < channel->operation.started)
        keep_polling();
}

static void move(enum direction direction, struct pl_transfer transfer)
{
    start(direction, transfer);
    finish_operations();
}

/* Sends the next rank a message, and checks this rank's region as soon as the previous one's is
 * here. */
static void announce_put(enum rule rule, enum pl_lane lane, uint64_t received_before)
{
    send_message(next, lane, 1, false);
    while (received(previous, lane) == received_before)
        keep_polling();
    verify(rule, first.memory, 0, LARGEST, 0);
    finish_operations();
    memset(buffer, 0, LARGEST);
    settle();
}

static void follow_an_ended_put(void)
{
    begin(RULE_cookie, "following the end of a put with a request");
    uint64_t requests = received(previous, PL_REQUEST_LANE);
    meet(keep_tending);
    fill(buffer, LARGEST, 0);
    move(PUT, between(buffer, &first, 0, LARGEST));
    announce_put(RULE_completion, PL_REQUEST_LANE, requests);
}

static void overtake_a_put(enum pl_lane lane)
{
    begin(RULE_cookie, lane == PL_REQUEST_LANE ? "following two puts with a request"
                                               : "following two puts with a reply");
    uint64_t received_before = received(previous, lane);
    meet(keep_tending);
    fill(buffer, LARGEST, 0);
    start(PUT, between(buffer + 1, &first, 0, LARGEST - 1));
    start(PUT, between(buffer, &first, 0, LARGEST));
    announce_put(RULE_ordering, lane, received_before);
}

static void get_back(size_t offset, size_t size, size_t salt)
{
    move(GET, between(buffer + part() + 3, &first, part() + offset, size));
    verify(RULE_transfer, buffer + part(), 3, size, salt);
}

static void put_from_read_only_memory(size_t offset, size_t size)
{
    begin(RULE_cookie, "putting from read-only memory and getting it back");
    fill(buffer + 1, size, size);
    mprotect(buffer, PART, PROT_READ);
    move(PUT, between(buffer + 1, &first, offset, size));
    mprotect(buffer, PART, PROT_READ | PROT_WRITE);
    memset(buffer + 1, 0, size);
    get_back(offset, size, size);
    meet(keep_polling);
    verify(RULE_transfer, first.memory, offset, size, size);
    meet(keep_polling);
}

void put_and_get_back(size_t size)
{
    if (!subject.limits.one_sided || !reaches(next))
        return;
    size_t salt = size + (size_t)(channel - channels);
    fill(buffer + part(), size, salt);
    move(PUT, between(buffer + part(), &first, part(), size));
    memset(buffer + part(), 0, size);
    get_back(0, size, salt);
}

static void reuse_the_source(size_t size)
{
    begin(RULE_cookie, "overwriting the source of a put");
    fill(buffer, size, 0);
    struct pl_transfer transfer = between(buffer, &first, 0, size);
    transfer.copy = true;
    start(PUT, transfer);
    memset(buffer, 0, size);
    finish_operations();
    meet(keep_polling);
    verify(RULE_copy, first.memory, 0, size, 0);
    meet(keep_polling);
}

static void move_between_regions(enum direction direction, const struct region *local,
                                 size_t local_offset, const struct region *remote, size_t offset,
                                 size_t size)
{
    struct pl_transfer transfer = between(local->memory + local_offset, remote, offset, size);
    transfer.local_region = &local->registered;
    transfer.local_offset = local_offset;
    move(direction, transfer);
    meet(keep_polling);
}

/* The data goes from one region to the next rank's other one, and back to a third place. */
static void use_both_regions(const struct region *local, const struct region *remote, size_t size)
{
    enum { FROM = 4099, VIA = 517, TO = 9001 };
    begin(RULE_cookie, "moving data between two registered regions");
    fill(local->memory + FROM, size, size);
    move_between_regions(PUT, local, FROM, remote, VIA, size);
    verify(RULE_offsets, local->memory, FROM, size, size);
    move_between_regions(GET, local, TO, remote, VIA, size);
    verify(RULE_offsets, remote->memory, VIA, size, size);
    verify(RULE_offsets, local->memory, TO, size, size);
    meet(keep_polling);
}

/* Puts to a region that pins nothing, before and after other pages take the place of its own. */
static void put_on_demand(bool is_whole)
{
    enum { AT = 4099, SIZE = 9001 };
    begin(RULE_paging, "putting to memory that is paged on demand");
    struct region region = {.memory = map(PART)};
    void *base = is_whole ? NULL : region.memory;
    if (!subject.conduit->register_on_demand(base, is_whole ? SIZE_MAX : PART, &region.registered))
        broken(RULE_paging, "register_on_demand refused");
    publish(&region, region.memory);
    for (size_t round = 0; round < 2; round++) {
        fill(buffer, SIZE, round);
        struct pl_transfer transfer = between(buffer, &region, AT, SIZE);
        transfer.remote_offset = is_whole ? transfer.remote : AT;
        move(PUT, transfer);
        meet(keep_polling);
        verify(RULE_paging, region.memory, AT, SIZE, round);
        if (mmap(region.memory, PART, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
            pl_fatal("cannot replace a mapping");
        meet(keep_polling);
    }
    subject.conduit->deregister_memory(&region.registered);
    free(region.of);
    memset(buffer, 0, SIZE);
}

/* Stands in for a GPU: a memfd is the dmabuf, and the region's own address faults. Returns a view
 * of the bytes, or null if any rank refuses, as real adapters do. */
static uint8_t *make_device_region(struct region *region)
{
    enum { INTO_DMABUF = (64 << 10) + 256, SIZE = INTO_DMABUF + PART };
    int dmabuf = memfd_create("device", MFD_CLOEXEC);
    uint8_t *view = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, dmabuf, 0);
    uint8_t *address = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (view == MAP_FAILED || address == MAP_FAILED || ftruncate(dmabuf, SIZE))
        pl_fatal("cannot map a memfd");
    region->memory = address + INTO_DMABUF;
    struct pl_device_memory memory = {
        .base = region->memory, .size = PART, .dmabuf = dmabuf, .dmabuf_offset = INTO_DMABUF};
    char why[512] = "";
    bool taken =
        subject.conduit->register_device_memory(&memory, &region->registered, why, sizeof why);
    close(dmabuf);
    if (!taken && !*why)
        broken(RULE_device, "register_device_memory refused, and did not say why");

    bool *all = pl_calloc(pl_job.size, sizeof *all);
    gather(&taken, sizeof taken, all, keep_polling);
    bool everywhere = !memchr(all, false, pl_job.size);
    free(all);
    if (everywhere)
        publish(region, region->memory);
    else if (taken)
        subject.conduit->deregister_memory(&region->registered);
    return everywhere ? view + INTO_DMABUF : NULL;
}

/* With a null "local", between the buffer and the remote device. */
static void move_on_device(enum direction direction, const struct region *local,
                           const struct region *remote, size_t offset, size_t size)
{
    struct pl_transfer transfer = between(local ? local->memory + 3 : buffer, remote, offset, size);
    transfer.local_region = local ? &local->registered : NULL;
    transfer.local_offset = local ? 3 : 0;
    transfer.local_is_device = local;
    transfer.remote_is_device = remote != &first;
    move(direction, transfer);
    meet(keep_polling);
}

/* The bytes go from a host to a device, on to a host, back to a device, and back to a host. */
static void use_device_memory(void)
{
    begin(RULE_device, "moving data to and from device memory");
    struct region device = {0};
    uint8_t *view = make_device_region(&device);
    if (!view)
        return;
    static const size_t sizes[] = {1, 32, 1001, LARGEST};
    for (const size_t *size = sizes; size < sizes + PL_COUNT(sizes); size++) {
        fill(buffer, *size, *size);
        move_on_device(PUT, NULL, &device, 3, *size);
        memset(buffer, 0, *size);
        move_on_device(PUT, &device, &first, 517, *size);
        verify(RULE_device, view, 3, *size, *size);
        move_on_device(GET, &device, &first, 517, *size);
        verify(RULE_device, first.memory, 517, *size, *size);
        move_on_device(GET, NULL, &device, 3, *size);
        verify(RULE_device, view, 3, *size, *size);
        verify(RULE_device, buffer, 0, *size, *size);
        meet(keep_polling);
    }
    subject.conduit->deregister_memory(&device.registered);
    free(device.of);
}

void reach_an_idle_rank(void)
{
    begin(RULE_unaided, "the target of one-sided operations only tends");
    meet(keep_tending);
    if (IS_SENDER) {
        put_and_get_back(1001);
        apply_an_atomic();
    }
    meet(IS_SENDER ? keep_polling : keep_tending);
}

void check_one_sided(void)
{
    begin(RULE_transfer, "registering memory");
    next = (pl_job.rank + 1) % pl_job.size;
    previous = (pl_job.rank + pl_job.size - 1) % pl_job.size;
    buffer = map(REGION_SIZE);
    make_region(&first, REGION_SIZE, 0);
    make_region(&second, PART, 24 + 8 * (pl_job.rank % 64));

    if (reaches(next)) {
        follow_an_ended_put();
        static const size_t sizes[] = {1, 8, 1001, LARGEST};
        for (size_t i = 0; i < PL_COUNT(sizes); i++) {
            put_from_read_only_memory(7 * i, sizes[i]);
            reuse_the_source(sizes[i]);
        }
        use_both_regions(&first, &second, 8);
        use_both_regions(&second, &first, LARGEST);
        for (enum pl_lane lane = 0; lane < PL_LANES; lane++)
            if (pl_puts_precede(&subject.limits, lane))
                overtake_a_put(lane);
        if (subject.limits.paging >= PL_PAGES_RANGES)
            put_on_demand(false);
        if (subject.limits.paging == PL_PAGES_ALL)
            put_on_demand(true);
        if (subject.conduit->register_device_memory)
            use_device_memory();
    }

    if (subject.limits.atomics)
        check_atomics();

    /* The other regions must outlive it. */
    subject.conduit->deregister_memory(&second.registered);
    reach_an_idle_rank();
}
