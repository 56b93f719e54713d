#include "launch/mpirun.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "job/settings.h"
#include "job/system.h"
#include "launch/placement.h"
#include "launch/programs.h"
#include "launch/slurm.h"
#include "launch/sources.h"
#include "launch/ssh.h"
#include "launch/variables.h"
#include "util/clock.h"

/* PL_HERE stands for a launcher of no known kind. A name says little: plain mpirun may be any. */
static enum pl_way identify(const char *program)
{
    char target[PATH_MAX];
    const char *name = basename(program), *own = realpath(program, target) ? basename(target) : "";
    if (!strcmp(own, "orterun"))
        return PL_BY_ORTE;
    if (!strcmp(name, "prterun"))
        return PL_BY_PRRTE;
    if (strstr(own, "hydra") || strstr(name, "hydra") || strstr(name, "mpich"))
        return PL_BY_HYDRA;

    const char *answer = pl_ask_program(program, "--version"), *ompi = strstr(answer, "Open MPI) ");
    if (strstr(answer, "HYDRA") || strstr(answer, "Intel(R) MPI"))
        return PL_BY_HYDRA;
    if (strstr(answer, "PRRTE") || (ompi && strtol(strchr(ompi, ')') + 1, NULL, 10) >= 5))
        return PL_BY_PRRTE;
    return ompi || strstr(answer, "OpenRTE") || pl_starts_with(name, "mpirun") ? PL_BY_ORTE
                                                                               : PL_HERE;
}

/* Told to keep domains, Open MPI 4 fails to find its own host if that has one. */
static bool drops_domains(const struct pl_launch_plan *plan)
{
    return plan->way == PL_BY_ORTE && strchr(pl_host_name(), '.');
}

void pl_choose_mpirun(struct pl_launch_plan *plan)
{
    struct pl_words found = pl_find_programs((const char *[]){
        "mpirun.openmpi", "mpirun", "prterun", "mpiexec.hydra", "mpirun.mpich", "mpiexec", NULL});
    for (size_t i = 0; i < found.count; i++) {
        plan->launcher = found.list[i];
        if ((plan->way = identify(plan->launcher)) != PL_HERE) {
            pl_alias_hosts(&plan->hosts, drops_domains(plan));
            return;
        }
    }
    plan->error = pl_text(
        "a job on several hosts%s needs mpirun or prterun, or MPICH's mpiexec, and none is in "
        "PATH. Install openmpi-bin (Debian, Ubuntu), openmpi (Fedora, RHEL) or mpich on every "
        "host, or stay on this one with plenum-run --local.",
        plan->source ? pl_text(" (from %s)", plan->source) : "");
}

/* "a:2,b:1" */
static const char *list_hosts(const struct pl_hosts *hosts)
{
    struct pl_words entries = {0};
    for (pl_rank i = 0; i < hosts->count; i++)
        pl_add_word(&entries, pl_text("%s:%u", hosts->list[i].alias, hosts->list[i].ranks));
    return pl_join(&entries, ",");
}

/* Only Open MPI's sequential mapper comes back to a host, or puts another before its own. */
static bool needs_sequence(const struct pl_hosts *hosts)
{
    if (!hosts->count || strlen(pl_host_of_each_rank(hosts)) >= PL_LONGEST_ARGUMENT)
        return false;
    for (pl_rank i = 1; i < hosts->count; i++)
        if (pl_host_is_here(&hosts->list[i], false))
            return true;
    size_t size = hosts->count * sizeof *hosts->list;
    struct pl_hosts merged = {memcpy(pl_lasting(size), hosts->list, size), hosts->count};
    pl_merge_repeats(&merged, merged.count);
    return merged.count < hosts->count;
}

static const char *ranks_per_host(const struct pl_handover *job)
{
    return pl_text("%u", (job->size + job->host_count - 1) / job->host_count);
}

/* The ranks keep the time limit themselves, unless they never get that far. Null for none. */
static const char *launcher_time_limit(void)
{
    uint64_t limit = (uint64_t)pl_setting_value(&pl_settings[PL_PLENUM_TIME_LIMIT]);
    return limit ? pl_text("%" PRIu64, PL_MIN(limit / PL_SECOND + 30, INT32_MAX)) : NULL;
}

/* Slurm's variables would make a launcher call an srun that is not there. */
static bool slurm_is_out_of_reach(void)
{
    return (pl_variable("SLURM_JOB_ID") || pl_variable("SLURM_JOBID")) && !pl_find_srun();
}

/* Open MPI splits its agent at spaces and colons, and passes it on through a shell. */
static bool suits_open_mpi(const struct pl_words *ssh)
{
    for (size_t i = 0; i < ssh->count; i++)
        if (strcmp(pl_quote(ssh->list[i]), ssh->list[i]) != 0 || strchr(ssh->list[i], ':'))
            return false;
    return true;
}

static void set_open_mpi_agent(const struct pl_launch_plan *plan)
{
    const char *fallback = pl_variable("OMPI_MCA_plm_rsh_agent");
    if (plan->way == PL_BY_PRRTE && pl_variable("PRTE_MCA_plm_ssh_agent"))
        fallback = pl_variable("PRTE_MCA_plm_ssh_agent");
    struct pl_words ssh = pl_ssh_command(fallback);
    const char *agent = pl_join(&ssh, " ");
    if (!suits_open_mpi(&ssh) || pl_hosts_need_script(&plan->hosts)) {
        agent = pl_text("/bin/sh %s", pl_write_ssh_script(&plan->hosts, fallback));
        setenv("OMPI_MCA_plm_rsh_no_tree_spawn", "1", 1);
        setenv("PRTE_MCA_plm_ssh_no_tree_spawn", "1", 1);
    }
    if (*agent) {
        setenv("OMPI_MCA_plm_rsh_agent", agent, 1);
        setenv("PRTE_MCA_plm_ssh_agent", agent, 1);
    }
}

static void protect_host_names(const struct pl_launch_plan *plan)
{
    /* Otherwise ssh gets a name without its domain, and a.one and a.two are one host. */
    for (pl_rank i = 0; i < plan->hosts.count; i++)
        if (strchr(plan->hosts.list[i].name, '.') && !drops_domains(plan)) {
            setenv("OMPI_MCA_orte_keep_fqdn_hostnames", "1", 0);
            setenv("PRTE_MCA_prte_keep_fqdn_hostnames", "1", 0);
        }
    /* The usual compression of names refuses an underscore, and crashes on a long name. The names
     * that the hosts give themselves count too, and those are not known here. */
    if (plan->way == PL_BY_ORTE)
        setenv("OMPI_MCA_regx", "naive", 0);
    if (plan->way == PL_BY_ORTE && strlen(pl_host_name()) > PL_LONGEST_SAFE_NAME) {
        setenv("PMIX_MCA_preg", "^native", 0);
        setenv("OMPI_MCA_orte_launch_agent", "env PMIX_MCA_preg=^native orted", 0);
    }
}

void pl_add_open_mpi(struct pl_words *line, const struct pl_handover *job,
                     const struct pl_launch_plan *plan)
{
    set_open_mpi_agent(plan);
    protect_host_names(plan);
    if (slurm_is_out_of_reach()) {
        setenv(plan->way == PL_BY_ORTE ? "OMPI_MCA_plm" : "PRTE_MCA_plm", "^slurm", 0);
        setenv(plan->way == PL_BY_ORTE ? "OMPI_MCA_ras" : "PRTE_MCA_ras", "^slurm", 0);
    }

    pl_add_word(line, plan->launcher);
    pl_add_option(line, "-n", pl_text("%u", job->size));
    pl_add_option(line, "--bind-to",
                  !job->binding || !pl_launcher_must_bind(plan) ? "none"
                  : job->binding == PL_BIND_TO_CORE             ? "core:overload-allowed"
                                                                : "numa:overload-allowed");
    bool in_sequence = needs_sequence(&plan->hosts);
    if (plan->hosts.count)
        pl_add_option(line, "--host",
                      in_sequence ? pl_host_of_each_rank(&plan->hosts) : list_hosts(&plan->hosts));
    pl_add_option(line, "--map-by",
                  in_sequence         ? "seq:OVERSUBSCRIBE"
                  : plan->hosts.count ? "slot:OVERSUBSCRIBE"
                                      : pl_text("ppr:%s:node:OVERSUBSCRIBE", ranks_per_host(job)));
    if (job->label_output && plan->way == PL_BY_PRRTE)
        pl_add_option(line, "--output", "tag");
    else if (job->label_output)
        pl_add_word(line, "--tag-output");
    if (launcher_time_limit())
        pl_add_option(line, "--timeout", launcher_time_limit());

    /* Values stay off the command line, where other users could read them. */
    struct pl_words names = pl_forwarded_variables(job->variables);
    for (size_t i = 0; i < names.count; i++)
        pl_add_option(line, "-x", names.list[i]);
    setenv("HOME", PL_NO_HOME, 0);
}

void pl_add_hydra(struct pl_words *line, const struct pl_handover *job,
                  const struct pl_launch_plan *plan)
{
    pl_add_word(line, plan->launcher);
    const char *fallback = pl_variable("HYDRA_LAUNCHER_EXEC");
    if (pl_ssh_command(fallback).count || pl_hosts_need_script(&plan->hosts)) {
        pl_add_option(line, "-launcher", "rsh"); /* which adds no option of its own */
        pl_add_option(line, "-launcher-exec", pl_write_ssh_script(&plan->hosts, fallback));
    } else if (slurm_is_out_of_reach()) {
        pl_add_option(line, "-launcher", "ssh");
    }
    if (slurm_is_out_of_reach())
        pl_add_option(line, "-rmk", "user");

    /* The other hosts call back, and otherwise by this one's name. */
    const char *address = pl_variable("GASNET_MASTERIP");
    if (address && inet_pton(AF_INET, address, &(struct in_addr){0}) == 1)
        pl_add_option(line, "-localhost", address);
    if (plan->hosts.count)
        pl_add_option(line, "-hosts", list_hosts(&plan->hosts));
    else
        pl_add_option(line, "-ppn", ranks_per_host(job));
    if (job->binding) /* HYDRA_BINDING would leave each rank no choice */
        pl_add_option(line, "-bind-to", "none");
    if (job->label_output)
        pl_add_word(line, "-prepend-rank");
    struct pl_words names = pl_forwarded_variables(job->variables);
    pl_add_option(line, "-genvlist", pl_join(&names, ","));
    for (size_t i = 0; i < names.count; i++)
        if (!strcmp(names.list[i], "DISPLAY")) /* which Hydra drops from that list */
            pl_add_option(line, "-genv", pl_text("DISPLAY=%s", getenv("DISPLAY")));
    if (launcher_time_limit())
        setenv("MPIEXEC_TIMEOUT", launcher_time_limit(), 0);
    pl_add_option(line, "-n", pl_text("%u", job->size));
}
