/* The barrier and the shortest reductions of a few images that share memory. Each image signals all
 * the others, in a cache line that both rounds in flight share. That takes one passage of the line,
 * which Plenum's general collectives cannot quite match. */
#ifndef CAF_HUDDLE_H
#define CAF_HUDDLE_H

#include "operator.h"
#include "team.h"

enum { CAF_HUDDLE_DATA = 24 };

void caf_huddles_start(void);

/* Every member gets the same answer. */
bool caf_can_huddle(const struct caf_team *team);

/* For the team's latest collective. Without data and a result, the size may be any. */
void caf_huddle_join(const struct caf_team *team, const void *data, size_t size);
bool caf_huddle_is_complete(const struct caf_team *team);

/* Combines the members' data in their order. It ends the job if their sizes differ. */
void caf_huddle_read(const struct caf_team *team, void *result, size_t size,
                     const struct caf_operator *op);

#endif
