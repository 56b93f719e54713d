#include "server.h"

#include <ctype.h>
#include <pmix.h>
#include <pmix_server.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/pmix_compat.h"
#include "job/system.h"
#include "launch/variables.h"
#include "util/fatal.h"

#ifndef PMIX_REGEX /* older releases take the maps as strings */
#define PMIX_REGEX PMIX_STRING
#endif

/* For the server alone. The hash store leaves no files, and an invented topology saves hwloc's
 * discovery, which would take most of a short job's time. */
static const struct {
    const char *name, *value;
} server_settings[] = {
    {"PMIX_MCA_gds", "hash"},
    {"HWLOC_SYNTHETIC", "pu:1"},
    {"HWLOC_PLUGINS_PATH", ""},
};

enum { LONGEST_PLAIN_NAME = 40, MAX_PLAIN_DIGITS = 9 };

static char ***rank_environments;

static void check(pmix_status_t status, const char *what)
{
    if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED)
        pl_fatal("cannot %s: %s. PMIx needs the loopback interface to be up; GASNET_PSHM_NODES=N "
                 "starts a job without it.",
                 what, PMIx_Error_string(status));
}

/* With every rank on this host, the server has gathered all there is. */
static pmix_status_t fence(const pmix_proc_t procs[], size_t proc_count, const pmix_info_t info[],
                           size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                           void *context)
{
    (void)procs, (void)proc_count, (void)info, (void)info_count;
    done(PMIX_SUCCESS, data, size, context, NULL, NULL);
    return PMIX_SUCCESS;
}

/* PMIx compresses a host's name into a pattern, and crashes on or misreads all but plain ones. Only
 * an MPI beside Plenum sees the name that stands in. */
static const char *plain_host_name(void)
{
    const char *name = pl_host_name();
    size_t length = strcspn(name, ".");
    bool is_plain = isalpha((unsigned char)*name) && length <= LONGEST_PLAIN_NAME &&
                    strspn(name, PL_NAME_LETTERS "-") == length;
    for (size_t i = 0; i < length; i++)
        is_plain &= strspn(name + i, PL_DIGITS) <= MAX_PLAIN_DIGITS;
    return is_plain ? pl_text("%.*s", (int)length, name) : "localhost";
}

static void init_server(const char *host)
{
    static pmix_server_module_t module = {.fence_nb = fence};
    static char **users_environment; /* a copy, since setenv may free the array that it changes */
    size_t count = 0;
    while (environ[count])
        count++;
    users_environment = pl_calloc(count + 1, sizeof *environ);
    memcpy(users_environment, environ, count * sizeof *environ);
    for (size_t i = 0; i < PL_COUNT(server_settings); i++)
        setenv(server_settings[i].name, server_settings[i].value, 1);
    setenv("HOME", PL_NO_HOME, 0);

    static pmix_info_t name;
    pl_pmix_load(&name, PMIX_HOSTNAME, host, PMIX_STRING);
    sigset_t mask = pl_block_signals();
    check(PMIx_server_init(&module, &name, 1), "start the PMIx server");
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    environ = users_environment;
}

static void register_job(const pmix_nspace_t name, const char *host, pl_rank size)
{
    char *ranks = pl_calloc(size, sizeof "1048576,"), *next = ranks, *node_map, *rank_map;
    for (pl_rank rank = 0; rank < size; rank++)
        next += sprintf(next, rank ? ",%u" : "%u", rank);
    check(PMIx_generate_regex(host, &node_map), "describe the host");
    check(PMIx_generate_ppn(ranks, &rank_map), "describe the ranks");

    static pmix_info_t info[5];
    pl_pmix_load(&info[0], PMIX_JOB_SIZE, &size, PMIX_UINT32);
    pl_pmix_load(&info[1], PMIX_UNIV_SIZE, &size, PMIX_UINT32);
    pl_pmix_load(&info[2], PMIX_MAX_PROCS, &size, PMIX_UINT32);
    pl_pmix_load(&info[3], PMIX_NODE_MAP, node_map, PMIX_REGEX);
    pl_pmix_load(&info[4], PMIX_PROC_MAP, rank_map, PMIX_REGEX);
    check(PMIx_server_register_nspace(name, (int)size, info, PL_COUNT(info), NULL, NULL),
          "register the job");
    free(node_map);
    free(rank_map);
    free(ranks);
}

void start_server(const char *job_name, pl_rank size)
{
    pmix_proc_t process = {.rank = 0};
    snprintf(process.nspace, sizeof process.nspace, "%s", job_name);
    const char *host = plain_host_name();
    init_server(host);
    register_job(process.nspace, host, size);

    rank_environments = pl_calloc(size, sizeof *rank_environments);
    for (; process.rank < size; process.rank++) {
        check(PMIx_server_register_client(&process, geteuid(), getegid(), NULL, NULL, NULL),
              "register a rank");
        check(PMIx_server_setup_fork(&process, &rank_environments[process.rank]), "set up a rank");
    }
}

void set_rank_environment(pl_rank rank)
{
    for (char **variable = rank_environments[rank]; *variable; variable++)
        putenv(*variable);
    /* Without this, a program that also uses Open MPI 4 would take itself for a lone process. */
    setenv("OMPI_MCA_schizo", "^orte", 0);
}
