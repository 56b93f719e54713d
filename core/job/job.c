/* What every file of the job may use. The rest of job.h is in start.c, launch.c and exit.c. */
#include "job/job.h"

#include "job/threads.h"

struct pl_job pl_job;

void pl_job_start_thread(void *(*run)(void *), void *argument)
{
    pthread_detach(pl_start_thread(run, argument));
}
