/* The entry point, fabrics and domains. */
#include "strict.h"

#include <rdma/providers/fi_prov.h>
#include <stdio.h>

uint32_t uuid_hash;
static char uuid_at_start[64];

static void check_uuid(void)
{
    const char *uuid = getenv("FI_OPX_UUID");
    REQUIRE(uuid && *uuid_at_start && !strncmp(uuid, uuid_at_start, sizeof uuid_at_start - 1),
            "FI_OPX_UUID must be set before the provider starts");
    REQUIRE(strlen(uuid) <= 32 && !uuid[strspn(uuid, "0123456789abcdefABCDEF")],
            "FI_OPX_UUID must be 1 to 32 hexadecimal digits");
}

static int close_domain(struct fid *fid)
{
    struct domain *domain = (struct domain *)fid;
    REQUIRE(!domain->children, "a domain was closed before its objects");
    pthread_mutex_destroy(&domain->lock);
    free(domain);
    return 0;
}

static int query_atomic(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
                        struct fi_atomic_attr *attr, uint64_t flags)
{
    (void)fid;
    if (!offers_atomic(datatype, op, flags))
        return -FI_EOPNOTSUPP;
    *attr = (struct fi_atomic_attr){.count = 1, .size = size_of(datatype)};
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                       void *context)
{
    static struct fi_ops base = {.close = close_domain};
    static struct fi_ops_mr memory = {.reg = register_region, .regattr = register_gpu_region};
    static struct fi_ops_domain methods = {.av_open = open_av,
                                           .cq_open = open_cq,
                                           .endpoint = open_endpoint,
                                           .query_atomic = query_atomic};
    if (profile.needs_uuid)
        check_uuid();
    if (setting("STRICT_TRACE", 0))
        fprintf(stderr, "strict: opened domain %s\n", info->domain_attr->name);

    struct domain *domain = allocate(sizeof *domain);
    domain->fid = (struct fid_domain){
        {FI_CLASS_DOMAIN, context, METHODS(base)}, METHODS(methods), METHODS(memory)};
    pthread_mutex_init(&domain->lock, NULL);
    domain->serialized = info->domain_attr->threading != FI_THREAD_SAFE;
    domain->may_overrun = profile.may_overrun || info->domain_attr->resource_mgmt != FI_RM_ENABLED;
    domain->has_hmem = info->caps & FI_HMEM;
    domain->api_version = fabric->api_version;
    domain->mr_mode = info->domain_attr->mr_mode;
    domain->key_size = info->domain_attr->mr_key_size;
    domain->random = setting("AMXTEST_SEED", 1);
    domain->silent_after = setting("STRICT_SILENT_AFTER", UINT64_MAX);
    *result = &domain->fid;
    return 0;
}

static int close_fabric(struct fid *fid)
{
    free(fid);
    return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
    static struct fi_ops base = {.close = close_fabric};
    static struct fi_ops_fabric methods = {.domain = open_domain, .trywait = try_wait};
    *result = allocate(sizeof **result);
    **result = (struct fid_fabric){
        {FI_CLASS_FABRIC, context, METHODS(base)}, METHODS(methods), attr->api_version};
    return 0;
}

static void start(void)
{
    choose_profile();
    const char *uuid = getenv("FI_OPX_UUID");
    if (profile.needs_uuid && uuid)
        snprintf(uuid_at_start, sizeof uuid_at_start, "%s", uuid);
    for (const char *digit = uuid_at_start; *digit; digit++)
        uuid_hash = uuid_hash * 31 + (unsigned char)*digit;
}

/* It starts with the first query, so that a test can load libfabric once and fork for each case. */
static int start_and_get_info(uint32_t version, const char *node, const char *service,
                              uint64_t flags, const struct fi_info *hints, struct fi_info **list)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)version, (void)flags;
    pthread_once(&once, start);
    return profile.name && !node && !service ? get_info(hints, list) : -FI_ENODATA;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
    static struct fi_provider provider = {
        .version = FI_VERSION(1, 0),
        .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
        .name = "strict",
        .getinfo = start_and_get_info,
        .fabric = open_fabric,
    };
    return &provider;
}
