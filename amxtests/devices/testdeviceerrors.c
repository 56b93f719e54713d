/* The errors that set-up calls return: each says why, changes nothing, and keeps nothing. */
#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 1 << 16 };

static int errors, heard;

static void listen_for_errors(void)
{
    heard = memfd_create("errors", 0);
    errors = dup(STDERR_FILENO);
    CHECK(dup2(heard, STDERR_FILENO) >= 0);
}

static void expect(int line, int got, int wanted, const char *phrase)
{
    char text[1024] = "";
    CHECK(dup2(errors, STDERR_FILENO) >= 0 && pread(heard, text, sizeof text - 1, 0) >= 0);
    close(errors);
    close(heard);
    CHECK_THAT(got == wanted && strstr(text, phrase), "line %d gave %s, and said: %s", line,
               gasnet_ErrorName(got), text);
}

#define REFUSED(call, code, phrase) \
    (listen_for_errors(), expect(__LINE__, call, GASNET_ERR_##code, phrase))

static int try_segment(gex_MK_t kind, CUdeviceptr address, size_t size)
{
    gex_Segment_t segment = GEX_SEGMENT_INVALID;
    int error = gex_Segment_Create(&segment, test.client, (void *)address, size, kind, 0);
    CHECK(!error || segment == GEX_SEGMENT_INVALID);
    return error;
}

static void kinds_on_a_failing_driver(void)
{
    static const struct {
        const char *call, *phrase;
        CUresult error;
        int code;
    } cases[] = {
        {"cuInit", "CUDA_VISIBLE_DEVICES", CUDA_ERROR_NO_DEVICE, GASNET_ERR_BAD_ARG},
        {"cuInit", "fork", CUDA_ERROR_NOT_INITIALIZED, GASNET_ERR_BAD_ARG},
        {"cuInit", "stubs", CUDA_ERROR_STUB_LIBRARY, GASNET_ERR_BAD_ARG},
        {"cuDeviceGetAttribute", "unified addressing", CUDA_ERROR_UNKNOWN, GASNET_ERR_BAD_ARG},
        {"cuDevicePrimaryCtxRetain", "OUT_OF_MEMORY", CUDA_ERROR_OUT_OF_MEMORY,
         GASNET_ERR_RESOURCE},
        {"cuStreamCreate", "cannot be opened", CUDA_ERROR_UNKNOWN, GASNET_ERR_RESOURCE},
        {"cuMemHostAlloc", "PLENUM_GPU_STAGING", CUDA_ERROR_OUT_OF_MEMORY, GASNET_ERR_RESOURCE},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        gex_MK_t kind = GEX_MK_INVALID;
        cuda.cuda_double_fail(cases[i].call, cases[i].error);
        listen_for_errors();
        expect(__LINE__, try_kind(0, &kind), cases[i].code, cases[i].phrase);
        cuda.cuda_double_fail(cases[i].call, CUDA_SUCCESS);
        CHECK(kind == GEX_MK_INVALID);
        CHECK_EQ(counts().contexts, 0);
    }
}

static void unsuitable_memory(gex_MK_t kind)
{
    static char host[SIZE];
    CUdeviceptr plain, managed, foreign;
    CUcontext other;
    enter_device(0);
    CHECK_CUDA(cuMemAlloc_v2(&plain, SIZE));
    CHECK_CUDA(cuMemAllocManaged(&managed, SIZE, CU_MEM_ATTACH_GLOBAL));
    CHECK_CUDA(cuCtxCreate_v2(&other, 0, 0));
    CHECK_CUDA(cuMemAlloc_v2(&foreign, SIZE));
    REFUSED(try_segment(kind, foreign, SIZE), BAD_ARG, "other than the primary");
    CHECK_CUDA(cuCtxDestroy_v2(other));

    REFUSED(try_segment(kind, (CUdeviceptr)host, SIZE), BAD_ARG, "is not device memory");
    REFUSED(try_segment(kind, managed, SIZE), BAD_ARG, "is managed memory");
    REFUSED(try_segment(kind, plain + 1, SIZE), BAD_ARG, "past the end of the allocation");
    REFUSED(try_segment(kind, plain, SIZE_MAX), BAD_ARG, "past the end of the allocation");
    REFUSED(try_segment(kind, plain, 0), BAD_ARG, "a size above 0");
    if (device_count > 1) {
        gex_MK_t second;
        CHECK_OK(try_kind(1, &second));
        REFUSED(try_segment(second, plain, SIZE), BAD_ARG, "is on another device");
        gex_MK_Destroy(second, 0);
        REFUSED(try_segment(second, 0, SIZE), BAD_ARG, "has been destroyed");
    }
    CHECK_CUDA(cuMemFree_v2(plain));
    CHECK_CUDA(cuMemFree_v2(managed));
    leave_device(0);

    struct memory mapped = {0};
    create_memory(&mapped, MAPPED, 0, SIZE);
    REFUSED(try_segment(kind, mapped.allocation + 1, 2 * mapped.piece_size), BAD_ARG,
            "cannot be a segment");
    destroy_memory(&mapped);
}

static void exhausted_memory(gex_MK_t kind)
{
    size_t total;
    CHECK_CUDA(cuDeviceTotalMem_v2(&total, 0));
    gex_Segment_t segment;
    CHECK_OK(gex_Segment_Create(&segment, test.client, NULL, SIZE, kind, 0));
    REFUSED(try_segment(kind, 0, total), RESOURCE, "has no room for");
    REFUSED(try_segment(kind, 0, SIZE_MAX), RESOURCE, "has no room for");
    REFUSED(gex_EP_BindSegment(test.ep, segment, 0), BAD_ARG, "the first endpoint cannot");
    gex_Segment_Destroy(segment, 0);
}

int main(int argc, char **argv)
{
    gex_MK_t kind;
    test_start(&argc, &argv, SIZE);
    start_driver();
    REFUSED(try_kind(device_count, &kind), BAD_ARG, "This process sees");
    REFUSED(try_kind(-1, &kind), BAD_ARG, "no CUDA device -1");
    REFUSED(gex_MK_Create(&kind, test.client,
                          &(gex_MK_Create_args_t){.gex_class = GEX_MK_CLASS_HIP}, 0),
            BAD_ARG, "no memory of class");
    if (cuda.cuda_double_fail)
        kinds_on_a_failing_driver();
    CHECK_OK(try_kind(0, &kind));
    unsuitable_memory(kind);
    exhausted_memory(kind);
    gex_MK_Destroy(kind, 0);
    CHECK_EQ(counts().contexts + counts().device_bytes + counts().pinned_bytes, 0);
    return test_finish();
}
