/* A GPU's memory. It is reached through a dmabuf, which the caller gives or the driver is asked
 * for. As the manual allows, a write stays on the bus, even after FI_DELIVERY_COMPLETE: only a read
 * of its region pushes it. */
#include "strict.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kinds/cuda_driver.h"

#define MEMBER(name, ...) CUresult (*name)(__VA_ARGS__);
static struct {
    PL_CUDA_CALLS(MEMBER)
    PL_CUDA_OPTIONAL_CALLS(MEMBER)
} driver;

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    REQUIRE(library, "FI_HMEM_CUDA without a driver");
#define FIND(name, ...) driver.name = (CUresult(*)(__VA_ARGS__))dlsym(library, #name);
    PL_CUDA_CALLS(FIND)
    PL_CUDA_OPTIONAL_CALLS(FIND)
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static bool is_on_device(CUdeviceptr address, int device)
{
    unsigned type = 0;
    int owner = -1;
    CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                       CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    if (driver.cuPointerGetAttributes(2, questions, (void *[]){&type, &owner}, address) ||
        type != CU_MEMORYTYPE_DEVICE)
        return false;
    REQUIRE(owner == device, "memory of GPU %d was registered as GPU %d's", owner, device);
    return true;
}

/* Returns a dmabuf of the allocation, or of one piece from cuMemCreate; or -1. */
static int export_allocation(CUdeviceptr address, int device, uint64_t *offset)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    CUcontext context;
    if (!is_on_device(address, device) || driver.cuDevicePrimaryCtxRetain(&context, device))
        return -1;
    CUdeviceptr start = 0;
    size_t size = 0;
    int dmabuf = -1;
    driver.cuCtxPushCurrent_v2(context);
    if (driver.cuMemGetAddressRange_v2(&start, &size, address) ||
        driver.cuMemGetHandleForAddressRange(&dmabuf, start,
                                             (size + page_size() - 1) / page_size() * page_size(),
                                             CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0))
        dmabuf = -1;
    driver.cuCtxPopCurrent_v2(&context);
    driver.cuDevicePrimaryCtxRelease_v2(device);
    *offset = address - start;
    return dmabuf;
}

static char *map_dmabuf(int dmabuf, uint64_t offset, size_t size)
{
    struct stat file;
    if (fstat(dmabuf, &file) || offset + size > (uint64_t)file.st_size)
        return NULL;
    size_t slack = offset % page_size();
    char *pages = mmap(NULL, slack + size, PROT_READ | PROT_WRITE, MAP_SHARED, dmabuf,
                       (off_t)(offset - slack));
    return pages == MAP_FAILED ? NULL : pages + slack;
}

static char *map_gpu(const struct domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
                     struct iovec *range)
{
#ifdef FI_MR_DMABUF
    if (flags == FI_MR_DMABUF) {
        const struct fi_mr_dmabuf *given = attr->dmabuf;
        REQUIRE(domain->api_version >= FI_VERSION(1, 20), "FI_MR_DMABUF needs version 1.20");
        REQUIRE(!((uintptr_t)given->base_addr % page_size()), "base_addr does not start a page");
        *range = (struct iovec){(char *)given->base_addr + given->offset, given->len};
        char *view = map_dmabuf(given->fd, given->offset, given->len);
        REQUIRE(view, "the range is not within a dmabuf");
        return view;
    }
#endif
    (void)domain;
    REQUIRE(!flags, "these flags of fi_mr_regattr are not modelled");
    *range = *attr->mr_iov;
    uint64_t offset;
    int dmabuf = export_allocation((uintptr_t)range->iov_base, attr->device.cuda, &offset);
    if (dmabuf < 0)
        return NULL;
    char *view = map_dmabuf(dmabuf, offset, range->iov_len);
    close(dmabuf);
    return view;
}

int register_gpu_region(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                        struct fid_mr **result)
{
    struct domain *domain = (struct domain *)fid;
    INSIDE(domain);
    REQUIRE(attr->iface == FI_HMEM_CUDA && attr->iov_count == 1 && !attr->offset,
            "this fi_mr_regattr is not modelled");
    REQUIRE(domain->has_hmem, "a GPU's memory was registered without FI_HMEM");
    REQUIRE(!profile.lacks_cuda, "without CUDA, a GPU's memory is taken for the host's");
    struct iovec range;
    char *view = map_gpu(domain, attr, flags, &range);
    if (!view)
        return -FI_EFAULT;
    struct region *region = add_region(domain, range.iov_base, range.iov_len, attr->access,
                                       attr->requested_key, attr->context);
    region->gpu_view = view;
    *result = &region->fid;
    return 0;
}

void hold_write(struct region *region, const struct packet *packet)
{
    struct packet *copy = new_packet(packet->header);
    memcpy(copy->payload, packet->payload, packet->header.size);
    push(&region->held_writes, copy);
}

void push_writes(struct region *region)
{
    for (struct packet *packet; (packet = pop(&region->held_writes)); free_packet(packet))
        memcpy(region->gpu_view + offset_in(region, &packet->header), packet->payload,
               packet->header.size);
}

void close_gpu_region(struct region *region)
{
    REQUIRE(!region->held_writes.first, "a write to a GPU was never followed by a read");
    size_t slack = (uintptr_t)region->gpu_view % page_size();
    munmap(region->gpu_view - slack, slack + region->size);
}
