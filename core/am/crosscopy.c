#include "am/crosscopy.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job/rank.h"
#include "tools/debug.h"
#include "util/ordered.h"
#include "util/sparse.h"

/* What a rank shows its neighbours, in shared memory. */
struct card {
    _Alignas(PL_NO_SHARING) pid_t pid; /* 0 if it takes no part */
    uint64_t *proof_at;
    /* A copy into a destroyed segment would succeed, and spoil whatever is there now. */
    struct {
        atomic_uintptr_t base;
        atomic_size_t size;
    } bound[GASNET_MAXEPS];
    _Alignas(PL_NO_SHARING) atomic_bool notice_is_due;
};

enum reach { UNTRIED, OPEN, CLOSED };

static struct neighbour {
    struct card *card; /* null for other ranks */
    _Atomic(enum reach) reach;
} * neighbours; /* by job rank, up to the last neighbour, from the first */
static pl_rank first, span;
static struct card *own_card;

/* A pid from another namespace names a stranger, so a neighbour is first asked for this word. */
static uint64_t proof[2];

static uint64_t proof_of(pl_rank rank)
{
    return pl_job.key + rank;
}

static bool copy(pid_t pid, bool is_put, const void *local, const void *remote, size_t size)
{
    /* One call moves under 2 GiB, and stops at a bad page. */
    for (size_t done = 0; done < size;) {
        struct iovec here = {(char *)local + done, size - done};
        struct iovec there = {(char *)remote + done, size - done};
        ssize_t moved =
            (is_put ? process_vm_writev : process_vm_readv)(pid, &here, 1, &there, 1, 0);
        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

static bool can_copy(pid_t pid, uint64_t *proof_at, uint64_t expected)
{
    uint64_t found = ~expected;
    return copy(pid, false, &found, proof_at, sizeof found) && found == expected &&
           copy(pid, true, &found, proof_at + 1, sizeof found);
}

/* Yama lets a process name one other whose descendants may reach it. A parent of ours has only the
 * job below it. Another launcher's daemon may have more, so it is never named. */
static void admit_siblings(void)
{
    struct ucred parent;
    socklen_t size = sizeof parent;
    if (pl_this_rank.given.has_parent &&
        !getsockopt(pl_this_rank.socket, SOL_SOCKET, SO_PEERCRED, &parent, &size))
        pl_admit_tracers(parent.pid);
}

static bool is_wanted(void)
{
    return pl_setting_value(&pl_settings[PL_PLENUM_CROSS_PROCESS_COPY]) &&
           !pl_setting_value(&pl_settings[PL_PLENUM_REFERENCE]);
}

void pl_cross_start(void)
{
    const struct pl_group *group = &pl_job.nbrhd;
    if (group->size == 1)
        return;
    struct card *cards = pl_share(group->size * sizeof *cards, "the neighbours' segment tables");
    if (!is_wanted())
        return;
    first = group->members[0];
    span = group->members[group->size - 1] + 1 - first;
    neighbours = pl_sparse_alloc(span * sizeof *neighbours);
    for (pl_rank i = 0; i < group->size; i++)
        neighbours[group->members[i] - first].card = &cards[i];
    admit_siblings();
    proof[0] = proof_of(pl_job.rank);
    own_card = &cards[group->index];
    own_card->proof_at = proof;
    own_card->pid = getpid();
}

void pl_cross_show(const struct pli_endpoint *endpoint)
{
    if (own_card) {
        STORE(own_card->bound[endpoint->index].base, endpoint->base);
        STORE(own_card->bound[endpoint->index].size, endpoint->size);
    }
}

bool pl_cross_reaches(gex_EP_Location_t owner, struct pl_remote_segment segment)
{
    if (owner.gex_rank - first >= span || !neighbours[owner.gex_rank - first].card)
        return false;
    struct neighbour *neighbour = &neighbours[owner.gex_rank - first];
    const struct card *card = neighbour->card;
    if (pl_unlikely(LOAD(neighbour->reach) == UNTRIED))
        neighbour->reach =
            card->pid && can_copy(card->pid, card->proof_at, proof_of(owner.gex_rank)) ? OPEN
                                                                                       : CLOSED;
    return LOAD(neighbour->reach) == OPEN &&
           (!segment.size || (LOAD(card->bound[owner.gex_ep_index].base) == segment.base &&
                              LOAD(card->bound[owner.gex_ep_index].size) == segment.size));
}

static bool transfer(pl_rank peer, bool is_put, const void *local, const void *remote, size_t size)
{
    struct neighbour *neighbour = &neighbours[peer - first];
    if (pl_likely(copy(neighbour->card->pid, is_put, local, remote, size))) {
        PLI_FENCE(__ATOMIC_ACQ_REL);
        return true;
    }
    /* For good, whatever the cause: a later copy would overtake the message that now follows. */
    neighbour->reach = CLOSED;
    return false;
}

bool pl_cross_put(const struct pl_target *target, void *dest, const void *source, size_t size)
{
    return transfer(target->peer, true, source, dest, size);
}

bool pl_cross_get(const struct pl_target *target, void *dest, const void *source, size_t size)
{
    return transfer(target->peer, false, dest, source, size);
}

int pl_cross_take_descriptor(pl_rank peer, int descriptor)
{
#ifdef SYS_pidfd_getfd
    if (!pl_cross_reaches((gex_EP_Location_t){peer, 0}, (struct pl_remote_segment){0}))
        return -1;
    int process = (int)syscall(SYS_pidfd_open, neighbours[peer - first].card->pid, 0);
    if (process < 0)
        return -1;
    int own = (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
    close(process);
    return own;
#else
    (void)peer, (void)descriptor;
    return -1;
#endif
}

bool pl_cross_note_put(pl_rank peer, bool is_due)
{
    struct card *card = neighbours[peer - first].card;
    return atomic_exchange(&card->notice_is_due, is_due);
}

static bool child_can_copy(void)
{
    int status = -1;
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        _exit(!can_copy(parent, proof, proof[0]));
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

const char *pl_cross_describe(void)
{
    if (!is_wanted())
        return "messages, because of PLENUM_CROSS_PROCESS_COPY or PLENUM_REFERENCE";
    if (child_can_copy())
        return "one cross-process copy";
    pl_admit_tracers(getpid());
    bool if_admitted = child_can_copy();
    pl_admit_tracers(0);
    return if_admitted ? "one cross-process copy if Plenum starts the ranks itself; messages "
                         "under another launcher, because kernel.yama.ptrace_scope is 1"
                       : "messages, because the kernel refuses process_vm_writev";
}
