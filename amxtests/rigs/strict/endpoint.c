/* An endpoint's life. It has one address vector and one completion queue, both its own. */
#include "strict.h"

#include <unistd.h>

static int bind_endpoint(struct fid *fid, struct fid *to, uint64_t flags)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    INSIDE(endpoint->domain);
    REQUIRE(!endpoint->enabled, "fi_ep_bind after fi_enable");
    struct av *av = (struct av *)to;
    struct cq *cq = (struct cq *)to;
    if (to->fclass == FI_CLASS_AV && !endpoint->av && !av->endpoint) {
        endpoint->av = av;
        av->endpoint = endpoint;
        return 0;
    }
    REQUIRE(to->fclass == FI_CLASS_CQ && !(flags & ~(FI_TRANSMIT | FI_RECV)) &&
                (endpoint->cq == cq || (!endpoint->cq && !cq->endpoint)),
            "this binding is not modelled");
    endpoint->cq = cq;
    endpoint->bound |= flags;
    cq->endpoint = endpoint;
    return 0;
}

static int control_endpoint(struct fid *fid, int command, void *argument)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    INSIDE(endpoint->domain);
    (void)argument;
    REQUIRE(command == FI_ENABLE && !endpoint->enabled, "this control is not modelled");
    REQUIRE(endpoint->av && endpoint->bound == (FI_TRANSMIT | FI_RECV),
            "fi_enable needs an address vector, and a completion queue for both directions");
    start_listening(endpoint);
    endpoint->enabled = true;
    return 0;
}

static int get_option(fid_t fid, int level, int name, void *value, size_t *size)
{
    (void)fid, (void)level, (void)name, (void)value, (void)size;
#if FI_MAJOR_VERSION >= 2
    const size_t *limit = name == FI_OPT_MAX_MSG_SIZE      ? &profile.max_send
                          : name == FI_OPT_MAX_RMA_SIZE    ? &profile.max_rma
                          : name == FI_OPT_INJECT_MSG_SIZE ? &profile.max_inject
                          : name == FI_OPT_INJECT_RMA_SIZE ? &profile.max_rma_inject
                                                           : NULL;
    if (level == FI_OPT_ENDPOINT && limit && *size >= sizeof *limit) {
        memcpy(value, limit, *size = sizeof *limit);
        return 0;
    }
#endif
    return -FI_ENOPROTOOPT;
}

/* Only FI_OPT_CUDA_API_PERMITTED, which headers before 1.18 lack. */
static int set_option(fid_t fid, int level, int name, const void *value, size_t size)
{
    REQUIRE(level == FI_OPT_ENDPOINT && name == FI_OPT_XPU_TRIGGER + 1 && size == sizeof(bool) &&
                *(const bool *)value,
            "this option is not modelled");
    REQUIRE(!((struct endpoint *)fid)->enabled, "fi_setopt after fi_enable");
    return profile.lacks_cuda ? -FI_EOPNOTSUPP : 0;
}

static void discard_operations(struct endpoint *endpoint, struct queue *queue)
{
    for (struct operation *operation; (operation = pop(queue));)
        retire(endpoint, operation);
}

static void discard_packets(struct queue *queue)
{
    for (struct packet *packet; (packet = pop(queue));)
        free_packet(packet);
}

/* What is under way is lost, without completions. */
static int close_endpoint(struct fid *fid)
{
    struct endpoint *endpoint = (struct endpoint *)fid, **place = &endpoint->domain->endpoints;
    INSIDE(endpoint->domain);
    for (const struct region *region = endpoint->domain->regions; region; region = region->next)
        REQUIRE(region->endpoint != endpoint,
                "FI_MR_ENDPOINT: an endpoint was closed before its regions");
    for (struct link *link; (link = endpoint->links); free(link)) {
        endpoint->links = link->next;
        close_link(endpoint, link);
        discard_operations(endpoint, &link->unanswered);
    }
    discard_operations(endpoint, &endpoint->unsent);
    discard_operations(endpoint, &endpoint->posted);
    discard_packets(&endpoint->arrived);
    discard_packets(&endpoint->unexpected);
    if (endpoint->enabled)
        close(endpoint->listener);
    if (endpoint->cq) {
        discard_operations(endpoint, &endpoint->cq->delayed);
        discard_operations(endpoint, &endpoint->cq->ready);
        endpoint->cq->endpoint = NULL;
    }
    if (endpoint->av) {
        for (size_t i = 0; i < endpoint->av->count; i++)
            endpoint->av->peers[i].link = NULL;
        endpoint->av->endpoint = NULL;
    }
    while (*place != endpoint)
        place = &(*place)->next;
    *place = endpoint->next;
    endpoint->domain->children--;
    free(endpoint);
    return 0;
}

int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                  void *context)
{
    static struct fi_ops base = {
        .close = close_endpoint, .bind = bind_endpoint, .control = control_endpoint};
    static struct fi_ops_ep options = {.getopt = get_option, .setopt = set_option};
    static struct fi_ops_cm naming = {.getname = get_name};
    static atomic_uint_least64_t opened;
    struct domain *domain = (struct domain *)fid;
    INSIDE(domain);
    struct endpoint *endpoint = allocate(sizeof *endpoint);
    *endpoint = (struct endpoint){
        .fid = {{FI_CLASS_EP, context, METHODS(base)}, METHODS(options), .cm = METHODS(naming)},
        .next = domain->endpoints,
        .domain = domain,
        .caps = info->caps & profile.caps,
        .order = info->tx_attr->msg_order & info->rx_attr->msg_order & profile.order,
        .op_flags = info->tx_attr->op_flags,
        .salt = draw(domain) + ++opened};
    offer_transfers(&endpoint->fid);
    domain->endpoints = endpoint;
    domain->children++;
    *result = &endpoint->fid;
    return 0;
}
