/* A class of devices is one table of operations, in one file, and a line in kinds.c. */
#ifndef PL_CLASS_H
#define PL_CLASS_H

#include <plenum/device.h>

#include "core.h"
#include "util/queue.h"

enum pl_direction { PL_TO_DEVICE, PL_TO_HOST, PL_BETWEEN_DEVICES, PL_DIRECTIONS };

/* A gex_MK_t. There is one for each device, which lasts for ever, and is open while it is used. */
struct pl_device {
    struct pli_memory_kind kind;
    const struct pl_device_class *ops;
    struct pli_device_facts facts;
    void *state; /* the class's own */

    struct pl_device *next; /* kinds.c's */
    size_t handles, users;
    atomic_size_t busy; /* copies under way, and buffers taken */
    struct pl_pool *pool;
};

enum { PL_MAX_PIECES = 32 };

/* What another process needs to map some device memory: a handle, or else descriptors of pieces
 * that lie side by side. */
struct pl_ticket {
    size_t offset; /* of the memory, in all that is mapped */
    char handle[64];
    unsigned piece_count;
    struct pl_piece {
        int descriptor;
        size_t size;
    } pieces[PL_MAX_PIECES];
};

/* Any thread may call these, several at once. They leave the thread's own state in the driver as it
 * was. Those that return an int return a GASNet code, by pl_error. A driver's fault in any other
 * ends the job, unless the result can say so. */
struct pl_device_class {
    gex_MK_Class_t id;
    const char *name;
    enum pl_device_api api;

    /* Loads the driver. Without devices, the text says why. */
    int (*count)(char *why, size_t why_size);
    int (*number_in)(const gex_MK_Create_args_t *args);
    void (*describe)(int number, struct pli_device_facts *facts);
    int (*open)(struct pl_device *device);
    void (*close)(struct pl_device *device);

    int (*allocate)(struct pl_device *device, size_t size, char **base_p);
    void (*free)(struct pl_device *device, char *base);
    /* Checks that the range is this device's, and prepares it to be a segment. Memory is "guarded"
     * if the process's other devices may be unable to copy with it. */
    int (*adopt)(struct pl_device *device, char *base, size_t size, bool *is_guarded_p);
    /* Host memory for quick copies. */
    int (*allocate_pinned)(struct pl_device *device, size_t size, char **base_p);
    void (*free_pinned)(struct pl_device *device, char *base);

    /* Starts a copy that waits for none of the client's work, and returns a mark for it. Copies in
     * one direction end in order. The mark is spent once has_ended has said so, and any kernel
     * that is launched from then on sees the bytes. */
    void *(*copy)(struct pl_device *device, enum pl_direction direction, void *to, const void *from,
                  size_t size);
    bool (*has_ended)(struct pl_device *device, void *mark);

    /* The ticket comes zeroed. The caller closes its descriptors, after a failure too. */
    bool (*make_ticket)(struct pl_device *device, char *base, size_t size,
                        struct pl_ticket *ticket);
    /* Returns where the mapping starts, or null. */
    char *(*map)(struct pl_device *device, const struct pl_ticket *ticket);
    void (*unmap)(struct pl_device *device, const struct pl_ticket *ticket, char *mapping);
    /* For whole pages. Returns a descriptor, or -1. */
    int (*dmabuf)(struct pl_device *device, char *base, size_t size);
};

extern const struct pl_device_class pl_cuda;

static inline struct pl_device *pl_device_of(struct pli_memory_kind *kind)
{
    return (struct pl_device *)kind;
}

#endif
