/* Breaks each rule of the strict provider, and looks for each of its reorderings. A process has one
 * profile, so every case runs in a child, between two endpoints of one domain. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "gasnet_config.h"
#include "kinds/cuda_driver.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))
#define RETRY(call)                                        \
    for (ssize_t status; (status = (call)) != 0; turn(&a)) \
    CHECK(status == -FI_EAGAIN)
#define EVERY_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

enum { ROUNDS = 200, WORDS = 1024, CQ_SIZE = 512, SECONDS = 30, SETTLE = 200 };

/* Side "a" acts on side "b". */
static struct side {
    struct fid_ep *endpoint;
    struct fid_cq *cq;
    struct fid_av *av;
    struct fid_mr *region;
    void *desc, *completed[CQ_SIZE];
    size_t completions;
    char name[64];
    uint64_t words[WORDS];
} a, b;
static struct fi_info *hints, *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fi_context2 contexts[CQ_SIZE + 1];
static uint64_t base, key;

static void turn(struct side *side)
{
    struct fi_cq_msg_entry entry;
    ssize_t count = fi_cq_read(side->cq, &entry, 1);
    CHECK(count == 1 || count == -FI_EAGAIN);
    if (count == 1)
        side->completed[side->completions++ % CQ_SIZE] = entry.op_context;
}

static void await(struct side *side, size_t completions)
{
    while (side->completions < completions) {
        turn(side == &a ? &b : &a);
        turn(side);
    }
}

static void settle(void)
{
    for (int i = 0; i < SETTLE; i++)
        turn(&a), turn(&b);
}

static int ask(void)
{
    return fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
}

static void open_domain(void)
{
    CHECK(!ask() && !fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(!fi_domain(fabric, info, &domain, NULL));
}

static struct fid_mr *expose(struct side *side, uint64_t access, uint64_t own_key)
{
    struct fid_mr *region;
    CHECK(
        !fi_mr_reg(domain, side->words, sizeof side->words, access, 0, own_key, 0, &region, NULL));
    if (info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
        CHECK(fi_mr_key(region) == FI_KEY_NOTAVAIL);
        CHECK(!fi_mr_bind(region, &side->endpoint->fid, 0) && !fi_mr_enable(region));
    }
    return region;
}

static void open_side(struct side *side)
{
    struct fi_cq_attr cq = {.size = CQ_SIZE, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(domain, &cq, &side->cq, NULL)) {
        cq.wait_obj = FI_WAIT_NONE;
        CHECK(!fi_cq_open(domain, &cq, &side->cq, NULL));
    }
    size_t size = sizeof side->name;
    CHECK(!fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &side->av, NULL));
    CHECK(!fi_endpoint(domain, info, &side->endpoint, NULL));
    CHECK(!fi_ep_bind(side->endpoint, &side->av->fid, 0));
    CHECK(!fi_ep_bind(side->endpoint, &side->cq->fid, FI_TRANSMIT | FI_RECV));
    CHECK(!fi_enable(side->endpoint) && !fi_getname(&side->endpoint->fid, side->name, &size));
    side->region = expose(side, EVERY_ACCESS, side == &a ? 1 : 2);
    side->desc = fi_mr_desc(side->region);
}

static void start_one_way(void)
{
    open_domain();
    open_side(&a);
    open_side(&b);
    CHECK(fi_av_insert(a.av, b.name, 1, NULL, 0, NULL) == 1);
    key = fi_mr_key(b.region);
    base = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)b.words : 0;
}

static void start(void)
{
    start_one_way();
    CHECK(fi_av_insert(b.av, a.name, 1, NULL, 0, NULL) == 1);
}

static void put(size_t word, size_t size, uint64_t flags)
{
    struct iovec local = {&a.words[word], size};
    struct fi_rma_iov remote = {base + 8 * word, size, key};
    struct fi_msg_rma call = {&local, &a.desc, 1, 0, &remote, 1, &contexts[word], 0};
    RETRY(fi_writemsg(a.endpoint, &call, flags));
}

static void put_and_settle(void)
{
    put(0, 8, 0);
    settle();
}

static size_t expect(size_t word)
{
    size_t refusals = 0;
    while (fi_recv(b.endpoint, &b.words[word], 8, b.desc, FI_ADDR_UNSPEC, &contexts[word]))
        refusals++;
    return refusals;
}

static void tell(uint64_t number)
{
    RETRY(fi_inject(a.endpoint, &number, sizeof number, 0));
}

static void *page(int protection)
{
    return mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *turn_for_ever(void *side)
{
    for (;;)
        turn(side);
    return NULL;
}

/* CASE(name, profile, setting or null, the rule that must be named or null) { ... } */
static struct example {
    void (*body)(void);
    const char *name, *profile, *setting, *rule;
} examples[100];
static size_t example_count;

#define CASE(name, ...)                                                         \
    static void name(void);                                                     \
    __attribute__((constructor)) static void add_##name(void)                   \
    {                                                                           \
        examples[example_count++] = (struct example){name, #name, __VA_ARGS__}; \
    }                                                                           \
    static void name(void)
#define BREAKS(name, profile, rule, ...) \
    CASE(name, profile, NULL, rule)      \
    {                                    \
        __VA_ARGS__;                     \
    }
#define UNSUITED(name, profile, setting, change) \
    CASE(name, profile, setting, NULL)           \
    {                                            \
        CHECK(!ask());                           \
        change;                                  \
        CHECK(ask() == -FI_ENODATA);             \
    }

#include "test_cases.h"
#include "test_gpu_cases.h"

static void run_child(const struct example *example)
{
    alarm(SECONDS);
    signal(SIGABRT, SIG_DFL); /* the handler of libfabric's psm library would leave a file */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setenv("FI_OPX_UUID", "c0ffee", 1);
    setenv("STRICT_PROFILE", example->profile, 1);
    if (example->setting)
        putenv((char *)example->setting);
    hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT2;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
    example->body();
    _exit(0);
}

static void judge(void **state)
{
    const struct example *example = *state;
    FILE *log = tmpfile();
    assert_non_null(log);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        dup2(fileno(log), STDERR_FILENO);
        run_child(example);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char output[4096] = "", prefix[64];
    assert_true(pread(fileno(log), output, sizeof output - 1, 0) >= 0);
    fclose(log);
    snprintf(prefix, sizeof prefix, "FAILED strict(%s): ", example->profile);
    const char *line = strstr(output, prefix);
    bool aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    if (example->rule ? !aborted || !line || !strstr(line, example->rule) : status)
        fail_msg("status %#x, and this output: %s", status, output);
}

int main(void)
{
    /* Loading its providers takes libfabric longer than any case takes. */
    setenv("FI_PROVIDER", "strict", 1);
    if (fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &info))
        return 1;
    fi_freeinfo(info);

    struct CMUnitTest tests[sizeof examples / sizeof *examples];
    for (size_t i = 0; i < example_count; i++)
        tests[i] = (struct CMUnitTest){examples[i].name, judge, NULL, NULL, &examples[i]};
    return _cmocka_run_group_tests("strict", tests, example_count, NULL, NULL);
}
