/* Endpoints' names, and address vectors. */
#include "strict.h"

#include <stdio.h>

/* Only the profile's length of it is used. The filler shows whether all of that was passed on. */
struct name {
    uint32_t port, uuid_hash;
    unsigned char filler[56];
};

static struct name name_of(uint32_t port)
{
    struct name name = {.port = port, .uuid_hash = uuid_hash};
    memset(name.filler, 0xad, sizeof name.filler);
    return name;
}

int get_name(fid_t fid, void *address, size_t *size)
{
    const struct endpoint *endpoint = (struct endpoint *)fid;
    INSIDE(endpoint->domain);
    REQUIRE(endpoint->enabled, "an endpoint has no name before fi_enable");
    size_t room = *size;
    *size = profile.address_size;
    if (room < *size)
        return -FI_ETOOSMALL;
    struct name name = name_of(endpoint->port);
    memcpy(address, &name, *size);
    return 0;
}

bool knows(const struct av *av, uint32_t port)
{
    for (size_t i = 0; i < av->count; i++)
        if (av->peers[i].port == port)
            return true;
    return false;
}

static int insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indices,
                  uint64_t flags, void *context)
{
    struct av *av = (struct av *)fid;
    INSIDE(av->domain);
    (void)context;
    REQUIRE(!(flags & ~FI_MORE), "flags of fi_av_insert are not modelled");
    for (size_t i = 0; i < count; i++) {
        struct name name = name_of(0), expected = name;
        memcpy(&name, (const char *)addresses + i * profile.address_size, profile.address_size);
        REQUIRE(name.port && !memcmp(name.filler, expected.filler, sizeof name.filler),
                "an inserted address is not one from fi_getname");
        REQUIRE(name.uuid_hash == uuid_hash, "FI_OPX_UUID differs between peers");
        av->peers = realloc(av->peers, (av->count + 1) * sizeof *av->peers);
        REQUIRE(av->peers, "out of memory");
        if (indices)
            indices[i] = av->count;
        av->peers[av->count++] = (struct peer){.port = name.port};
    }
    return (int)count;
}

static const char *to_text(struct fid_av *fid, const void *address, char *text, size_t *size)
{
    (void)fid;
    uint32_t port;
    memcpy(&port, address, sizeof port);
    *size = (size_t)snprintf(text, *size, "strict://%x", port) + 1;
    return text;
}

static int close_av(struct fid *fid)
{
    struct av *av = (struct av *)fid;
    INSIDE(av->domain);
    REQUIRE(!av->endpoint, "an address vector was closed before its endpoint");
    av->domain->children--;
    free(av->peers);
    free(av);
    return 0;
}

int open_av(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result, void *context)
{
    static struct fi_ops base = {.close = close_av};
    static struct fi_ops_av methods = {.insert = insert, .straddr = to_text};
    struct domain *domain = (struct domain *)fid;
    INSIDE(domain);
    REQUIRE(attr->type == FI_AV_TABLE && !attr->flags, "this address vector is not modelled");
    struct av *av = allocate(sizeof *av);
    *av = (struct av){{{FI_CLASS_AV, context, METHODS(base)}, METHODS(methods)}, .domain = domain};
    domain->children++;
    *result = &av->fid;
    return 0;
}
