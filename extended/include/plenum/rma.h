/* Put and get. To a mapped segment they are a range check and a copy, inline. */
#ifndef PLENUM_RMA_H
#define PLENUM_RMA_H

#include <string.h>

#include <plenum/am.h>
#include <plenum/event.h>

PLI_BEGIN_C

typedef uint64_t gex_RMA_Value_t;
#define SIZEOF_GEX_RMA_VALUE_T 8

/* How the caller learns that an operation is complete. */
enum pli_sync { PLI_BLOCKING, PLI_EXPLICIT, PLI_IMPLICIT };

/* These return GEX_EVENT_NO_OP for a refusal, and otherwise an event only for PLI_EXPLICIT. */
gex_Event_t pli_put(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source, size_t size,
                    gex_Event_t *lc_opt, gex_Flags_t flags, enum pli_sync sync);
gex_Event_t pli_get(gex_TM_t tm, void *dest, gex_Rank_t rank, const void *source, size_t size,
                    gex_Flags_t flags, enum pli_sync sync);

void pli_refuse_value_size(size_t size) __attribute__((__noreturn__, __cold__));

/* Changes no word's size, but keeps gcc 8 from warning about copies that are never reached. */
PLI_INLINE size_t pli_at_most_a_word(size_t size)
{
    return size < sizeof(uint64_t) ? size : sizeof(uint64_t);
}

/* Under its own name, a call of memcpy would take a further jump. */
PLI_QUICK void *pli_memcpy(void *to, const void *from, size_t size) __asm__("memcpy");

PLI_INLINE void pli_copy(void *to, const void *from, size_t size)
{
    if (PLI_IS_CONSTANT(size))
        memcpy(to, from, size);
    else
        pli_memcpy(to, from, size);
}

/* A word goes to the library as a copy. Its address then never escapes, so the compiler may keep
 * the caller's variable in a register. Any other address may be a device's. */
#ifdef GASNET_HAVE_MK_CLASS_MULTIPLE
#define PLI_IS_HOST_WORD(address, size) \
    (PLI_IS_WORD(size) && __builtin_object_size(address, 0) <= sizeof(uint64_t))
#else
#define PLI_IS_HOST_WORD(address, size) PLI_IS_WORD(size)
#endif

/* The local side is a value, and so in host memory whatever the local endpoint has. */
#define PLI_FLAG_VALUE (1U << 31)

PLI_INLINE gex_Event_t pli_put_inline(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source,
                                      size_t size, gex_Event_t *lc_opt, gex_Flags_t flags,
                                      enum pli_sync sync)
{
    void *local;
    if (!pli_mapped(tm, rank, dest, size, &local)) {
        uint64_t word;
        if (!PLI_IS_HOST_WORD(source, size) || !size)
            return pli_put(tm, rank, dest, source, size, lc_opt, flags, sync);
        pli_locally_complete(lc_opt);
        return pli_put(tm, rank, dest, memcpy(&word, source, pli_at_most_a_word(size)), size,
                       GEX_EVENT_NOW, flags, sync);
    }
    pli_copy(local, source, size);
    PLI_FENCE(__ATOMIC_RELEASE); /* complete: visible before whatever this thread stores next */
    pli_locally_complete(lc_opt);
    return GEX_EVENT_INVALID;
}

PLI_INLINE gex_Event_t pli_get_inline(gex_TM_t tm, void *dest, gex_Rank_t rank, const void *source,
                                      size_t size, gex_Flags_t flags, enum pli_sync sync)
{
    void *local;
    if (!pli_mapped(tm, rank, source, size, &local)) {
        uint64_t word;
        if (!PLI_IS_HOST_WORD(dest, size) || !size || !dest || sync != PLI_BLOCKING)
            return pli_get(tm, dest, rank, source, size, flags, sync);
        /* The test of the flag shows the compiler that other gets always fill dest. */
        if (pli_get(tm, &word, rank, source, size, flags, sync) && (flags & GEX_FLAG_IMMEDIATE))
            return GEX_EVENT_NO_OP;
        memcpy(dest, &word, pli_at_most_a_word(size));
        return GEX_EVENT_INVALID;
    }
    if (PLI_IS_WORD(size)) {
        /* The address may be the last get's result, so it meets only one addition. */
        uintptr_t shift = (uintptr_t)tm->windows[rank].local - tm->windows[rank].base;
        __asm__("" : "+r"(shift));
        local = (void *)((uintptr_t)source + shift);
    }
    pli_copy(dest, local, size);
    PLI_FENCE(__ATOMIC_ACQUIRE); /* also makes a loop of gets read the memory again */
    return GEX_EVENT_INVALID;
}

PLI_INLINE int gex_RMA_PutBlocking(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source,
                                   size_t size, gex_Flags_t flags)
{
    return pli_put_inline(tm, rank, dest, source, size, GEX_EVENT_DEFER, flags, PLI_BLOCKING) !=
           GEX_EVENT_INVALID;
}

PLI_INLINE int gex_RMA_PutNBI(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source,
                              size_t size, gex_Event_t *lc_opt, gex_Flags_t flags)
{
    return pli_put_inline(tm, rank, dest, source, size, lc_opt, flags, PLI_IMPLICIT) !=
           GEX_EVENT_INVALID;
}

PLI_INLINE gex_Event_t gex_RMA_PutNB(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source,
                                     size_t size, gex_Event_t *lc_opt, gex_Flags_t flags)
{
    return pli_put_inline(tm, rank, dest, source, size, lc_opt, flags, PLI_EXPLICIT);
}

PLI_INLINE int gex_RMA_GetBlocking(gex_TM_t tm, void *dest, gex_Rank_t rank, const void *source,
                                   size_t size, gex_Flags_t flags)
{
    return pli_get_inline(tm, dest, rank, source, size, flags, PLI_BLOCKING) != GEX_EVENT_INVALID;
}

PLI_INLINE int gex_RMA_GetNBI(gex_TM_t tm, void *dest, gex_Rank_t rank, const void *source,
                              size_t size, gex_Flags_t flags)
{
    return pli_get_inline(tm, dest, rank, source, size, flags, PLI_IMPLICIT) != GEX_EVENT_INVALID;
}

PLI_INLINE gex_Event_t gex_RMA_GetNB(gex_TM_t tm, void *dest, gex_Rank_t rank, const void *source,
                                     size_t size, gex_Flags_t flags)
{
    return pli_get_inline(tm, dest, rank, source, size, flags, PLI_EXPLICIT);
}

/* Where the low-order size bytes of a value are. */
PLI_INLINE void *pli_low_bytes(gex_RMA_Value_t *value, size_t size)
{
    if (!PLI_LIKELY(size <= sizeof *value))
        pli_refuse_value_size(size);
    return (char *)value + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof *value - size : 0);
}

PLI_INLINE gex_RMA_Value_t gex_RMA_GetBlockingVal(gex_TM_t tm, gex_Rank_t rank, const void *source,
                                                  size_t size, gex_Flags_t flags)
{
    gex_RMA_Value_t value = 0;
    gex_RMA_GetBlocking(tm, pli_low_bytes(&value, size), rank, source, size,
                        (flags & ~GEX_FLAG_IMMEDIATE) | PLI_FLAG_VALUE);
    return value;
}

PLI_INLINE int gex_RMA_PutBlockingVal(gex_TM_t tm, gex_Rank_t rank, void *dest,
                                      gex_RMA_Value_t value, size_t size, gex_Flags_t flags)
{
    return gex_RMA_PutBlocking(tm, rank, dest, pli_low_bytes(&value, size), size,
                               flags | PLI_FLAG_VALUE);
}

PLI_INLINE int gex_RMA_PutNBIVal(gex_TM_t tm, gex_Rank_t rank, void *dest, gex_RMA_Value_t value,
                                 size_t size, gex_Flags_t flags)
{
    return gex_RMA_PutNBI(tm, rank, dest, pli_low_bytes(&value, size), size, GEX_EVENT_NOW,
                          flags | PLI_FLAG_VALUE);
}

PLI_INLINE gex_Event_t gex_RMA_PutNBVal(gex_TM_t tm, gex_Rank_t rank, void *dest,
                                        gex_RMA_Value_t value, size_t size, gex_Flags_t flags)
{
    return gex_RMA_PutNB(tm, rank, dest, pli_low_bytes(&value, size), size, GEX_EVENT_NOW,
                         flags | PLI_FLAG_VALUE);
}

PLI_END_C

#endif
