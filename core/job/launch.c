#include "job/launch.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/bootstrap.h"
#include "bootstrap/caller.h"
#include "job/control.h"
#include "job/parent.h"
#include "job/watch.h"
#include "launch/handover.h"
#include "util/fatal.h"
#include "util/parse.h"

/* Beside one for each rank and host: a supervisor's own, and those of strangers at its port. */
enum { SPARE_DESCRIPTORS = 16, FOR_STRANGERS = 32 };

static void take_rank(pl_rank rank, pl_rank size)
{
    pl_job.rank = rank;
    pl_job.size = size;
    pl_speaker = (struct pl_speaker){rank, pl_host_name()};
}

static void by_parent(const struct pl_socket_name *name, pl_rank rank,
                      const struct pl_job_hooks *hooks)
{
    take_rank(rank, pl_watch_start(&(struct pl_watch){*name, rank, hooks, .has_parent = true}));
}

static void *supervise(void *unused)
{
    pl_control_run();
    return unused;
}

static void house_supervisor(const struct pl_layout *layout)
{
    pl_rank places = layout->plan->place_count, callers = layout->own ? PL_TREE_WIDTH : places;
    pl_check_host_size(layout->size);
    pl_need_descriptors(layout->size + SPARE_DESCRIPTORS +
                            (places > 1 ? callers + FOR_STRANGERS : 0),
                        layout->size);
    struct pl_control control = {.listener = layout->listener,
                                 .job_size = pl_job.size,
                                 .size = layout->size,
                                 .ranks = layout->members,
                                 .grace = layout->plan->grace,
                                 .messages = STDERR_FILENO,
                                 .abort = pl_bootstrap_abort};
    pl_tree_connect(&control.tree, layout);
    pl_control_prepare(&control);
    pl_job_start_thread(supervise, NULL);
}

/* Without a parent of ours, each place's first rank houses the supervisor. */
static struct in6_addr by_ourselves(pl_rank rank, pl_rank size, const struct pl_job_hooks *hooks)
{
    static struct pl_layout layout;
    if (size > PL_MAX_RANKS || rank >= size)
        pl_fatal_once("the launcher makes this rank %u of %u, and Plenum takes 1 to %d ranks.",
                      rank, size, PL_MAX_RANKS);
    take_rank(rank, size);
    pl_layout_learn(&layout, hooks);
    pl_job.supervisor = layout.own;

    const struct pl_place *place = &layout.places[layout.own];
    if (place->first == rank)
        house_supervisor(&layout);
    pl_watch_start(&(struct pl_watch){place->supervisor, rank, hooks,
                                      .is_heir = rank == 1 && layout.plan->place_count == 1});
    pl_bootstrap_settle(place->first == rank);
    struct in6_addr address = place->address;
    free((void *)layout.plan);
    layout.plan = NULL;
    layout.places = NULL;
    return address;
}

static char **read_command_line(void)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        pl_fatal("cannot read the command line from /proc: %s. Use amudprun.", strerror(errno));
    char **words = NULL;
    for (size_t count = 0, room = 0;; count++) {
        words = pl_realloc(words, (count + 1) * sizeof *words);
        words[count] = NULL;
        if (getdelim(&words[count], &room, '\0', file) < 0) {
            free(words[count]);
            words[count] = NULL;
            fclose(file);
            return words;
        }
    }
}

char pl_spawnfn_letter(const char *text)
{
    char how, extra;
    bool understood = sscanf(text, " %c %c", &how, &extra) == 1 && strchr("LlSsCc", how);
    return (char)(understood ? toupper(how) : 0);
}

const char *pl_spawnfn_fault(const char *text)
{
    return !*text || pl_spawnfn_letter(text)
               ? NULL
               : "L to start the ranks here, S for GASNET_SSH_SERVERS, or C for GASNET_CSPAWN_CMD";
}

/* "./program N arguments". Returns N if the ranks are to be forked. */
static int64_t consume_rank_count(int *argc, char ***argv)
{
    const struct pl_setting *setting = &pl_settings[PL_GASNET_SPAWNFN];
    const char *text = pl_setting_text(setting), *forms = pl_spawnfn_fault(text);
    if (forms)
        pl_setting_refuse(setting, forms);
    char how = pl_spawnfn_letter(text);
    bool local = how == 'L', has_arguments = argc && argv && *argc > 0 && *argv;

    char **words = has_arguments ? *argv : read_command_line();
    const char *first = (has_arguments ? *argc > 1 : words[0] && words[1]) ? words[1] : "";
    int64_t size;
    if (!pl_parse_number(first, &size) || size < 1 || size > PL_MAX_RANKS)
        pl_fatal("GASNET_SPAWNFN is set, so the first argument must be the number of ranks, from 1 "
                 "to %d, and not '%.200s'. To run one rank, unset GASNET_SPAWNFN.",
                 PL_MAX_RANKS, first);
    if (has_arguments) {
        memmove(words + 1, words + 2, (size_t)(*argc - 2) * sizeof *words);
        words[--*argc] = NULL;
        if (local)
            return size;
    } else {
        words[1] = words[0];
        words++;
    }

    /* Only starting again takes the argument from a client that has not passed its own. */
    char *program = realpath("/proc/self/exe", NULL), count[16];
    if (!program)
        pl_fatal("cannot find this program through /proc: %s. Use amudprun.", strerror(errno));
    if (local) {
        snprintf(count, sizeof count, "%d", (int)size);
        setenv("GASNET_PSHM_NODES", count, 1);
        fflush(NULL);
        execv(program, words);
        pl_fatal("cannot run %s: %s", program, strerror(errno));
    }
    bool custom = how == 'C';
    words[0] = program;
    pl_hand_over(&(struct pl_handover){
        .size = (pl_rank)size, .needs_hosts = !custom, .custom = custom, .command = words});
}

pl_rank pl_job_announced_rank(pl_rank wish)
{
    if (pl_job.size || !pl_front_starts_ranks())
        return pl_job.size ? pl_job.rank : pl_bootstrap_announced_rank();
    char text[16];
    snprintf(text, sizeof text, "%u", wish);
    setenv("GASNET_WORKER_RANK", text, 1);
    return wish;
}

struct pl_origin pl_launch(int *argc, char ***argv, const struct pl_job_hooks *hooks)
{
    struct pl_origin origin = {.address = pl_loopback()};
    enum pl_start start = pl_bootstrap_choose(hooks->obeys_spawnfn);
    int64_t forks = start == PL_BY_PSHM_NODES ? pl_setting_value(&pl_settings[PL_GASNET_PSHM_NODES])
                    : start == PL_BY_SPAWNFN  ? consume_rank_count(argc, argv)
                                              : 1;
    if (start == PL_ALONE && hooks->has_network && !getenv(PL_PARENT_JOB))
        pl_warn_of_unused_hosts();
    pl_bootstrap_mark_environment();

    struct pl_socket_name name = {""};
    if (start == PL_BY_PARENT) {
        snprintf(name.text, sizeof name.text, "%s", getenv("PMIX_NAMESPACE"));
        by_parent(&name, pl_bootstrap_announced_rank(), hooks);
    } else if (forks > 1) {
        pl_check_host_size(forks);
        pl_settings_check(hooks->conduit_settings, false);
        name = pl_socket_new_name();
        by_parent(&name, pl_fork_ranks((pl_rank)forks, &name, false), hooks);
        origin.is_forked = true;
    } else {
        pl_rank rank = 0, size = 1;
        origin.is_alone = start != PL_BY_LAUNCHER;
        if (!origin.is_alone)
            pl_bootstrap_start(&rank, &size);
        origin.address = by_ourselves(rank, size, hooks);
    }
    return origin;
}
