#include "job/share.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "job/numa.h"
#include "job/pages.h"
#include "job/resources.h"
#include "job/system.h"
#include "job/watch.h"
#include "util/cancel.h"
#include "util/fatal.h"
#include "util/parse.h"

/* Address space that is taken after it was measured: each neighbour's queues, and the stacks and
 * heaps of the library's threads. */
#define QUEUE_SPACE (UINT64_C(4) << 20)
#define THREAD_SPACE (UINT64_C(256) << 20)

struct limit {
    uint64_t bytes;
    const char *source;
};

/* On the sum of the host's segments. */
static struct limit host_limit = {UINT64_MAX, ""};

bool pl_attaching_pins = true;

/* Weak, since a client may define them as well as assign them. */
__attribute__((weak)) const char *gasnet_max_segsize_str;
__attribute__((weak)) uint64_t gasnet_max_segsize;

static void lower(struct limit *limit, uint64_t bytes, const char *source)
{
    if (bytes < limit->bytes)
        *limit = (struct limit){bytes, source};
}

static void limit_each_rank(uint64_t bytes, const char *source)
{
    uint64_t total;
    if (!__builtin_mul_overflow(bytes, pl_job.host.size, &total))
        lower(&host_limit, total, source);
}

struct wish {
    int64_t bytes;
    bool is_fraction, is_for_host;
};

static const char *parse_wish(const char *text, uint64_t memory, struct wish *wish)
{
    char amount[64], scope = 'P', extra;
    size_t length = strcspn(text, "/");
    snprintf(amount, sizeof amount, "%.*s", (int)length, text);

    double fraction;
    *wish = (struct wish){.is_fraction = pl_parse_decimal(amount, &fraction) && fraction <= 1};
    if (wish->is_fraction)
        wish->bytes = (int64_t)(fraction * (double)memory);
    else if (length < sizeof amount)
        pl_parse_bytes(amount, 1, &wish->bytes);
    if (wish->bytes <= 0 ||
        (text[length] && sscanf(text + length, "/ %c %c", &scope, &extra) != 1) ||
        !strchr("PpHh", scope))
        return "a size like 128MB or 1.5G, or a fraction of memory like 0.5, with /P for each rank "
               "(the default) or /H for each host";
    wish->is_for_host = scope == 'H' || scope == 'h';
    return NULL;
}

const char *pl_segment_limit_fault(const char *text)
{
    return parse_wish(text, UINT64_C(1) << 40, &(struct wish){0});
}

/* The user's setting comes first, then the client's variables, then the default. */
static const char *segment_limit_text(const char **name)
{
    static char number[32];
    const struct pl_setting *setting = &pl_settings[PL_GASNET_MAX_SEGSIZE];
    *name = setting->name;
    if (pl_setting_is_given(setting) || (!gasnet_max_segsize_str && !gasnet_max_segsize))
        return pl_setting_text(setting);
    *name = gasnet_max_segsize_str ? "gasnet_max_segsize_str" : "gasnet_max_segsize";
    snprintf(number, sizeof number, "%" PRIu64 "B", PL_MIN(gasnet_max_segsize, UINT64_C(1) << 62));
    return gasnet_max_segsize_str ? gasnet_max_segsize_str : number;
}

static void apply_setting(const struct limit *memory)
{
    const char *name, *text = segment_limit_text(&name);
    struct wish wish;
    const char *forms = parse_wish(text, memory->bytes, &wish);
    if (forms)
        pl_fatal_once("%s='%.200s' is not understood. Give %s.", name, text, forms);

    static char source[256];
    int used = snprintf(source, sizeof source, "%s=%.80s", name, text);
    if (wish.is_fraction)
        snprintf(source + used, sizeof source - (size_t)used, " of %s, %s", memory->source,
                 pl_format_bytes(memory->bytes).text);
    if (wish.is_for_host)
        lower(&host_limit, (uint64_t)wish.bytes, source);
    else
        limit_each_rank((uint64_t)wish.bytes, source);
}

void pl_share_start(const struct pl_resources *host)
{
    struct limit memory = {host->physical_memory, "the host's memory"};
    lower(&memory, host->cgroup_memory, "the cgroup's memory limit");
    host_limit = memory;
    apply_setting(&memory);

    /* A neighbourhood's segments are one file, and every member maps all of it. The first
     * neighbourhood is a full one. */
    pl_rank sharers = 0;
    for (pl_rank i = 0; i < pl_job.host.size; i++)
        sharers +=
            pl_job.nbrhd.of[pl_job.host.members[i]] == pl_job.nbrhd.of[pl_job.host.members[0]];
    sharers = PL_MAX(sharers, pl_job.nbrhd.size);
    uint64_t reserve = PL_MIN(THREAD_SPACE, host->address_space / 2) + QUEUE_SPACE * sharers;
    limit_each_rank((host->address_space - PL_MIN(reserve, host->address_space)) / sharers,
                    "what is left of the address space limit, ulimit -v");
    limit_each_rank(host->file_size / sharers, "the file size limit, ulimit -f");
}

void pl_share_limit_segment(size_t size, const char *source)
{
    /* Otherwise no segment is ever registered. */
    if (pl_attaching_pins && pl_job.nbrhd.count > 1 &&
        !pl_setting_value(&pl_settings[PL_PLENUM_REFERENCE]))
        limit_each_rank(size, source);
}

static size_t whole_pages(uint64_t bytes, const char **source)
{
    if (source)
        *source = host_limit.source;
    return (size_t)PL_MIN(bytes, SIZE_MAX) & ~(pl_page_size() - 1);
}

size_t pl_share_max_segment(const char **source)
{
    return whole_pages(host_limit.bytes / pl_job.host.size, source);
}

size_t pl_share_max_host_total(const char **source)
{
    return whole_pages(host_limit.bytes, source);
}

static _Noreturn void refuse(size_t size, const char *purpose, int resource, const char *option,
                             const char *reason)
{
    struct rlimit limit;
    char bound[96] = "";
    if (!getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY)
        snprintf(bound, sizeof bound, ". ulimit %s allows %llu%s; raise it", option,
                 (unsigned long long)limit.rlim_cur, resource == RLIMIT_NOFILE ? "" : " bytes");
    pl_fatal_once("cannot allocate %zu bytes for %s on %s: %s%s.", size, purpose, pl_host_name(),
                  reason, bound);
}

static int create(size_t size, const char *purpose)
{
    /* Going past this limit would not fail, but kill. */
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
        refuse(size, purpose, RLIMIT_FSIZE, "-f", "shared memory counts as a file");
    int fd = memfd_create("plenum", MFD_CLOEXEC);
    if (fd < 0)
        refuse(size, purpose, RLIMIT_NOFILE, "-n", strerror(errno));
    if (ftruncate(fd, (off_t)size))
        refuse(size, purpose, RLIMIT_FSIZE, "-f", strerror(errno));

    for (pl_rank i = 1; i < pl_job.nbrhd.size; i++)
        if (!pl_watch_tell(
                &(struct pl_note){.kind = PL_NOTE_SHARE, .rank = pl_job.nbrhd.members[i]}, fd) &&
            errno != EPIPE && errno != ECONNRESET) /* the watcher deals with those */
            refuse(size, purpose, RLIMIT_NOFILE, "-n",
                   errno == ETOOMANYREFS ? "too many descriptors are under way" : strerror(errno));
    return fd;
}

void *pl_share(size_t size, const char *purpose)
{
    PL_NO_CANCELLATION;
    size = PL_MAX(size, 1);
    int fd = pl_job.nbrhd.index == 0 ? create(size, purpose) : pl_watch_take_shared();
    if (fd < 0)
        refuse(size, purpose, RLIMIT_NOFILE, "-n", "no descriptor is free");
    void *memory = pl_map_pages(size, fd);
    if (!memory)
        refuse(size, purpose, RLIMIT_AS, "-v", strerror(errno));
    close(fd);

    /* A core file would touch every page of every neighbour's segment. */
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

void *pl_share_parts(size_t size_of_each, const char *purpose)
{
    char *memory = pl_share(size_of_each * pl_job.nbrhd.size, purpose);
    pl_keep_in_own_node(memory + size_of_each * pl_job.nbrhd.index, size_of_each);
    return memory;
}
