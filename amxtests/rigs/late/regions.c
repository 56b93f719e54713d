/* Registered memory. A device's is reached through its dmabuf, and never at its own address. */
#include "late.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_REGIONS = 1024 };

/* A key is a slot's number plus a multiple of MAX_REGIONS, and is never used twice. */
static struct slot {
    _Atomic uint64_t key; /* 0 while free; publishes the rest to other channels */
    uint8_t *base;
    size_t size;
    uint8_t *view; /* of a device's memory; or null */
} slots[MAX_REGIONS];

static bool take_slot(void *base, size_t size, uint8_t *view, struct pl_region *region)
{
    static uint64_t registered;
    for (struct slot *slot = slots; slot < slots + MAX_REGIONS; slot++)
        if (!slot->key) {
            slot->base = base;
            slot->size = size;
            slot->view = view;
            /* The rank is in it, so that one rank's key fits no other. */
            slot->key = (++registered * PL_MAX_RANKS + pl_job.rank) * MAX_REGIONS +
                        (uint64_t)(slot - slots);
            *region = (struct pl_region){.key = slot->key, .handle = slot};
            return true;
        }
    return false;
}

bool late_register(void *base, size_t size, struct pl_region *region)
{
    if (take_slot(base, size, NULL, region))
        return true;
    pl_warn("the late conduit has no room for more than %d regions.", MAX_REGIONS);
    return false;
}

static size_t into_page(uint64_t offset)
{
    return offset % (size_t)sysconf(_SC_PAGESIZE);
}

static void unmap(uint8_t *view, size_t size)
{
    size_t slack = into_page((uintptr_t)view);
    munmap(view - slack, slack + size);
}

bool late_register_device(const struct pl_device_memory *memory, struct pl_region *region,
                          char *why, size_t why_size)
{
    if (memory->dmabuf < 0) {
        snprintf(why, why_size, "the late conduit needs a dmabuf");
        return false;
    }
    size_t slack = into_page(memory->dmabuf_offset);
    uint8_t *pages = mmap(NULL, slack + memory->size, PROT_READ | PROT_WRITE, MAP_SHARED,
                          memory->dmabuf, (off_t)(memory->dmabuf_offset - slack));
    if (pages == MAP_FAILED) {
        snprintf(why, why_size, "the late conduit cannot map the dmabuf: %s", strerror(errno));
        return false;
    }
    if (take_slot(memory->base, memory->size, pages + slack, region))
        return true;
    unmap(pages + slack, memory->size);
    snprintf(why, why_size, "the late conduit has no room for more than %d regions", MAX_REGIONS);
    return false;
}

struct place late_locate(uint64_t key, uint64_t offset, size_t size, const char *side)
{
    const struct slot *slot = &slots[key % MAX_REGIONS];
    if (!key || slot->key != key)
        pl_fatal("the late conduit was given the %s key %#" PRIx64 ", which names no region.", side,
                 key);
    if (offset > slot->size || size > slot->size - offset)
        pl_fatal("the late conduit was given %zu bytes at the %s offset %" PRIu64
                 ", in a region of %zu.",
                 size, side, offset, slot->size);
    uint8_t *address = (uint8_t *)((uintptr_t)slot->base + offset); /* the base may be null */
    return (struct place){.address = address,
                          .bytes = slot->view ? slot->view + offset : address,
                          .is_device = slot->view};
}

void late_deregister(struct pl_region *region)
{
    struct slot *slot = region->handle;
    if (late_locate(region->key, 0, 0, "local").is_device)
        unmap(slot->view, slot->size);
    slot->key = 0;
}
