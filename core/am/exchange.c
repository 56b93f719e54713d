/* An all-gather for set-up, by Bruck's method: each round doubles what a rank knows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "am/dispatch.h"
#include "am/exchange.h"
#include "am/send.h"
#include "am/wait.h"
#include "job/fatal.h"
#include "job/job.h"

enum step { DATA, PROBE };

struct label {
    uint32_t step, exchange;
};

/* A peer may be a round or a whole exchange ahead, so parts wait here until they are wanted. */
struct part {
    struct part *next;
    pl_rank source;
    size_t size;
    char data[];
};

static pl_handler_id handler;
static struct part *parts;
static atomic_uint exchanges_begun;

static void on_part(struct pli_token *token)
{
    const struct label *label = token->head;
    if (label->step == PROBE) {
        if (pl_finished && exchanges_begun < label->exchange)
            pl_fatal(
                "this rank has finished, but rank %u waits for it in a barrier or a collective "
                "call. Make the same collective calls on every rank.",
                token->source);
        return;
    }
    struct part *part = pl_malloc(sizeof *part + token->size), **end = &parts;
    *part = (struct part){.source = token->source, .size = token->size};
    memcpy(part->data, token->data, token->size);
    while (*end)
        end = &(*end)->next;
    *end = part;
}

void pl_exchange_start(void)
{
    handler = pl_am_register(on_part, PL_SERIAL);
}

static void send_part(pl_rank peer, enum step step, const char *data, size_t size,
                      enum pl_when_full when_full)
{
    struct label label = {step, exchanges_begun};
    struct pl_message message = {handler, &label, sizeof label, .data = data, .size = size};
    pl_am_request(peer, &message, when_full);
}

/* A peer sends to this rank in one round only, and its parts arrive in order. */
static struct part *take_part(pl_rank source)
{
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    struct part **at = &parts;
    while (*at && (*at)->source != source)
        at = &(*at)->next;
    struct part *part = *at;
    if (part)
        *at = part->next;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    return part;
}

static void probe_source(void *source, char *text, size_t size)
{
    snprintf(text, size, "rank %u", *(pl_rank *)source);
    send_part(*(pl_rank *)source, PROBE, NULL, 0, PL_REFUSE);
}

static void receive_round(pl_rank source, char *into, size_t size, const char *call)
{
    struct pl_wait wait = {.call = call, .stalled = probe_source, .context = &source};
    size_t received = 0;
    do {
        struct part *part;
        while (!(part = take_part(source)))
            pl_wait_step(&wait);
        if (part->size != PL_MIN(size - received, PLI_MAX_MEDIUM))
            pl_fatal(
                "%s: rank %u is in another collective call, or gave another size. Make the same "
                "collective calls on every rank.",
                call, source);
        memcpy(into + received, part->data, part->size);
        received += part->size;
        free(part);
    } while (received < size);
}

void pl_exchange(const void *mine, size_t size, void *all, const char *call)
{
    pl_check_may_block(call);
    pl_rank me = pl_job.rank, ranks = pl_job.size;
    char *known = pl_malloc(size * ranks + 1); /* starting with this rank's */
    if (size)
        memcpy(known, mine, size);
    exchanges_begun++;

    for (pl_rank distance = 1; distance < ranks; distance *= 2) {
        size_t bytes = size * PL_MIN(distance, ranks - distance), sent = 0;
        do {
            size_t part = PL_MIN(bytes - sent, PLI_MAX_MEDIUM);
            send_part((me + ranks - distance) % ranks, DATA, known + sent, part, PL_POLL);
            sent += part;
        } while (sent < bytes);
        receive_round((me + distance) % ranks, known + size * distance, bytes, call);
    }

    if (size) {
        memcpy((char *)all + size * me, known, size * (ranks - me));
        memcpy(all, known + size * (ranks - me), size * me);
    }
    free(known);
}
