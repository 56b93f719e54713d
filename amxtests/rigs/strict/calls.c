/* Turns each form of the data transfer calls into a request. */
#include "strict.h"

#include <rdma/fi_tagged.h>

#define POST(...) post(fid, (struct request){__VA_ARGS__})

static uint64_t default_flags(struct fid_ep *fid)
{
    return ((struct endpoint *)fid)->op_flags;
}

static void *only_desc(void **descs, size_t vector_length)
{
    REQUIRE(vector_length == 1, "a vector's length is not the iov_limit of 1");
    return descs ? *descs : NULL;
}

static ssize_t plain_receive(struct fid_ep *fid, void *buffer, size_t size, void *desc,
                             fi_addr_t peer, void *context)
{
    return POST(RECEIVE, .result = buffer, .result_desc = desc, .size = size, .peer = peer,
                .context = context);
}

static ssize_t plain_send(struct fid_ep *fid, const void *buffer, size_t size, void *desc,
                          fi_addr_t peer, void *context)
{
    return POST(SEND, buffer, .source_desc = desc, .size = size, .peer = peer, .context = context,
                .flags = default_flags(fid));
}

static ssize_t full_send(struct fid_ep *fid, const struct fi_msg *call, uint64_t flags)
{
    void *desc = only_desc(call->desc, call->iov_count);
    return POST(SEND, call->msg_iov->iov_base, .source_desc = desc, .size = call->msg_iov->iov_len,
                .peer = call->addr, .context = call->context, .flags = flags);
}

static ssize_t inject_send(struct fid_ep *fid, const void *buffer, size_t size, fi_addr_t peer)
{
    return POST(SEND, buffer, .size = size, .peer = peer, .flags = FI_INJECT,
                .no_completion = true);
}

static ssize_t plain_read(struct fid_ep *fid, void *buffer, size_t size, void *desc, fi_addr_t peer,
                          uint64_t address, uint64_t key, void *context)
{
    return POST(READ, .result = buffer, .result_desc = desc, .size = size, .peer = peer,
                .address = address, .key = key, .context = context);
}

static ssize_t plain_write(struct fid_ep *fid, const void *buffer, size_t size, void *desc,
                           fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    return POST(WRITE, buffer, .source_desc = desc, .size = size, .peer = peer, .address = address,
                .key = key, .context = context, .flags = default_flags(fid));
}

static ssize_t full_rma(struct fid_ep *fid, enum kind kind, const struct fi_msg_rma *call,
                        uint64_t flags)
{
    void *desc = only_desc(call->desc, call->iov_count), *buffer = call->msg_iov->iov_base;
    REQUIRE(call->rma_iov_count == 1 && call->rma_iov->len == call->msg_iov->iov_len,
            "the local and remote lengths differ");
    return POST(kind, kind == WRITE ? buffer : NULL, .result = kind == READ ? buffer : NULL,
                .source_desc = desc, .result_desc = desc, .size = call->rma_iov->len,
                .peer = call->addr, .address = call->rma_iov->addr, .key = call->rma_iov->key,
                .context = call->context, .flags = flags);
}

static ssize_t full_read(struct fid_ep *fid, const struct fi_msg_rma *call, uint64_t flags)
{
    REQUIRE(!(flags & FI_INJECT), "a read cannot be injected");
    return full_rma(fid, READ, call, flags);
}

static ssize_t full_write(struct fid_ep *fid, const struct fi_msg_rma *call, uint64_t flags)
{
    return full_rma(fid, WRITE, call, flags);
}

static ssize_t full_compare(struct fid_ep *fid, const struct fi_msg_atomic *call,
                            const struct fi_ioc *compare, void **compare_desc, size_t compares,
                            struct fi_ioc *result, void **result_desc, size_t results,
                            uint64_t flags)
{
    void *desc = only_desc(call->desc, call->iov_count);
    REQUIRE(offers_atomic(call->datatype, call->op,
                          compare  ? FI_COMPARE_ATOMIC
                          : result ? FI_FETCH_ATOMIC
                                   : 0),
            "this atomic operation is not offered");
    REQUIRE(call->msg_iov->count == 1 && call->rma_iov_count == 1 && call->rma_iov->count == 1 &&
                (!compare || compare->count == 1) && (!result || result->count == 1),
            "an atomic operation's count is not 1");
    return POST(ATOMIC, call->op == FI_ATOMIC_READ ? NULL : call->msg_iov->addr,
                .compare = compare ? compare->addr : NULL, .result = result ? result->addr : NULL,
                .source_desc = desc,
                .compare_desc = compare ? only_desc(compare_desc, compares) : NULL,
                .result_desc = result ? only_desc(result_desc, results) : NULL,
                .size = size_of(call->datatype), .peer = call->addr, .address = call->rma_iov->addr,
                .key = call->rma_iov->key, .datatype = call->datatype, .op = call->op,
                .context = call->context, .flags = flags);
}

static ssize_t full_fetch(struct fid_ep *fid, const struct fi_msg_atomic *call,
                          struct fi_ioc *result, void **result_desc, size_t results, uint64_t flags)
{
    return full_compare(fid, call, NULL, NULL, 0, result, result_desc, results, flags);
}

static ssize_t full_atomic(struct fid_ep *fid, const struct fi_msg_atomic *call, uint64_t flags)
{
    return full_fetch(fid, call, NULL, NULL, 0, flags);
}

static ssize_t plain_compare(struct fid_ep *fid, const void *operand, size_t count, void *desc,
                             const void *compare, void *compare_desc, void *result,
                             void *result_desc, fi_addr_t peer, uint64_t address, uint64_t key,
                             enum fi_datatype datatype, enum fi_op op, void *context)
{
    struct fi_ioc buffers[] = {{(void *)operand, count}, {(void *)compare, count}, {result, count}};
    struct fi_rma_ioc target = {address, count, key};
    struct fi_msg_atomic call = {buffers, &desc, 1, peer, &target, 1, datatype, op, context, 0};
    return full_compare(fid, &call, compare ? &buffers[1] : NULL, &compare_desc, 1,
                        result ? &buffers[2] : NULL, &result_desc, 1, default_flags(fid));
}

static ssize_t plain_fetch(struct fid_ep *fid, const void *operand, size_t count, void *desc,
                           void *result, void *result_desc, fi_addr_t peer, uint64_t address,
                           uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
    return plain_compare(fid, operand, count, desc, NULL, NULL, result, result_desc, peer, address,
                         key, datatype, op, context);
}

static ssize_t plain_atomic(struct fid_ep *fid, const void *operand, size_t count, void *desc,
                            fi_addr_t peer, uint64_t address, uint64_t key,
                            enum fi_datatype datatype, enum fi_op op, void *context)
{
    return plain_fetch(fid, operand, count, desc, NULL, NULL, peer, address, key, datatype, op,
                       context);
}

#define VALIDITY(name, flags)                                                                    \
    static int name(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count) \
    {                                                                                            \
        (void)fid;                                                                               \
        *count = 1;                                                                              \
        return offers_atomic(datatype, op, flags) ? 0 : -FI_EOPNOTSUPP;                          \
    }
VALIDITY(atomic_valid, 0)
VALIDITY(fetch_valid, FI_FETCH_ATOMIC)
VALIDITY(compare_valid, FI_COMPARE_ATOMIC)

void offer_transfers(struct fid_ep *fid)
{
    static struct fi_ops_tagged tagged;
    static struct fi_ops_msg messages = {
        .recv = plain_receive, .send = plain_send, .sendmsg = full_send, .inject = inject_send};
    static struct fi_ops_rma rma = {
        .read = plain_read, .readmsg = full_read, .write = plain_write, .writemsg = full_write};
    static struct fi_ops_atomic atomics = {.write = plain_atomic,
                                           .writemsg = full_atomic,
                                           .writevalid = atomic_valid,
                                           .readwrite = plain_fetch,
                                           .readwritemsg = full_fetch,
                                           .readwritevalid = fetch_valid,
                                           .compwrite = plain_compare,
                                           .compwritemsg = full_compare,
                                           .compwritevalid = compare_valid};
    fid->tagged = METHODS(tagged);
    fid->msg = METHODS(messages);
    fid->rma = METHODS(rma);
    fid->atomic = METHODS(atomics);
}
