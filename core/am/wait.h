/* What polling, waiting and the library's own threads share. */
#ifndef PL_WAIT_H
#define PL_WAIT_H

#include <poll.h>

#include "am/progress.h"
#include "conduit.h"

/* Some thread sleeps that has not been woken yet. */
extern atomic_bool pl_threads_asleep;

#define PL_STALL_INTERVAL (250 * PL_MS)

void pl_waiting_start(void);

/* For a wait whose last poll has only just found nothing. It takes one neighbour's message at most,
 * since looking for a second would be a cache miss ahead of the first one's handler. */
bool pl_poll_again(void);

/* A poll that leaves the links alone. */
bool pl_run_hooks(void);

/* Sleeps until a message comes or another thread has made progress, for at most that long. */
void pl_sleep(uint64_t most_ns);

/* A bell is an eventfd that ends pl_await_alarms. */
int pl_bell_create(void);
void pl_bell_ring(int bell);

/* Sleeps until the bell rings, one of at most two alarms goes off, or the deadline passes. */
void pl_await_alarms(int bell, const struct pl_alarm *alarms, size_t count, uint64_t deadline);

/* Notes, for pl_report, that this thread has been in that wait for a while. */
void pl_note_stall(const struct pl_wait *wait);

/* The job's hooks. */
void pl_serve_until(bool (*done)(void));
void pl_report(int fd);

void pl_receive_thread_start(void);

#endif
