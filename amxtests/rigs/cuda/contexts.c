/* Contexts, and each thread's stack of them. A destroyed one stays, as stacks may still hold it. */
#include <pthread.h>
#include <stdlib.h>

#include "double.h"

enum { MAX_DEPTH = 64 };

struct stack {
    unsigned depth;
    struct context *contexts[MAX_DEPTH];
};

static struct context *primaries[MAX_DEVICES];
static pthread_key_t stack_key;

__attribute__((constructor)) static void create_stack_key(void)
{
    if (pthread_key_create(&stack_key, free))
        undefined("no key is left for the threads' contexts");
}

static struct stack *own_stack(void)
{
    struct stack *stack = pthread_getspecific(stack_key);
    if (!stack) {
        stack = zeroed(sizeof *stack);
        pthread_setspecific(stack_key, stack);
    }
    return stack;
}

struct context *current_context(void)
{
    struct stack *stack = own_stack();
    return stack->depth ? stack->contexts[stack->depth - 1] : NULL;
}

static CUcontext current_handle(void)
{
    struct context *context = current_context();
    return context ? context->handle : NULL;
}

static void push(struct context *context)
{
    struct stack *stack = own_stack();
    if (stack->depth == MAX_DEPTH)
        undefined("a thread keeps pushing contexts without popping them");
    stack->contexts[stack->depth++] = context;
}

static struct context *create(CUdevice device)
{
    struct context *context = zeroed(sizeof *context);
    context->device = device;
    context->handle = (CUcontext)add_object(CONTEXT, context);
    return context;
}

static struct context *find_living(CUcontext handle)
{
    struct context *context = find_object(CONTEXT, (uintptr_t)handle);
    return context && context->references ? context : NULL;
}

static void release(struct context *context)
{
    if (--context->references)
        return;
    settle_context(context);
    destroy_streams_and_events(context);
    destroy_memory(context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE_VALID(handle);
    if (!primaries[device])
        primaries[device] = create(device);
    counts.contexts += !primaries[device]->references++;
    *handle = primaries[device]->handle;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(primaries[device] && primaries[device]->references, CUDA_ERROR_INVALID_CONTEXT);
    release(primaries[device]);
    counts.contexts -= !primaries[device]->references;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice device)
{
    ENTER(NEEDS_INIT);
    (void)flags;
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE_VALID(handle);
    struct context *context = create(device);
    context->references = 1;
    push(context);
    *handle = context->handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext handle)
{
    ENTER(NEEDS_INIT);
    struct context *context = find_living(handle);
    REQUIRE(context && context != primaries[context->device], CUDA_ERROR_INVALID_CONTEXT);
    release(context);
    if (context == current_context())
        own_stack()->depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle)
{
    ENTER(NEEDS_INIT);
    struct context *context = find_living(handle);
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle)
{
    ENTER(NEEDS_INIT);
    REQUIRE(current_context(), CUDA_ERROR_INVALID_CONTEXT);
    if (handle)
        *handle = current_handle();
    own_stack()->depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle)
{
    ENTER(NEEDS_INIT);
    struct context *context = find_living(handle);
    REQUIRE(context || !handle, CUDA_ERROR_INVALID_CONTEXT);
    if (current_context())
        own_stack()->depth--;
    if (context)
        push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALID(handle);
    *handle = current_handle();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALID(device);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(NEEDS_CONTEXT);
    finish_context(current_context());
    return CUDA_SUCCESS;
}
