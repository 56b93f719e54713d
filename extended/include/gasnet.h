/* The GASNet-1 interface, on top of GASNet-EX. A program may mix the two. */
#ifndef PLENUM_GASNET_H
#define PLENUM_GASNET_H

#include <gasnetex.h>

#include <plenum/gasnet1_am.h>
#include <plenum/gasnet1_rma.h>
#include <plenum/gasnet1_types.h>

/* GASNet's tests choose their GASNet-1 code by this. */
#define _INCLUDED_GASNET_H

PLI_BEGIN_C

typedef struct {
    gasnet_handler_t index; /* 0: gasnet_attach chooses one */
    gex_AM_Fn_t fnptr;
} gasnet_handlerentry_t;

int gasnet_init(int *argc, char ***argv);
int gasnet_attach(gasnet_handlerentry_t *table, int count, uintptr_t segment_size,
                  uintptr_t ignored_heap_offset);
int gasnet_getSegmentInfo(gasnet_seginfo_t *table, int count);
void gasnet_QueryGexObjects(gex_Client_t *client_p, gex_EP_t *ep_p, gex_TM_t *tm_p,
                            gex_Segment_t *segment_p);

#define gasnet_mynode() gex_System_QueryJobRank()
#define gasnet_nodes() gex_System_QueryJobSize()

PLI_END_C

#endif
