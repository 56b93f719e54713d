/* The two transfers that GASNet-EX dropped: memset, and the non-blocking get of a value. */
#include <gasnet.h>

#include "core.h"
#include "extended.h"
#include "rma/event.h"

static pl_handler_id memset_id;

struct fill {
    struct pl_counter *counter;
    void *dest;
    size_t size;
    int value;
};

static void on_fill(struct pli_token *token)
{
    const struct fill *fill = token->head;
    pl_check_own_range(token->source, fill->dest, fill->size, "a memset");
    memset(fill->dest, fill->value, fill->size);
    pl_am_acknowledge(token, fill->counter);
}

void pl_gasnet1_start(void)
{
    memset_id = pl_am_register(on_fill, PL_CONCURRENT);
}

gex_Event_t pli_memset(gasnet_node_t node, void *dest, int value, size_t size, enum pli_sync sync)
{
    const char *call = "gasnet_memset";
    if (!size)
        return GEX_EVENT_INVALID;
    struct pl_target target = pl_resolve(0, pl_locate(pli_world, node, call), dest, size, call);
    if (target.local) {
        memset(target.local, value, size);
        PLI_FENCE(__ATOMIC_RELEASE);
        return GEX_EVENT_INVALID;
    }
    struct pl_operation operation;
    struct fill fill = {pl_operation_begin(&operation, sync, GEX_EC_PUT, call), dest, size, value};
    struct pl_message message = {.handler = memset_id,
                                 .head = &fill,
                                 .head_size = offsetof(struct fill, value) + sizeof fill.value};
    pl_am_request(target.peer, &message, PL_POLL);
    fill.counter->started++;
    return pl_operation_end(&operation, true);
}

struct pli_value_get {
    gasnet_register_value_t value;
    gex_Event_t event;
};

gasnet_valget_handle_t gasnet_get_nb_val(gasnet_node_t node, const void *source, size_t size)
{
    void *local;
    if (pli_mapped(pli_world, node, source, size, &local))
        return (gasnet_valget_handle_t){.pli_value = gasnet_get_val(node, source, size)};
    struct pli_value_get *get = pl_malloc(sizeof *get);
    get->value = 0;
    get->event = gasnet_get_nb(pli_low_bytes(&get->value, size), node, source, size);
    return (gasnet_valget_handle_t){.pli_pending = get};
}

gasnet_register_value_t gasnet_wait_syncnb_valget(gasnet_valget_handle_t handle)
{
    if (handle.pli_pending) {
        gex_Event_Wait(handle.pli_pending->event);
        handle.pli_value = handle.pli_pending->value;
        free(handle.pli_pending);
    }
    return handle.pli_value;
}
