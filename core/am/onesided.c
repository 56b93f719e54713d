#include "am/onesided.h"

#include "am/send.h"

bool pl_network_one_sided(void)
{
    return pl_link_count > 1 && pl_network_link->limits.one_sided && !pl_reference_only;
}

bool pl_network_atomics(void)
{
    return pl_network_one_sided() && pl_network_link->limits.atomics;
}

/* With the lock held. */
static void count_part(struct pl_counter *counter)
{
    if (counter)
        counter->started++;
    pl_link_used(pl_network_link);
}

static bool start_transfer(size_t (*start)(const struct pl_transfer *), struct pl_transfer *rest,
                           enum pl_when_full when_full)
{
    struct pl_wait wait = {.call = "a put or get, which the network has no room for"};
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    while (rest->size) {
        pl_lock(PL_NETWORK_LOCK);
        size_t taken = start(rest);
        if (taken)
            count_part(rest->cookie);
        pl_unlock(PL_NETWORK_LOCK);

        if (taken) {
            rest->local = (char *)rest->local + taken;
            rest->remote += taken;
            rest->size -= taken;
            /* Room for the rest will come without the peer's help. */
            when_full = PL_POLL;
            wait.patience = (struct pli_patience){0};
        } else if (when_full == PL_REFUSE) {
            return false;
        } else {
            pl_wait_step(&wait);
        }
    }
    return true;
}

bool pl_network_put(struct pl_transfer transfer, enum pl_when_full when_full)
{
    return start_transfer(pl_network_link->conduit.put, &transfer, when_full);
}

bool pl_network_get(struct pl_transfer transfer, enum pl_when_full when_full)
{
    return start_transfer(pl_network_link->conduit.get, &transfer, when_full);
}

bool pl_network_atomic(const struct pl_atomic *atomic, enum pl_when_full when_full)
{
    struct pl_wait wait = {.call = "an atomic operation, which the network has no room for"};
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    for (;; pl_wait_step(&wait)) {
        pl_lock(PL_NETWORK_LOCK);
        bool started = pl_network_link->conduit.atomic(atomic);
        if (started)
            count_part(atomic->cookie);
        pl_unlock(PL_NETWORK_LOCK);
        if (started || when_full == PL_REFUSE)
            return started;
    }
}
