#include "am/report.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "am/thread.h"
#include "am/worker.h"
#include "library.h"

enum { NOTES = 8, TEXT_SIZE = 200 };

/* Waits do not announce their end, so a note counts only while it is being renewed. */
#define NOTE_LIFETIME (2 * PL_STALL_INTERVAL)

static struct note {
    const struct pl_thread *thread;
    const char *call;
    uint64_t written;
    char text[TEXT_SIZE];
} notes[NOTES];
static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;

void pl_note_stall(const char *call, pl_stall_fn *stalled, void *context)
{
    struct note note = {.thread = &pl_self, .call = call, .written = pl_now_ns()};
    if (stalled)
        stalled(context, note.text, sizeof note.text);

    pthread_mutex_lock(&notes_lock);
    struct note *place = notes;
    for (struct note *other = notes; other < notes + NOTES && place->thread != &pl_self; other++)
        if (other->thread == &pl_self || other->written < place->written)
            place = other;
    *place = note;
    pthread_mutex_unlock(&notes_lock);
}

static void report_waits(int fd)
{
    struct note copies[NOTES] = {0};
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (pthread_mutex_timedlock(&notes_lock, &limit) == 0) {
        memcpy(copies, notes, sizeof notes);
        pthread_mutex_unlock(&notes_lock);
    }
    bool any = false;
    for (const struct note *note = copies; note < copies + NOTES; note++) {
        if (!note->thread || pl_now_ns() - note->written > NOTE_LIFETIME)
            continue;
        any = true;
        pl_print(fd, "plenum: rank %u waits in %s%s%s\n", pl_job.rank, note->call,
                 *note->text ? " for " : "", note->text);
    }
    if (!any)
        pl_print(fd, "plenum: rank %u is in no long wait\n", pl_job.rank);
}

void pl_report(int fd)
{
    report_waits(fd);
    for (unsigned id = 0; id < pl_transport_count; id++) {
        size_t sent = 0, received = 0, queued = 0;
        unsigned workers = 0;
        PL_FOR_EACH_INDEX (index, pl_workers_in_use()) {
            const struct pl_worker *worker = pl_workers[index];
            if (!worker)
                continue;
            workers++;
            sent += worker->links[id].sent;
            received += worker->links[id].received;
            queued += worker->links[id].queued;
        }
        pl_print(fd, "plenum: rank %u on %s: %zu sent, %zu received, %zu queued, %zu polls\n",
                 pl_job.rank, id == PL_NETWORK ? pl_library.conduit_name : "shared memory", sent,
                 received, queued, pl_poll_count);
        if (pl_transports[id].conduit->report)
            pl_transports[id].conduit->report(fd);
        if (id + 1 == pl_transport_count && workers > 1)
            pl_print(fd, "plenum: rank %u uses %u of %u workers\n", pl_job.rank, workers,
                     pl_channel_limit);
    }
}
