/* A transfer is cut into parts, each of which takes up to three steps, and several are under way at
 * once. Between the ranks, a part travels one-sidedly if it can, and otherwise as a message:
 *
 *     put    device to buffer;  PUT message;  buffer to device, and an ACKNOWLEDGEMENT
 *     get    GET message, and device to buffer;  DATA message;  buffer to device
 *
 * A side with host memory skips its step. No buffer waits for a message, so a peer that does not
 * poll holds up only its own line. */
#include "kinds/staging.h"

#include "kinds/pool.h"
#include "rma/rma.h"

/* Limits of each line. A small part counts as LEAST_CHARGE bytes. */
enum { WINDOW = 1 << 20, LEAST_CHARGE = 4096, MAX_WAITING = 256 };

struct pl_staged {
    struct pl_node node;
    struct pl_device_transfer rest; /* what has not started */
    size_t unread, unfinished;
    struct pl_counter *done, *source_read;
};

/* The transfers with one peer that travel in one way. */
struct line {
    struct pl_node node;
    struct pl_queue waiting;
    size_t waiting_count, under_way;
};

static pl_handler_id put_id, get_id, data_id, acknowledgement_id;
static bool move_on(void);
static struct pl_hook hook = {.run = move_on};

static struct pl_lock lock;
static struct line *lines;            /* two for each job rank; made on first use */
static struct pl_queue waiting_lines; /* those with transfers that have parts to start */
static struct pl_queue travelling;    /* buffers that a one-sided transfer is using */

static bool is_by_message(const struct pl_device_transfer *transfer)
{
    return !transfer->target.one_sided && !transfer->target.crosses;
}

static struct line *line_of(const struct pl_device_transfer *transfer)
{
    if (!lines)
        lines = pl_calloc(pl_job.size, 2 * sizeof *lines);
    return &lines[2 * (size_t)transfer->target.peer + is_by_message(transfer)];
}

static size_t charge_for(const struct pl_part *part)
{
    return PL_MAX(part->size, LEAST_CHARGE);
}

static struct pl_message message_of(pl_handler_id handler, const struct pl_part *part,
                                    const void *data)
{
    return (struct pl_message){handler, part, sizeof *part, data, .size = data ? part->size : 0};
}

static void copy_buffer(struct pl_buffer *buffer, enum pl_direction direction, char *on_device,
                        void (*ended)(struct pl_copy *))
{
    bool to_host = direction == PL_TO_HOST;
    buffer->copy.ended = ended;
    pl_copy_start(&buffer->copy, buffer->device, direction, to_host ? buffer->data : on_device,
                  to_host ? on_device : buffer->data, buffer->part.size);
}

static struct pl_buffer *buffer_of(struct pl_copy *copy)
{
    return (struct pl_buffer *)copy;
}

static struct pl_buffer *handlers_buffer(struct pl_device *device, const struct pli_token *token)
{
    struct pl_buffer *buffer = pl_buffer_for_handler(device);
    buffer->part = *(const struct pl_part *)token->head;
    buffer->peer = token->source;
    if (token->size)
        memcpy(buffer->data, token->data, token->size);
    return buffer;
}

/* The target's side. */

/* Null for host memory. */
static struct pl_device *check_range(const struct pli_token *token, const char *what)
{
    const struct pl_part *part = token->head;
    if (!part->is_on_device) {
        pl_check_own_range(token->source, part->remote, part->size, what);
        return NULL;
    }
    struct pli_memory_kind *kind = pl_own_device_holding(part->endpoint, part->remote, part->size);
    if (!kind)
        pl_fatal("%s from rank %u names %u bytes at %p, which lie in no device segment of endpoint "
                 "%u. Complete all operations on a segment before gex_Segment_Destroy, and start "
                 "none after it.",
                 what, token->source, part->size, (void *)part->remote, part->endpoint);
    return pl_device_of(kind);
}

static void reply(pl_rank peer, pl_handler_id handler, const struct pl_part *part, const void *data)
{
    struct pl_message message = message_of(handler, part, data);
    pl_am_reply(peer, &message);
}

static void acknowledge_put(struct pl_copy *copy)
{
    struct pl_buffer *buffer = buffer_of(copy);
    reply(buffer->peer, acknowledgement_id, &buffer->part, NULL);
    pl_buffer_return(buffer);
}

static void on_put(struct pli_token *token)
{
    const struct pl_part *part = token->head;
    struct pl_device *device = check_range(token, "a put");
    if (device) {
        copy_buffer(handlers_buffer(device, token), PL_TO_DEVICE, part->remote, acknowledge_put);
    } else {
        memcpy(part->remote, token->data, part->size);
        reply(token->source, acknowledgement_id, part, NULL);
    }
}

static void answer_get(struct pl_copy *copy)
{
    struct pl_buffer *buffer = buffer_of(copy);
    reply(buffer->peer, data_id, &buffer->part, buffer->data);
    pl_buffer_return(buffer);
}

static void on_get(struct pli_token *token)
{
    const struct pl_part *part = token->head;
    struct pl_device *device = check_range(token, "a get");
    if (device)
        copy_buffer(handlers_buffer(device, token), PL_TO_HOST, part->remote, answer_get);
    else
        reply(token->source, data_id, part, part->remote);
}

/* The initiator's side, from a part's last step back to its first. */

static void finish_under_lock(const struct pl_part *part)
{
    struct pl_staged *transfer = part->transfer;
    line_of(&transfer->rest)->under_way -= charge_for(part);
    if (!(transfer->unfinished -= part->size)) {
        pl_counter_finish(transfer->done, 1);
        free(transfer);
    }
}

static void finish(const struct pl_part *part)
{
    pl_lock(&lock, PL_OBJECT_LEVEL);
    finish_under_lock(part);
    pl_unlock(&lock, PL_OBJECT_LEVEL);
}

static void on_acknowledgement(struct pli_token *token)
{
    finish(token->head);
}

static void finish_get(struct pl_copy *copy)
{
    finish(&buffer_of(copy)->part);
    pl_buffer_return(buffer_of(copy));
}

static void on_data(struct pli_token *token)
{
    const struct pl_part *part = token->head;
    pl_lock(&lock, PL_OBJECT_LEVEL); /* orders this after the transfer's start, in any thread */
    struct pl_device *device = part->transfer->rest.local_device;
    pl_unlock(&lock, PL_OBJECT_LEVEL);
    if (device) {
        copy_buffer(handlers_buffer(device, token), PL_TO_DEVICE, part->local, finish_get);
    } else {
        memcpy(part->local, token->data, part->size);
        finish(part);
    }
}

/* The rest needs the lock, but for the functions that take it. */

static void note_source_read(const struct pl_part *part)
{
    struct pl_staged *transfer = part->transfer;
    if (!(transfer->unread -= part->size) && transfer->source_read)
        pl_counter_finish(transfer->source_read, 1);
}

static void send_part(const struct pl_part *part, const void *data, bool may_borrow)
{
    struct pl_message message = message_of(data ? put_id : get_id, part, data);
    message.borrowed = may_borrow;
    pl_am_request(part->transfer->rest.target.peer, &message, PL_QUEUE);
}

static void travel(struct pl_buffer *buffer)
{
    const struct pl_part *part = &buffer->part;
    const struct pl_device_transfer *transfer = &part->transfer->rest;
    const struct pl_target *target = &transfer->target;
    if (transfer->remote_is_device)
        pl_network_transfer(target, transfer->is_put,
                            &(struct pl_transfer){.local = buffer->data,
                                                  .remote = (uintptr_t)part->remote,
                                                  .size = part->size,
                                                  .remote_is_device = true,
                                                  .cookie = &buffer->moved},
                            PL_QUEUE);
    else if (transfer->is_put)
        pl_start_put(target, part->remote, buffer->data, part->size, true, &buffer->moved, PL_QUEUE,
                     NULL);
    else
        pl_start_get(target, buffer->data, part->remote, part->size, &buffer->moved, PL_QUEUE);
    pl_queue_push(&travelling, &buffer->node);
    pl_activate_hook(&hook, true);
}

static void put_from_buffer(struct pl_copy *copy)
{
    struct pl_buffer *buffer = buffer_of(copy);
    pl_choose_worker();
    pl_lock(&lock, PL_OBJECT_LEVEL);
    note_source_read(&buffer->part);
    if (is_by_message(&buffer->part.transfer->rest)) {
        send_part(&buffer->part, buffer->data, false);
        pl_buffer_return(buffer);
    } else {
        travel(buffer);
    }
    pl_unlock(&lock, PL_OBJECT_LEVEL);
}

static bool may_start(const struct line *line)
{
    return line->under_way < WINDOW &&
           (!line->under_way || pl_can_afford(PL_REQUEST_LANE, PL_BUFFER_SIZE));
}

/* Returns false if there is no buffer for it. */
static bool start_part(struct line *line, struct pl_staged *transfer)
{
    struct pl_device_transfer *rest = &transfer->rest;
    struct pl_part part = {.transfer = transfer,
                           .local = rest->local,
                           .remote = rest->remote,
                           .size = (uint32_t)PL_MIN(rest->size, PL_BUFFER_SIZE),
                           .endpoint = rest->remote_endpoint,
                           .is_on_device = rest->remote_is_device};
    if (rest->local_device && (rest->is_put || !is_by_message(rest))) {
        struct pl_buffer *buffer = pl_buffer_try(rest->local_device);
        if (!buffer)
            return false;
        buffer->part = part;
        if (rest->is_put)
            copy_buffer(buffer, PL_TO_HOST, part.local, put_from_buffer);
        else
            travel(buffer);
    } else if (rest->is_put) {
        send_part(&part, part.local, !transfer->source_read);
        note_source_read(&part);
    } else {
        send_part(&part, NULL, false);
    }
    line->under_way += charge_for(&part);
    rest->local += part.size;
    rest->remote += part.size;
    rest->size -= part.size;
    return true;
}

static bool start_parts_of(struct line *line)
{
    bool started = false;
    for (struct pl_staged *transfer;
         (transfer = PL_ENTRY(line->waiting.first, struct pl_staged, node)) && may_start(line) &&
         start_part(line, transfer);
         started = true) {
        if (!transfer->rest.size) {
            pl_queue_pop(&line->waiting);
            line->waiting_count--;
        }
    }
    return started;
}

/* Lines draw on the same buffers, so whoever got some goes last. */
static bool start_parts(void)
{
    bool any = false;
    struct pl_queue all = pl_queue_take(&waiting_lines), served = {0};
    for (struct line *line; (line = PL_ENTRY(pl_queue_pop(&all), struct line, node));) {
        bool started = start_parts_of(line);
        any |= started;
        if (line->waiting.first)
            pl_queue_push(started ? &served : &waiting_lines, &line->node);
    }
    pl_queue_append(&waiting_lines, served);
    return any;
}

static bool take_arrived_buffers(void)
{
    bool any = false;
    struct pl_queue all = pl_queue_take(&travelling);
    for (struct pl_buffer *buffer;
         (buffer = PL_ENTRY(pl_queue_pop(&all), struct pl_buffer, node));) {
        if (!pl_counter_done(&buffer->moved)) {
            pl_queue_push(&travelling, &buffer->node);
            continue;
        }
        any = true;
        if (buffer->part.transfer->rest.is_put) {
            finish_under_lock(&buffer->part);
            pl_buffer_return(buffer);
        } else {
            copy_buffer(buffer, PL_TO_DEVICE, buffer->part.local, finish_get);
        }
    }
    return any;
}

static bool move_on(void)
{
    pl_choose_worker();
    if (!pl_trylock(&lock, PL_OBJECT_LEVEL))
        return false;
    bool moved = take_arrived_buffers();
    moved |= start_parts();
    pl_activate_hook(&hook, waiting_lines.first || travelling.first);
    pl_unlock(&lock, PL_OBJECT_LEVEL);
    return moved;
}

bool pl_staging_has_room(const struct pl_device_transfer *transfer, bool at_once)
{
    pl_lock(&lock, PL_OBJECT_LEVEL);
    const struct line *line = line_of(transfer);
    bool has_room =
        at_once ? !line->waiting_count && may_start(line) : line->waiting_count < MAX_WAITING;
    pl_unlock(&lock, PL_OBJECT_LEVEL);
    return has_room;
}

void pl_stage(const struct pl_device_transfer *transfer, struct pl_counter *done,
              struct pl_counter *source_read)
{
    struct pl_staged *staged = pl_malloc(sizeof *staged);
    *staged = (struct pl_staged){.rest = *transfer,
                                 .unread = transfer->size,
                                 .unfinished = transfer->size,
                                 .done = done,
                                 .source_read = source_read};
    done->started++;
    if (source_read)
        source_read->started++;
    pl_choose_worker();
    pl_lock(&lock, PL_OBJECT_LEVEL);
    struct line *line = line_of(transfer);
    if (!line->waiting_count++)
        pl_queue_push(&waiting_lines, &line->node);
    pl_queue_push(&line->waiting, &staged->node);
    bool started = start_parts();
    pl_activate_hook(&hook, waiting_lines.first || travelling.first);
    pl_unlock(&lock, PL_OBJECT_LEVEL);
    if (started)
        pl_wake_threads(); /* the parts may have been other threads' */
}

void pl_staging_start(void)
{
    put_id = pl_am_register(on_put, PL_CONCURRENT);
    get_id = pl_am_register(on_get, PL_CONCURRENT);
    data_id = pl_am_register(on_data, PL_CONCURRENT);
    acknowledgement_id = pl_am_register(on_acknowledgement, PL_CONCURRENT);
    pl_add_hook(&hook);
}
