/* What a rank says when asked why it is not getting on. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "am/link.h"
#include "am/wait.h"
#include "job/job.h"
#include "library.h"
#include "util/clock.h"
#include "util/print.h"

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

void pl_note_stall(const struct pl_wait *wait)
{
    struct note note = {.thread = &pl_self, .call = wait->call, .written = pl_now_ns()};
    if (wait->stalled)
        wait->stalled(wait->context, note.text, sizeof note.text);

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
    for (const struct pl_link *link = pl_links; link < pl_links + pl_link_count; link++) {
        pl_print(fd, "plenum: rank %u on %s: %zu sent, %zu received, %zu queued, %zu polls\n",
                 pl_job.rank, link == pl_local_link ? "shared memory" : pl_library.conduit_name,
                 link->sent, link->received, link->queued, pl_poll_count);
        if (link->conduit.report)
            link->conduit.report(fd);
    }
}
