/* Streams and events: the ways to learn that a copy has finished. */
#include "double.h"

/* A stream, or an event with the stream that it was last recorded in. */
struct marker {
    struct lane lane;
    uint64_t ticket; /* of an event: the last copy before it */
    unsigned delay;
};

static unsigned default_stream_delay = 1;

struct lane default_lane(void)
{
    return (struct lane){current_context(), NULL, true};
}

static struct marker *find_own(enum object type, const void *handle)
{
    struct marker *marker = find_object(type, (uintptr_t)handle);
    return marker && marker->lane.context == current_context() ? marker : NULL;
}

bool find_lane(CUstream handle, struct lane *lane)
{
    const struct marker *stream = find_own(STREAM, handle);
    *lane = stream ? stream->lane : default_lane();
    return stream || !handle;
}

static CUresult query(struct lane lane, uint64_t ticket, unsigned *delay)
{
    if (!is_pending(lane, ticket))
        return CUDA_SUCCESS;
    if (*delay) {
        --*delay;
        return CUDA_ERROR_NOT_READY;
    }
    finish_lane(lane, ticket);
    *delay = draw_delay();
    return CUDA_SUCCESS;
}

static void destroy(enum object type, uintptr_t handle)
{
    free_object(handle);
    --*(type == STREAM ? &counts.streams : &counts.events);
}

void destroy_streams_and_events(const struct context *context)
{
    for (enum object type = STREAM; type <= EVENT; type++)
        for (uintptr_t handle = next_object(type, 0); handle; handle = next_object(type, handle)) {
            const struct marker *marker = find_object(type, handle);
            if (marker->lane.context == context)
                destroy(type, handle);
        }
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALID(handle && flags <= CU_STREAM_NON_BLOCKING);
    struct marker *stream = zeroed(sizeof *stream);
    *handle = (CUstream)add_object(STREAM, stream);
    stream->lane = (struct lane){current_context(), *handle, !flags};
    stream->delay = draw_delay();
    counts.streams++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream handle)
{
    ENTER(NEEDS_INIT);
    REQUIRE(find_object(STREAM, (uintptr_t)handle), CUDA_ERROR_INVALID_HANDLE);
    destroy(STREAM, (uintptr_t)handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle)
{
    ENTER(NEEDS_CONTEXT);
    struct lane lane;
    REQUIRE(find_lane(handle, &lane), CUDA_ERROR_INVALID_HANDLE);
    struct marker *stream = find_own(STREAM, handle);
    return query(lane, last_ticket(), stream ? &stream->delay : &default_stream_delay);
}

CUresult cuStreamSynchronize(CUstream handle)
{
    ENTER(NEEDS_CONTEXT);
    struct lane lane;
    REQUIRE(find_lane(handle, &lane), CUDA_ERROR_INVALID_HANDLE);
    finish_lane(lane, last_ticket());
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    enum { BLOCKING_SYNC = 1 };
    REQUIRE_VALID(handle && flags <= (BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    struct marker *event = zeroed(sizeof *event);
    event->lane = default_lane();
    *handle = (CUevent)add_object(EVENT, event);
    counts.events++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle)
{
    ENTER(NEEDS_INIT);
    REQUIRE(find_object(EVENT, (uintptr_t)handle), CUDA_ERROR_INVALID_HANDLE);
    destroy(EVENT, (uintptr_t)handle);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    struct marker *event = find_own(EVENT, handle);
    struct lane lane;
    REQUIRE(event && find_lane(stream, &lane), CUDA_ERROR_INVALID_HANDLE);
    *event = (struct marker){lane, last_ticket(), draw_delay()};
    return CUDA_SUCCESS;
}

/* The manual gives this call no error for a missing context. */
CUresult cuEventQuery(CUevent handle)
{
    ENTER(NEEDS_INIT);
    struct marker *event = find_object(EVENT, (uintptr_t)handle);
    REQUIRE(event, CUDA_ERROR_INVALID_HANDLE);
    return query(event->lane, event->ticket, &event->delay);
}

CUresult cuEventSynchronize(CUevent handle)
{
    ENTER(NEEDS_CONTEXT);
    const struct marker *event = find_own(EVENT, handle);
    REQUIRE(event, CUDA_ERROR_INVALID_HANDLE);
    finish_lane(event->lane, event->ticket);
    return CUDA_SUCCESS;
}
