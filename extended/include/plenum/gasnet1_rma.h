/* GASNet-1's puts, gets and memsets, and the calls that complete them. */
#ifndef PLENUM_GASNET1_RMA_H
#define PLENUM_GASNET1_RMA_H

#include <plenum/gasnet1_types.h>
#include <plenum/progress.h>

PLI_BEGIN_C

gex_Event_t pli_memset(gasnet_node_t node, void *dest, int value, size_t size, enum pli_sync sync);

/* gasnet_{put,get}{,_nb,_nbi}{,_bulk}, gasnet_put{,_nb,_nbi}_val and gasnet_memset{,_nb,_nbi}.
 * Only a bulk put may go on reading its source after it returns. */
#define PLI_DEFINE_TRANSFERS_1(suffix, lc_opt, sync, Result, PASS)                           \
    PLI_INLINE Result gasnet_put##suffix(gasnet_node_t node, void *dest, const void *source, \
                                         size_t size)                                        \
    {                                                                                        \
        PASS pli_put_inline(pli_world, node, dest, source, size, lc_opt, 0, sync);           \
    }                                                                                        \
    PLI_INLINE Result gasnet_get##suffix(void *dest, gasnet_node_t node, const void *source, \
                                         size_t size)                                        \
    {                                                                                        \
        PASS pli_get_inline(pli_world, dest, node, source, size, 0, sync);                   \
    }
#define PLI_DEFINE_RMA_1(suffix, lc_opt, sync, Result, PASS)                               \
    PLI_DEFINE_TRANSFERS_1(suffix, lc_opt, sync, Result, PASS)                             \
    PLI_DEFINE_TRANSFERS_1(suffix##_bulk, GEX_EVENT_DEFER, sync, Result, PASS)             \
    PLI_INLINE Result gasnet_put##suffix##_val(gasnet_node_t node, void *dest,             \
                                               gasnet_register_value_t value, size_t size) \
    {                                                                                      \
        PASS gasnet_put##suffix(node, dest, pli_low_bytes(&value, size), size);            \
    }                                                                                      \
    PLI_INLINE Result gasnet_memset##suffix(gasnet_node_t node, void *dest, int value,     \
                                            size_t size)                                   \
    {                                                                                      \
        PASS pli_memset(node, dest, value, size, sync);                                    \
    }
PLI_DEFINE_RMA_1(, GEX_EVENT_DEFER, PLI_BLOCKING, void, (void))
PLI_DEFINE_RMA_1(_nbi, GEX_EVENT_NOW, PLI_IMPLICIT, void, (void))
PLI_DEFINE_RMA_1(_nb, GEX_EVENT_NOW, PLI_EXPLICIT, gasnet_handle_t, return )

PLI_INLINE gasnet_register_value_t gasnet_get_val(gasnet_node_t node, const void *source,
                                                  size_t size)
{
    return gex_RMA_GetBlockingVal(pli_world, node, source, size, 0);
}

typedef struct {
    gasnet_register_value_t pli_value; /* unless it is still on its way */
    struct pli_value_get *pli_pending;
} gasnet_valget_handle_t;

gasnet_valget_handle_t gasnet_get_nb_val(gasnet_node_t node, const void *source, size_t size);
gasnet_register_value_t gasnet_wait_syncnb_valget(gasnet_valget_handle_t handle);

#define gasnet_wait_syncnb(handle) gex_Event_Wait(handle)
#define gasnet_wait_syncnb_all(handles, count) gex_Event_WaitAll(handles, count, 0)
#define gasnet_wait_syncnb_some(handles, count) gex_Event_WaitSome(handles, count, 0)
#define gasnet_wait_syncnbi_gets() gex_NBI_Wait(GEX_EC_GET, 0)
#define gasnet_wait_syncnbi_puts() gex_NBI_Wait(GEX_EC_PUT, 0)
#define gasnet_wait_syncnbi_all() gex_NBI_Wait(GEX_EC_ALL, 0)

/* Unlike the tests of GASNet-EX, these poll. */
#define gasnet_try_syncnb(handle) (gasnet_AMPoll(), gex_Event_Test(handle))
#define gasnet_try_syncnb_all(handles, n) (gasnet_AMPoll(), gex_Event_TestAll(handles, n, 0))
#define gasnet_try_syncnb_some(handles, n) (gasnet_AMPoll(), gex_Event_TestSome(handles, n, 0))
#define gasnet_try_syncnbi_gets() (gasnet_AMPoll(), gex_NBI_Test(GEX_EC_GET, 0))
#define gasnet_try_syncnbi_puts() (gasnet_AMPoll(), gex_NBI_Test(GEX_EC_PUT, 0))
#define gasnet_try_syncnbi_all() (gasnet_AMPoll(), gex_NBI_Test(GEX_EC_ALL, 0))

#define gasnet_try_syncnb_nopoll(handle) gex_Event_Test(handle)
#define gasnet_try_syncnb_all_nopoll(handles, n) gex_Event_TestAll(handles, n, 0)
#define gasnet_try_syncnb_some_nopoll(handles, n) gex_Event_TestSome(handles, n, 0)

#define gasnet_begin_nbi_accessregion() gex_NBI_BeginAccessRegion(0)
#define gasnet_end_nbi_accessregion() gex_NBI_EndAccessRegion(0)

PLI_END_C

#endif
