/* GEX_MK_CLASS_CUDA_UVA. All work is done in the device's primary context. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "kinds/class.h"
#include "kinds/cuda_driver.h"

#define LIBRARY "libcuda.so.1"

#define POINTER(name, ...) CUresult (*name)(__VA_ARGS__);
static struct {
    PL_CUDA_CALLS(POINTER)
    PL_CUDA_OPTIONAL_CALLS(POINTER)
} driver;

static char why_unloaded[300]; /* empty if it is loaded */

struct state {
    CUcontext context;
    CUstream streams[PL_DIRECTIONS]; /* one for each, so that they overlap */
    pthread_mutex_t spares_lock;
    CUevent *spare_events;
    size_t spare_count, spare_room;
};

/* The driver, and its errors. */

static void *find(void *library, const char *name, bool is_needed)
{
    void *symbol = dlsym(library, name);
    if (!symbol && is_needed)
        snprintf(why_unloaded, sizeof why_unloaded,
                 LIBRARY " lacks %s. Install a driver for CUDA 11.1 or later", name);
    return symbol;
}

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) {
        snprintf(why_unloaded, sizeof why_unloaded,
                 "the driver cannot be loaded (%.150s). Run on a host that has a GPU and NVIDIA's "
                 "driver",
                 dlerror());
        return;
    }
#define FIND(name, ...) driver.name = (CUresult(*)(__VA_ARGS__))find(library, #name, is_needed);
    bool is_needed = true;
    PL_CUDA_CALLS(FIND)
    is_needed = false;
    PL_CUDA_OPTIONAL_CALLS(FIND)
}

struct error_text {
    char text[160];
};

static struct error_text text_of(CUresult error)
{
    struct error_text result;
    const char *name, *meaning;
    if (driver.cuGetErrorName(error, &name) || driver.cuGetErrorString(error, &meaning))
        snprintf(result.text, sizeof result.text, "error %u", (unsigned)error);
    else
        snprintf(result.text, sizeof result.text, "%s (%s)", name, meaning);
    return result;
}

static void check(const struct pl_device *device, CUresult error, const char *call)
{
    if (pl_unlikely(error))
        pl_fatal("%s on CUDA device %d gave %s. The cause may be an earlier kernel of the "
                 "program's, which compute-sanitizer finds, or memory or a context that was freed "
                 "while a segment used it.",
                 call, device->facts.number, text_of(error).text);
}

#define MUST(device, call, ...) check(device, driver.call(__VA_ARGS__), #call)

static bool enter(const struct pl_device *device)
{
    MUST(device, cuCtxPushCurrent_v2, ((struct state *)device->state)->context);
    return true;
}

static void leave(const bool *has_entered)
{
    if (*has_entered)
        driver.cuCtxPopCurrent_v2(&(CUcontext){0});
}

/* Until the end of the block. The current context belongs to the thread, and so to the client. */
#define IN_CONTEXT_OF(device) \
    __attribute__((cleanup(leave), unused)) const bool has_entered_ = enter(device)

/* Devices. */

static const char *remedy_for(CUresult error)
{
    if (error == CUDA_ERROR_NOT_INITIALIZED)
        return "CUDA does not survive a fork, so call it only after gex_Client_Init";
    if (error == CUDA_ERROR_STUB_LIBRARY)
        return "Take the toolkit's folder of stubs out of LD_LIBRARY_PATH";
    return "Check CUDA_VISIBLE_DEVICES, and what nvidia-smi says";
}

static int count_devices(char *why, size_t why_size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (*why_unloaded) {
        snprintf(why, why_size, "%s", why_unloaded);
        return 0;
    }
    int count = 0;
    CUresult error = driver.cuInit(0);
    if (!error && !(error = driver.cuDeviceGetCount(&count)) && !count)
        error = CUDA_ERROR_NO_DEVICE;
    if (error)
        snprintf(why, why_size, "the driver gave %s. %s", text_of(error).text, remedy_for(error));
    return error ? 0 : count;
}

static int number_in(const gex_MK_Create_args_t *args)
{
    return args->gex_args.gex_class_cuda_uva.gex_CUdevice;
}

/* An older driver refuses a newer attribute. */
static bool has(int number, CUdevice_attribute attribute)
{
    int value;
    return !driver.cuDeviceGetAttribute(&value, attribute, number) && value;
}

/* What the driver cannot tell stays empty. */
static void describe(int number, struct pli_device_facts *facts)
{
    *facts = (struct pli_device_facts){
        .memory_class = GEX_MK_CLASS_CUDA_UVA,
        .number = number,
        .offers_rdma = has(number, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED),
        .offers_dmabuf = has(number, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) &&
                         driver.cuMemGetHandleForAddressRange};
    driver.cuDeviceGetName(facts->name, sizeof facts->name - 1, number);
    driver.cuDeviceGetPCIBusId(facts->bus_id, sizeof facts->bus_id - 1, number);
    driver.cuDeviceTotalMem_v2(&facts->memory, number);
}

/* Clean-up goes on after errors, since at exit the driver may have ended first. */
static bool enter_to_clean_up(const struct pl_device *device)
{
    return !driver.cuCtxPushCurrent_v2(((struct state *)device->state)->context);
}

#define CLEANING_UP(device) \
    __attribute__((cleanup(leave), unused)) const bool has_entered_ = enter_to_clean_up(device)

static void close_device(struct pl_device *device)
{
    struct state *state = device->state;
    {
        CLEANING_UP(device);
        while (state->spare_count)
            driver.cuEventDestroy_v2(state->spare_events[--state->spare_count]);
        for (size_t i = 0; i < PL_DIRECTIONS && state->streams[i]; i++)
            driver.cuStreamDestroy_v2(state->streams[i]);
    }
    driver.cuDevicePrimaryCtxRelease_v2(device->facts.number);
    free(state->spare_events);
    free(state);
    device->state = NULL;
}

static CUresult create_streams(struct pl_device *device)
{
    IN_CONTEXT_OF(device);
    struct state *state = device->state;
    CUresult error = CUDA_SUCCESS;
    for (size_t i = 0; i < PL_DIRECTIONS && !error; i++)
        error = driver.cuStreamCreate(&state->streams[i], CU_STREAM_NON_BLOCKING);
    return error;
}

static int open_device(struct pl_device *device)
{
    int number = device->facts.number;
    if (!has(number, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING))
        return pl_error(
            GASNET_ERR_BAD_ARG,
            "gex_MK_Create: CUDA device %d (%s) has no unified addressing. Use another.", number,
            device->facts.name);
    CUcontext context;
    CUresult error = driver.cuDevicePrimaryCtxRetain(&context, number);
    if (!error) {
        struct state *state = device->state = pl_malloc(sizeof *state);
        *state = (struct state){.context = context, .spares_lock = PTHREAD_MUTEX_INITIALIZER};
        if ((error = create_streams(device)))
            close_device(device);
    }
    return !error
               ? GASNET_OK
               : pl_error(GASNET_ERR_RESOURCE,
                          "gex_MK_Create: CUDA device %d cannot be opened: %s. See in nvidia-smi "
                          "whether it is full, or in an exclusive mode.",
                          number, text_of(error).text);
}

/* Memory. */

/* In whole pages, as a dmabuf needs. */
static int allocate(struct pl_device *device, size_t size, char **base_p)
{
    IN_CONTEXT_OF(device);
    CUdeviceptr base;
    CUresult error = size > device->facts.memory
                         ? CUDA_ERROR_OUT_OF_MEMORY
                         : driver.cuMemAlloc_v2(&base, pl_round_up(size, (size_t)getpagesize()));
    if (!error) {
        *base_p = (char *)base;
        return GASNET_OK;
    }
    size_t spare, total;
    if (error == CUDA_ERROR_OUT_OF_MEMORY && !driver.cuMemGetInfo_v2(&spare, &total))
        return pl_error(GASNET_ERR_RESOURCE,
                        "gex_Segment_Create: CUDA device %d has no room for %zu bytes: %zu of its "
                        "%zu are free. Ask for less, or put fewer ranks on it.",
                        device->facts.number, size, spare, total);
    return pl_error(GASNET_ERR_RESOURCE,
                    "gex_Segment_Create: CUDA device %d cannot allocate %zu bytes: %s.",
                    device->facts.number, size, text_of(error).text);
}

static void free_memory(struct pl_device *device, char *base)
{
    CLEANING_UP(device);
    driver.cuMemFree_v2((CUdeviceptr)base);
}

static int allocate_pinned(struct pl_device *device, size_t size, char **base_p)
{
    IN_CONTEXT_OF(device);
    void *base;
    CUresult error = driver.cuMemHostAlloc(&base, size, 0);
    if (error)
        return pl_error(GASNET_ERR_RESOURCE,
                        "gex_MK_Create: CUDA cannot pin %zu bytes of host memory: %s. Lower "
                        "PLENUM_GPU_STAGING.",
                        size, text_of(error).text);
    *base_p = base;
    return GASNET_OK;
}

static void free_pinned(struct pl_device *device, char *base)
{
    CLEANING_UP(device);
    driver.cuMemFreeHost(base);
}

/* An allocation, or one piece of a range that the client has mapped by cuMemMap. It is all zeros
 * for a host's address. */
struct piece {
    CUdeviceptr base, end;
    CUcontext context; /* mapped pieces have none */
    unsigned type, is_managed, has_handle;
    int device;
};

static CUresult find_piece(CUdeviceptr address, struct piece *piece)
{
    *piece = (struct piece){0};
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[] = {&piece->context, &piece->type, &piece->is_managed, &piece->has_handle,
                      &piece->device};
    size_t size = 0;
    CUresult error = driver.cuPointerGetAttributes(PL_COUNT(names), names, values, address);
    if (!error && piece->type == CU_MEMORYTYPE_DEVICE)
        error = driver.cuMemGetAddressRange_v2(&piece->base, &size, address);
    piece->end = piece->base + size;
    return error;
}

static const char *fault_in(const struct pl_device *device, const struct piece *piece)
{
    if (piece->is_managed)
        return "is managed memory, which may move. Take it from cuMemAlloc or cudaMalloc";
    if (piece->type != CU_MEMORYTYPE_DEVICE)
        return "is not device memory. Check the address and the size, or give GEX_MK_HOST";
    if (piece->device != device->facts.number)
        return "is on another device. Give the kind of that one";
    if (piece->context && piece->context != ((struct state *)device->state)->context)
        return "belongs to a context other than the primary one. Allocate it in that";
    return NULL;
}

static int adopt(struct pl_device *device, char *base, size_t size, bool *is_guarded_p)
{
    IN_CONTEXT_OF(device);
    CUdeviceptr start = (CUdeviceptr)base, at = start;
    struct piece piece;
    CUresult error;
    const char *fault = NULL;
    while (!(error = find_piece(at, &piece)) && !(fault = fault_in(device, &piece)) &&
           piece.end - start < size) {
        at = piece.end;
        if (piece.context) {
            fault = "is past the end of the allocation. Give a size that fits";
            break;
        }
    }
    *is_guarded_p = !piece.context; /* by cuMemSetAccess */
    /* Otherwise the client's plain cuMemcpy may return before its bytes are where we read them.
     * Mapped pieces do not have this switch. */
    if (!error && !fault && piece.context)
        error = driver.cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, at);
    if (error)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "gex_Segment_Create: CUDA device %d cannot use %zu bytes at %p: %s.",
                        device->facts.number, size, (void *)base, text_of(error).text);
    return !fault ? GASNET_OK
                  : pl_error(GASNET_ERR_BAD_ARG,
                             "gex_Segment_Create: %zu bytes at %p cannot be a segment of CUDA "
                             "device %d: %p %s.",
                             size, (void *)base, device->facts.number, (void *)at, fault);
}

/* Copies. */

static CUevent take_event(struct pl_device *device)
{
    struct state *state = device->state;
    pthread_mutex_lock(&state->spares_lock);
    CUevent event = state->spare_count ? state->spare_events[--state->spare_count] : NULL;
    pthread_mutex_unlock(&state->spares_lock);
    if (!event)
        MUST(device, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    return event;
}

static void keep_event(struct state *state, CUevent event)
{
    pthread_mutex_lock(&state->spares_lock);
    if (state->spare_count == state->spare_room) {
        state->spare_room = 2 * state->spare_room + 16;
        state->spare_events = pl_realloc(state->spare_events, state->spare_room * sizeof(CUevent));
    }
    state->spare_events[state->spare_count++] = event;
    pthread_mutex_unlock(&state->spares_lock);
}

static void *copy(struct pl_device *device, enum pl_direction direction, void *to, const void *from,
                  size_t size)
{
    IN_CONTEXT_OF(device);
    CUstream stream = ((struct state *)device->state)->streams[direction];
    if (direction == PL_TO_DEVICE)
        MUST(device, cuMemcpyHtoDAsync_v2, (CUdeviceptr)to, from, size, stream);
    else if (direction == PL_TO_HOST)
        MUST(device, cuMemcpyDtoHAsync_v2, to, (CUdeviceptr)from, size, stream);
    else
        MUST(device, cuMemcpyDtoDAsync_v2, (CUdeviceptr)to, (CUdeviceptr)from, size, stream);
    CUevent event = take_event(device);
    MUST(device, cuEventRecord, event, stream);
    return event;
}

static bool has_ended(struct pl_device *device, void *event)
{
    IN_CONTEXT_OF(device);
    CUresult state = driver.cuEventQuery(event);
    if (state == CUDA_ERROR_NOT_READY)
        return false;
    check(device, state, "A copy");
    keep_event(device->state, event);
    return true;
}

/* Sharing. */

static bool export_piece(const struct piece *piece, struct pl_ticket *ticket)
{
    CUmemGenericAllocationHandle handle;
    if (ticket->piece_count == PL_MAX_PIECES ||
        driver.cuMemRetainAllocationHandle(&handle, (void *)piece->base))
        return false;
    struct pl_piece *exported = &ticket->pieces[ticket->piece_count];
    exported->size = piece->end - piece->base;
    CUresult error = driver.cuMemExportToShareableHandle(
        &exported->descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    driver.cuMemRelease(handle);
    ticket->piece_count += !error;
    return !error;
}

static bool make_ticket(struct pl_device *device, char *base, size_t size, struct pl_ticket *ticket)
{
    IN_CONTEXT_OF(device);
    CUdeviceptr start = (CUdeviceptr)base;
    struct piece piece;
    if (find_piece(start, &piece))
        return false;
    ticket->offset = start - piece.base; /* a handle stands for the whole allocation */
    if (piece.has_handle) {
        CUipcMemHandle handle;
        if (driver.cuIpcGetMemHandle(&handle, piece.base))
            return false;
        memcpy(ticket->handle, &handle, sizeof handle);
        return true;
    }
    while (export_piece(&piece, ticket)) {
        if (piece.end - start >= size)
            return true;
        if (find_piece(piece.end, &piece))
            break;
    }
    return false;
}

static size_t size_of_pieces(const struct pl_ticket *ticket, unsigned count)
{
    size_t size = 0;
    while (count)
        size += ticket->pieces[--count].size;
    return size;
}

static void unmap_pieces(const struct pl_ticket *ticket, CUdeviceptr start, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        driver.cuMemUnmap(start + size_of_pieces(ticket, i), ticket->pieces[i].size);
    driver.cuMemAddressFree(start, size_of_pieces(ticket, ticket->piece_count));
}

static bool map_piece(const struct pl_piece *piece, CUdeviceptr at)
{
    CUmemGenericAllocationHandle handle;
    if (driver.cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)piece->descriptor,
                                              CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR))
        return false;
    CUresult error = driver.cuMemMap(at, piece->size, 0, handle, 0);
    driver.cuMemRelease(handle); /* the mapping keeps the memory */
    return !error;
}

static char *map_pieces(const struct pl_device *device, const struct pl_ticket *ticket)
{
    size_t size = size_of_pieces(ticket, ticket->piece_count);
    CUdeviceptr start;
    if (driver.cuMemAddressReserve(&start, size, 0, 0, 0))
        return NULL;
    unsigned mapped = 0;
    while (mapped < ticket->piece_count &&
           map_piece(&ticket->pieces[mapped], start + size_of_pieces(ticket, mapped)))
        mapped++;
    CUmemAccessDesc access = {
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->facts.number},
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (mapped == ticket->piece_count && !driver.cuMemSetAccess(start, size, &access, 1))
        return (char *)start;
    unmap_pieces(ticket, start, mapped);
    return NULL;
}

static char *map(struct pl_device *device, const struct pl_ticket *ticket)
{
    IN_CONTEXT_OF(device);
    if (ticket->piece_count)
        return map_pieces(device, ticket);
    CUipcMemHandle handle;
    CUdeviceptr start;
    memcpy(&handle, ticket->handle, sizeof handle);
    return driver.cuIpcOpenMemHandle_v2(&start, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
               ? NULL
               : (char *)start;
}

static void unmap(struct pl_device *device, const struct pl_ticket *ticket, char *mapping)
{
    CLEANING_UP(device);
    if (ticket->piece_count)
        unmap_pieces(ticket, (CUdeviceptr)mapping, ticket->piece_count);
    else
        driver.cuIpcCloseMemHandle((CUdeviceptr)mapping);
}

static int dmabuf(struct pl_device *device, char *base, size_t size)
{
    IN_CONTEXT_OF(device);
    int descriptor;
    return driver.cuMemGetHandleForAddressRange(&descriptor, (CUdeviceptr)base, size,
                                                CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0)
               ? -1
               : descriptor;
}

const struct pl_device_class pl_cuda = {
    .id = GEX_MK_CLASS_CUDA_UVA,
    .name = "CUDA",
    .api = PL_CUDA,
    .count = count_devices,
    .number_in = number_in,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .free = free_memory,
    .adopt = adopt,
    .allocate_pinned = allocate_pinned,
    .free_pinned = free_pinned,
    .copy = copy,
    .has_ended = has_ended,
    .make_ticket = make_ticket,
    .map = map,
    .unmap = unmap,
    .dmabuf = dmabuf,
};
