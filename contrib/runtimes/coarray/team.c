#include "team.h"

#include <stdlib.h>

#include "coarray.h"
#include "collective.h"
#include "huddle.h"

struct caf_team *caf_current;

/* No statement destroys a team. The lock is for services, which look them up. */
static gex_HSL_t lock = GEX_HSL_INITIALIZER;
static struct caf_team **teams;
static uint32_t team_count;

static struct caf_team *add_team(struct caf_team made)
{
    struct caf_team *team = memcpy(caf_malloc(sizeof made), &made, sizeof made);
    team->limit = UINT64_MAX;
    team->huddles = caf_can_huddle(team);
    gex_HSL_Lock(&lock);
    teams = caf_realloc(teams, (team_count + 1) * sizeof *teams);
    teams[team_count++] = team;
    gex_HSL_Unlock(&lock);
    return team;
}

void caf_teams_start(void)
{
    struct caf_member *all = caf_calloc(caf_job.size, sizeof *all);
    for (gex_Rank_t rank = 0; rank < caf_job.size; rank++)
        all[rank] = (struct caf_member){CAF_INITIAL_TEAM_NUMBER, 0, rank, rank, 1};
    caf_current = add_team((struct caf_team){
        .size = caf_job.size, .place = caf_job.rank, .members = all, .tm = caf_job.tm});
}

void caf_leave_teams(void)
{
    for (uint32_t i = 0; i < team_count; i++)
        plenum_team_leave(teams[i]->tm);
}

struct caf_team *caf_team_of(caf_handle handle)
{
    if (!handle)
        return caf_current_team();
    gex_HSL_Lock(&lock);
    struct caf_team *team = handle <= team_count ? teams[handle - 1] : NULL;
    gex_HSL_Unlock(&lock);
    if (!team)
        caf_fatal("a team variable holds %#zx, which is no team. Define it with FORM TEAM, and "
                  "compile the whole program with one version of gfortran.",
                  (size_t)handle);
    return team;
}

/* Returns the size of the team with that number, and where it starts. */
static uint32_t find_in(const struct caf_member *family, uint32_t count, int number,
                        const struct caf_member **members)
{
    uint32_t first = 0, end;
    while (first < count && family[first].number != number)
        first++;
    for (end = first; end < count && family[end].number == number;)
        end++;
    *members = family + first;
    return end - first;
}

bool caf_find_sibling(int number, const struct caf_member **members, uint32_t *size,
                      const struct caf_status *status)
{
    const struct caf_team *team = caf_current_team();
    *members = teams[0]->members;
    *size = number == CAF_INITIAL_TEAM_NUMBER ? caf_job.size
            : team->parent ? find_in(team->family, team->parent->size, number, members)
                           : 0;
    return *size || caf_fail(status, CAF_STAT_BAD_REFERENCE,
                             "there is no team number %d. Give -1 for the initial team, or the "
                             "number of a team that was formed with the current one.",
                             number);
}

bool caf_refuse_image(int image, uint32_t size, enum caf_stat code, const struct caf_status *status)
{
    /* Programs for -fcoarray=single, which ignores cosubscripts, may overlook a lower cobound. */
    if (caf_job.size == 1 && image < 0 && code == CAF_STAT_BAD_REFERENCE && !status->stat) {
        CAF_WARN_ONCE("warning: there is no image %d, so the only one is used. Check the cobounds: "
                      "with more images this is an error.",
                      image);
        return true;
    }
    return caf_fail(status, code, "there is no image %d. The team has images 1 to %u.", image,
                    size);
}

static bool is_active(const struct caf_team *team)
{
    const struct caf_team *active = caf_current;
    while (active && active != team)
        active = active->parent;
    return active;
}

bool caf_select(int image, const caf_handle *handle, const int *team_number, gex_Rank_t *rank,
                const struct caf_status *status)
{
    const struct caf_team *team = handle ? caf_team_of(*handle) : caf_current;
    const struct caf_member *members = team->members;
    uint32_t size = team->size;
    if (!is_active(team))
        return caf_fail(status, CAF_STAT_BAD_REFERENCE,
                        "TEAM= names team %d, which is neither the current one nor an ancestor.",
                        caf_me(team)->number);
    if (team_number && !caf_find_sibling(*team_number, &members, &size, status))
        return false;
    *rank = 0;
    if ((uint32_t)image - 1 >= size)
        return caf_refuse_image(image, size, CAF_STAT_BAD_REFERENCE, status);
    *rank = members[image - 1].rank;
    return true;
}

static int compare_members(const void *one, const void *other)
{
    const struct caf_member *a = one, *b = other;
    return a->number != b->number         ? (a->number > b->number ? 1 : -1)
           : a->new_index != b->new_index ? (a->new_index > b->new_index ? 1 : -1)
                                          : (a->place > b->place) - (a->place < b->place);
}

/* Every image checks every team, so that all fail or none. */
static bool check_family(const struct caf_member *family, uint32_t count,
                         const struct caf_status *status)
{
    for (uint32_t i = 0, first = 0; i < count; i++) {
        const struct caf_member *member = &family[i];
        if (member->number != family[first].number)
            first = i;
        if (member->number < 0)
            return caf_fail(status, CAF_STAT_BAD_STATEMENT,
                            "image %u gave FORM TEAM the number %d. It must be positive.",
                            member->place + 1, member->number);
        if (member->new_index && member->new_index != (int)(i - first + 1))
            return caf_fail(status, CAF_STAT_BAD_STATEMENT,
                            "image %u gave FORM TEAM the NEW_INDEX %d. The images of team %d must "
                            "each give another one, from 1 up.",
                            member->place + 1, member->new_index, member->number);
    }
    return true;
}

/* A loop that forms the same teams again takes no more memory. */
static const struct caf_team *formed_before(const struct caf_member *family)
{
    for (uint32_t i = 0; i < team_count; i++) {
        bool same = teams[i]->parent == caf_current;
        for (uint32_t k = 0; same && k < caf_current->size; k++)
            same = !compare_members(&family[k], &teams[i]->family[k]);
        if (same)
            return teams[i];
    }
    return NULL;
}

static const struct caf_team *found(struct caf_member *family, int number)
{
    struct caf_team made = {.parent = caf_current, .family = family};
    made.size = find_in(family, caf_current->size, number, &made.members);
    while (made.members[made.place].rank != caf_job.rank)
        made.place++;
    gex_TM_Split(&made.tm, caf_current->tm, number, (int)made.place, NULL, 0,
                 GEX_FLAG_TM_NO_SCRATCH);
    return add_team(made);
}

void caf_form_team(int number, caf_handle *handle, const int *new_index,
                   const struct caf_status *status)
{
    struct caf_team *parent = caf_current_team();
    if (!caf_barrier(parent, "FORM TEAM", status))
        return;
    int index = !new_index ? 0 : *new_index ? *new_index : -1;
    struct caf_member own = {number, index, caf_job.rank, parent->place, team_count + 1};
    struct caf_member *family = caf_calloc(parent->size, sizeof own);
    caf_await_in("FORM TEAM", gasnet_coll_gather_all_nb(parent->tm, family, &own, sizeof own,
                                                        GASNET_COLL_LOCAL));
    qsort(family, parent->size, sizeof own, compare_members);

    const struct caf_team *team = formed_before(family);
    if (team || !check_family(family, parent->size, status))
        free(family);
    else
        team = found(family, number);
    if (team)
        *handle = caf_me(team)->handle;
}

void caf_change_team(caf_handle handle, const struct caf_status *status)
{
    struct caf_team *team = caf_team_of(handle);
    if (team->parent != caf_current)
        caf_fatal("CHANGE TEAM needs a team that FORM TEAM has made within the current one.");
    caf_current = team; /* END TEAM follows even a failure */
    caf_barrier(team, "CHANGE TEAM", status);
}

void caf_end_team(const struct caf_status *status)
{
    struct caf_team *team = caf_current_team();
    caf_barrier(team, "END TEAM", status);
    caf_deallocate_coarrays_of(team);
    caf_current = team->parent;
}

void caf_sync_team(caf_handle handle, const struct caf_status *status)
{
    struct caf_team *team = caf_team_of(handle);
    if (is_active(team) || team->parent == caf_current)
        caf_barrier(team, "SYNC TEAM", status);
    else
        caf_fail(status, CAF_STAT_BAD_STATEMENT,
                 "SYNC TEAM needs the current team, an ancestor or a child, and not team %d.",
                 caf_me(team)->number);
}

int CAF_ENTRY(team_number)(caf_handle handle)
{
    /* Before version 16 it is declared as an int. */
    return caf_me(caf_team_of((uint32_t)handle))->number;
}
