#include "launch/handover.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/settings.h"
#include "launch/custom.h"
#include "launch/front.h"
#include "launch/mpirun.h"
#include "launch/plan.h"
#include "launch/slurm.h"
#include "launch/sources.h"
#include "launch/variables.h"
#include "util/fatal.h"

static void tell(const struct pl_handover *job, const char *text)
{
    if (job->dry_run || job->verbose || pl_setting_value(&pl_settings[PL_GASNET_SPAWN_VERBOSE]))
        fprintf(job->dry_run ? stdout : stderr, "%s: %s\n", program_invocation_short_name, text);
}

static void run_or_tell(const struct pl_handover *job, char *const *line)
{
    tell(job, pl_quote_all(line));
    if (job->dry_run)
        exit(fflush(stdout) ? 1 : 0);
}

const struct pl_launch_plan *pl_prepare_launch(const struct pl_handover *job)
{
    static struct pl_launch_plan plan;
    plan = pl_make_plan(job);
    if (plan.error)
        pl_fatal("%s", plan.error);
    for (size_t i = 0; i < plan.warnings.count; i++)
        pl_warn("%s", plan.warnings.list[i]);
    tell(job, pl_text("%u rank%s %s %s", job->size, job->size == 1 ? "" : "s",
                      plan.way == PL_HERE ? "on" : "through", pl_describe_plan(&plan)));

    pl_prepare_variables();
    if (plan.way != PL_HERE) {
        pl_leave_slurm_step();
        return &plan;
    }
    run_or_tell(job, job->command);
    if (plan.folder && (chdir(plan.folder) || setenv("PWD", plan.folder, 1)))
        pl_fatal("cannot enter %.300s, which %s names: %s", plan.folder,
                 pl_spawner_variable("SSH_REMOTE_PATH"), strerror(errno));
    return &plan;
}

/* mpirun takes ":" and some options for its own wherever they stand, so the command travels as one
 * word, quoted for a shell. */
static const char *rank_script(const struct pl_handover *job, const struct pl_launch_plan *plan)
{
    struct pl_words words = {0};
    if (plan->way == PL_BY_HYDRA) /* which leaves the others an input that never ends */
        pl_add_word(&words, "[ \"${PMI_RANK:-0}\" = 0 ] || exec </dev/null;");
    const char *home = getenv("HOME");
    if (home && !strcmp(home, PL_NO_HOME))
        pl_add_word(&words, "[ \"$HOME\" != " PL_NO_HOME " ] || unset HOME;");
    if (plan->folder)
        pl_add_word(&words, pl_text("cd -- %s &&", pl_quote(plan->folder)));
    pl_add_word(&words, "exec");
    if (job->binding && !pl_launcher_must_bind(plan))
        pl_add_word(&words,
                    pl_text("%s --as-rank \"%s\" --", job->binder,
                            plan->way == PL_BY_HYDRA
                                ? "$MPI_LOCALRANKID/$MPI_LOCALNRANKS"
                                : "$OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE"));
    for (char *const *word = job->command; *word; word++)
        pl_add_word(&words, pl_text("'%s'", pl_escape(*word, '\'')));
    return pl_join(&words, " ");
}

void pl_follow_plan(const struct pl_handover *job, const struct pl_launch_plan *plan)
{
    if (job->custom)
        setenv("GASNET_SPAWNFN", "C", 1);
    if (!job->dry_run && plan->way != PL_HERE)
        pl_front_open(job->size, job->custom);

    struct pl_words line = {0};
    if (plan->way == PL_HERE) /* a program that starts its own job can fork it */
        setenv("GASNET_PSHM_NODES", pl_text("%u", job->size), 1);
    else if (plan->way == PL_BY_SRUN)
        pl_add_srun(&line, job, plan);
    else if (plan->way == PL_BY_HYDRA)
        pl_add_hydra(&line, job, plan);
    else if (plan->way != PL_BY_CUSTOM_COMMAND)
        pl_add_open_mpi(&line, job, plan);
    pl_add_word(&line, "/bin/sh");
    pl_add_option(&line, "-c", job->custom ? pl_custom_command(job) : rank_script(job, plan));
    run_or_tell(job, line.list);
    pl_run_launcher(line.list, job->size);
}

void pl_hand_over(const struct pl_handover *job)
{
    pl_follow_plan(job, pl_prepare_launch(job));
}

void pl_describe_handover(char *text, size_t size)
{
    struct pl_launch_plan plan = pl_make_plan(&(struct pl_handover){0});
    if (plan.error)
        snprintf(text, size, "none: %s", plan.error);
    else
        snprintf(text, size, "%s%s%s", pl_describe_plan(&plan), plan.warnings.count ? "; " : "",
                 pl_join(&plan.warnings, " "));
}

void pl_warn_of_unused_hosts(void)
{
    const struct pl_host_source *source = pl_next_host_source(NULL);
    struct pl_hosts hosts = {0};
    if (source && !source->is_batch_system &&
        (pl_read_host_source(&hosts, source) || !pl_hosts_are_here(&hosts, false)))
        pl_warn("%s has no effect without a launcher, and the job runs on this host alone. Start "
                "it with plenum-run.",
                source->variable);
}
