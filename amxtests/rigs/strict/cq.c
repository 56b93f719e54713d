/* Completion queues. The wait descriptor is dead until fi_trywait succeeds, and again once the
 * thread that called it has read a completion. */
#include "strict.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void set_armed(struct cq *cq, bool armed)
{
    struct epoll_event event = {.events = armed ? EPOLLIN : 0};
    if (armed != cq->armed)
        checked(epoll_ctl(cq->wait_fd, EPOLL_CTL_MOD, cq->events, &event), "epoll_ctl");
    cq->armed = armed;
}

void ring_if_needed(struct cq *cq)
{
    if (cq->armed && has_work(cq->endpoint))
        checked(eventfd_write(cq->bell, 1), "eventfd_write");
}

int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    (void)fabric;
    for (int i = 0; i < count; i++) {
        struct cq *cq = (struct cq *)fids[i];
        REQUIRE(fids[i]->fclass == FI_CLASS_CQ && cq->wait_fd >= 0,
                "fi_trywait on something without a wait object");
        INSIDE(cq->domain);
        if (cq->endpoint && has_work(cq->endpoint))
            return -FI_EAGAIN;
        eventfd_t rings;
        (void)eventfd_read(cq->bell, &rings);
        cq->sleeper = pthread_self();
        set_armed(cq, cq->endpoint && !is_silent(cq->domain));
    }
    return 0;
}

/* Results reach their buffers at the last moment. */
static struct fi_cq_msg_entry hand_over(struct cq *cq)
{
    struct operation *operation = pop(&cq->ready);
    struct fi_cq_msg_entry entry = {operation->context, operation->flags, 0};
    if (!operation->error && operation->result) {
        size_t size = operation->packet->header.payload;
        memcpy(operation->result, operation->packet->payload, size);
        entry.len = operation->header.kind == RECEIVE ? size : 0;
    }
    return_context(cq->endpoint, operation);
    retire(cq->endpoint, operation);
    if (cq->armed && pthread_equal(cq->sleeper, pthread_self()))
        set_armed(cq, false);
    return entry;
}

static int next_error(const struct cq *cq)
{
    return cq->ready.first ? ((struct operation *)cq->ready.first)->error : 0;
}

static ssize_t read_entries(struct fid_cq *fid, void *buffer, size_t room)
{
    struct cq *cq = (struct cq *)fid;
    INSIDE(cq->domain);
    if (!cq->endpoint || !cq->endpoint->enabled)
        return -FI_EAGAIN;
    progress(cq->endpoint);
    size_t count = 0;
    while (count < room && cq->ready.first && !next_error(cq))
        ((struct fi_cq_msg_entry *)buffer)[count++] = hand_over(cq);
    ring_if_needed(cq);
    return count ? (ssize_t)count : next_error(cq) ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *report, uint64_t flags)
{
    struct cq *cq = (struct cq *)fid;
    INSIDE(cq->domain);
    (void)flags;
    int error = next_error(cq);
    if (!error)
        return -FI_EAGAIN;
    REQUIRE(!report->err_data_size || report->err_data, "err_data_size is set without err_data");
    struct fi_cq_msg_entry entry = hand_over(cq);
    /* Field by field, since the caller's structure may be an older and shorter one. */
    report->op_context = entry.op_context;
    report->flags = entry.flags;
    report->len = report->olen = report->err_data_size = 0;
    report->err = report->prov_errno = error;
    return 1;
}

static const char *explain(struct fid_cq *fid, int error, const void *data, char *text, size_t size)
{
    (void)fid, (void)data;
    if (text)
        snprintf(text, size, "%s", fi_strerror(error));
    return text ? text : fi_strerror(error);
}

static int control_cq(struct fid *fid, int command, void *argument)
{
    const struct cq *cq = (struct cq *)fid;
    REQUIRE(command == FI_GETWAIT, "this control of a completion queue is not modelled");
    if (cq->wait_fd < 0)
        return -FI_ENODATA;
    *(int *)argument = cq->wait_fd;
    return 0;
}

static int close_cq(struct fid *fid)
{
    struct cq *cq = (struct cq *)fid;
    INSIDE(cq->domain);
    REQUIRE(!cq->endpoint, "a completion queue was closed before its endpoint");
    if (cq->wait_fd >= 0) {
        close(cq->wait_fd);
        close(cq->bell);
    }
    close(cq->events);
    cq->domain->children--;
    free(cq);
    return 0;
}

static void make_wait_fd(struct cq *cq)
{
    cq->wait_fd = checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    cq->bell = checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
    struct epoll_event live = {.events = EPOLLIN}, dead = {0};
    checked(epoll_ctl(cq->events, EPOLL_CTL_ADD, cq->bell, &live), "epoll_ctl");
    checked(epoll_ctl(cq->wait_fd, EPOLL_CTL_ADD, cq->events, &dead), "epoll_ctl");
}

int open_cq(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result, void *context)
{
    static struct fi_ops base = {.close = close_cq, .control = control_cq};
    static struct fi_ops_cq methods = {
        .read = read_entries, .readerr = read_error, .strerror = explain};
    struct domain *domain = (struct domain *)fid;
    INSIDE(domain);
    REQUIRE(attr->format == FI_CQ_FORMAT_MSG, "this format of completions is not modelled");
    if (attr->wait_obj != FI_WAIT_NONE && !(attr->wait_obj == FI_WAIT_FD && profile.wait_fd))
        return -FI_ENOSYS;
    struct cq *cq = allocate(sizeof *cq);
    *cq = (struct cq){{{FI_CLASS_CQ, context, METHODS(base)}, METHODS(methods)},
                      .domain = domain,
                      .size = attr->size ? attr->size : 1024,
                      .events = checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"),
                      .wait_fd = -1};
    if (attr->wait_obj == FI_WAIT_FD)
        make_wait_fd(cq);
    domain->children++;
    *result = &cq->fid;
    return 0;
}
