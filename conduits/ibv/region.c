/* The memory that peers reach. It is registered on every rail, and has another key on each. Core
 * carries only 64 bits of key, so the keys stand in a directory that peers read. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

/* Entry 0 stands for none: a region that finds the directory full is reached on the first rail. */
enum { ENTRIES = 512, DIRECTORY_BYTES = ENTRIES * sizeof(struct pl_ibv_keys) };

void pl_ibv_publish_directory(void)
{
    struct pl_ibv_directory mine = {0};
    if (pl_ibv.rail_count > 1) {
        /* Pages of its own, since ibv_fork_init may hide them from a child. */
        void *memory =
            mmap(NULL, DIRECTORY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pl_ibv_check(pl_ibv.rails, memory == MAP_FAILED ? errno : 0, "mmap");
        char why[PL_IBV_WHY_SIZE];
        const struct ibv_mr *registered =
            pl_ibv_register(pl_ibv.rails, memory, DIRECTORY_BYTES,
                            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ, why);
        if (!registered)
            pl_fatal_once("%s", why);
        pl_ibv.directory = memory;
        mine = (struct pl_ibv_directory){(uintptr_t)memory, registered->rkey};
    }
    pl_ibv.directories = pl_job_table(&mine, sizeof mine);
}

/* The rails' keys cannot all be 0 in an entry that is of any use. */
static uint32_t free_entry(void)
{
    static const struct pl_ibv_keys unused;
    for (uint32_t entry = 1; pl_ibv.directory && entry < ENTRIES; entry++)
        if (memcmp(&pl_ibv.directory[entry], &unused, sizeof unused) == 0)
            return entry;
    return 0;
}

static struct ibv_mr *pin(const struct pl_ibv_rail *rail, void *base, size_t size)
{
    char why[PL_IBV_WHY_SIZE];
    unsigned access = IBV_ACCESS_LOCAL_WRITE | pl_ibv_remote_access(rail);
    struct ibv_mr *registered =
        pl_ibv_register(rail, base, size, access | pl_ibv.settings.segment_access, why);
    if (!registered)
        pl_warn("cannot register a segment of %zu bytes: %s", size, why);
    return registered;
}

static struct ibv_mr *page(const struct pl_ibv_rail *rail, void *base, size_t size)
{
    unsigned access = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                      IBV_ACCESS_REMOTE_READ;
    struct ibv_mr *registered =
        ibv_reg_mr(rail->pd, base, size, access | pl_ibv.settings.segment_access);
    if (!registered)
        pl_warn("%s offers on-demand paging, but refuses it for %zu bytes at %p: %s. Set "
                "GASNET_USE_ODP=0.",
                rail->port.device_name, size, base, strerror(errno));
    return registered;
}

static void release(struct pl_ibv_region *own)
{
    for (unsigned rail = 0; rail < pl_ibv.rail_count && own->registered[rail]; rail++) {
        if (own->locked)
            pl_ibv_deregister(&pl_ibv.rails[rail], own->registered[rail]);
        else
            pl_ibv_check(&pl_ibv.rails[rail], ibv_dereg_mr(own->registered[rail]), "ibv_dereg_mr");
    }
    free(own);
}

static bool register_on_all_rails(void *base, size_t size, bool on_demand, struct pl_region *region)
{
    struct pl_ibv_region *own = pl_calloc(1, sizeof *own);
    own->locked = !on_demand;
    struct pl_ibv_keys keys = {{0}};
    for (unsigned rail = 0; rail < pl_ibv.rail_count; rail++) {
        own->registered[rail] = (on_demand ? page : pin)(&pl_ibv.rails[rail], base, size);
        if (!own->registered[rail]) {
            release(own);
            return false;
        }
        own->lkeys[rail] = own->registered[rail]->lkey;
        keys.rkeys[rail] = own->registered[rail]->rkey;
    }
    own->entry = free_entry();
    if (own->entry)
        pl_ibv.directory[own->entry] = keys;
    if (on_demand)
        pl_ibv.on_demand = own;
    *region = (struct pl_region){.key = (uint64_t)own->entry << 32 | keys.rkeys[0], .handle = own};
    return true;
}

bool pl_ibv_register_memory(void *base, size_t size, struct pl_region *region)
{
    return register_on_all_rails(base, size, false, region);
}

bool pl_ibv_register_on_demand(void *base, size_t size, struct pl_region *region)
{
    return register_on_all_rails(base, size, true, region);
}

void pl_ibv_deregister_memory(struct pl_region *region)
{
    struct pl_ibv_region *own = region->handle;
    if (own == pl_ibv.on_demand)
        pl_ibv.on_demand = NULL;
    if (own->entry)
        pl_ibv.directory[own->entry] = (struct pl_ibv_keys){{0}};
    release(own);
}
