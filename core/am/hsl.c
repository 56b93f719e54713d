/* Handler-safe locks. */
#include <plenum/progress.h>

#include "am/thread.h"
#include "job/fatal.h"

void gex_HSL_Init(gex_HSL_t *lock)
{
    pthread_mutex_init(&lock->pli_mutex, NULL);
}

void gex_HSL_Destroy(gex_HSL_t *lock)
{
    if (pthread_mutex_destroy(&lock->pli_mutex))
        pl_fatal("%s: lock %p is held. Unlock it first.", __func__, (void *)lock);
}

void gex_HSL_Lock(gex_HSL_t *lock)
{
    pthread_mutex_lock(&lock->pli_mutex);
    pl_self.restricted++;
}

int gex_HSL_Trylock(gex_HSL_t *lock)
{
    if (pthread_mutex_trylock(&lock->pli_mutex))
        return GASNET_ERR_NOT_READY;
    pl_self.restricted++;
    return GASNET_OK;
}

void gex_HSL_Unlock(gex_HSL_t *lock)
{
    if (!pl_self.restricted)
        pl_fatal("%s: this thread does not hold lock %p.", __func__, (void *)lock);
    pl_self.restricted--;
    pthread_mutex_unlock(&lock->pli_mutex);
}
