/* Teams, and what an image index means. */
#ifndef CAF_TEAM_H
#define CAF_TEAM_H

#include "job.h"

/* What a variable of TEAM_TYPE holds: a small number, from 1. It differs between images. */
typedef uintptr_t caf_handle;

enum { CAF_INITIAL_TEAM_NUMBER = -1 };

struct caf_member {
    int number, new_index; /* as given to FORM TEAM; 0 for no index */
    gex_Rank_t rank;
    uint32_t place; /* in the parent */
    uint32_t handle;
};

struct caf_team {
    uint32_t size, place;
    const struct caf_member *members;
    gex_TM_t tm;
    bool huddles;
    struct caf_team *parent;
    struct caf_member *family; /* the parent's images, sorted into this team and its siblings */

    _Atomic uint64_t begun; /* collectives */
    /* A member that has stopped began only so many. stopped.c keeps these. */
    uint64_t limit;
    gex_Rank_t limited_by;
    size_t stops_checked;
    struct caf_staging *staging; /* collective.c's */
};

extern struct caf_team *caf_current;

static inline struct caf_team *caf_current_team(void)
{
    if (caf_unlikely(!caf_current))
        caf_start(NULL, NULL);
    return caf_current;
}

static inline const struct caf_member *caf_me(const struct caf_team *team)
{
    return &team->members[team->place];
}

void caf_teams_start(void);

/* When this image stops. */
void caf_leave_teams(void);

/* The current team for 0. A handle that names no team ends the job. */
struct caf_team *caf_team_of(caf_handle handle);

/* Finds the members of the initial team, or of a sibling of the current one. */
bool caf_find_sibling(int number, const struct caf_member **members, uint32_t *size,
                      const struct caf_status *status);

/* Returns true for the one wrong index that passes, and then means rank 0. */
__attribute__((cold)) bool caf_refuse_image(int image, uint32_t size, enum caf_stat code,
                                            const struct caf_status *status);

/* The rank of an image of the current team. */
static inline bool caf_locate(int image, gex_Rank_t *rank, enum caf_stat code,
                              const struct caf_status *status)
{
    const struct caf_team *team = caf_current;
    if (caf_unlikely((uint32_t)image - 1 >= team->size)) {
        *rank = 0;
        return caf_refuse_image(image, team->size, code, status);
    }
    *rank = team->members[image - 1].rank;
    return true;
}

/* The same where 0 stands for a variable without a coindex. */
static inline bool caf_locate_or_self(int image, gex_Rank_t *rank, const struct caf_status *status)
{
    *rank = caf_job.rank;
    return !image || caf_locate(image, rank, CAF_STAT_BAD_STATEMENT, status);
}

/* The same for an image selector, whose TEAM= and TEAM_NUMBER= may be null. */
bool caf_select(int image, const caf_handle *team, const int *team_number, gex_Rank_t *rank,
                const struct caf_status *status);

void caf_form_team(int number, caf_handle *handle, const int *new_index,
                   const struct caf_status *status);
void caf_change_team(caf_handle handle, const struct caf_status *status);
void caf_end_team(const struct caf_status *status);
void caf_sync_team(caf_handle handle, const struct caf_status *status);

#endif
