/* Receipts, which hold a creator's multicasts to its allowance (group/allowance.h).
 *
 * The creator charges each multicast until every member has run it. Now and then one asks for a
 * receipt, which climbs its tree and stands for the earlier ones too. Only the creator's call ever
 * waits for that. If forwarders waited for memory, those of different trees could wait in a ring.
 */
#include <stdlib.h>

#include "section/section.h"

enum { MOST_PARTS = 4, RECEIPT_BATCH = 256 * 1024 };

/* A receipt that this rank will owe its parent. */
struct tally {
    struct pl_node node;
    uint64_t number; /* of the parcel */
    pl_rank parent;
    uint32_t missing; /* from the children, and from this rank's callbacks */
    size_t bill;      /* at the creator, as is the next */
    bool warned;
};

struct notice {
    plenum_section_t id;
    uint64_t number;
    uint64_t is_warning; /* straight to the creator; else a receipt */
};

struct letter {
    struct pl_mail mail;
    struct notice notice;
};

static pl_handler_id handler;
static int64_t allowance;
static _Alignas(PL_NO_SHARING) _Atomic int64_t charged;

/* The creator's account. */

bool pl_allowance_is_spent(void)
{
    return charged >= allowance;
}

enum pl_debt pl_receipts_charge(struct pl_section *section, struct pl_parcel *parcel)
{
    section->uncharged += pl_parcel_cost(parcel);
    if (pl_likely(section->uncharged < PL_GRAIN))
        return PL_LITTLE_DEBT;
    int64_t more = (int64_t)section->uncharged, before = atomic_fetch_add(&charged, more);
    section->unbilled += section->uncharged;
    section->uncharged = 0;
    /* What is not billed stays charged while the section is idle, so that gets half at most. */
    if (section->unbilled >= RECEIPT_BATCH || before + more > allowance / 2) {
        parcel->label.wants_receipt = true;
        parcel->bill = section->unbilled;
        section->unbilled = 0;
        section->bills++;
    }
    return before >= allowance          ? PL_TOO_MUCH_DEBT
           : before >= PL_STREAM_WINDOW ? PL_SOME_DEBT
                                        : PL_LITTLE_DEBT;
}

static void refund(size_t bytes)
{
    charged -= (int64_t)bytes;
    pl_wake_threads();
}

void pl_receipts_close(const struct pl_section *section)
{
    if (section->unbilled)
        refund(section->unbilled);
}

/* The tallies. */

static void notify(const struct pl_section *section, pl_rank rank, uint64_t number, bool is_warning)
{
    struct notice notice = {section->id, number, is_warning};
    pl_am_reply(rank, &(struct pl_message){
                          .handler = handler, .head = &notice, .head_size = sizeof notice});
}

void pl_receipts_expect(const struct pl_parcel *parcel, const struct pl_tree_edges *route)
{
    struct pl_section *section = parcel->section;
    uint32_t missing = route->child_count + (section->element_count > 0);
    struct tally *tally = pl_malloc(sizeof *tally);
    *tally =
        (struct tally){.number = parcel->label.number, .parent = route->parent, .missing = missing};
    pl_queue_push(&section->tallies, &tally->node);
    if (route->parent == PL_NO_RANK)
        tally->bill = parcel->bill;
    else if (pl_budget_is_spent(PL_WAITING_ARRIVALS))
        notify(section, pl_creator_of(section->id), tally->number, true);
}

static struct tally *tally_of(const struct pl_node *node)
{
    return PL_ENTRY(node, struct tally, node);
}

/* Receipts come nearly in order, so the search is short. */
static struct tally *find(const struct pl_section *section, uint64_t number)
{
    struct tally *tally = tally_of(section->tallies.first);
    while (tally && tally->number < number)
        tally = tally_of(tally->node.next);
    return tally && tally->number == number ? tally : NULL;
}

void pl_receipts_count(struct pl_section *section, uint64_t number)
{
    struct tally *tally = find(section, number);
    if (--tally->missing == 0 && tally->parent != PL_NO_RANK)
        notify(section, tally->parent, number, false);
    while ((tally = tally_of(section->tallies.first)) && !tally->missing) {
        pl_queue_pop(&section->tallies);
        if (tally->parent == PL_NO_RANK) {
            section->bills_paid++;
            refund(tally->bill + (tally->warned ? (size_t)allowance : 0));
        }
        free(tally);
    }
}

static void open_notice(void *section, struct pl_mail *mail)
{
    struct letter *letter = PL_ENTRY(&mail->node, struct letter, mail.node);
    struct notice notice = letter->notice;
    free(letter);
    if (!notice.is_warning) {
        pl_receipts_count(section, notice.number);
        return;
    }
    struct tally *tally = find(section, notice.number); /* the receipt may have overtaken it */
    if (tally && !tally->warned) {
        tally->warned = true;
        charged += allowance;
    }
}

static void on_notice(struct pli_token *token)
{
    const struct notice *notice = token->head;
    struct pl_actor *actor = pl_section_find(notice->id);
    if (!actor)
        return;
    struct letter *letter = pl_malloc(sizeof *letter);
    *letter = (struct letter){.mail.open = open_notice, .notice = *notice};
    pl_actor_post(actor, &letter->mail, true);
}

void pl_receipts_start(void)
{
    handler = pl_am_register(on_notice, PL_CONCURRENT);
    allowance = pl_allowance(MOST_PARTS);
}
