#include "facts.h"

#include "am/crosscopy.h"
#include "bootstrap/bootstrap.h"
#include "config.h"
#include "job/job.h"
#include "job/pages.h"
#include "job/resources.h"
#include "job/share.h"
#include "launch/handover.h"
#include "net/choice.h"

#include <gasnet_config.h>

#include <pmix.h>

#include <sys/resource.h>
#include <unistd.h>

static void gather_build(struct facts *facts)
{
#ifdef __clang__
    facts->compiler = __VERSION__;
#else
    facts->compiler = "gcc " __VERSION__;
#endif
#ifdef GASNET_DEBUG
    facts->assertions = true;
#endif
#ifdef HAVE_HWLOC
    facts->binding = true;
#endif
#if defined(GASNET_SEGMENT_EVERYTHING)
    facts->segment_mode = "everything";
#elif defined(GASNET_SEGMENT_LARGE)
    facts->segment_mode = "large";
#else
    facts->segment_mode = "fast";
#endif
    facts->pmix = PMIx_Get_version();
}

static uint64_t soft_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? UNLIMITED
                                                                          : limit.rlim_cur;
}

static void gather_host(struct facts *facts, const struct pl_resources *resources)
{
    uname(&facts->host);
    facts->processors = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    facts->allowed_processors = (uint64_t)CPU_COUNT(&resources->cores);
    facts->memory = resources->physical_memory;
    facts->page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    facts->address_space = soft_limit(RLIMIT_AS);
    facts->file_size = soft_limit(RLIMIT_FSIZE);
    facts->locked_memory = soft_limit(RLIMIT_MEMLOCK);
    facts->open_files = soft_limit(RLIMIT_NOFILE);
    facts->cgroup_processors = resources->core_quota;
    /* Version 1 writes "no limit" as a number just under 2^63. */
    facts->cgroup_memory = resources->cgroup_memory >> 62 ? UNLIMITED : resources->cgroup_memory;
}

/* The library works it out, for a job of one rank. */
static void gather_segment(struct facts *facts, const struct pl_resources *resources)
{
    static const pl_rank first = 0;
    pl_job.host = pl_job.nbrhd =
        (struct pl_group){.members = &first, .size = 1, .count = 1, .of = &first};
    pl_share_start(resources);
    facts->max_segment = pl_share_max_segment(&facts->max_segment_source);
    facts->huge_page =
        pl_shared_huge_page_size(facts->huge_page_reason, sizeof facts->huge_page_reason);
    facts->unshared_memory = pl_cross_describe();
}

static void gather_gpus(struct facts *facts)
{
    size_t count =
        pli_list_devices(facts->gpus, MAX_GPUS, facts->no_gpu_reason, sizeof facts->no_gpu_reason);
    facts->gpu_count = PL_MIN(count, MAX_GPUS);
}

void gather_facts(struct facts *facts)
{
    struct pl_resources resources;
    pl_resources_measure(&resources, "");
    *facts = (struct facts){0};
    gather_build(facts);
    gather_host(facts, &resources);
    gather_segment(facts, &resources);
    pl_describe_handover(facts->launcher, sizeof facts->launcher);
    pl_describe_bootstrap(facts->bootstrap, sizeof facts->bootstrap);
    pl_describe_network(facts->network, sizeof facts->network);
    gather_gpus(facts); /* after the fork of gather_segment, as the driver starts threads */
}
