/* The entry points whose arguments gfortran 16 has changed, as they are from 12 to 15. */
#include "coarray.h"
#include "compiler.h"
#include "stopped.h"
#include "sync.h"

/* These versions pass the address of the pointer to ERRMSG=. */
static struct caf_status sync_status(int *stat, char *const *message, size_t length)
{
    return caf_status(stat, message ? *message : NULL, length);
}

void CAF_ENTRY(sync_all)(int *stat, char *const *message, size_t length)
{
    struct caf_status status = sync_status(stat, message, length);
    caf_sync_all(&status);
}

void CAF_ENTRY(sync_images)(int count, const int *images, int *stat, char *const *message,
                            size_t length)
{
    struct caf_status status = sync_status(stat, message, length);
    caf_sync_images(count, images, &status);
}

void CAF_ENTRY(sync_memory)(int *stat, char *const *message, size_t length)
{
    sync_status(stat, message, length);
    caf_sync_memory();
}

static const struct caf_team *ancestor(int distance)
{
    const struct caf_team *team = caf_current_team();
    for (; distance > 0 && team->parent; distance--)
        team = team->parent;
    return team;
}

int CAF_ENTRY(this_image)(int distance)
{
    return (int)ancestor(distance)->place + 1;
}

/* "failed" is -1 if absent. */
int CAF_ENTRY(num_images)(int distance, int failed)
{
    return failed == 1 ? 0 : (int)ancestor(distance)->size;
}

/* The team is not passed in any usable form. */
int CAF_ENTRY(image_status)(int image)
{
    return caf_image_status(image, caf_current_team());
}

void CAF_ENTRY(stopped_images)(struct caf_descriptor *result, const void *team, const int *kind)
{
    (void)team;
    caf_stopped_images(result, caf_current_team(), kind);
}

void CAF_ENTRY(form_team)(int number, caf_handle *team)
{
    caf_form_team(number, team, NULL, &(struct caf_status){0});
}

/* Version 16 passes the handle itself, which is too small for an address. */
static caf_handle handle_at(const caf_handle *team)
{
    if ((uintptr_t)team < GASNET_PAGESIZE)
        caf_refuse_compiler("16");
    return *team;
}

void CAF_ENTRY(change_team)(const caf_handle *team)
{
    caf_change_team(handle_at(team), &(struct caf_status){0});
}

void CAF_ENTRY(end_team)(void)
{
    caf_end_team(&(struct caf_status){0});
}

void CAF_ENTRY(sync_team)(const caf_handle *team)
{
    caf_sync_team(handle_at(team), &(struct caf_status){0});
}

/* No level reaches the library. */
caf_handle CAF_ENTRY(get_team)(void)
{
    return caf_me(caf_current_team())->handle;
}
