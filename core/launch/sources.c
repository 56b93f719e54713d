#include "launch/sources.h"

#include <string.h>
#include <unistd.h>

#include "job/system.h"
#include "launch/words.h"

static const struct pl_host_source sources[] = {
    {"GASNET_SSH_NODEFILE", PL_HOST_FILE, false},
    {"GASNET_SSH_SERVERS", PL_HOST_LIST, false},
    {"GASNET_NODEFILE", PL_HOST_FILE, false},
    {"AMUDP_SSH_SERVERS", PL_HOST_LIST, false},
    {"SSH_SERVERS", PL_HOST_LIST, false},
    {"PBS_NODEFILE", PL_HOST_FILE, true},
    {"LSB_HOSTS", PL_HOST_LIST, true},
    /* LSF leaves LSB_HOSTS out for a large job. */
    {"LSB_MCPU_HOSTS", PL_HOST_LIST, true},
    {"LSB_DJOB_HOSTFILE", PL_HOST_FILE, true},
    {"PE_HOSTFILE", PL_HOST_FILE, true},
    {0},
};

const struct pl_host_source *pl_next_host_source(const struct pl_host_source *previous)
{
    for (const struct pl_host_source *next = previous ? previous + 1 : sources; next->variable;
         next++)
        if (pl_variable(next->variable))
            return next;
    return NULL;
}

const char *pl_read_host_source(struct pl_hosts *hosts, const struct pl_host_source *source)
{
    const char *value = pl_variable(source->variable);
    return source->form == PL_HOST_FILE
               ? pl_read_hosts(hosts, value, source->variable)
               : pl_parse_hosts(hosts, value, PL_HOST_LIST, source->variable);
}

static bool is_same_but_for_domain(const char *one, const char *other)
{
    size_t length = strcspn(one, ".");
    return length == strcspn(other, ".") && !strncasecmp(one, other, length) &&
           (!one[length] || !other[length]);
}

/* By the environment, since getpwuid does not work in a static program. */
static bool is_this_user(const char *user)
{
    const char *own = pl_variable("USER") ? pl_variable("USER") : pl_variable("LOGNAME");
    return !strcmp(user, own ? own : geteuid() ? "" : "root");
}

bool pl_host_is_here(const struct pl_host *host, bool any_domain)
{
    const char *const own_names[] = {"localhost", "127.0.0.1", "::1", pl_host_name()};
    bool is_own = any_domain && is_same_but_for_domain(host->name, pl_host_name());
    for (size_t i = 0; i < PL_COUNT(own_names); i++)
        is_own |= !strcasecmp(host->name, own_names[i]);
    return is_own && (!host->user || is_this_user(host->user));
}

bool pl_hosts_are_here(const struct pl_hosts *hosts, bool any_domain)
{
    for (pl_rank i = 0; i < hosts->count; i++)
        if (!pl_host_is_here(&hosts->list[i], any_domain))
            return false;
    return true;
}
