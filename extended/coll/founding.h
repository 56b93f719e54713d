/* Founding a team, which involves its members alone. Each works out the team's id by itself, and a
 * message that comes early makes the actor in which it waits. */
#ifndef PL_FOUNDING_H
#define PL_FOUNDING_H

#include "coll/engine.h"

/* Every member of the parent calls this, with the new members that it has; with none, it waits for
 * nobody. "mark" tells the team from the
 * others that the same call on the parent makes. Sets each member's attachment. */
void pl_found_team(struct pl_team *const *members, size_t count, struct pl_collectives *parent,
                   uint64_t mark, const char *call);

#endif
