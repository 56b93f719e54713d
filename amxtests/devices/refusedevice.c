/* Misuse of device memory, and a driver's errors, end the job with a message. */
#include "memory.h"

#include <gasnet_coll.h>
#include <gasnet_vis.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LONG = TEST_FIRST_HANDLER, MEDIUM, SIZE = 1 << 16 };

static struct memory host, device, destroyed;
static char *remote, *gone;

static void on_message(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
    FAIL("the handler ran");
}

static void on_fault(int signal)
{
    static const char text[] = "the program's own handler has the fault\n";
    _exit(write(STDERR_FILENO, text, sizeof text - 1) > 0 ? signal : 0);
}

static void prepare(void)
{
    signal(SIGSEGV, on_fault);
    gex_AM_Entry_t handlers[] = {HANDLER(LONG, on_message, REQUEST, LONG, 0),
                                 HANDLER(MEDIUM, on_message, REQUEST, MEDIUM, 0)};
    test_register(handlers, COUNT(handlers));
    start_driver();
    create_memory(&host, ATTACHED, 0, SIZE);
    create_memory(&device, ALLOCATED, 0, SIZE);
    create_memory(&destroyed, ALLOCATED, 0, SIZE);
    publish_memory(&device);
    publish_memory(&destroyed);
    remote = base_at(&device, 1);
    gone = base_at(&destroyed, 1);
    gex_RMA_PutBlocking(pair_of(&host, &destroyed), test.next, base_at(&destroyed, test.next),
                        host.base, 8, 0);
    test_barrier();
    destroy_memory(&destroyed);
}

static void past_remote_end(void)
{
    gex_RMA_PutBlocking(pair_of(&host, &device), 1, remote + SIZE - 7, host.base, 8, 0);
}

static void past_local_end(void)
{
    gex_RMA_GetBlocking(pair_of(&device, &device), device.base + 1, 1, remote, SIZE, 0);
}

static void host_address(void)
{
    gex_RMA_PutBlocking(pair_of(&device, &host), 1, test_segment_of(1), host.base, 100, 0);
}

static void put_as_host(void)
{
    gex_RMA_PutBlocking(test.tm, 1, test_segment_of(1), device.base, 1000, 0);
}

static void get_as_host(void)
{
    gex_RMA_GetBlocking(test.tm, device.base + SIZE - 1, 0, host.base, 1, 0);
}

static void medium_message(void)
{
    gex_AM_RequestMedium0(test.tm, 1, MEDIUM, device.base, 100, GEX_EVENT_NOW, 0);
}

static void broadcast(void)
{
    gex_Event_Wait(gex_Coll_BroadcastNB(test.tm, 0, host.base, device.base, 100, 0));
}

static void other_fault(void)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    gex_RMA_PutBlocking(test.tm, 0, host.base, page, 100, 0);
}

static void put_to_destroyed(void)
{
    gex_RMA_PutBlocking(pair_of(&host, &destroyed), 1, gone, host.base, 8, 0);
}

static void get_from_destroyed(void)
{
    gex_RMA_GetBlocking(pair_of(&device, &destroyed), device.base, 1, gone, 8, 0);
}

static void long_message(void)
{
    gex_AM_RequestLong0(pair_of(&host, &device), 1, LONG, host.base, 8, remote, GEX_EVENT_NOW, 0);
}

static void vector_from_device(void)
{
    gex_VIS_VectorPutBlocking(pair_of(&device, &host), 1, 1, &(gex_Memvec_t){test_segment_of(1), 8},
                              1, &(gex_Memvec_t){device.base, 8}, 0);
}

static void destroy_twice(void)
{
    gex_MK_Destroy(device.kind, 0);
    gex_MK_Destroy(device.kind, 0);
}

static void put_after_failure_of(const char *call, CUresult error)
{
    if (!cuda.cuda_double_fail) {
        puts("SKIPPED: only the driver's double fails on request");
        gasnet_exit(77);
    }
    cuda.cuda_double_fail(call, error);
    gex_RMA_PutBlocking(pair_of(&host, &device), 0, device.base, host.base, 100, 0);
}

static void copy_does_not_start(void)
{
    put_after_failure_of("cuMemcpyHtoDAsync_v2", CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void copy_fails(void)
{
    put_after_failure_of("cuEventQuery", CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void memory_has_gone(void)
{
    put_after_failure_of("cuMemcpyHtoDAsync_v2", CUDA_ERROR_INVALID_VALUE);
}

static void driver_has_ended(void)
{
    put_after_failure_of("cuCtxPushCurrent_v2", CUDA_ERROR_DEINITIALIZED);
}

#define TOUCHED "rank 0 .* has touched .* in the device segment of endpoint 1"

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        {"past-remote-end", past_remote_end, "8 bytes at .* lie outside the segment of rank 1"},
        {"past-local-end", past_local_end, "65536 bytes at .* lie outside the device segment"},
        {"host-address", host_address, "For host memory, make the pair with an endpoint"},
        {"put-as-host", put_as_host, TOUCHED "|a GPU needs its device segment"},
        {"get-as-host", get_as_host, TOUCHED},
        {"medium", medium_message, TOUCHED},
        {"broadcast", broadcast, TOUCHED},
        {"other-fault", other_fault, "own handler has the fault"},
        {"put-to-destroyed", put_to_destroyed, "a put from rank 0 .* in no device segment"},
        {"get-from-destroyed", get_from_destroyed, "a get from rank 0 .* in no device segment"},
        {"long", long_message, "endpoint 1 of rank 1 has device memory, which only"},
        {"vector", vector_from_device, "endpoint 1 of rank 0 has device memory, which only"},
        {"destroy-twice", destroy_twice, "gex_MK_Destroy: .* was destroyed before"},
        {"copy-does-not-start", copy_does_not_start,
         "starting a copy on CUDA device 0 gave CUDA_ERROR_ILLEGAL_ADDRESS"},
        {"copy-fails", copy_fails, "a copy on CUDA device 0 gave CUDA_ERROR_ILLEGAL_ADDRESS"},
        {"memory-has-gone", memory_has_gone,
         "CUDA device 0 cannot copy 100 bytes .* Keep a segment"},
        {"driver-has-ended", driver_has_ended, "the driver has ended. Pass a barrier"},
    };
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
