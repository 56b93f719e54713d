/* Events: explicit, implicit, and access regions. */
#ifndef PLENUM_EVENT_H
#define PLENUM_EVENT_H

#include <plenum/base.h>

PLI_BEGIN_C

typedef uint32_t gex_EC_t;
#define GEX_EC_GET (1U << 0)
#define GEX_EC_PUT (1U << 1)
#define GEX_EC_RMW (1U << 2)
#define GEX_EC_AM (1U << 3)
#define GEX_EC_LC (1U << 4)
#define GEX_EC_ALL ((1U << 5) - 1)

int pli_event_test(gex_Event_t event);
void pli_event_wait(gex_Event_t event);

PLI_INLINE int gex_Event_Test(gex_Event_t event)
{
    return event ? pli_event_test(event) : GASNET_OK;
}

PLI_INLINE void gex_Event_Wait(gex_Event_t event)
{
    if (event)
        pli_event_wait(event);
}

int gex_Event_TestSome(gex_Event_t *events, size_t count, gex_Flags_t flags);
void gex_Event_WaitSome(gex_Event_t *events, size_t count, gex_Flags_t flags);
int gex_Event_TestAll(gex_Event_t *events, size_t count, gex_Flags_t flags);
void gex_Event_WaitAll(gex_Event_t *events, size_t count, gex_Flags_t flags);
gex_Event_t gex_Event_QueryLeaf(gex_Event_t root, gex_EC_t category);

int gex_NBI_Test(gex_EC_t categories, gex_Flags_t flags);
void gex_NBI_Wait(gex_EC_t categories, gex_Flags_t flags);
void gex_NBI_BeginAccessRegion(gex_Flags_t flags);
gex_Event_t gex_NBI_EndAccessRegion(gex_Flags_t flags);

PLI_END_C

#endif
