/* Polling, waiting, threads and handler-safe locks. */
#ifndef PLENUM_PROGRESS_H
#define PLENUM_PROGRESS_H

#include <pthread.h>

#include <plenum/objects.h>

PLI_BEGIN_C

PLI_QUICK int gasnet_AMPoll(void);

#define GASNET_WAIT_SPIN 0
#define GASNET_WAIT_BLOCK 1
#define GASNET_WAIT_SPINBLOCK 2
int gasnet_set_waitmode(int mode);

struct pli_patience {
    uint64_t idle, next_note;
};

/* Polls once; the longer that has been in vain, the longer it rests. Released programs call the
 * first. */
PLI_QUICK void pli_block(struct pli_patience *patience);
PLI_QUICK void pli_block_in(struct pli_patience *patience, const char *name);

/* A hung job's report shows the name. */
#define PLENUM_BLOCKUNTIL(name, condition)         \
    do {                                           \
        struct pli_patience pli_patience = {0, 0}; \
        while (!(condition))                       \
            pli_block_in(&pli_patience, name);     \
        PLI_FENCE(__ATOMIC_ACQUIRE);               \
    } while (0)
#define GASNET_BLOCKUNTIL(condition) PLENUM_BLOCKUNTIL("GASNET_BLOCKUNTIL", (condition))

typedef struct {
    pthread_mutex_t pli_mutex;
} gex_HSL_t;

/* clang-format off */
#define GEX_HSL_INITIALIZER {PTHREAD_MUTEX_INITIALIZER}
/* clang-format on */

void gex_HSL_Init(gex_HSL_t *lock);
void gex_HSL_Destroy(gex_HSL_t *lock);
void gex_HSL_Lock(gex_HSL_t *lock);
void gex_HSL_Unlock(gex_HSL_t *lock);
int gex_HSL_Trylock(gex_HSL_t *lock);

#define GEX_THREAD_ROLE_RCV (1U << 0)
#define GEX_THREAD_ROLE_SND (1U << 1)

typedef struct {
    const char *gex_device_list;
    unsigned int gex_thread_roles;
    void *(*gex_progress_fn)(void *);
    void *gex_progress_arg;
} gex_ProgressThreadInfo_t;

uint64_t gex_System_QueryMaxThreads(void);
int gex_System_QueryHiddenAMConcurrencyLevel(void);
int gex_System_QueryProgressThreads(gex_Client_t client, unsigned int *count_p,
                                    const gex_ProgressThreadInfo_t **info_p, gex_Flags_t flags);

PLI_END_C

#endif
