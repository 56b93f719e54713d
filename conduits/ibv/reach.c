/* Which of a host's ports are on the first one's network. No attribute tells: separate InfiniBand
 * subnets often have the same prefix and the same LIDs. So each port that might be sends the first
 * a datagram. Whatever fails here only leaves a port out. */
#include "ibv.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

#include "net/address.h"

enum { ROUTING_HEADER_SIZE = 40, BUFFER_SIZE = 64, ROUNDS = 50 };

/* Another subnet's host may have the first port's LID, and a rank that listens there. */
struct datagram {
    pl_rank rank;
    uint32_t port;
};

/* The least that sends or receives datagrams. */
struct end {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_ah *path;
    struct ibv_mr *region;
    char *buffers;
    bool sending;
};

static bool share_ip_subnet(const struct pl_ibv_port *port, const struct pl_ibv_port *first)
{
    struct in6_addr ours, theirs;
    memcpy(&ours, &port->gid, sizeof ours);
    memcpy(&theirs, &first->gid, sizeof theirs);
    return IN6_IS_ADDR_LINKLOCAL(&ours) || pl_shares_subnet(&ours, &theirs);
}

/* A host delivers between its own IP subnets even where no other host could. */
static bool might_reach(const struct pl_ibv_port *port, const struct pl_ibv_port *first)
{
    if (pl_ibv_is_ethernet(port))
        return share_ip_subnet(port, first);
    return port->gid.global.subnet_prefix == first->gid.global.subnet_prefix &&
           port->attributes.sm_lid == first->attributes.sm_lid &&
           port->attributes.lid != first->attributes.lid;
}

static bool make_ready(struct ibv_qp *qp, const struct pl_ibv_port *port)
{
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = port->pkey_index,
                               .port_num = port->number,
                               .qkey = pl_ibv_queue_key()};
    return !ibv_modify_qp(qp, &next,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) &&
           !ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, IBV_QP_STATE) &&
           !ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS},
                          IBV_QP_STATE | IBV_QP_SQ_PSN);
}

/* Returns how many receives it was granted, up to those wanted; or 0 if it does not work. */
static uint32_t open_end(struct end *end, const struct pl_ibv_port *port, uint32_t receives)
{
    size_t size = (size_t)PL_IBV_MAX_PORTS * BUFFER_SIZE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    end->buffers = memory == MAP_FAILED ? NULL : memory;
    receives = PL_MIN(receives, (uint32_t)PL_MIN(port->device.max_qp_wr, port->device.max_cqe));
    end->pd = end->buffers ? ibv_alloc_pd(port->context) : NULL;
    end->region = end->pd ? ibv_reg_mr(end->pd, memory, size, IBV_ACCESS_LOCAL_WRITE) : NULL;
    end->cq = end->region ? ibv_create_cq(port->context, (int)receives, NULL, NULL, 0) : NULL;
    if (!end->cq)
        return 0;
    struct ibv_qp_init_attr request = {
        .qp_type = IBV_QPT_UD,
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .cap = {.max_send_wr = 1, .max_recv_wr = receives, .max_send_sge = 1, .max_recv_sge = 1}};
    end->qp = ibv_create_qp(end->pd, &request);
    if (!end->qp || !make_ready(end->qp, port))
        return 0;
    return PL_MIN(receives, PL_MIN(request.cap.max_recv_wr, (uint32_t)end->cq->cqe));
}

static void close_end(const struct end *end)
{
    if (end->qp)
        ibv_destroy_qp(end->qp);
    if (end->path)
        ibv_destroy_ah(end->path);
    if (end->cq)
        ibv_destroy_cq(end->cq);
    if (end->region)
        ibv_dereg_mr(end->region);
    if (end->pd)
        ibv_dealloc_pd(end->pd);
    if (end->buffers)
        munmap(end->buffers, (size_t)PL_IBV_MAX_PORTS * BUFFER_SIZE);
}

static void await_datagram(const struct end *end, uint64_t index)
{
    struct ibv_sge piece = {(uintptr_t)end->buffers + index * BUFFER_SIZE, BUFFER_SIZE,
                            end->region->lkey};
    struct ibv_recv_wr *bad, request = {.wr_id = index, .sg_list = &piece, .num_sge = 1};
    ibv_post_recv(end->qp, &request, &bad);
}

static void send_datagram(struct end *end, uint32_t port, uint32_t first_qp)
{
    struct ibv_wc completion;
    if (end->sending && ibv_poll_cq(end->cq, 1, &completion) <= 0)
        return;
    memcpy(end->buffers, &(struct datagram){pl_job.rank, port}, sizeof(struct datagram));
    struct ibv_sge piece = {(uintptr_t)end->buffers, sizeof(struct datagram), end->region->lkey};
    struct ibv_send_wr *bad, request = {.sg_list = &piece,
                                        .num_sge = 1,
                                        .opcode = IBV_WR_SEND,
                                        .send_flags = IBV_SEND_SIGNALED};
    request.wr.ud.ah = end->path;
    request.wr.ud.remote_qpn = first_qp;
    request.wr.ud.remote_qkey = pl_ibv_queue_key();
    end->sending = ibv_post_send(end->qp, &request, &bad) == 0;
}

/* Sets of ports have a bit for each. */
static uint64_t hear(const struct end *end)
{
    uint64_t heard = 0;
    struct ibv_wc completion;
    while (ibv_poll_cq(end->cq, 1, &completion) > 0 && completion.status == IBV_WC_SUCCESS) {
        struct datagram datagram;
        memcpy(&datagram, end->buffers + completion.wr_id * BUFFER_SIZE + ROUTING_HEADER_SIZE,
               sizeof datagram);
        if (completion.byte_len == ROUTING_HEADER_SIZE + sizeof datagram &&
            datagram.rank == pl_job.rank && datagram.port < PL_IBV_MAX_PORTS)
            heard |= UINT64_C(1) << datagram.port;
        await_datagram(end, completion.wr_id);
    }
    return heard;
}

/* Returns those of the ports whose datagram arrived. Rounds are counted, and not time, so that a
 * busy host does not give up early. */
static uint64_t test_ports(const struct pl_ibv_port *ports, uint64_t tested)
{
    struct end ends[PL_IBV_MAX_PORTS] = {{.pd = NULL}};
    uint64_t senders = 0, heard = 0;
    uint32_t receives = open_end(ends, ports, PL_IBV_MAX_PORTS);
    for (uint32_t i = 0; i < receives; i++)
        await_datagram(ends, i);
    for (uint32_t i = 1; receives && i < PL_IBV_MAX_PORTS; i++) {
        if (!(tested >> i & 1) || !open_end(&ends[i], &ports[i], 1))
            continue;
        struct ibv_ah_attr path =
            pl_ibv_path(&ports[i], ports->attributes.lid, ports->gid, pl_ibv_needs_grh(ports));
        ends[i].path = ibv_create_ah(ends[i].pd, &path);
        /* On Ethernet, the kernel has then waited a second for ARP, and would for each port. */
        if (!ends[i].path && errno == ETIMEDOUT)
            break;
        senders |= (uint64_t)(ends[i].path != NULL) << i;
    }
    for (unsigned round = 0; round < ROUNDS && heard != senders; round++) {
        for (uint32_t i = 1; i < PL_IBV_MAX_PORTS; i++)
            if ((senders & ~heard) >> i & 1)
                send_datagram(&ends[i], i, ends->qp->qp_num);
        nanosleep(&(struct timespec){.tv_nsec = PL_MS}, NULL);
        heard |= hear(ends) & senders;
    }
    for (uint32_t i = PL_IBV_MAX_PORTS; i-- > 0;)
        close_end(&ends[i]);
    return heard;
}

void pl_ibv_find_networks(struct pl_ibv_ports *ports)
{
    uint64_t reaching = 0;
    if (pl_ibv_is_set(PL_IBV_SPREAD)) {
        reaching = pl_ibv_setting(PL_IBV_SPREAD) ? UINT64_MAX : 0;
    } else {
        for (size_t i = 1; i < ports->count; i++)
            reaching |= (uint64_t)might_reach(&ports->list[i], ports->list) << i;
        reaching = reaching ? test_ports(ports->list, reaching) : 0;
    }
    uint8_t networks = 0;
    for (size_t i = 1; i < ports->count; i++)
        ports->list[i].network = reaching >> i & 1 ? 0 : ++networks;
}
