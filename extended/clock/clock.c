/* This rank's clock and the job's.
 *
 * Neighbours that read one physical clock form a group, and the groups' leaders form a tree under
 * rank 0. Each times round trips to its parent, siblings taking turns; then all ranks learn
 * all the results, and each adds up its own path to the root. */
#include <float.h>
#include <plenum/clock.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "clock/lead.h"
#include "core.h"
#include "extended.h"
#include "group/tree.h"
#include "util/clock.h"

/* Each level of the tree adds half a round trip to the error, so the tree is wide. */
enum { FAN_OUT = 32, TRIPS = 64, MAX_SECONDS = 3600 };

static const char call[] = "plenum_clock_sync";

double plenum_wtime(void)
{
    return (double)pl_ticks_in_order() * pl_ticks()->seconds_per_tick;
}

double plenum_wtick(void)
{
    double step = (double)pl_ticks()->step * pl_ticks()->seconds_per_tick;
    double rounding = plenum_wtime() * DBL_EPSILON;
    return PL_MAX(step, rounding);
}

/* Timing round trips. */

enum kind { QUESTION, ANSWER, YOUR_TURN };

struct head {
    double time;
    uint64_t kind;
};

static pl_handler_id handler;
static struct pl_trip trips[2 * TRIPS]; /* the previous burst, then the latest */
static struct pl_trip under_way;
static atomic_bool answered;
static atomic_uint turns;

static void on_message(struct pli_token *token)
{
    const struct head *head = token->head;
    if (head->kind == QUESTION) {
        struct head answer = {plenum_wtime(), ANSWER};
        pl_am_reply(
            token->source,
            &(struct pl_message){.handler = handler, .head = &answer, .head_size = sizeof answer});
    } else if (head->kind == ANSWER) {
        under_way.received = plenum_wtime();
        under_way.remote = head->time;
        atomic_store_explicit(&answered, true, memory_order_release);
    } else {
        atomic_fetch_add(&turns, 1);
    }
}

void pl_clock_start(void)
{
    handler = pl_am_register(on_message, PL_CONCURRENT);
}

static void tell(pl_rank peer, enum kind kind)
{
    struct head head = {.kind = kind};
    pl_am_request(peer,
                  &(struct pl_message){.handler = handler, .head = &head, .head_size = sizeof head},
                  PL_POLL);
}

/* What a rank does in a burst of round trips. */
struct role {
    pl_rank parent;       /* PL_NO_RANK at the root */
    pl_rank next_sibling; /* or PL_NO_RANK */
    bool measures, has_previous_sibling;
};

static void time_burst(const struct role *role)
{
    if (!role->measures)
        return;
    if (role->has_previous_sibling) {
        PL_WAIT_WHILE (atomic_load(&turns) == 0, call)
            continue;
        atomic_fetch_sub(&turns, 1);
    }
    for (size_t i = 0; i < TRIPS; i++) {
        atomic_store(&answered, false);
        under_way.sent = plenum_wtime();
        tell(role->parent, QUESTION);
        PL_WAIT_WHILE (!atomic_load_explicit(&answered, memory_order_acquire), call)
            continue;
        trips[i] = trips[TRIPS + i];
        trips[TRIPS + i] = under_way;
    }
    if (role->next_sibling != PL_NO_RANK)
        tell(role->next_sibling, YOUR_TURN);
}

/* Collective. The barrier keeps a rank's second burst clear of its siblings' first. */
static void time_bursts(const struct role *role, double seconds)
{
    if (seconds > 0) {
        time_burst(role);
        pl_all_gather(NULL, 0, NULL, call);
        double until = plenum_wtime() + seconds;
        struct pl_wait wait = {.call = call, .deadline = pl_now_ns() + (uint64_t)(seconds * 1e9)};
        while (plenum_wtime() < until)
            pl_wait_step(&wait);
    }
    time_burst(role);
}

static struct pl_lead fit_trips(double resolution)
{
    /* If a clock has jumped, as when its machine was suspended, only the later trips count. */
    size_t count = trips[0].received > 0 ? 2 * TRIPS : TRIPS;
    struct pl_lead lead;
    while (!pl_lead_fit(trips + PL_COUNT(trips) - count, count, resolution, &lead))
        count /= 2;
    return lead;
}

/* Building the tree. */

struct introduction {
    uint64_t clock; /* equal between neighbours whose ticks are the same; 0 if unknown */
    double seconds_per_tick, resolution;
    double seconds;
};

static uint64_t identify_clock(void)
{
    struct stat time_namespace;
    if (pl_ticks()->from_counter)
        return 1;
    return stat("/proc/self/ns/time", &time_namespace) == 0 ? time_namespace.st_ino : 0;
}

static void group_by_clock(struct pl_hierarchy *clocks, const struct introduction *ranks)
{
    struct pl_hierarchy nbrhds;
    pl_hierarchy_open(&nbrhds, pl_job.nbrhd.of, pl_job.size, pl_job.nbrhd.count);
    pl_rank *keys = pl_calloc(pl_job.size, sizeof *keys);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        pl_rank first = nbrhds.leaders[nbrhds.of[rank].group];
        keys[rank] = ranks[rank].clock && ranks[rank].clock == ranks[first].clock ? first : rank;
    }
    pl_hierarchy_open(clocks, keys, pl_job.size, pl_job.size);
    free(keys);
    pl_hierarchy_close(&nbrhds);
}

/* The parent of a rank that does not lead is its leader. */
static struct role role_of(const struct pl_hierarchy *clocks, pl_rank rank)
{
    uint32_t group = clocks->of[rank].group;
    if (clocks->leaders[group] != rank)
        return (struct role){.parent = clocks->leaders[group], .next_sibling = PL_NO_RANK};
    if (group == 0)
        return (struct role){.parent = PL_NO_RANK, .next_sibling = PL_NO_RANK};
    struct pl_tree_node node = pl_tree_node(clocks->group_count, FAN_OUT, group);
    struct pl_tree_node parent = pl_tree_node(clocks->group_count, FAN_OUT, node.parent);
    return (struct role){
        .parent = clocks->leaders[node.parent],
        .next_sibling = node.end < parent.end ? clocks->leaders[node.end] : PL_NO_RANK,
        .measures = true,
        .has_previous_sibling = group > node.parent + 1,
    };
}

static struct pl_lead lead_over_parent(const struct role *role, const struct introduction *ranks)
{
    if (role->parent == PL_NO_RANK)
        return (struct pl_lead){0};

    const struct introduction *mine = &ranks[pl_job.rank], *parent = &ranks[role->parent];
    double resolution = mine->resolution + parent->resolution;
    if (role->measures)
        return fit_trips(resolution);

    /* The same ticks, converted at rates that were calibrated separately. */
    double now = plenum_wtime();
    double drift = (mine->seconds_per_tick - parent->seconds_per_tick) / mine->seconds_per_tick;
    return (struct pl_lead){.at = now, .offset = now * drift, .error = resolution, .drift = drift};
}

/* The global clock. Its lock is taken last, so handlers may take it. */

static struct {
    pthread_mutex_t lock;
    bool set;
    struct pl_lead lead; /* over rank 0 */
    double latest;       /* that was given out */
} global = {.lock = PTHREAD_MUTEX_INITIALIZER};

double plenum_clock_sync(double seconds)
{
    pl_check_may_block(call);
    if (!(seconds >= 0 && seconds <= MAX_SECONDS))
        pl_fatal_once("%s: cannot watch the clocks for %g seconds. Give 0 to %d.", call, seconds,
                      MAX_SECONDS);

    struct introduction me = {identify_clock(), pl_ticks()->seconds_per_tick, plenum_wtick(),
                              seconds};
    struct introduction *ranks = pl_calloc(pl_job.size, sizeof *ranks);
    pl_all_gather(&me, sizeof me, ranks, call);
    struct pl_hierarchy clocks;
    group_by_clock(&clocks, ranks);
    struct role role = role_of(&clocks, pl_job.rank);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        seconds = PL_MAX(seconds, ranks[rank].seconds);
    time_bursts(&role, seconds);

    struct pl_lead lead = lead_over_parent(&role, ranks);
    struct pl_lead *leads = pl_calloc(pl_job.size, sizeof *leads);
    pl_all_gather(&lead, sizeof lead, leads, call);
    lead = pl_lead_at(lead, plenum_wtime()); /* an error grows away from the time of the chaining */
    for (pl_rank up = role.parent; up != PL_NO_RANK; up = role_of(&clocks, up).parent)
        lead = pl_lead_chain(lead, leads[up]);
    free(leads);
    pl_hierarchy_close(&clocks);
    free(ranks);

    pthread_mutex_lock(&global.lock);
    global.lead = lead;
    global.set = true;
    pthread_mutex_unlock(&global.lock);
    return plenum_clock_query().error;
}

int plenum_clock_is_global(void)
{
    pthread_mutex_lock(&global.lock);
    bool set = global.set;
    pthread_mutex_unlock(&global.lock);
    return set;
}

static double read_global(const char *caller, struct pl_lead *lead)
{
    pthread_mutex_lock(&global.lock);
    bool set = global.set;
    *lead = pl_lead_at(global.lead, plenum_wtime());
    double estimate = lead->at - lead->offset;
    double time = global.latest = PL_MAX(global.latest, estimate);
    pthread_mutex_unlock(&global.lock);
    if (pl_unlikely(!set))
        pl_fatal_once("%s: there is no global clock yet. Call %s first.", caller, call);
    lead->error += time - estimate;
    return time;
}

double plenum_global_time(void)
{
    struct pl_lead lead;
    return read_global(__func__, &lead);
}

plenum_clock_info_t plenum_clock_query(void)
{
    struct pl_lead lead;
    read_global(__func__, &lead);
    return (plenum_clock_info_t){.offset = lead.offset,
                                 .drift = lead.drift,
                                 .error = lead.error,
                                 .drift_error = lead.drift_error,
                                 .round_trip = lead.round_trip};
}
