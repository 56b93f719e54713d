/* The life of a section, and the creator's calls.
 *
 * Destruction sends PL_CLOSE down. A rank that has delivered it joins every further reduction with
 * whatever it has. The first reduction that no member has joined tells the creator that all ranks
 * have closed and nothing is left, and PL_FORGET then frees their state. */
#include "section/section.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "extended.h"

enum { DEFAULT_RADIX = 4 };
_Static_assert(PLENUM_SECTION_MAX_RADIX <= PL_MAX_RADIX, "a route has room for the children");

/* Members and trees. */

/* The creator sorts. Its own host comes first, and so has the root of every tree. */
static uint64_t order_of(pl_rank rank)
{
    return (uint64_t)(pl_job.host.of[rank] != pl_job.host.of[pl_job.rank]) << 32 | rank;
}

static int compare_members(const void *a, const void *b)
{
    const plenum_member_t *left = a, *right = b;
    if (left->rank != right->rank)
        return order_of(left->rank) < order_of(right->rank) ? -1 : 1;
    return (left->element > right->element) - (left->element < right->element);
}

void pl_section_learn_members(struct pl_section *section, const struct pl_parcel *parcel)
{
    const plenum_member_t *members = (const void *)parcel->data;
    size_t count = parcel->label.size / sizeof *members, mine = 0;
    uint32_t *hosts = pl_calloc(PL_MIN(count, pl_job.size), sizeof *hosts), size = 0;
    section->ranks = pl_calloc(PL_MIN(count, pl_job.size), sizeof *section->ranks);
    for (size_t i = 0; i < count; i++) {
        pl_rank rank = members[i].rank;
        mine += rank == pl_job.rank;
        if (rank == pl_creator_of(section->id) || (i && rank == members[i - 1].rank))
            continue;
        if (rank == pl_job.rank)
            section->index = size;
        hosts[size] = pl_job.host.of[rank];
        section->ranks[size++] = rank;
    }
    pl_hierarchy_open(&section->hosts, hosts, size, pl_job.host.count);
    free(hosts);

    section->elements = pl_calloc(mine + 1, sizeof *section->elements);
    for (size_t i = 0; i < count; i++)
        if (members[i].rank == pl_job.rank)
            section->elements[section->element_count++].element = members[i].element;
    section->takes_contributions = true;
}

void pl_section_route(const struct pl_section *section, struct pl_tree_shape shape,
                      struct pl_tree_edges *route)
{
    pl_rank creator = pl_creator_of(section->id);
    if (creator == pl_job.rank) {
        route->parent = PL_NO_RANK;
        route->child_count = 0;
        if (section->hosts.group_count)
            route->children[route->child_count++] = pl_tree_root(&section->hosts, shape);
    } else {
        pl_tree_edges_of(&section->hosts, shape, section->index, route);
        route->parent = route->parent == PL_NO_RANK ? creator : section->ranks[route->parent];
    }
    for (uint32_t i = 0; i < route->child_count; i++)
        route->children[i] = section->ranks[route->children[i]];
}

/* A section as an actor. */

static bool advance(void *state)
{
    struct pl_section *section = state;
    bool progress = false;
    pl_actor_await_nothing(section->streams.actor);
    for (;; progress = true) {
        progress |= pl_reductions_advance(section);
        if (!section->busy_peers.first || !pl_parcels_move(section))
            break;
    }
    atomic_store_explicit(&section->out_of_credit,
                          section->child && !pl_stream_has_credit(section->child),
                          memory_order_relaxed);
    if (section->forgotten && !section->held && !section->tallies.first) {
        section->forgotten = false; /* retires only once */
        pl_actor_retire(section->streams.actor);
    }
    return progress;
}

static void destroy(void *state)
{
    struct pl_section *section = state;
    pl_parcels_close(section);
    pl_receipts_close(section);
    pl_reductions_free(section);
    pl_hierarchy_close(&section->hosts);
    free(section->ranks);
    free(section->elements);
    pl_free_unshared(section);
}

static void *make_section(struct pl_actor *actor, void *unused)
{
    (void)unused;
    struct pl_section *section = pl_alloc_unshared(sizeof *section);
    section->id = actor->id;
    section->radix = DEFAULT_RADIX;
    pl_parcels_open(section, actor);
    return section;
}

/* Returns its actor, locked. */
static struct pl_actor *find_or_make(plenum_section_t id)
{
    static const struct pl_actor_type type = {.advance = advance, .destroy = destroy};
    return pl_actor_open(id, pl_job.rank, &type, make_section, NULL);
}

/* A parcel on a newer tree may overtake the list of members. Closed ranks send up empty parts until
 * they forget the section, which their parent may have done already. */
static void on_piece(struct pli_token *token)
{
    const struct pl_stream_head *head = token->head;
    bool goes_down = head->tag;
    struct pl_actor *actor = goes_down ? find_or_make(head->id) : pl_section_find(head->id);
    if (actor)
        pl_stream_accept(actor, token);
}

struct pl_actor *pl_section_find(plenum_section_t id)
{
    struct pl_actor *actor = pl_actor_find(id, pl_job.rank);
    if (!actor || actor->type->advance == advance)
        return actor;
    pl_actor_unlock(actor); /* a client's wrong number names a team */
    return NULL;
}

void pl_sections_start(void)
{
    pl_parcels_start(pl_am_register(on_piece, PL_CONCURRENT));
    pl_receipts_start();
    pl_callbacks_start();
}

static void open_submission(void *section, struct pl_mail *mail)
{
    (void)section;
    pl_parcel_submit(pl_parcel_of(&mail->node));
}

/* With the actor's lock, which it releases. */
static void post_submission(struct pl_section *section, struct pl_parcel *parcel)
{
    parcel->section = section;
    parcel->mail.open = open_submission;
    pl_parcel_hold(parcel);
    pl_actor_post(section->streams.actor, &parcel->mail, false);
}

static void signal_members(struct pl_section *section, enum pl_parcel_kind kind)
{
    struct pl_parcel *parcel = pl_parcel_new(section, (struct pl_label){.kind = kind}, NULL);
    pl_parcel_hold(parcel);
    pl_parcel_submit(parcel);
}

static void open_delivered(void *state, struct pl_mail *mail)
{
    struct pl_section *section = state;
    struct pl_parcel *parcel = pl_parcel_of(&mail->node);
    enum pl_parcel_kind kind = parcel->label.kind;
    if (kind == PL_CLOSE) {
        section->closed = true;
    } else if (kind == PL_FROM_NONE) {
        pl_count_up(&section->destruction->counter.finished, 1);
        pl_announce_work();
        signal_members(section, PL_FORGET);
    } else if (kind >= PL_FROM_ALL && (parcel->label.number + 1) % PL_GRANT_BLOCK == 0) {
        signal_members(section, PL_GRANT);
    } else if (parcel->label.wants_receipt) {
        pl_receipts_count(section, parcel->label.number);
    }
    pl_parcel_drop(parcel);
}

void pl_section_delivered(struct pl_parcel *parcel)
{
    struct pl_actor *actor = parcel->section->streams.actor;
    parcel->mail.open = open_delivered;
    pl_actor_lock(actor);
    if (parcel->label.kind == PL_CLOSE)
        parcel->section->takes_contributions = false;
    pl_actor_post(actor, &parcel->mail, false);
}

/* The creator's calls. */

plenum_section_t plenum_section_create(gex_TM_t tm, const plenum_member_t *members, size_t count,
                                       plenum_result_fn_t on_result, void *cdata)
{
    pl_check_may_block(__func__);
    if (!members || !count || count > UINT32_MAX)
        pl_fatal("%s: the list at %p has %zu members. It needs 1 to %u.", __func__,
                 (const void *)members, count, UINT32_MAX);
    struct pl_label label = {.kind = PL_MEMBERS, .size = count * sizeof *members};
    struct pl_parcel *parcel = pl_parcel_new(NULL, label, members);
    plenum_member_t *list = (void *)parcel->data;
    for (size_t i = 0; i < count; i++)
        list[i].rank = pl_locate(tm, list[i].rank, __func__).gex_rank;
    qsort(list, count, sizeof *list, compare_members);
    for (size_t i = 1; i < count; i++)
        if (list[i].rank == list[i - 1].rank && list[i].element == list[i - 1].element)
            pl_fatal("%s: element %u of rank %u is listed twice. Name each member once.", __func__,
                     list[i].element, list[i].rank);

    pl_choose_worker();
    plenum_section_t id = pl_actor_new_id();
    struct pl_section *section = find_or_make(id)->state;
    section->on_result = on_result;
    section->cdata = cdata;
    post_submission(section, parcel);
    return id;
}

/* Returns with its actor locked. */
static struct pl_section *lock_own(plenum_section_t id, const char *call)
{
    pl_check_may_block(call);
    pl_choose_worker();
    struct pl_actor *actor = pl_section_find(id);
    struct pl_section *section = actor ? actor->state : NULL;
    if (section && pl_creator_of(id) != pl_job.rank)
        pl_fatal("%s: only the section's creator, rank %u, may call this.", call,
                 pl_creator_of(id));
    if (!section || section->destruction)
        pl_fatal("%s: %#" PRIx64 " is no section that this rank has created, or it has been "
                 "destroyed.",
                 call, id);
    return section;
}

static void describe_backlog(void *unused, char *text, size_t size)
{
    (void)unused;
    snprintf(text, size, "the section's members to run the callbacks of earlier multicasts");
}

/* A runner that drops a parcel meanwhile can make this too small, but never too large. */
static uint64_t ever_held(const struct pl_section *section)
{
    uint64_t released = section->released;
    return released + section->held;
}

static bool is_congested(const struct pl_section *section)
{
    return pl_section_is_full(section) || section->out_of_credit;
}

/* With the lock, which it releases meanwhile. It waits only for what is ahead of it, since
 * callbacks and other threads could keep the section full for ever. */
static PL_NOINLINE struct pl_section *await_room(struct pl_section *section, const char *call)
{
    struct pl_wait wait = {.call = call, .stalled = describe_backlog};
    plenum_section_t id = section->id;
    uint64_t ahead = ever_held(section);
    do {
        pl_actor_unlock(section->streams.actor);
        pl_wait_step(&wait);
        section = lock_own(id, call);
    } while (is_congested(section) && section->released <= ahead);
    return section;
}

/* Whether the section has released so much and had so many bills paid, or is gone. */
static bool has_reached(plenum_section_t id, uint64_t released, uint64_t bills)
{
    struct pl_actor *actor = pl_section_find(id);
    if (!actor)
        return true;
    const struct pl_section *section = actor->state;
    bool reached = section->released >= released && section->bills_paid >= bills;
    pl_actor_unlock(actor);
    return reached;
}

static PL_COLD void await_departure(plenum_section_t id, uint64_t end, const char *call)
{
    struct pl_wait wait = {.call = call, .stalled = describe_backlog};
    while (!has_reached(id, end, 0))
        pl_wait_step(&wait);
}

/* Beyond the allowance a multicast still leaves, and then waits for its own members. So a section
 * whose members are stuck holds up no other. */
static PL_NOINLINE void settle(plenum_section_t id, uint64_t bills, enum pl_debt debt,
                               const char *call)
{
    struct pl_wait wait = {.call = call, .stalled = describe_backlog};
    pl_poll(); /* for receipts and warnings */
    while (debt == PL_TOO_MUCH_DEBT && pl_allowance_is_spent() && !has_reached(id, 0, bills))
        pl_wait_step(&wait);
}

void plenum_section_multicast(plenum_section_t id, unsigned index, const void *data, size_t size)
{
    pl_check_callback(index, __func__);
    if ((size && !data) || size > PTRDIFF_MAX / 2)
        pl_fatal("%s: there cannot be %zu bytes at %p.", __func__, size, data);
    struct pl_label label = {.kind = PL_MULTICAST, .size = size, .detail = index};
    struct pl_parcel *parcel = pl_parcel_new(NULL, label, data);

    /* A callback must not wait: the room that it needs may depend on the callbacks behind it. */
    struct pl_section *section = lock_own(id, __func__);
    uint64_t end = 0;
    if (pl_unlikely(is_congested(section)) && !pl_in_callback()) {
        section = await_room(section, __func__);
        if (is_congested(section)) /* then it leaves only if this thread polls */
            end = ever_held(section) + pl_parcel_cost(parcel);
    }
    enum pl_debt debt = pl_receipts_charge(section, parcel);
    uint64_t bills = section->bills;
    post_submission(section, parcel);
    if (pl_unlikely(end))
        await_departure(id, end, __func__);
    if (pl_unlikely(debt != PL_LITTLE_DEBT) && !pl_in_callback())
        settle(id, bills, debt, __func__);
}

void plenum_section_rebuild(plenum_section_t id, unsigned radix)
{
    if (radix > PLENUM_SECTION_MAX_RADIX)
        pl_fatal("%s: the radix is %u. It may be 1 to %d, or 0 for the default.", __func__, radix,
                 PLENUM_SECTION_MAX_RADIX);
    struct pl_section *section = lock_own(id, __func__);
    section->radix = radix ? radix : DEFAULT_RADIX;
    section->turn++;
    pl_actor_unlock(section->streams.actor);
}

static void describe_destruction(void *event, char *text, size_t size)
{
    (void)event;
    snprintf(text, size, "the members of a destroyed section to run their last callbacks");
}

gex_Event_t plenum_section_destroy(plenum_section_t id)
{
    struct pli_event *event = pl_malloc(sizeof *event);
    *event = (struct pli_event){.counter.started = 1, .stalled = describe_destruction};
    struct pl_section *section = lock_own(id, __func__);
    section->destruction = event;
    post_submission(section, pl_parcel_new(section, (struct pl_label){.kind = PL_CLOSE}, NULL));
    return event;
}
