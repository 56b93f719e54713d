/* The library's own threads that communicate. */
#ifndef PL_PROGRESS_THREAD_H
#define PL_PROGRESS_THREAD_H

/* The progress thread keeps accepted messages moving while the client computes. It runs no
 * handlers. */
void pl_progress_thread_start(void);

/* With GASNET_RCV_THREAD, the receive thread polls on the client's behalf. */
void pl_receive_thread_start(void);

#endif
