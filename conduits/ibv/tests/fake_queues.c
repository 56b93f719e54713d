/* The model's queues, and the network between them. */
#include "fake.h"

#include <errno.h>
#include <sys/eventfd.h>

enum { MAX_INLINE = 256, ROUTING_HEADER = 40, MAX_SCATTER = 64 };
enum { COMPLETION_BYTES = 64, RECEIVE_BYTES = 32, SEND_BYTES = 512 };

/* Positions in a ring count up for ever. */
struct completions {
    struct ibv_cq verbs;
    bool armed;
    size_t added, polled;
    struct completion {
        struct ibv_wc wc;
        struct qp *sender; /* whose queue has room up to "through" once this is polled */
        size_t through;
    } ring[];
};

struct receives {
    struct ibv_srq verbs;
    size_t size, pieces, posted, used;
    struct receive {
        uint64_t id;
        struct ibv_sge piece;
    } ring[];
};

struct request {
    struct ibv_send_wr wr;
    struct ibv_sge piece;
    char inlined[MAX_INLINE];
};

struct qp {
    struct ibv_qp verbs;
    struct ibv_qp_cap cap;
    struct ibv_qp_attr attributes;
    struct receives *receives;
    bool signals_all;
    size_t posted, executed, freed;
    struct request ring[];
};

struct handle {
    struct ibv_ah verbs;
    struct ibv_ah_attr path;
    bool in_use;
};

static struct late_write {
    const struct ibv_context *adapter;
    const struct fake_gpu *gpu; /* or null */
    void *dest, *data;
    size_t size;
    struct late_write *next;
} * late_writes;

static struct qp *qps[32 * FAKE_RANKS];
static uint32_t qp_count;

void fake_reset_queues(void)
{
    qp_count = 0;
    late_writes = NULL;
}

static struct fake_device *device_of(const struct ibv_pd *pd)
{
    return &((struct fake_context *)pd->context)->device;
}

static struct fake_port *port_of(const struct qp *qp)
{
    return &device_of(qp->verbs.pd)->ports[qp->attributes.port_num - 1];
}

static size_t queue_bytes(size_t entries, size_t entry_bytes)
{
    return fake.locks_queues ? pl_round_up(entries * entry_bytes, 4096) : 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    if (fake_fails(__func__))
        return NULL;
    struct ibv_comp_channel *channel = fake_alloc(sizeof *channel);
    *channel = (struct ibv_comp_channel){.context = context, .fd = fake_eventfd()};
    fake.queues++;
    return channel;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    (void)cq_context;
    assert_in_range(cqe, 1, ((struct fake_context *)context)->device.attributes.max_cqe);
    assert_in_range(comp_vector, 0, context->num_comp_vectors - 1);
    cqe = (int)PL_MIN((uint32_t)cqe, ((struct fake_context *)context)->device.grants.completions);
    if (fake_fails(__func__) || !fake_lock(queue_bytes(cqe, COMPLETION_BYTES)))
        return NULL;
    struct completions *cq = fake_alloc(sizeof *cq + cqe * sizeof *cq->ring);
    cq->verbs = (struct ibv_cq){.context = context, .channel = channel, .cqe = cqe};
    if (channel)
        channel->refcnt++;
    fake.queues++;
    return &cq->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    fake_unlock(queue_bytes(cq->cqe, COMPLETION_BYTES));
    if (cq->channel)
        cq->channel->refcnt--;
    fake.queues--;
    return 0;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    assert_int_equal(channel->refcnt, 0);
    fake.queues--;
    return 0;
}

static void complete(struct ibv_cq *verbs, struct completion completion)
{
    struct completions *cq = (struct completions *)verbs;
    assert_in_range(cq->added - cq->polled, 0, verbs->cqe - 1);
    cq->ring[cq->added++ % verbs->cqe] = completion;
    if (cq->armed)
        eventfd_write(verbs->channel->fd, 1);
    cq->armed = false;
}

static int poll_cq(struct ibv_cq *verbs, int max, struct ibv_wc *wc)
{
    struct completions *cq = (struct completions *)verbs;
    if (fake_fails("ibv_poll_cq"))
        return -1;
    int count = 0;
    while (count < max && cq->polled < cq->added) {
        struct completion *completion = &cq->ring[cq->polled++ % verbs->cqe];
        if (completion->sender)
            completion->sender->freed = completion->through;
        wc[count++] = completion->wc;
    }
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    ((struct completions *)cq)->armed = !solicited_only;
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    eventfd_t one;
    *cq = *cq_context = NULL;
    return eventfd_read(channel->fd, &one);
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    (void)cq, (void)nevents;
}

static struct receives *new_receives(struct ibv_pd *pd, size_t size, size_t pieces)
{
    struct receives *queue = fake_alloc(sizeof *queue + size * sizeof *queue->ring);
    queue->verbs = (struct ibv_srq){.context = pd->context, .pd = pd};
    queue->size = size;
    queue->pieces = pieces;
    return queue;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    struct ibv_srq_attr *sizes = &srq_init_attr->attr;
    assert_true(device_of(pd)->attributes.max_srq > 0);
    assert_in_range(sizes->max_wr, 1, device_of(pd)->attributes.max_srq_wr);
    sizes->max_wr = PL_MIN(sizes->max_wr, device_of(pd)->grants.shared_receives);
    sizes->max_sge = PL_MIN(sizes->max_sge, device_of(pd)->grants.shared_pieces);
    if (fake_fails(__func__) || !fake_lock(queue_bytes(sizes->max_wr, RECEIVE_BYTES)))
        return NULL;
    fake.queues++;
    return &new_receives(pd, sizes->max_wr, sizes->max_sge)->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    fake_unlock(queue_bytes(((struct receives *)srq)->size, RECEIVE_BYTES));
    fake.queues--;
    return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    struct receives *queue = (struct receives *)srq;
    *bad = wr;
    if (fake_fails("ibv_post_srq_recv"))
        return errno;
    for (; wr; wr = wr->next) {
        const struct ibv_sge *piece = wr->sg_list;
        assert_true(queue->posted - queue->used < queue->size);
        assert_in_range(wr->num_sge, 0, queue->pieces);
        assert_true(fake_is_registered(srq->pd, piece->lkey, piece->addr, piece->length,
                                       IBV_ACCESS_LOCAL_WRITE));
        /* From now on the adapter may write there. */
        memset((void *)(uintptr_t)piece->addr, 0xdb, PL_MIN(piece->length, 64));
        queue->ring[queue->posted++ % queue->size] = (struct receive){wr->wr_id, *piece};
    }
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    assert_null(qp->srq);
    assert_int_not_equal(qp->state, IBV_QPS_RESET);
    return post_srq_recv(&((struct qp *)qp)->receives->verbs, wr, bad);
}

static void grant(struct ibv_qp_cap *cap, const struct fake_grants *most)
{
    cap->max_inline_data = PL_MIN(cap->max_inline_data, most->inline_bytes);
    cap->max_send_wr = PL_MIN(cap->max_send_wr, most->sends);
    cap->max_recv_wr = PL_MIN(cap->max_recv_wr, most->receives);
    cap->max_send_sge = PL_MIN(cap->max_send_sge, most->send_pieces);
    cap->max_recv_sge = PL_MIN(cap->max_recv_sge, most->receive_pieces);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    const struct ibv_qp_init_attr *wanted = qp_init_attr;
    assert_in_range(wanted->cap.max_send_wr, 1, device_of(pd)->attributes.max_qp_wr);
    assert_in_range(wanted->cap.max_recv_wr, 0, device_of(pd)->attributes.max_qp_wr);
    assert_in_range(qp_count, 0, PL_COUNT(qps) - 1);
    errno = EINVAL;
    if (fake_fails(__func__) || wanted->cap.max_inline_data > device_of(pd)->max_inline)
        return NULL;
    /* The other ranks of the host have as many. */
    struct fake_context *context = (struct fake_context *)pd->context;
    errno = ENOMEM;
    if ((context->queue_pairs + 1) * (int)pl_job.host.size > device_of(pd)->attributes.max_qp)
        return NULL;
    grant(&qp_init_attr->cap, &device_of(pd)->grants);
    if (!fake_lock(queue_bytes(wanted->cap.max_send_wr, SEND_BYTES)))
        return NULL;
    struct qp *qp = fake_alloc(sizeof *qp + wanted->cap.max_send_wr * sizeof *qp->ring);
    qp->verbs = (struct ibv_qp){.context = pd->context,
                                .pd = pd,
                                .send_cq = wanted->send_cq,
                                .recv_cq = wanted->recv_cq,
                                .srq = wanted->srq,
                                .qp_num = qp_count,
                                .qp_type = wanted->qp_type};
    qp->cap = wanted->cap;
    qp->signals_all = wanted->sq_sig_all;
    qp->receives = wanted->srq
                       ? (struct receives *)wanted->srq
                       : new_receives(pd, wanted->cap.max_recv_wr, wanted->cap.max_recv_sge);
    fake.reliable_qps += wanted->qp_type == IBV_QPT_RC;
    fake.send_entries += wanted->qp_type == IBV_QPT_RC ? qp->cap.max_send_wr : 0;
    context->queue_pairs++;
    qps[qp_count++] = qp;
    return &qp->verbs;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    fake_unlock(queue_bytes(((struct qp *)qp)->cap.max_send_wr, SEND_BYTES));
    fake.reliable_qps -= qp->qp_type == IBV_QPT_RC;
    fake.send_entries -= qp->qp_type == IBV_QPT_RC ? ((struct qp *)qp)->cap.max_send_wr : 0;
    ((struct fake_context *)qp->context)->queue_pairs--;
    return 0;
}

/* The tables of ibv_modify_qp(3). */
static int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state)
{
    bool reliable = type == IBV_QPT_RC;
    if (state == IBV_QPS_INIT)
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (reliable ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    if (state == IBV_QPS_RTR)
        return reliable ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
                        : 0;
    return reliable ? IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                          IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT
                    : IBV_QP_SQ_PSN;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    struct ibv_qp_attr *kept = &((struct qp *)qp)->attributes;
    assert_int_equal(attr->qp_state, qp->state + 1);
    assert_int_equal(attr_mask, IBV_QP_STATE | required_attributes(qp->qp_type, attr->qp_state));
    if (fake_fails(__func__))
        return errno;
    qp->state = attr->qp_state;
    if (qp->state == IBV_QPS_INIT) {
        *kept = *attr;
        assert_in_range(attr->qkey, 0, INT32_MAX);
    } else if (qp->state == IBV_QPS_RTR) {
        kept->ah_attr = attr->ah_attr;
        kept->path_mtu = PL_MIN(attr->path_mtu, device_of(qp->pd)->grants.mtu);
        kept->dest_qp_num = attr->dest_qp_num;
        kept->rq_psn = attr->rq_psn;
        kept->max_dest_rd_atomic =
            PL_MIN(attr->max_dest_rd_atomic, device_of(qp->pd)->grants.reads);
        assert_in_range(attr->max_dest_rd_atomic, 0, device_of(qp->pd)->attributes.max_qp_rd_atom);
    } else {
        kept->sq_psn = attr->sq_psn;
        /* Adapters keep a logarithm, which some drivers round up. */
        for (kept->max_rd_atomic = attr->max_rd_atomic;
             kept->max_rd_atomic & (kept->max_rd_atomic - 1);)
            kept->max_rd_atomic++;
        kept->timeout = attr->timeout;
        kept->retry_cnt = attr->retry_cnt;
        assert_in_range(attr->sq_psn, 0, (1 << 24) - 1);
        assert_in_range(attr->max_rd_atomic, 0, device_of(qp->pd)->attributes.max_qp_init_rd_atom);
    }
    if (qp->qp_type == IBV_QPT_RC)
        fake.connection = *kept;
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    (void)attr_mask, (void)init_attr;
    if (fake_fails(__func__))
        return errno;
    *attr = ((struct qp *)qp)->attributes;
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    (void)pd;
    if (fake_fails(__func__))
        return NULL;
    struct handle *handle = fake_alloc(sizeof *handle);
    handle->path = *attr;
    fake.handles++;
    return &handle->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    assert_false(((struct handle *)ah)->in_use);
    fake.handles--;
    return 0;
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    struct qp *qp = (struct qp *)verbs;
    *bad = wr;
    if (fake_fails("ibv_post_send"))
        return errno;
    assert_int_equal(verbs->state, IBV_QPS_RTS);
    for (fake.posts++; wr; wr = wr->next, fake.requests++) {
        assert_true(qp->posted - qp->freed < qp->cap.max_send_wr);
        assert_int_equal(wr->num_sge, 1);
        assert_in_range(wr->num_sge, 0, qp->cap.max_send_sge);
        assert_in_range(wr->sg_list->length, 1, port_of(qp)->attributes.max_msg_sz);
        struct request *request = &qp->ring[qp->posted++ % qp->cap.max_send_wr];
        request->wr = *wr;
        request->piece = *wr->sg_list;
        fake.signalled += !!(wr->send_flags & IBV_SEND_SIGNALED);
        if (wr->send_flags & IBV_SEND_INLINE) {
            assert_true(wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_WRITE);
            assert_in_range(request->piece.length, 1, PL_MIN(qp->cap.max_inline_data, MAX_INLINE));
            assert_null(fake_gpu_at(request->piece.addr));
            memcpy(request->inlined, (void *)(uintptr_t)request->piece.addr, request->piece.length);
            request->piece.addr = (uintptr_t)request->inlined;
            fake.inlined++;
        }
        if (verbs->qp_type == IBV_QPT_UD)
            ((struct handle *)wr->wr.ud.ah)->in_use = true;
    }
    return 0;
}

const struct ibv_context_ops fake_operations = {.poll_cq = poll_cq,
                                                .req_notify_cq = req_notify_cq,
                                                .post_srq_recv = post_srq_recv,
                                                .post_send = post_send,
                                                .post_recv = post_recv};

static bool can_talk(const struct qp *from, const struct qp *to)
{
    uint16_t ours = port_of(from)->pkeys[from->attributes.pkey_index];
    uint16_t theirs = port_of(to)->pkeys[to->attributes.pkey_index];
    return !fake.cut && port_of(from)->network == port_of(to)->network &&
           (ours | 0x8000) == (theirs | 0x8000) && (ours | theirs) & 0x8000;
}

static void check_path(const struct qp *from, const struct ibv_ah_attr *path, const struct qp *to)
{
    const struct fake_port *source = port_of(from), *target = port_of(to);
    assert_int_equal(path->port_num, from->attributes.port_num);
    assert_int_equal(path->dlid, target->attributes.lid);
    if (source->attributes.link_layer == IBV_LINK_LAYER_ETHERNET ||
        (source->attributes.flags | target->attributes.flags) & IBV_QPF_GRH_REQUIRED)
        assert_true(path->is_global);
    if (path->is_global) {
        assert_memory_equal(&path->grh.dgid, &target->gids[path->grh.sgid_index].gid, 16);
        assert_true(path->grh.hop_limit > 1);
    }
}

static bool deliver(const struct ibv_sge *message, size_t offset, struct qp *to)
{
    struct receives *queue = to->receives;
    if (queue->used == queue->posted)
        return false;
    struct receive *receive = &queue->ring[queue->used++ % queue->size];
    assert_in_range(offset + message->length, 1, receive->piece.length);
    memcpy((char *)(uintptr_t)receive->piece.addr + offset, (void *)(uintptr_t)message->addr,
           message->length);
    complete(to->verbs.recv_cq, (struct completion){.wc = {.wr_id = receive->id,
                                                           .byte_len = offset + message->length,
                                                           .qp_num = to->verbs.qp_num}});
    return true;
}

static void run_datagram(struct qp *qp, const struct request *request)
{
    struct handle *handle = (struct handle *)request->wr.wr.ud.ah;
    struct qp *to = qps[request->wr.wr.ud.remote_qpn];
    handle->in_use = false;
    check_path(qp, &handle->path, to);
    assert_int_equal(request->wr.wr.ud.remote_qkey, to->attributes.qkey);
    if (can_talk(qp, to) && fake_random(100) >= fake.datagram_loss)
        deliver(&request->piece, ROUTING_HEADER, to);
}

static void write_late(const struct ibv_context *adapter, uint64_t dest, const void *data,
                       size_t size)
{
    struct late_write **end = &late_writes;
    while (*end)
        end = &(*end)->next;
    *end = fake_alloc(sizeof **end);
    **end = (struct late_write){adapter,        fake_gpu_at(dest),
                                fake_dma(dest), memcpy(fake_alloc(size), data, size),
                                size,           NULL};
}

static void land_writes(const struct ibv_context *adapter, const struct fake_gpu *gpu)
{
    for (struct late_write **at = &late_writes, *write; (write = *at);) {
        if (write->adapter == adapter && write->gpu == gpu) {
            memcpy(write->dest, write->data, write->size);
            *at = write->next;
        } else {
            at = &write->next;
        }
    }
}

static enum ibv_wc_status run_one_sided(const struct request *request, const struct qp *to)
{
    const struct ibv_send_wr *wr = &request->wr;
    bool write = wr->opcode == IBV_WR_RDMA_WRITE, read = wr->opcode == IBV_WR_RDMA_READ;
    unsigned access = write  ? IBV_ACCESS_REMOTE_WRITE
                      : read ? IBV_ACCESS_REMOTE_READ
                             : IBV_ACCESS_REMOTE_ATOMIC;
    uint64_t address = write || read ? wr->wr.rdma.remote_addr : wr->wr.atomic.remote_addr;
    uint32_t key = write || read ? wr->wr.rdma.rkey : wr->wr.atomic.rkey;
    if (!(to->attributes.qp_access_flags & access) ||
        !fake_is_registered(to->verbs.pd, key, address, request->piece.length, access))
        return IBV_WC_REM_ACCESS_ERR;
    void *local = fake_dma(request->piece.addr), *remote = fake_dma(address);
    ((struct fake_context *)to->verbs.context)->served += request->piece.length;
    if (read && fake_gpu_at(address))
        land_writes(to->verbs.context, fake_gpu_at(address));
    if (write && (fake.late_writes || fake_gpu_at(address)))
        write_late(to->verbs.context, address, local, request->piece.length);
    else
        memcpy(write ? remote : local, write ? local : remote, request->piece.length);
    if (write || read)
        return IBV_WC_SUCCESS;
    assert_int_equal(request->piece.length, 8);
    assert_int_equal((address | request->piece.addr) % 8, 0);
    uint64_t *word = remote;
    if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        *word += wr->wr.atomic.compare_add;
    else if (*word == wr->wr.atomic.compare_add)
        *word = wr->wr.atomic.swap;
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status run_reliable(struct qp *qp, const struct request *request)
{
    struct qp *to = qps[qp->attributes.dest_qp_num];
    if (!can_talk(qp, to))
        return IBV_WC_RETRY_EXC_ERR;
    assert_in_range(to->verbs.state, IBV_QPS_RTR, IBV_QPS_RTS);
    check_path(qp, &qp->attributes.ah_attr, to);
    assert_int_equal(to->attributes.dest_qp_num, qp->verbs.qp_num);
    assert_int_equal(to->attributes.rq_psn, qp->attributes.sq_psn);
    assert_int_equal(to->attributes.path_mtu, qp->attributes.path_mtu);
    assert_in_range(qp->attributes.path_mtu, IBV_MTU_256, port_of(to)->attributes.active_mtu);
    assert_in_range(request->piece.length, 1, port_of(to)->attributes.max_msg_sz);
    assert_in_range(qp->attributes.max_rd_atomic, 1, to->attributes.max_dest_rd_atomic);
    if (request->wr.opcode != IBV_WR_RDMA_WRITE)
        land_writes(to->verbs.context, NULL);
    /* On such a queue pair, mlx5 has the processor copy a small read out of its completion. */
    if (qp->signals_all && request->wr.opcode == IBV_WR_RDMA_READ &&
        request->piece.length <= MAX_SCATTER)
        assert_null(fake_gpu_at(request->piece.addr));
    if (request->wr.opcode != IBV_WR_SEND)
        return run_one_sided(request, to);
    return deliver(&request->piece, 0, to) ? IBV_WC_SUCCESS : IBV_WC_RNR_RETRY_EXC_ERR;
}

/* Returns false if the request must wait for its receiver. */
static bool run_next(struct qp *qp)
{
    const struct request *request = &qp->ring[qp->executed % qp->cap.max_send_wr];
    const struct ibv_send_wr *wr = &request->wr;
    bool outward = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_WRITE;
    if (!(wr->send_flags & IBV_SEND_INLINE))
        assert_true(fake_is_registered(qp->verbs.pd, request->piece.lkey, request->piece.addr,
                                       request->piece.length,
                                       outward ? 0 : IBV_ACCESS_LOCAL_WRITE));
    enum ibv_wc_status status = IBV_WC_SUCCESS;
    if (qp->verbs.qp_type == IBV_QPT_UD)
        run_datagram(qp, request);
    else
        status = run_reliable(qp, request);
    if (status == IBV_WC_RNR_RETRY_EXC_ERR) {
        fake.not_ready++;
        return false;
    }
    qp->executed++;
    /* The opcode is undefined after an error, so the model never gives it. */
    struct ibv_wc wc = {.wr_id = wr->wr_id, .status = status, .qp_num = qp->verbs.qp_num};
    if (wr->send_flags & IBV_SEND_SIGNALED || qp->signals_all || status != IBV_WC_SUCCESS)
        complete(qp->verbs.send_cq, (struct completion){wc, qp, qp->executed});
    return true;
}

void fake_run(unsigned percent)
{
    /* Whose packets come first changes, as it does in a switch. */
    for (uint32_t i = 0, first = fake_random(qp_count); i < qp_count; i++) {
        struct qp *qp = qps[(first + i) % qp_count];
        while (qp->executed < qp->posted && fake_random(100) < percent && run_next(qp))
            continue;
    }
}
