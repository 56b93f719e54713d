/* What libfabric's errors mean, in words that say what to do. */
#include "ofi.h"

#include <stdio.h>

/* A peer that has ended breaks its connections. If it failed, the job says why in this time; and if
 * the job is over, so is this process. */
#define GRACE (2 * PL_SECOND)

static const char *provider(void)
{
    return pl_ofi.info->fabric_attr->prov_name;
}

static const char *device(void)
{
    return pl_ofi.info->domain_attr->name;
}

/* Appends to a message. */
static void advise(char why[PL_OFI_WHY_SIZE], int error, const char *otherwise)
{
    char *end = why + strlen(why);
    size_t room = PL_OFI_WHY_SIZE - strlen(why);
    if (pl_ofi_pins() && pl_may_be_locked_limit(error))
        snprintf(end, room, " It needs locked memory, and ulimit -l allows %ju bytes. %s",
                 (uintmax_t)pl_locked_limit(), PL_LOCKED_REMEDY);
    else if (error == FI_EMFILE)
        snprintf(end, room, " Raise ulimit -n, or lower PLENUM_WORKERS.");
    else
        snprintf(end, room, " %s FI_LOG_LEVEL=warn may show more.", otherwise);
}

void pl_ofi_explain(ssize_t error, const char *call, char why[PL_OFI_WHY_SIZE])
{
    snprintf(why, PL_OFI_WHY_SIZE, "%.40s failed with provider %.40s on %.40s: %.80s.", call,
             provider(), device(), pl_ofi_library.strerror((int)-error));
    bool lacks_credentials =
        !strcmp(provider(), "cxi") && !pl_ofi.channels[0] && !getenv("SLINGSHOT_VNIS");
    advise(why, (int)-error,
           lacks_credentials ? "SLINGSHOT_VNIS is not set. Start the job with srun or PALS's "
                               "mpiexec; on one host, with srun --network=single_node_vni."
                             : "FI_PROVIDER and GASNET_OFI_DEVICE choose another.");
}

void pl_ofi_check(ssize_t result, const char *call)
{
    if (pl_likely(result >= 0))
        return;
    char why[PL_OFI_WHY_SIZE];
    pl_ofi_explain(result, call, why);
    pl_fatal("%s", why);
}

static const char *remedy_for(int error)
{
    if (error == FI_EACCES || error == FI_ENOKEY)
        return "Keep a segment until every rank's operations on it have finished.";
    if (error == FI_EFAULT)
        return "Keep a put's or get's buffer mapped until it ends. One in a GPU needs its device "
               "segment's endpoint.";
    return "Check that host and its link.";
}

void pl_ofi_fail(struct pl_channel *channel, const struct pl_ofi_peer *peer, int error,
                 const char *detail)
{
    if (channel->failed_at)
        return;
    channel->failed_at = pl_now_ns();
    char whom[128] = "a peer";
    if (peer)
        snprintf(whom, sizeof whom, "rank %u on host %s", peer->rank, pl_job_host_name(peer->rank));
    const char *cause = pl_ofi_library.strerror(error);
    bool says_more = detail && *detail && strcmp(detail, cause) != 0;
    snprintf(channel->failure, sizeof channel->failure,
             "an operation with %s failed with provider %.40s on %.40s: %.80s%s%.100s.", whom,
             provider(), device(), cause, says_more ? ": " : "", says_more ? detail : "");
    advise(channel->failure, error, remedy_for(error));
}

uint64_t pl_ofi_report_failure(const struct pl_channel *channel, uint64_t now)
{
    if (!channel->failed_at)
        return PL_NEVER;
    if (now >= channel->failed_at + GRACE)
        pl_fatal("%s", channel->failure);
    return channel->failed_at + GRACE;
}

void pl_ofi_give_up_on(const struct pl_ofi_peer *peer)
{
    pl_fatal("rank %u on host %s %s for %g s, through provider %s on %s. %s If that rank is only "
             "stopped, raise PLENUM_OFI_TIMEOUT.",
             peer->rank, pl_job_host_name(peer->rank),
             peer->welcomed ? "has not answered" : "could not be reached",
             (double)pl_ofi.timeout / PL_SECOND, provider(), device(),
             peer->welcomed ? "Check that host and the links to it."
             : pl_ofi.traits.over_ip
                 ? "Check the firewall, or choose another network with GASNET_WORKERIP."
                 : "Check that both ranks' devices are on one network, and choose them with "
                   "GASNET_OFI_DEVICE.");
}
