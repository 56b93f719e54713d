/* Names that no specification has, but that a client expects. New code should not use them.
 * "Tests" are GASNet's own test programs. The tools have theirs in tools_compat.h, and the
 * gasnet_coll_ family is in gasnet_coll.h. */
#ifndef PLENUM_COMPAT_H
#define PLENUM_COMPAT_H

#include <plenum/am.h>

PLI_BEGIN_C

/* osss-gasnet, Realm's GASNet-1 layer, tests. */
typedef struct {
    gex_Rank_t host, supernode; /* numbered as in gex_System_QueryMyPosition */
    uintptr_t offset;           /* to add to an address in the node's segment, if that is mapped */
} gasnet_nodeinfo_t;

int gasnet_getNodeInfo(gasnet_nodeinfo_t *table, int count);

/* Chapel sets this before it attaches, to place the pages of its segment. It is called with the
 * segment once that is mapped, before the network pins it. */
extern void (*gasnet_client_attach_hook)(void *base, uintptr_t size);

/* OpenUH. A client may set or define one before it starts the job, as its default for
 * GASNET_MAX_SEGSIZE: text in that syntax, or else bytes for each rank. */
extern const char *gasnet_max_segsize_str;
extern uint64_t gasnet_max_segsize;

/* Chapel starts at most this many threads, less one. It is gex_System_QueryMaxThreads(). */
#ifdef GASNET_SEQ
#define GASNETI_MAX_THREADS 1
#else
#define GASNETI_MAX_THREADS 0x7fffffff
#endif

/* gex_Client_Init and gasnet_init accept a null argc and argv. */
#define GASNET_NULL_ARGV_OK 1

/* Tests, from here on. */
#define gasneti_mynode gex_System_QueryJobRank()

/* Before the job starts: ends the process unless the launcher has given it that rank, as mpirun
 * does for a program that passes its rank in MPI_COMM_WORLD. */
void AMUDP_SPMDSetProc(int rank);

/* Each writes the names of the bits that are set, unless text is null, and returns the room that
 * they need. */
size_t gasnett_format_dt(char *text, gex_DT_t types);
size_t gasnett_format_op(char *text, gex_OP_t ops);
size_t gasnett_format_ti(char *text, gex_TI_t fields);

/* Each describes a non-contiguous transfer, in the room that its _bufsz twin asks for. */
size_t gasnett_format_memveclist_bufsz(size_t count);
void gasnett_format_memveclist(char *text, size_t count, const gex_Memvec_t *list);
size_t gasnett_format_addrlist_bufsz(size_t count);
void gasnett_format_addrlist(char *text, size_t count, void *const *list, size_t size);
size_t gasnett_format_putsgets_bufsz(size_t levels);
void gasnett_format_putsgets(char *text, void *ignored, gex_TM_t tm, gex_Rank_t rank,
                             const void *dest, const ptrdiff_t dest_strides[], const void *source,
                             const ptrdiff_t source_strides[], size_t element_size,
                             const size_t counts[], size_t levels);

PLI_END_C

#endif
