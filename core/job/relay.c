#include "job/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "job/system.h"
#include "job/threads.h"
#include "util/clock.h"
#include "util/fatal.h"
#include "util/print.h"

/* An unfinished line is shown after PROMPT_TIME, or when it fills its buffer. The other pipes then
 * wait for its end, but for no longer than HOLD_TIME. */
#define PROMPT_TIME (50 * PL_MS)
#define HOLD_TIME (2 * PL_SECOND)
enum { BUFFER_SIZE = 1 << 16 };

struct stream {
    int fd; /* -1 after its end */
    char *buffer;
    size_t used;
    uint64_t show_at; /* when the unfinished line in the buffer is due */
};

struct pl_relay {
    int output, error;
    int stop; /* an eventfd */
    pthread_t thread;
    size_t count, labelled;
    struct stream *streams;
    struct pollfd *polled;
    const struct stream *open_line; /* whose line the output ends in the middle of */
    uint64_t held_until;
    size_t staged;
    char stage[BUFFER_SIZE];
};

static void flush(struct pl_relay *relay)
{
    if (!relay->error && !pl_write_all(relay->output, relay->stage, relay->staged)) {
        relay->error = errno;
        kill(getpid(), SIGPIPE);
    }
    relay->staged = 0;
}

static void put(struct pl_relay *relay, const char *text, size_t size)
{
    if (relay->staged + size > sizeof relay->stage)
        flush(relay);
    memcpy(relay->stage + relay->staged, text, size);
    relay->staged += size;
}

/* Writes the first bytes of a stream's buffer. */
static void show(struct pl_relay *relay, struct stream *stream, size_t size)
{
    size_t number = (size_t)(stream - relay->streams);
    bool labelled = number < relay->labelled;
    if (relay->open_line && relay->open_line != stream) {
        put(relay, "\n", 1);
        relay->open_line = NULL;
    }

    bool continues = relay->open_line && !memchr(stream->buffer, '\n', size);
    for (const char *line = stream->buffer, *end = line + size, *next; line < end; line = next) {
        const char *newline = labelled ? memchr(line, '\n', (size_t)(end - line)) : NULL;
        next = newline ? newline + 1 : end;
        char label[32];
        if (labelled && !relay->open_line)
            put(relay, label, (size_t)snprintf(label, sizeof label, "[%zu] ", number));
        put(relay, line, (size_t)(next - line));
        relay->open_line = next[-1] == '\n' ? NULL : stream;
    }
    flush(relay);

    /* Progress dots do not renew the hold on the other pipes, but one huge line does. */
    if (!continues || size == BUFFER_SIZE)
        relay->held_until = pl_now_ns() + HOLD_TIME;
    stream->used -= size;
    memmove(stream->buffer, stream->buffer + size, stream->used);
}

static void end_stream(struct pl_relay *relay, struct stream *stream)
{
    if (stream->used)
        show(relay, stream, stream->used);
    close(stream->fd);
    stream->fd = -1;
}

/* Returns how many bytes it read. */
static size_t copy(struct pl_relay *relay, struct stream *stream)
{
    if (!stream->buffer)
        stream->buffer = pl_malloc(BUFFER_SIZE);
    char *fresh = stream->buffer + stream->used;
    ssize_t got = read(stream->fd, fresh, BUFFER_SIZE - stream->used);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            end_stream(relay, stream);
        return 0;
    }

    bool was_empty = !stream->used;
    const char *newline = memrchr(fresh, '\n', (size_t)got);
    stream->used += (size_t)got;
    if (newline)
        show(relay, stream, (size_t)(newline + 1 - stream->buffer));
    else if (stream->used == BUFFER_SIZE)
        show(relay, stream, stream->used);
    if (newline || was_empty)
        stream->show_at = pl_now_ns() + PROMPT_TIME;
    return (size_t)got;
}

static bool must_wait(const struct pl_relay *relay, const struct stream *stream, uint64_t now)
{
    return relay->open_line && relay->open_line != stream && relay->open_line->fd >= 0 &&
           now < relay->held_until;
}

/* Returns false once told to stop. */
static bool step(struct pl_relay *relay)
{
    uint64_t now = pl_now_ns(), wake_at = PL_NEVER;
    for (size_t i = 0; i < relay->count; i++) {
        const struct stream *stream = &relay->streams[i];
        bool waits = must_wait(relay, stream, now);
        relay->polled[i] = (struct pollfd){.fd = waits ? -1 : stream->fd, .events = POLLIN};
        if (waits || stream->used)
            wake_at = PL_MIN(wake_at, waits ? relay->held_until : stream->show_at);
    }
    relay->polled[relay->count] = (struct pollfd){.fd = relay->stop, .events = POLLIN};
    poll(relay->polled, relay->count + 1, pl_ms_until(wake_at));

    /* "now" stays as it was: time spent in a slow write says nothing about the pipes. */
    for (size_t i = 0; i < relay->count; i++) {
        struct stream *stream = &relay->streams[i];
        if (relay->polled[i].fd < 0 || must_wait(relay, stream, now))
            continue;
        if (relay->polled[i].revents)
            copy(relay, stream);
        else if (stream->used && now >= stream->show_at)
            show(relay, stream, stream->used);
    }
    return !relay->polled[relay->count].revents;
}

/* A rank's own child may hold the pipe open, and even go on writing. */
static void drain(struct pl_relay *relay, struct stream *stream)
{
    int held = 0;
    if (stream->fd < 0)
        return;
    ioctl(stream->fd, FIONREAD, &held);
    for (size_t got = 1; held > 0 && got; held -= (int)got)
        got = copy(relay, stream);
    if (stream->fd >= 0)
        end_stream(relay, stream);
}

static void *run(void *argument)
{
    struct pl_relay *relay = argument;
    while (step(relay)) {
    }
    if (relay->open_line)
        drain(relay, &relay->streams[relay->open_line - relay->streams]);
    for (size_t i = 0; i < relay->count; i++)
        drain(relay, &relay->streams[i]);
    return NULL;
}

struct pl_relay *pl_relay_start(int output, const int *pipes, size_t count, size_t labelled)
{
    struct pl_relay *relay = pl_calloc(1, sizeof *relay);
    relay->output = output;
    relay->count = count;
    relay->labelled = labelled;
    relay->streams = pl_calloc(count, sizeof *relay->streams);
    relay->polled = pl_calloc(count + 1, sizeof *relay->polled);
    for (size_t i = 0; i < count; i++) {
        relay->streams[i].fd = pipes[i];
        fcntl(pipes[i], F_SETFL, O_NONBLOCK);
    }
    relay->stop = eventfd(0, EFD_CLOEXEC);
    if (relay->stop < 0)
        pl_fatal("cannot relay the ranks' output: %s", strerror(errno));
    relay->thread = pl_start_thread(run, relay);
    return relay;
}

int pl_relay_finish(struct pl_relay *relay, uint64_t deadline)
{
    eventfd_write(relay->stop, 1);
    if (deadline == PL_NEVER)
        pthread_join(relay->thread, NULL);
    else
        for (; pthread_tryjoin_np(relay->thread, NULL); pl_nap(PL_MS))
            if (pl_now_ns() >= deadline)
                return ETIMEDOUT;

    int error = relay->error;
    for (size_t i = 0; i < relay->count; i++)
        free(relay->streams[i].buffer);
    close(relay->stop);
    free(relay->streams);
    free(relay->polled);
    free(relay);
    return error;
}
