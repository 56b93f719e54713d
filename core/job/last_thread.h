/* POSIX ends a process, as by exit(0), when its last thread ends. The library's threads never do,
 * so it has to notice the end of the client's last one. */
#ifndef PL_LAST_THREAD_H
#define PL_LAST_THREAD_H

/* Called by a thread of the client's. It costs nothing for as long as that thread lives. */
void pl_exit_after_last_thread(void);

#endif
