/* What all images of a team do together. Each of these returns false, or ends the job, if a member
 * has stopped instead. The team can do no further collective then. */
#ifndef CAF_COLLECTIVE_H
#define CAF_COLLECTIVE_H

#include "call.h"
#include "team.h"

/* After it, the members are sure to be in the same statement, and may use the team's gex_TM_t. */
bool caf_barrier(struct caf_team *team, const char *statement, const struct caf_status *status);

/* Of up to three words, in the current team. */
bool caf_agree_on_max(uint64_t *words, size_t count, const char *statement,
                      const struct caf_status *status);

#endif
