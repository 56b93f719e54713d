#include "launch/slurm.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/job.h"
#include "launch/placement.h"
#include "launch/programs.h"
#include "launch/variables.h"
#include "util/parse.h"

static pl_rank count_in(const char *variable)
{
    const char *text = pl_variable(variable);
    int64_t count;
    return text && pl_parse_number(text, &count) && count > 0 ? PL_MIN(count, PL_MAX_RANKS) : 0;
}

const char *pl_slurm_node_list_variable(void)
{
    return pl_variable("SLURM_JOB_NODELIST") ? "SLURM_JOB_NODELIST" : "SLURM_NODELIST";
}

/* None if unknown. */
static struct pl_hosts allocated_nodes(void)
{
    const char *variable = pl_slurm_node_list_variable(), *list = pl_variable(variable);
    struct pl_hosts nodes = {0};
    return list && !pl_parse_hosts(&nodes, list, PL_HOST_LIST, variable) ? nodes
                                                                         : (struct pl_hosts){0};
}

pl_rank pl_slurm_node_count(void)
{
    pl_rank listed = allocated_nodes().count;
    return listed ? listed : PL_MAX(count_in("SLURM_JOB_NUM_NODES"), count_in("SLURM_NNODES"));
}

bool pl_slurm_has_hosts(const struct pl_hosts *hosts)
{
    struct pl_hosts nodes = allocated_nodes();
    for (const struct pl_host *host = hosts->list; host < hosts->list + hosts->count; host++) {
        pl_rank i = 0;
        while (i < nodes.count && strcmp(nodes.list[i].name, host->name) != 0)
            i++;
        if (i == nodes.count || host->user)
            return false;
    }
    return pl_variable("SLURM_JOB_ID") && strlen(pl_host_of_each_rank(hosts)) < PL_LONGEST_ARGUMENT;
}

/* Adds up a list like "4,2(x3)". 0 if unknown. */
static uint64_t allocated_cpus(void)
{
    uint64_t total = 0;
    for (char *next = getenv("SLURM_JOB_CPUS_PER_NODE"); next; next = strchr(next, ',')) {
        uint64_t cpus = strtoul(next + (*next == ','), &next, 10);
        total += cpus * (pl_starts_with(next, "(x") ? strtoul(next + 2, NULL, 10) : 1);
    }
    return total;
}

static bool is_in_step(void)
{
    return pl_variable("SLURM_STEP_ID") || pl_variable("SLURM_STEPID");
}

const char *pl_find_srun(void)
{
    struct pl_words found = pl_find_programs((const char *[]){"srun", NULL});
    return found.count ? found.list[0] : NULL;
}

/* Each plug-in has a line, which older releases begin with "srun: ". */
static bool lists_plugin(const char *answer, const char *name)
{
    for (const char *line = answer; *line; line = strchrnul(line, '\n')) {
        line += strspn(line, " \t\n");
        if (pl_starts_with(line, name) || pl_starts_with(line, pl_text("srun: %s", name)))
            return true;
    }
    return false;
}

static const char *choose_plugin(const char *answer)
{
    const char *wish = pl_variable("SLURM_MPI_TYPE");
    if (wish && (pl_starts_with(wish, "pmi") || !strcmp(wish, "cray_shasta")))
        return wish;
    bool has_pmix = lists_plugin(answer, "pmix") && !strstr(answer, "can not load PMIx");
    return !has_pmix && lists_plugin(answer, "pmi2") ? "pmi2" : "pmix";
}

bool pl_choose_srun(const struct pl_handover *job, struct pl_launch_plan *plan)
{
    /* An srun that finds no configuration, as in a container, fails even at this. */
    const char *srun = pl_find_srun(), *answer = srun ? pl_ask_program(srun, "--mpi=list") : NULL;
    if (!srun || strstr(answer, "fatal: ") || strstr(answer, "error while loading"))
        return false;
    plan->way = PL_BY_SRUN;
    plan->launcher = srun;
    plan->slurm_mpi = choose_plugin(answer);
    if (plan->hosts.count)
        return true;
    plan->source = "SLURM_JOB_ID";
    plan->folder = pl_variable(pl_spawner_variable("SSH_REMOTE_PATH"));

    pl_rank nodes = pl_slurm_node_count();
    uint64_t cpus = allocated_cpus();
    if (nodes && job->host_count > nodes) {
        const char *lack =
            pl_text("the job needs %u hosts, but the allocation has %u.", job->host_count, nodes);
        if (job->as_gasnet)
            pl_add_word(&plan->warnings, pl_text("%s The ranks share what there is.", lack));
        else
            plan->error = pl_text("%s Ask Slurm for more, or lower -N.", lack);
    }
    if (cpus && job->size > cpus)
        pl_add_word(&plan->warnings,
                    pl_text("%u ranks exceed the %" PRIu64 " CPUs of the allocation, so hosts are "
                            "oversubscribed. Ask Slurm for more, or start fewer ranks.",
                            job->size, cpus));
    return true;
}

void pl_leave_slurm_step(void)
{
    if (!is_in_step())
        return;
    setenv("SLURM_OVERLAP", "1", 1);
    /* srun has set these for the outer step, and would read them as wishes for the new one. */
    pl_unset_variables((const char *[]){"SLURM_CPU_BIND", "SLURM_MEM_BIND", "SLURM_DISTRIBUTION=",
                                        "SLURM_LABELIO=", "SLURM_UNBUFFEREDIO=", NULL});
}

/* Whether srun might find too few CPUs. -N may leave it the smallest nodes. */
static bool may_lack_cpus(const struct pl_handover *job, pl_rank used, pl_rank nodes)
{
    uint64_t each = PL_MAX(count_in("SLURM_CPUS_PER_TASK"), count_in("SRUN_CPUS_PER_TASK"));
    uint64_t cpus = allocated_cpus(), needed = job->size * PL_MAX(each, 1);
    return cpus && needed > (used && used < nodes ? cpus * used / nodes : cpus);
}

void pl_add_srun(struct pl_words *line, const struct pl_handover *job,
                 const struct pl_launch_plan *plan)
{
    pl_rank nodes = pl_slurm_node_count(), used = job->host_count;
    if (!used && job->size < nodes)
        used = job->size; /* or srun would warn */
    else if (nodes)
        used = PL_MIN(used, nodes);

    pl_add_word(line, plan->launcher);
    pl_add_word(line, pl_text("--mpi=%s", plan->slurm_mpi));
    pl_add_word(line, "--kill-on-bad-exit=1"); /* for ranks that die before they join */
    pl_add_word(line, "--export=ALL");
    pl_add_word(line, "--input=0");
    pl_add_word(line, pl_text("--ntasks=%u", job->size));
    if (plan->hosts.count) {
        pl_add_word(line, "--distribution=arbitrary");
        pl_add_word(line, pl_text("--nodelist=%s", pl_host_of_each_rank(&plan->hosts)));
    } else if (used) {
        pl_add_word(line, pl_text("--nodes=%u", used));
    }
    if (plan->hosts.count || may_lack_cpus(job, used, nodes))
        pl_add_word(line, "--overcommit");
    if (job->binding)
        pl_add_word(line, pl_text("--cpu-bind=%s%s", job->verbose ? "verbose," : "",
                                  job->binding == PL_BIND_TO_CORE ? "cores" : "ldoms"));
    if (is_in_step())
        pl_add_word(line, "--overlap");
    /* This shows a prompt, but may cut lines, so a batch job does without. */
    if (isatty(STDIN_FILENO))
        pl_add_word(line, "--unbuffered");
    if (job->label_output)
        pl_add_word(line, "--label");
}
