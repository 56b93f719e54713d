/* How a rank leaves its job: by exit, by gasnet_exit, over a failure, or when told to. */
#ifndef PL_EXIT_H
#define PL_EXIT_H

void pl_take_over_exit(void);

/* The supervisor's orders, which the watcher carries out. */
void pl_start_exiting(void);
void pl_quit(int job_status);
void pl_leave_job(int job_status);

#endif
