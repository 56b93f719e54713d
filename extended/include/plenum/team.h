/* Teams and barriers. The other collectives are in gasnet_coll.h. */
#ifndef PLENUM_TEAM_H
#define PLENUM_TEAM_H

#include <plenum/objects.h>

PLI_BEGIN_C

/* Plenum never touches a team's scratch space, and collectives work without one. */
size_t gex_TM_Split(gex_TM_t *new_tm_p, gex_TM_t parent, int color, int key, void *scratch,
                    size_t scratch_size, gex_Flags_t flags);
size_t gex_TM_Create(gex_TM_t *new_tms, size_t local_count, gex_TM_t parent,
                     gex_EP_Location_t *members, size_t count, gex_Addr_t *scratch,
                     size_t scratch_size, gex_Flags_t flags);
int gex_TM_Destroy(gex_TM_t tm, gex_Memvec_t *scratch_p, gex_Flags_t flags);

int gex_EP_PublishBoundSegment(gex_TM_t tm, gex_EP_t *endpoints, size_t count, gex_Flags_t flags);

gex_Event_t gex_Coll_BarrierNB(gex_TM_t tm, gex_Flags_t flags);
void gex_Coll_BarrierBlocking(gex_TM_t tm, gex_Flags_t flags);

/* This rank may now finish although other members have started collectives that it never will.
 * Those never complete, and the client must see to it that nobody waits for them. */
void plenum_team_leave(gex_TM_t tm);

/* GASNet-1's barrier over the whole job. */
#define GASNET_BARRIERFLAG_ANONYMOUS 1
#define GASNET_BARRIERFLAG_MISMATCH 2
#define GASNET_BARRIERFLAG_UNNAMED 4

void gasnet_barrier_notify(int id, int flags);
int gasnet_barrier_wait(int id, int flags);
int gasnet_barrier_try(int id, int flags);
int gasnet_barrier(int id, int flags);

/* Returns 1 if the last barrier was anonymous on every rank. Else stores its name, and returns 0.
 */
int gasnet_barrier_result(int *id);

PLI_END_C

#endif
