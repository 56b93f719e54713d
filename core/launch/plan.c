#include "launch/plan.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "job/settings.h"
#include "launch/mpirun.h"
#include "launch/placement.h"
#include "launch/slurm.h"
#include "launch/sources.h"

enum { MAX_HOSTS_SHOWN = 8 };

static bool keeps_repeats(void)
{
    return pl_setting_or_fallback(&pl_settings[PL_GASNET_SSH_KEEPDUP]);
}

/* "-H a,b,b" for three ranks says where each goes. */
static void count_mentions_as_slots(struct pl_hosts *hosts)
{
    for (pl_rank i = 0; i < hosts->count; i++)
        if (!hosts->list[i].slots)
            hosts->list[i].slots = hosts->list[i].mentions;
}

static void place(const struct pl_handover *job, struct pl_launch_plan *plan, bool is_allocation)
{
    struct pl_hosts *hosts = &plan->hosts;
    pl_rank entries = hosts->count;
    if (!keeps_repeats())
        pl_merge_repeats(hosts, job->size ? job->size : hosts->count);
    if (!job->size)
        return;
    if (job->host_count > hosts->count && !pl_hosts_are_here(hosts, is_allocation)) {
        const char *lack = pl_text("the job needs %u hosts, but %s names %u.", job->host_count,
                                   plan->source, hosts->count);
        if (job->host_count > entries && !job->as_gasnet)
            plan->error = pl_text("%s Name more, or lower -N.", lack);
        else
            pl_add_word(&plan->warnings, pl_text("%s The ranks share what there is.", lack));
    }
    if (job->host_count)
        hosts->count = PL_MIN(hosts->count, job->host_count);
    else if ((job->hosts || job->host_file) && entries == job->size && entries > hosts->count)
        count_mentions_as_slots(hosts);

    pl_rank excess = pl_place_ranks(hosts, job->size, is_allocation || job->host_count);
    if (excess)
        pl_add_word(&plan->warnings,
                    pl_text("%u ranks exceed the %u slots that %s gives, so hosts are "
                            "oversubscribed. Raise the counts, or start fewer ranks.",
                            job->size, job->size - excess, plan->source));
}

static void plan_on_hosts(const struct pl_handover *job, struct pl_launch_plan *plan,
                          bool is_allocation)
{
    if (plan->error)
        return;
    place(job, plan, is_allocation);
    if (job->local)
        return;
    plan->folder = pl_variable(pl_spawner_variable("SSH_REMOTE_PATH"));
    if (plan->error || pl_hosts_are_here(&plan->hosts, is_allocation))
        return;
    bool wants_ssh = pl_variable(pl_spawner_variable("SSH_CMD"));
    if (wants_ssh || !pl_slurm_has_hosts(&plan->hosts) || !pl_choose_srun(job, plan))
        pl_choose_mpirun(plan);
}

/* Returns false if no variable names hosts. */
static bool plan_by_variables(const struct pl_handover *job, struct pl_launch_plan *plan)
{
    for (const struct pl_host_source *source = NULL; (source = pl_next_host_source(source));) {
        /* A container inherits the variable, but not the file. */
        const char *value = pl_variable(source->variable);
        if (source->is_batch_system && source->form == PL_HOST_FILE && !job->needs_hosts &&
            access(value, F_OK) && errno == ENOENT) {
            pl_add_word(&plan->warnings,
                        pl_text("%s names %.300s, which does not exist, so its hosts are not used. "
                                "Give --hostfile, or --local.",
                                source->variable, value));
            continue;
        }
        plan->source = source->variable;
        plan->error = pl_read_host_source(&plan->hosts, source);
        plan_on_hosts(job, plan, source->is_batch_system);
        return true;
    }
    return false;
}

/* As in a container. ssh would lead out of it, so only a job that insists uses the other nodes. */
static bool plan_without_srun(const struct pl_handover *job, struct pl_launch_plan *plan)
{
    const char *variable = pl_slurm_node_list_variable(), *nodes = pl_variable(variable);
    if (nodes && (job->needs_hosts || job->host_count > 1)) {
        plan->source = variable;
        plan->error = pl_parse_hosts(&plan->hosts, nodes, PL_HOST_LIST, variable);
        plan_on_hosts(job, plan, true);
        return true;
    }
    if (pl_slurm_node_count() > 1)
        pl_add_word(&plan->warnings,
                    pl_text("the Slurm allocation has %u nodes, but no srun works here, so all "
                            "ranks run on this host. Give -N to use ssh, or --local.",
                            pl_slurm_node_count()));
    return false;
}

static void plan_without_hosts(const struct pl_handover *job, struct pl_launch_plan *plan)
{
    bool mpirun_has_hosts = pl_variable("OMPI_MCA_orte_default_hostfile") ||
                            pl_variable("PRTE_MCA_prte_default_hostfile") ||
                            pl_variable("HYDRA_HOST_FILE");
    if (job->needs_hosts)
        plan->error = "starting by ssh needs the hosts in GASNET_SSH_SERVERS, as in 'node1 node2', "
                      "or a file of them in GASNET_SSH_NODEFILE.";
    else if (job->host_count > 1 && (mpirun_has_hosts || !job->as_gasnet))
        pl_choose_mpirun(plan);
    else if (job->host_count > 1)
        pl_add_word(&plan->warnings,
                    pl_text("-N asks for %u hosts, but none is named, so all ranks run on this "
                            "one. Name them in GASNET_SSH_SERVERS.",
                            job->host_count));
}

static void plan_by_environment(const struct pl_handover *job, struct pl_launch_plan *plan)
{
    /* GASNet's launchers look for Slurm last, and plenum-run first. */
    bool slurm_is_last = job->as_gasnet || job->needs_hosts, in_slurm = pl_variable("SLURM_JOB_ID");
    if (slurm_is_last && plan_by_variables(job, plan))
        return;
    if (in_slurm && pl_choose_srun(job, plan)) {
        const struct pl_host_source *unused = pl_next_host_source(NULL);
        if (unused && !unused->is_batch_system)
            pl_add_word(&plan->warnings,
                        pl_text("%s has no effect inside a Slurm allocation. Give -spawn S to "
                                "use it.",
                                unused->variable));
        return;
    }
    if (!slurm_is_last && plan_by_variables(job, plan))
        return;
    if (!in_slurm || !plan_without_srun(job, plan))
        plan_without_hosts(job, plan);
}

struct pl_launch_plan pl_make_plan(const struct pl_handover *job)
{
    struct pl_launch_plan plan = {.way = PL_HERE};
    if (job->custom) {
        plan.way = PL_BY_CUSTOM_COMMAND;
    } else if (job->hosts || job->host_file) {
        plan.source = job->hosts ? "--hosts" : "--hostfile";
        plan.error = job->hosts ? pl_parse_hosts(&plan.hosts, job->hosts, PL_HOST_LIST, plan.source)
                                : pl_read_hosts(&plan.hosts, job->host_file, plan.source);
        plan_on_hosts(job, &plan, false);
    } else if (!job->local) {
        plan_by_environment(job, &plan);
    }
    return plan;
}

static const char *describe_hosts(const struct pl_launch_plan *plan)
{
    if (!plan->hosts.count)
        return "its own default hosts";
    struct pl_words shown = {0};
    for (pl_rank i = 0; i < PL_MIN(plan->hosts.count, MAX_HOSTS_SHOWN); i++) {
        const struct pl_host *host = &plan->hosts.list[i];
        pl_add_word(&shown, host->ranks ? pl_text("%s:%u", pl_host_login(host), host->ranks)
                                        : pl_host_login(host));
    }
    if (plan->hosts.count > MAX_HOSTS_SHOWN)
        pl_add_word(&shown, pl_text("and %u more", plan->hosts.count - MAX_HOSTS_SHOWN));
    return pl_text("%s (from %s)", pl_join(&shown, " "), plan->source);
}

const char *pl_describe_plan(const struct pl_launch_plan *plan)
{
    const char *nodes = pl_variable(pl_slurm_node_list_variable());
    switch (plan->way) {
    case PL_HERE:
        return plan->source ? pl_text("this host (from %s)", plan->source) : "this host";
    case PL_BY_SRUN:
        if (plan->hosts.count)
            return pl_text("%s --mpi=%s, on %s", plan->launcher, plan->slurm_mpi,
                           describe_hosts(plan));
        return pl_text("%s --mpi=%s, on %.200s of Slurm's job %.20s", plan->launcher,
                       plan->slurm_mpi, nodes ? nodes : "the nodes", pl_variable("SLURM_JOB_ID"));
    case PL_BY_CUSTOM_COMMAND:
        return pl_text("the command in %s", pl_spawner_variable("CSPAWN_CMD"));
    default:
        return pl_text("%s (%s), on %s", plan->launcher,
                       plan->way == PL_BY_HYDRA ? "Hydra" : "Open MPI", describe_hosts(plan));
    }
}
