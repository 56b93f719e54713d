/* Memory kinds: opening and closing devices. */
#include "kinds/kinds.h"

#include <stdio.h>

#include "extended.h"
#include "kinds/copies.h"
#include "kinds/neighbours.h"
#include "kinds/pool.h"
#include "kinds/segment.h"
#include "kinds/staging.h"
#include "util/cancel.h"

static const struct pl_device_class *const classes[] = {
#ifdef GASNET_HAVE_MK_CLASS_CUDA_UVA
    &pl_cuda,
#endif
    NULL};

#define NO_CUDA "this Plenum was configured without --enable-kind-cuda-uva"

static struct pl_device *devices;
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;

void pl_kinds_start(void)
{
    if (!PL_HAS_DEVICES)
        return;
    pl_copies_start();
    pl_staging_start();
    pl_neighbours_start();
}

size_t pli_list_devices(struct pli_device_facts *list, size_t max, char *why, size_t why_size)
{
    size_t total = 0;
    snprintf(why, why_size, NO_CUDA);
    for (const struct pl_device_class *const *ops = classes; *ops; ops++)
        for (int number = 0, count = (*ops)->count(why, why_size); number < count; number++)
            if (total++ < max)
                (*ops)->describe(number, &list[total - 1]);
    return total;
}

static struct pl_device *device_for(const struct pl_device_class *ops, int number)
{
    struct pl_device **at = &devices;
    while (*at && ((*at)->ops != ops || (*at)->facts.number != number))
        at = &(*at)->next;
    if (!*at) {
        *at = pl_malloc(sizeof **at);
        **at = (struct pl_device){.kind = pl_device_segments, .ops = ops};
        ops->describe(number, &(*at)->facts);
    }
    return *at;
}

static int open_device(struct pl_device *device)
{
    int error = device->ops->open(device);
    if (!error && (error = pl_pool_create(device)))
        device->ops->close(device);
    return error;
}

static int create(const struct pl_device_class *ops, int number, gex_MK_t *kind_p)
{
    char why[400];
    int count = ops->count(why, sizeof why);
    if (!count)
        return pl_error(GASNET_ERR_BAD_ARG, "gex_MK_Create: there is no %s device: %s.", ops->name,
                        why);
    if (number < 0 || number >= count)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "gex_MK_Create: there is no %s device %d. This process sees %d, numbered "
                        "from 0: plenum-info lists them.",
                        ops->name, number, count);
    pthread_mutex_lock(&devices_lock);
    struct pl_device *device = device_for(ops, number);
    int error = device->users ? GASNET_OK : open_device(device);
    if (!error) {
        device->users++;
        device->handles++;
        *kind_p = &device->kind;
    }
    pthread_mutex_unlock(&devices_lock);
    return error;
}

int gex_MK_Create(gex_MK_t *kind_p, gex_Client_t client, const gex_MK_Create_args_t *args,
                  gex_Flags_t flags)
{
    if (!kind_p || !client || !args)
        return pl_error(GASNET_ERR_BAD_ARG, "gex_MK_Create: an argument is null");
    if (flags || args->gex_flags)
        return pl_error(GASNET_ERR_BAD_ARG, "gex_MK_Create: both flags and gex_flags must be 0");
    if (args->gex_class == GEX_MK_CLASS_HOST) {
        *kind_p = GEX_MK_HOST;
        return GASNET_OK;
    }
    PL_NO_CANCELLATION;
    for (const struct pl_device_class *const *ops = classes; *ops; ops++)
        if ((*ops)->id == args->gex_class)
            return create(*ops, (*ops)->number_in(args), kind_p);
    if (args->gex_class == GEX_MK_CLASS_CUDA_UVA)
        return pl_error(GASNET_ERR_BAD_ARG, "gex_MK_Create: " NO_CUDA ". Build it with that.");
    return pl_error(GASNET_ERR_BAD_ARG,
                    "gex_MK_Create: Plenum has no memory of class %d; use GEX_MK_HOST",
                    (int)args->gex_class);
}

void gex_MK_Destroy(gex_MK_t kind, gex_Flags_t flags)
{
    (void)flags;
    if (kind == GEX_MK_HOST)
        return;
    pl_check_may_block(__func__);
    pthread_mutex_lock(&devices_lock);
    struct pl_device *device = devices;
    while (device && &device->kind != kind)
        device = device->next;
    bool is_valid = device && device->handles;
    if (is_valid)
        device->handles--;
    pthread_mutex_unlock(&devices_lock);
    if (!is_valid)
        pl_fatal("gex_MK_Destroy: %p did not come from gex_MK_Create, or was destroyed before",
                 (void *)kind);
    pl_device_release(device, __func__);
}

bool pl_device_hold(struct pl_device *device)
{
    pthread_mutex_lock(&devices_lock);
    bool is_valid = device->handles;
    device->users += is_valid;
    pthread_mutex_unlock(&devices_lock);
    return is_valid;
}

struct pl_device *pl_device_hold_nearest(gex_MK_Class_t memory_class, const char *bus_id)
{
    struct pl_device *best = NULL;
    pthread_mutex_lock(&devices_lock);
    for (struct pl_device *device = devices; device; device = device->next)
        if (device->users && device->ops->id == memory_class &&
            (!best || strcmp(device->facts.bus_id, bus_id) == 0))
            best = device;
    if (best)
        best->users++;
    pthread_mutex_unlock(&devices_lock);
    return best;
}

static bool try_release(struct pl_device *device)
{
    pthread_mutex_lock(&devices_lock);
    bool may_leave = device->users > 1 || !device->busy;
    if (may_leave && !--device->users) {
        PL_NO_CANCELLATION;
        pl_unmap_neighbours(device);
        pl_pool_destroy(device);
        device->ops->close(device);
    }
    pthread_mutex_unlock(&devices_lock);
    return may_leave;
}

void pl_device_release(struct pl_device *device, const char *call)
{
    PL_WAIT_WHILE (!try_release(device), call)
        continue;
}
