/* The model's devices, ports, memory regions and events. */
#include "fake.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct region {
    struct ibv_mr verbs;
    unsigned access;
    bool locked;
    struct region *next;
};

struct domain {
    struct ibv_pd verbs;
    struct region *regions;
};

static size_t locked[FAKE_RANKS];
static void **allocations;
static size_t allocation_count;
static int descriptors[8 * FAKE_RANKS], descriptor_count;

void *fake_alloc(size_t size)
{
    allocations = pl_realloc(allocations, (allocation_count + 1) * sizeof *allocations);
    return allocations[allocation_count++] = pl_calloc(1, size);
}

int fake_eventfd(void)
{
    int fd = eventfd(0, EFD_SEMAPHORE);
    assert_true(fd >= 0);
    assert_in_range(descriptor_count, 0, PL_COUNT(descriptors) - 1);
    return descriptors[descriptor_count++] = fd;
}

void fake_reset_devices(void)
{
    memset(locked, 0, sizeof locked);
    while (allocation_count)
        free(allocations[--allocation_count]);
    while (descriptor_count)
        close(descriptors[--descriptor_count]);
}

size_t fake_locked(void)
{
    return locked[pl_job.rank] + fake.locked_by_others;
}

bool fake_lock(size_t bytes)
{
    errno = fake.locked_limit ? ENOMEM : EPERM;
    if (fake_locked() + bytes > fake.locked_limit)
        return false;
    locked[pl_job.rank] += bytes;
    return true;
}

void fake_unlock(size_t bytes)
{
    locked[pl_job.rank] -= bytes;
}

void fake_fail(const char *call, int error, int failures)
{
    fake.failing_call = call;
    fake.error = error;
    fake.failures = failures;
}

bool fake_fails(const char *call)
{
    if (!fake.failures || strcmp(call, fake.failing_call) != 0 || fake.successes-- > 0)
        return false;
    fake.failures--;
    errno = fake.error;
    return true;
}

void fake_set_gid(struct fake_port *port, int index, enum ibv_gid_type type, const char *address)
{
    port->gids[index].gid_type = type;
    assert_int_equal(inet_pton(AF_INET6, address, port->gids[index].gid.raw), 1);
}

struct fake_device *fake_add_device(const char *name, uint8_t link_layer)
{
    struct fake_device *device = &fake.devices[fake.device_count++];
    *device = (struct fake_device){
        .verbs.transport_type = IBV_TRANSPORT_IB,
        .attributes = {.max_qp_wr = 32768,
                       .max_qp = 1 << 18,
                       .max_mr_size = UINT64_MAX,
                       .max_cqe = 1 << 22,
                       .max_srq = 1 << 23,
                       .max_srq_wr = 32767,
                       .max_qp_rd_atom = 16,
                       .max_qp_init_rd_atom = 128,
                       .atomic_cap = IBV_ATOMIC_HCA,
                       .phys_port_cnt = 1},
        .max_inline = 828,
    };
    memset(&device->grants, 0xff, sizeof device->grants);
    snprintf(device->verbs.name, sizeof device->verbs.name, "%s", name);
    snprintf(device->verbs.ibdev_path, sizeof device->verbs.ibdev_path, "/absent/%s", name);
    for (struct fake_port *port = device->ports; port < device->ports + 2; port++) {
        port->attributes = (struct ibv_port_attr){.state = IBV_PORT_ACTIVE,
                                                  .active_mtu = IBV_MTU_4096,
                                                  .gid_tbl_len = FAKE_GIDS,
                                                  .pkey_tbl_len = PL_COUNT(port->pkeys),
                                                  .max_msg_sz = 1 << 30,
                                                  .active_width = 2,
                                                  .active_speed = 32,
                                                  .link_layer = link_layer};
        port->pkeys[0] = 0xffff;
        if (link_layer == IBV_LINK_LAYER_ETHERNET) {
            fake_set_gid(port, 0, IBV_GID_TYPE_ROCE_V1, "fe80::1");
            fake_set_gid(port, 1, IBV_GID_TYPE_ROCE_V2, "fe80::1");
            fake_set_gid(port, 2, IBV_GID_TYPE_ROCE_V1, "::ffff:192.0.2.1");
            fake_set_gid(port, 3, IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.1");
        } else {
            port->attributes.lid = 100 * (2 * fake.device_count - 1 + (port - device->ports));
            fake_set_gid(port, 0, IBV_GID_TYPE_IB, "fe80::1");
        }
    }
    return device;
}

static struct fake_device *device_of(struct ibv_context *context)
{
    return &((struct fake_context *)context)->device;
}

static struct fake_port *port_of(struct ibv_context *context, uint32_t number)
{
    assert_in_range(number, 1, device_of(context)->attributes.phys_port_cnt);
    return &device_of(context)->ports[number - 1];
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    if (fake_fails(__func__))
        return NULL;
    struct ibv_device **list = fake_alloc((FAKE_DEVICES + 1) * sizeof(void *));
    for (int i = 0; i < fake.device_count; i++)
        list[i] = &fake.devices[i].verbs;
    *num_devices = fake.device_count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    assert_non_null(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

static int query_extended(struct ibv_context *context,
                          const struct ibv_query_device_ex_input *input,
                          struct ibv_device_attr_ex *attributes, size_t size)
{
    (void)input, (void)size;
    *attributes = (struct ibv_device_attr_ex){.orig_attr = device_of(context)->attributes,
                                              .odp_caps = device_of(context)->paging};
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (fake_fails(__func__))
        return NULL;
    struct verbs_context *extended = fake_alloc(sizeof *extended + sizeof(struct fake_context));
    extended->sz = sizeof *extended;
    extended->query_device_ex = query_extended;
    struct fake_context *context = (struct fake_context *)&extended->context;
    context->verbs = (struct ibv_context){.abi_compat = __VERBS_ABI_IS_EXTENDED,
                                          .ops = fake_operations,
                                          .async_fd = fake_eventfd(),
                                          .num_comp_vectors = 1};
    context->device = *(struct fake_device *)device;
    for (struct fake_port *port = context->device.ports; port < context->device.ports + 2; port++) {
        port->attributes.lid += port->attributes.lid ? pl_job.rank : 0;
        for (struct ibv_gid_entry *entry = port->gids; entry < port->gids + FAKE_GIDS; entry++)
            entry->gid.raw[15] += entry->gid.raw[15] ? pl_job.rank : 0;
    }
    fake.contexts++;
    return &context->verbs;
}

int ibv_close_device(struct ibv_context *context)
{
    /* Any later use of it fails. */
    *device_of(context) = (struct fake_device){0};
    fake.contexts--;
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    *device_attr = device_of(context)->attributes;
    return fake_fails(__func__) ? errno : 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    *(struct ibv_port_attr *)port_attr = port_of(context, port_num)->attributes;
    return fake_fails(__func__) ? errno : 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    (void)flags, (void)entry_size;
    assert_in_range(gid_index, 0, FAKE_GIDS - 1);
    *entry = port_of(context, port_num)->gids[gid_index];
    return entry->gid.raw[15] ? 0 : ENODATA;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    *pkey = htons(port_of(context, port_num)->pkeys[index]);
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return fake.old_kernel ? IBV_FORK_DISABLED : IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void)
{
    fake.fork_initialised = fake.regions == 0;
    return fake.fork_initialised ? 0 : EINVAL;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (fake_fails(__func__))
        return NULL;
    struct domain *domain = fake_alloc(sizeof *domain);
    domain->verbs.context = context;
    fake.domains++;
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    for (struct region *region = ((struct domain *)pd)->regions; region; region = region->next)
        assert_int_equal(region->verbs.length, 0);
    fake.domains--;
    return 0;
}

static struct ibv_mr *add_region(struct ibv_pd *pd, void *addr, size_t length, unsigned access,
                                 bool is_locked)
{
    struct domain *domain = (struct domain *)pd;
    static uint32_t key;
    key += 2;
    struct region *region = fake_alloc(sizeof *region);
    *region = (struct region){
        {.pd = pd, .addr = addr, .length = length, .lkey = key, .rkey = key + 1},
        access,
        is_locked,
        domain->regions,
    };
    domain->regions = region;
    fake.regions++;
    fake.relaxed_regions += !!(access & IBV_ACCESS_RELAXED_ORDERING);
    return &region->verbs;
}

#ifdef HAVE_IBV_REG_DMABUF_MR
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    const struct fake_gpu *gpu = fake_gpu_at(iova);
    assert_non_null(gpu);
    assert_int_equal(fd, gpu->dmabuf);
    assert_int_equal(offset, iova - (uintptr_t)gpu->address);
    errno = EOPNOTSUPP;
    if (!fake.takes_dmabuf || fake_fails(__func__))
        return NULL;
    return add_region(pd, (void *)(uintptr_t)iova, length, (unsigned)access, false);
}
#endif

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    assert_int_equal(iova, (uintptr_t)addr);
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
        assert_true(access & IBV_ACCESS_LOCAL_WRITE);
    if (access & IBV_ACCESS_REMOTE_ATOMIC)
        assert_int_not_equal(device_of(pd->context)->attributes.atomic_cap, IBV_ATOMIC_NONE);
    if (fake_gpu_at(iova)) {
        errno = EFAULT;
        bool takes = fake.takes_peer_memory && !fake_fails("ibv_reg_mr");
        return takes ? add_region(pd, addr, length, access, false) : NULL;
    }
    errno = EINVAL;
    bool pins = !(access & IBV_ACCESS_ON_DEMAND), implicit = !addr && length == SIZE_MAX;
    if (!pins)
        assert_true(device_of(pd->context)->paging.general_caps &
                    (implicit ? IBV_ODP_SUPPORT_IMPLICIT : IBV_ODP_SUPPORT));
    if (fake_fails("ibv_reg_mr") ||
        (pins && (length > device_of(pd->context)->attributes.max_mr_size || !fake_lock(length))))
        return NULL;
    return add_region(pd, addr, length, access, pins);
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    if (((struct region *)mr)->locked)
        fake_unlock(mr->length);
    mr->length = 0;
    fake.regions--;
    return 0;
}

bool fake_is_registered(const struct ibv_pd *pd, uint32_t key, uint64_t address, size_t size,
                        unsigned access)
{
    for (struct region *region = ((struct domain *)pd)->regions; region; region = region->next) {
        uintptr_t base = (uintptr_t)region->verbs.addr;
        if (key == (access > IBV_ACCESS_LOCAL_WRITE ? region->verbs.rkey : region->verbs.lkey))
            return (region->access & access) == access && address >= base &&
                   address + size <= base + region->verbs.length;
    }
    return false;
}

void fake_raise_event_on(unsigned rail, enum ibv_event_type event, int port)
{
    CONTEXT_OF(rail)->event =
        (struct ibv_async_event){.event_type = event, .element.port_num = port};
    eventfd_write(CONTEXT_OF(rail)->verbs.async_fd, 1);
}

void fake_raise_event(enum ibv_event_type event, int port)
{
    fake_raise_event_on(0, event, port);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    eventfd_t one;
    *event = ((struct fake_context *)context)->event;
    return eventfd_read(context->async_fd, &one);
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    (void)event;
}

const char *ibv_event_type_str(enum ibv_event_type event)
{
    (void)event;
    return "an event";
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    (void)status;
    return "a status";
}
