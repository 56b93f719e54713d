/* The entry points whose arguments gfortran 16 has changed. */
#include "by_accessor.h"
#include "compiler.h"
#include "stopped.h"
#include "sync.h"

const struct caf_interface caf_interface = {16, 16};

void CAF_ENTRY(transfer_between_remotes)(CAF_OPERAND_PARAMETERS(to), CAF_OPERAND_PARAMETERS(from),
                                         size_t size, bool is_scalar, int *to_stat, int *from_stat,
                                         const caf_handle *to_team, const int *to_team_number,
                                         const caf_handle *from_team, const int *from_team_number)
{
    caf_transfer(CAF_OPERAND(to, to_team, to_team_number, to_stat),
                 CAF_OPERAND(from, from_team, from_team_number, from_stat), size, is_scalar);
}

void CAF_ENTRY(sync_all)(int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    caf_sync_all(&status);
}

void CAF_ENTRY(sync_images)(int count, const int *images, int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    caf_sync_images(count, images, &status);
}

void CAF_ENTRY(sync_memory)(int *stat, char *message, size_t length)
{
    caf_status(stat, message, length);
    caf_sync_memory();
}

int CAF_ENTRY(this_image)(caf_handle team)
{
    return (int)caf_team_of(team)->place + 1;
}

/* Earlier versions pass the int -1 for "absent". */
static void check_not_earlier(const void *optional)
{
    if ((uint32_t)(uintptr_t)optional == UINT32_MAX)
        caf_refuse_compiler("15 or earlier");
}

int CAF_ENTRY(num_images)(caf_handle team, const int *team_number)
{
    check_not_earlier(team_number);
    const struct caf_member *members;
    uint32_t size = caf_team_of(team)->size;
    if (team_number)
        caf_find_sibling(*team_number, &members, &size, &(struct caf_status){0});
    return (int)size;
}

int CAF_ENTRY(image_status)(int image, const caf_handle *team)
{
    check_not_earlier(team);
    return caf_image_status(image, caf_team_of(team ? *team : 0));
}

void CAF_ENTRY(stopped_images)(struct caf_descriptor *result, const caf_handle *team,
                               const int *kind)
{
    caf_stopped_images(result, caf_team_of(team ? *team : 0), kind);
}

/* A constant comes as the address of a pointer to it, and both lie in the caller's frame. No index
 * with the word after it looks like an address so near. */
static const int *find_new_index(const int *given)
{
    enum { FRAME = 1 << 16 };
    uintptr_t here = (uintptr_t)given, word;
    if (!given || here % sizeof word)
        return given;
    memcpy(&word, given, sizeof word);
    return word - here + FRAME < 2 * FRAME ? (const int *)word : given;
}

void CAF_ENTRY(form_team)(int number, caf_handle *team, const int *new_index, int *stat,
                          char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    caf_form_team(number, team, find_new_index(new_index), &status);
}

void CAF_ENTRY(change_team)(caf_handle team, int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    caf_change_team(team, &status);
}

void CAF_ENTRY(end_team)(int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    caf_end_team(&status);
}

void CAF_ENTRY(sync_team)(caf_handle team, int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    caf_sync_team(team, &status);
}

enum level { INITIAL_TEAM, PARENT_TEAM, CURRENT_TEAM };

caf_handle CAF_ENTRY(get_team)(const int *level)
{
    const struct caf_team *team = caf_current_team();
    if (level && (*level < INITIAL_TEAM || *level > CURRENT_TEAM))
        caf_fatal("GET_TEAM has no level %d. Give INITIAL_TEAM, PARENT_TEAM or CURRENT_TEAM.",
                  *level);
    if (level && *level == PARENT_TEAM && team->parent)
        team = team->parent;
    while (level && *level == INITIAL_TEAM && team->parent)
        team = team->parent;
    return caf_me(team)->handle;
}
