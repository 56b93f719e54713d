/* The cases of test_strict.c for FI_HMEM. Most run on the double of the CUDA driver. */

static int register_gpu(void *memory, int device, struct fid_mr **region)
{
    struct fi_mr_attr attr = {.mr_iov = &(struct iovec){memory, 4096},
                              .iov_count = 1,
                              .access = EVERY_ACCESS,
                              .iface = FI_HMEM_CUDA,
                              .device.cuda = device};
    return fi_mr_regattr(domain, &attr, 0, region);
}

static void start_with_hmem(void)
{
    hints->caps |= FI_HMEM;
    hints->domain_attr->mr_mode |= FI_MR_HMEM;
    start();
}

// clang-format off
UNSUITED(lacks_hmem, "opx", NULL, hints->caps |= FI_HMEM)
UNSUITED(hmem_needs_its_mr_mode, "efa", NULL, hints->caps |= FI_HMEM)
BREAKS(hmem_not_asked_for, "cxi", "without FI_HMEM", start(); register_gpu(a.words, 0, &a.region))
// clang-format on

CASE(built_without_cuda, "cxi", "STRICT_VARY=no-cuda", "taken for the host's")
{
    start_with_hmem();
    register_gpu(a.words, 0, &a.region);
}

#ifdef GASNET_HAVE_MK_CLASS_CUDA_UVA
#define DRIVER(name, ...) ((CUresult(*)(__VA_ARGS__))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

static void *gpu;

/* Side "b" exposes the GPU's memory. */
static void start_with_gpu(int registered_device)
{
    CUcontext context;
    CUdeviceptr address;
    CHECK(!DRIVER(cuInit, unsigned)(0));
    CHECK(!DRIVER(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice)(&context, 0));
    CHECK(!DRIVER(cuCtxPushCurrent_v2, CUcontext)(context));
    CHECK(!DRIVER(cuMemAlloc_v2, CUdeviceptr *, size_t)(&address, 4096));
    gpu = (void *)(uintptr_t)address;
    start_with_hmem();
    CHECK(register_gpu(a.words, 0, &b.region) == -FI_EFAULT);
    CHECK(!register_gpu(gpu, registered_device, &b.region));
    base = (uintptr_t)gpu;
    key = fi_mr_key(b.region);
}

static uint64_t first_word_on_gpu(void)
{
    uint64_t word;
    CHECK(!DRIVER(cuMemcpyDtoH_v2, void *, CUdeviceptr, size_t)(&word, base, sizeof word));
    return word;
}

// clang-format off
BREAKS(wrong_gpu, "efa", "registered as GPU 1's", start_with_gpu(1))
BREAKS(gpu_without_descriptor, "efa", "has no descriptor",
       start_with_gpu(0); fi_write(a.endpoint, gpu, 8, NULL, 0, base, key, NULL))
BREAKS(gpu_injected, "efa", "is injected", start_with_gpu(0); fi_inject(a.endpoint, gpu, 8, 0))
BREAKS(gpu_write_unconfirmed, "efa", "never followed by a read",
       start_with_gpu(0); put_and_settle(); fi_close(&b.region->fid))
// clang-format on

CASE(only_a_read_pushes_a_write_to_a_gpu, "efa", NULL, NULL)
{
    start_with_gpu(0);
    a.words[0] = ~first_word_on_gpu();
    put(0, 8, FI_DELIVERY_COMPLETE);
    await(&a, 1);
    settle();
    CHECK(first_word_on_gpu() == ~a.words[0]);
    RETRY(fi_read(a.endpoint, &a.words[1], 1, NULL, 0, base + 7, key, NULL));
    await(&a, 2);
    CHECK(first_word_on_gpu() == a.words[0]);
}
#endif
