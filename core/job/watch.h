/* The watcher: a thread of every rank, which carries out its supervisor's orders. */
#ifndef PL_WATCH_H
#define PL_WATCH_H

#include "job/rank.h"

/* Connects this rank to its supervisor, starts the watcher, and returns the job's size. */
pl_rank pl_watch_start(const struct pl_watch *given);

/* Takes over exit and the signals that the client has left alone. Reads settings. */
void pl_watch_process(void);

/* Collective. Gives size bytes for that offset of a result, and waits for the whole. "how" is a
 * fold; with PL_AS_FILE, the result must be a mapping, which a file may replace. Another thread
 * writes the result, which ThreadSanitizer takes for a race if the two overlap. */
void pl_watch_gather(int how, const void *mine, size_t offset, size_t size, void *result,
                     size_t total);

/* Waits for the next descriptor of a PL_NOTE_SHARE. Returns -1 if there was no room for it. */
int pl_watch_take_shared(void);

#endif
