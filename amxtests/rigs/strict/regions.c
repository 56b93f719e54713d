/* Memory registration, and the checks of descriptors and keys. */
#include "strict.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)

static atomic_size_t pinned;

/* The kernel adds 0 to a word atomically, or reports a fault. Only some pages are tried, since each
 * becomes resident. */
bool is_writable(const void *base, size_t size)
{
    size_t steps = size / 4096 < 8 ? size / 4096 + 1 : 8;
    for (size_t i = 0; size && i <= steps; i++) {
        uintptr_t word = ((uintptr_t)base + (size - 1) * i / steps) & ~(uintptr_t)3;
        uint32_t nobody = 0;
        if (syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word,
                    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x5a5)) < 0)
            return false;
    }
    return true;
}

static bool is_mapped(const void *base, size_t size)
{
    size_t slack = (uintptr_t)base % (size_t)sysconf(_SC_PAGESIZE);
    return !msync((char *)base - slack, size + slack, MS_ASYNC);
}

static struct region *find_key(const struct domain *domain, uint64_t key)
{
    struct region *region = domain->regions;
    while (region && !(region->access & REMOTE && region->key == key))
        region = region->next;
    return region;
}

static void enable(struct region *region)
{
    region->enabled = true;
    if (!(region->domain->mr_mode & FI_MR_RAW))
        region->fid.key = region->key;
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags)
{
    struct region *region = (struct region *)fid;
    INSIDE(region->domain);
    REQUIRE(region->domain->mr_mode & FI_MR_ENDPOINT, "fi_mr_bind without FI_MR_ENDPOINT");
    REQUIRE(to->fclass == FI_CLASS_EP && !flags && !region->endpoint,
            "a region is bound once, to an endpoint, with no flags");
    region->endpoint = (struct endpoint *)to;
    REQUIRE(region->endpoint->enabled, "a region was bound to an endpoint before fi_enable");
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument)
{
    struct region *region = (struct region *)fid;
    INSIDE(region->domain);
    (void)argument;
    REQUIRE(command == FI_ENABLE, "this control of a region is not modelled");
    REQUIRE(region->endpoint, "fi_mr_enable of a region that is not bound");
    enable(region);
    return 0;
}

static int close_region(struct fid *fid)
{
    struct region *region = (struct region *)fid, **place = &region->domain->regions;
    INSIDE(region->domain);
    REQUIRE(!region->users, "a region was closed while in use");
    while (*place != region)
        place = &(*place)->next;
    *place = region->next;
    region->domain->children--;
    if (region->gpu_view)
        close_gpu_region(region);
    else
        pinned -= region->size;
    free(region);
    return 0;
}

struct region *add_region(struct domain *domain, const void *base, size_t size, uint64_t access,
                          uint64_t key, void *context)
{
    static struct fi_ops methods = {
        .close = close_region, .bind = bind_region, .control = control_region};
    if (domain->mr_mode & FI_MR_PROV_KEY) {
        /* Processes share the seed, and must not get away with using their own key for a peer's. */
        key = draw(domain) ^ (uint64_t)getpid() << 20;
    } else if (access & REMOTE) {
        REQUIRE(domain->key_size >= sizeof key || !(key >> 8 * domain->key_size),
                "a requested key exceeds mr_key_size");
        REQUIRE(!find_key(domain, key), "a requested key is in use");
    }

    struct region *region = allocate(sizeof *region);
    *region = (struct region){{{FI_CLASS_MR, context, METHODS(methods)}, region, FI_KEY_NOTAVAIL},
                              .next = domain->regions,
                              .domain = domain,
                              .base = (char *)base,
                              .size = size,
                              .access = access,
                              .key = key};
    if (!(domain->mr_mode & FI_MR_ENDPOINT))
        enable(region);
    domain->regions = region;
    domain->children++;
    return region;
}

int register_region(struct fid *fid, const void *base, size_t size, uint64_t access,
                    uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                    void *context)
{
    struct domain *domain = (struct domain *)fid;
    INSIDE(domain);
    REQUIRE(!offset && !flags, "the offset and flags of fi_mr_reg are not modelled");
    if (domain->mr_mode & FI_MR_ALLOCATED) {
        REQUIRE(size && is_mapped(base, size), "FI_MR_ALLOCATED: a region is empty or not mapped");
        if (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE) && !is_writable(base, size))
            return -FI_EFAULT;
    }
    if (atomic_fetch_add(&pinned, size) + size > setting("STRICT_MEMLOCK", SIZE_MAX)) {
        pinned -= size;
        return -FI_ENOMEM;
    }
    *result = &add_region(domain, base, size, access, key, context)->fid;
    return 0;
}

static void check_use(const struct region *region, const struct endpoint *endpoint, size_t offset,
                      size_t size, uint64_t access, const char *side)
{
    REQUIRE(region->enabled, "FI_MR_ENDPOINT: the %s region is not enabled", side);
    REQUIRE(!region->endpoint || region->endpoint == endpoint,
            "FI_MR_ENDPOINT: the %s region is bound to another endpoint", side);
    REQUIRE(offset <= region->size && size <= region->size - offset,
            "%zu bytes at offset %#zx are outside the %s region", size, offset, side);
    REQUIRE(!(access & ~region->access), "the %s region lacks the access right", side);
}

static bool is_gpu_memory(const struct domain *domain, const void *address)
{
    const struct region *region = domain->regions;
    while (region &&
           !(region->gpu_view && (uintptr_t)address - (uintptr_t)region->base < region->size))
        region = region->next;
    return region;
}

/* A descriptor that is not demanded must still be valid, as from libfabric 1.22. */
struct region *local_region(struct endpoint *endpoint, const void *base, size_t size, void *desc,
                            uint64_t access)
{
    REQUIRE((desc && size) || !is_gpu_memory(endpoint->domain, base),
            "a GPU's memory is injected, or has no descriptor");
    if (!base || !size)
        return NULL;
    if (!desc) {
        REQUIRE(!(endpoint->domain->mr_mode & FI_MR_LOCAL),
                "FI_MR_LOCAL: a buffer has no descriptor");
        return NULL;
    }
    struct region *region = endpoint->domain->regions;
    while (region && region != desc)
        region = region->next;
    REQUIRE(region, "a descriptor names no open region");
    check_use(region, endpoint, (uintptr_t)base - (uintptr_t)region->base, size, access, "local");
    return region;
}

void *local_memory(const struct region *region, const void *base)
{
    return region && region->gpu_view ? region->gpu_view + ((char *)base - region->base)
                                      : (void *)base;
}

size_t offset_in(const struct region *region, const struct header *header)
{
    return header->address -
           (region->domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)region->base : 0);
}

struct region *remote_region(struct endpoint *endpoint, const struct header *header,
                             uint64_t access)
{
    struct region *region = find_key(endpoint->domain, header->key);
    REQUIRE(region, "the target has no region with key %#zx", (size_t)header->key);
    check_use(region, endpoint, offset_in(region, header), header->size, access, "target");
    return region;
}

char *remote_memory(struct endpoint *endpoint, const struct header *header, uint64_t access)
{
    struct region *region = remote_region(endpoint, header, access);
    if (!region->gpu_view)
        return region->base + offset_in(region, header);
    REQUIRE(header->kind == READ, "atomics on a GPU's memory are not modelled");
    push_writes(region);
    return region->gpu_view + offset_in(region, header);
}
