#include "stopped.h"

#include <stdlib.h>

#include "puts.h"
#include "section.h"
#include "segment.h"

#define FIRST_LOOK_NS UINT64_C(20000000)
#define LONGEST_GAP_NS UINT64_C(1000000000)

static struct register_of_stops {
    int32_t has_stopped;
    int32_t length, log[]; /* on rank 0: images of the initial team, or 0 until written */
} * shared;

static gex_TM_t everybody; /* no collective is ever abandoned on it */

static gex_Rank_t *known; /* the part of the log that has been read */
static size_t known_count;
static enum __attribute__((packed)) { RUNS, HAS_STOPPED, HAS_BEEN_ASKED } * states;

void caf_stopped_start(void)
{
    shared = caf_take_for_ever(sizeof *shared + caf_job.size * sizeof *shared->log);
    known = caf_calloc(caf_job.size, sizeof *known);
    states = caf_calloc(caf_job.size, sizeof *states);
    gex_TM_Split(&everybody, caf_job.tm, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
}

static int32_t apply(gex_Rank_t rank, int32_t *word, gex_OP_t op, int32_t operand)
{
    int32_t old = 0;
    caf_await(gex_AD_OpNB_I32(caf_job.atomics, &old, rank, caf_twin(rank, word), op, operand, 0,
                              GEX_FLAG_AD_ACQ | GEX_FLAG_AD_REL));
    return old;
}

void caf_stop_and_serve(void)
{
    caf_complete_puts();
    caf_leave_teams();
    int32_t place = apply(0, &shared->length, GEX_OP_FADD, 1);
    apply(0, &shared->log[place], GEX_OP_SET, (int32_t)caf_job.rank + 1);
    apply(caf_job.rank, &shared->has_stopped, GEX_OP_SET, 1);
    caf_await_in("STOP, for the images that still run", gex_Coll_BarrierNB(everybody, 0));
}

/* An entry that is still unwritten is about to be, and must not hide later ones. */
static void read_log(void)
{
    for (size_t length = (size_t)apply(0, &shared->length, GEX_OP_GET, 0); known_count < length;) {
        int32_t image = apply(0, &shared->log[known_count], GEX_OP_GET, 0);
        if (image) {
            known[known_count++] = (gex_Rank_t)image - 1;
            states[image - 1] = HAS_STOPPED;
        }
        caf_let_others_run();
    }
}

bool caf_is_due(struct caf_watch *watch)
{
    uint64_t now = gasnett_ticks_to_ns(gasnett_ticks_now());
    if (!watch->due)
        *watch = (struct caf_watch){.started = now, .due = now + FIRST_LOOK_NS};
    if (now < watch->due)
        return false;
    uint64_t waited = now - watch->started;
    watch->due = now + (waited < LONGEST_GAP_NS ? waited : LONGEST_GAP_NS);
    read_log();
    return true;
}

void caf_serve_last_words(const struct caf_parcel *request)
{
    uint32_t handle;
    memcpy(&handle, request->data, sizeof handle);
    uint64_t begun = caf_team_of(handle)->begun;
    caf_answer(request, &(gex_Memvec_t){&begun, sizeof begun}, 1);
}

/* How many collectives it began in a team. The answer travels behind the image's signals, since a
 * thread that stands by shares the first thread's worker. */
static uint64_t ask(gex_Rank_t rank, uint32_t handle)
{
    uint64_t begun;
    struct caf_parcel *answer =
        caf_call(rank, CAF_LAST_WORDS, &(gex_Memvec_t){&handle, sizeof handle}, 1);
    memcpy(&begun, answer->data, sizeof begun);
    free(answer);
    states[rank] = HAS_BEEN_ASKED;
    return begun;
}

bool caf_is_known_to_have_stopped(gex_Rank_t rank)
{
    if (states[rank] == HAS_STOPPED)
        ask(rank, 0);
    return states[rank] != RUNS;
}

bool caf_are_all_others_known_to_have_stopped(void)
{
    return known_count + 1 == caf_job.size;
}

bool caf_is_deserted(struct caf_team *team)
{
    while (team->begun <= team->limit && team->stops_checked < known_count) {
        gex_Rank_t rank = known[team->stops_checked++];
        gex_Rank_t place = gex_TM_TranslateJobrankToRank(team->tm, rank);
        uint64_t begun =
            place == GEX_RANK_INVALID ? UINT64_MAX : ask(rank, team->members[place].handle);
        if (begun < team->limit) {
            team->limit = begun;
            team->limited_by = rank;
        }
    }
    return team->begun > team->limit;
}

bool caf_has_stopped(gex_Rank_t rank)
{
    return states[rank] != RUNS || apply(rank, &shared->has_stopped, GEX_OP_GET, 0);
}

bool caf_fail_for_stopped(const char *statement, gex_Rank_t rank, const struct caf_status *status)
{
    return caf_fail(status, CAF_STAT_STOPPED_IMAGE, "%s needs image %u%s, which has stopped.%s",
                    statement, rank + 1, caf_current->parent ? " of the initial team" : "",
                    status->stat ? "" : " Let it take part, or use ERROR STOP there.");
}

/* As with -fcoarray=single, an image beyond the last one counts as stopped. */
int caf_image_status(int image, const struct caf_team *team)
{
    if (image < 1)
        caf_refuse_image(image, team->size, CAF_STAT_BAD_STATEMENT, &(struct caf_status){0});
    caf_let_others_run();
    return (uint32_t)image > team->size || caf_has_stopped(team->members[image - 1].rank)
               ? CAF_STAT_STOPPED_IMAGE
               : 0;
}

static void return_list(struct caf_descriptor *result, int32_t *images, size_t count,
                        const int *kind)
{
    struct caf_type own = {CAF_INTEGER, sizeof *images, sizeof *images};
    int size = kind ? *kind : (int)result->element_size; /* as with -fdefault-integer-8 */
    struct caf_type wanted = {CAF_INTEGER, size, (size_t)size};
    result->data = caf_malloc(count * wanted.size);
    result->offset = 0;
    result->dims[0] = (struct caf_bounds){1, 0, (ptrdiff_t)count - 1};
    caf_convert((struct caf_row){result->data, (ptrdiff_t)wanted.size, &wanted},
                (struct caf_row){(char *)images, sizeof *images, &own}, count);
}

void caf_stopped_images(struct caf_descriptor *result, const struct caf_team *team, const int *kind)
{
    int32_t *images = caf_calloc(team->size, sizeof *images);
    size_t count = 0;
    caf_let_others_run();
    read_log();
    for (uint32_t place = 0; place < team->size; place++)
        if (states[team->members[place].rank] != RUNS)
            images[count++] = (int32_t)place + 1;
    return_list(result, images, count, kind);
    free(images);
}

/* An image that fails ends the job. */
void CAF_ENTRY(failed_images)(struct caf_descriptor *result, const void *team, const int *kind)
{
    (void)team;
    return_list(result, &(int32_t){0}, 0, kind);
}
