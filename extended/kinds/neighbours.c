/* Ranks show their tickets in shared memory. Memory must not be freed while another process has it
 * mapped, and that process may not be polling. So it has a thread that unmaps what is withdrawn. */
#include "kinds/neighbours.h"

#include <semaphore.h>
#include <unistd.h>

#include "kinds/kinds.h"
#include "util/cancel.h"

/* What an endpoint offers. The rest is constant while it has a serial number or a reader. */
struct showing {
    _Atomic uint64_t serial; /* 0 for nothing */
    atomic_uint readers;     /* each mapping counts as one */
    uintptr_t base;
    size_t size;
    gex_MK_Class_t memory_class;
    char bus_id[sizeof((struct pli_device_facts){0}).bus_id];
    struct pl_ticket ticket;
};

static struct board {
    _Alignas(PL_NO_SHARING) sem_t withdrawals; /* for its own rank to look into */
    struct showing by_endpoint[GASNET_MAXEPS];
} * boards; /* by place in the neighbourhood; null if nothing is mapped */

struct mapping {
    struct mapping *next;
    struct pl_device *device;
    struct showing *showing;
    uint64_t serial;
    char *start; /* null if it has failed */
    const char *why;
};

static struct mapping **mappings; /* by place in the neighbourhood */
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *const NOT_OFFERED =
    "the neighbour's memory cannot be exported: it needs to come from cuMemAlloc, or from "
    "cuMemCreate with a file descriptor as its handle type, in at most 32 pieces";

void pl_neighbours_start(void)
{
    if (pl_job.nbrhd.size == 1)
        return;
    struct board *shared =
        pl_share(pl_job.nbrhd.size * sizeof *shared, "the neighbours' device segments");
    sem_init(&shared[pl_job.nbrhd.index].withdrawals, true, 0);
    if (pl_setting_value(&pl_settings[PL_PLENUM_GPU_IPC]) && !pl_reference_only)
        boards = shared;
}

/* The owner's side. */

static void close_descriptors(const struct pl_ticket *ticket, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        close(ticket->pieces[i].descriptor);
}

void pl_offer_make(struct pl_offer *offer, const struct pli_segment *segment)
{
    struct pl_device *device = pl_device_of(segment->kind);
    offer->segment = segment;
    offer->is_exported =
        boards && device->ops->make_ticket(device, segment->base, segment->size, &offer->ticket);
    if (!offer->is_exported)
        close_descriptors(&offer->ticket, offer->ticket.piece_count);
}

void pl_offer_show(struct pl_offer *offer, gex_EP_Index_t endpoint)
{
    static _Atomic uint64_t serials;
    if (!offer->is_exported)
        return;
    const struct pl_device *device = pl_device_of(offer->segment->kind);
    struct showing *showing = &boards[pl_job.nbrhd.index].by_endpoint[endpoint];
    showing->base = (uintptr_t)offer->segment->base;
    showing->size = offer->segment->size;
    showing->memory_class = device->ops->id;
    memcpy(showing->bus_id, device->facts.bus_id, sizeof showing->bus_id);
    showing->ticket = offer->ticket;
    showing->serial = ++serials;
    offer->is_shown_at[endpoint] = true;
}

static void withdraw(struct showing *showing)
{
    showing->serial = 0;
    for (pl_rank i = 0; showing->readers && i < pl_job.nbrhd.size; i++)
        sem_post(&boards[i].withdrawals);
    struct pl_wait wait = {.call = "gex_Segment_Destroy, for neighbours to unmap the segment",
                           .unannounced = true};
    while (showing->readers)
        pl_wait_step(&wait);
}

bool pl_offer_withdraw(struct pl_offer *offer)
{
    if (!offer->is_exported)
        return true;
    if (pl_job_is_over())
        return false;
    for (size_t endpoint = 0; endpoint < GASNET_MAXEPS; endpoint++)
        if (offer->is_shown_at[endpoint])
            withdraw(&boards[pl_job.nbrhd.index].by_endpoint[endpoint]);
    close_descriptors(&offer->ticket, offer->ticket.piece_count);
    return true;
}

/* The neighbours' side. */

bool pl_is_neighbour(pl_rank rank)
{
    return pl_job.nbrhd.of[rank] == pl_job.nbrhd.of[pl_job.rank];
}

static int compare_ranks(const void *a, const void *b)
{
    pl_rank left = *(const pl_rank *)a, right = *(const pl_rank *)b;
    return (left > right) - (left < right);
}

static size_t place_of(pl_rank neighbour)
{
    const pl_rank *members = pl_job.nbrhd.members;
    const pl_rank *found =
        bsearch(&neighbour, members, pl_job.nbrhd.size, sizeof neighbour, compare_ranks);
    return (size_t)(found - members);
}

/* Returns the showing with one more reader, if it is of the segment that this rank knows. A reader
 * counts itself before it looks at the serial number, and the owner does the reverse. */
static struct showing *begin_reading(gex_EP_Location_t owner, uint64_t *serial_p,
                                     const char **why_p)
{
    *why_p = boards ? NOT_OFFERED : "PLENUM_GPU_IPC is off";
    if (!boards)
        return NULL;
    struct showing *showing = &boards[place_of(owner.gex_rank)].by_endpoint[owner.gex_ep_index];
    struct pl_remote_segment known = pl_segment_at(owner);
    showing->readers++;
    if ((*serial_p = showing->serial) && showing->base == known.base && showing->size == known.size)
        return showing;
    showing->readers--;
    return NULL;
}

struct pl_device *pl_hold_device_near(gex_EP_Location_t owner, const char **why_p)
{
    struct showing *showing = begin_reading(owner, &(uint64_t){0}, why_p);
    if (!showing)
        return NULL;
    struct pl_device *device = pl_device_hold_nearest(showing->memory_class, showing->bus_id);
    showing->readers--;
    *why_p = "this rank has made no kind for a GPU, with which to copy";
    return device;
}

/* Drops those that are withdrawn, and those of the device, if any. */
static void unmap_all(const struct pl_device *device)
{
    pthread_mutex_lock(&mappings_lock);
    for (pl_rank i = 0; mappings && i < pl_job.nbrhd.size; i++) {
        for (struct mapping **at = &mappings[i], *mapping; (mapping = *at);) {
            bool is_closing = device && mapping->device == device;
            if (!is_closing && mapping->serial == mapping->showing->serial) {
                at = &mapping->next;
                continue;
            }
            if (mapping->start)
                mapping->device->ops->unmap(mapping->device, &mapping->showing->ticket,
                                            mapping->start);
            mapping->showing->readers--;
            *at = mapping->next;
            free(mapping);
        }
    }
    pthread_mutex_unlock(&mappings_lock);
}

void pl_unmap_neighbours(struct pl_device *device)
{
    unmap_all(device);
}

static void *unmap_for_ever(void *unused)
{
    for (;;) {
        sem_wait(&boards[pl_job.nbrhd.index].withdrawals);
        unmap_all(NULL);
    }
    return unused;
}

static void try_to_map(struct mapping *mapping, pl_rank peer)
{
    struct pl_ticket ticket = mapping->showing->ticket;
    unsigned taken = 0;
    for (struct pl_piece *piece = ticket.pieces;
         taken < ticket.piece_count &&
         (piece->descriptor = pl_cross_take_descriptor(peer, piece->descriptor)) >= 0;
         piece++)
        taken++;
    if (taken < ticket.piece_count)
        mapping->why = "the neighbour's descriptor cannot be taken: that needs Linux 5.6, and "
                       "cross-process copies, which plenum-info reports on";
    else if (mapping->showing->memory_class != mapping->device->ops->id ||
             !(mapping->start = mapping->device->ops->map(mapping->device, &ticket)))
        mapping->why = "the driver cannot map the neighbour's memory: the two GPUs need peer "
                       "access, and both processes need to see the neighbour's";
    close_descriptors(&ticket, taken);
}

char *pl_map_neighbour(struct pl_device *device, gex_EP_Location_t owner, const char **why_p)
{
    uint64_t serial;
    pthread_mutex_lock(&mappings_lock); /* so a withdrawal's notice is not taken up too early */
    struct showing *showing = begin_reading(owner, &serial, why_p);
    if (!showing) {
        pthread_mutex_unlock(&mappings_lock);
        return NULL;
    }
    if (!mappings) {
        mappings = pl_calloc(pl_job.nbrhd.size, sizeof(struct mapping *));
        pl_job_start_thread(unmap_for_ever, NULL);
    }
    struct mapping **at = &mappings[place_of(owner.gex_rank)];
    while (*at && ((*at)->serial != serial || (*at)->device != device))
        at = &(*at)->next;
    if (!*at) {
        PL_NO_CANCELLATION;
        showing->readers++;
        *at = pl_malloc(sizeof **at);
        **at = (struct mapping){.device = device, .showing = showing, .serial = serial};
        try_to_map(*at, owner.gex_rank);
    }
    char *base = (*at)->start ? (*at)->start + showing->ticket.offset : NULL;
    *why_p = (*at)->why;
    showing->readers--;
    pthread_mutex_unlock(&mappings_lock);
    return base;
}
