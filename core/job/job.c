#include "job/job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/fatal.h"
#include "job/groups.h"
#include "job/launch.h"
#include "job/parent.h"
#include "job/pmix_client.h"
#include "job/resources.h"
#include "job/system.h"
#include "job/watch.h"

/* What a rank's own start needs: its link, PMIx's sockets, a memfd and a conduit's few. */
enum { DESCRIPTORS_PER_RANK = 16 };

typedef char host_name[72];

/* Ranks can reach each other's abstract sockets, and so share memory, if all of this is equal. */
struct place {
    host_name host;
    char boot[40];
    uint64_t network_namespace, user;
};

/* What each rank tells all others. */
struct card {
    struct place place;
    struct pl_socket_name supervisor; /* where this rank listens, in case it is its place's first */
    uint64_t key;
    int64_t most_sharers;
    char conduit[16];
    struct pl_resources resources;
};

struct pl_job pl_job;
static struct pl_origin origin;
static host_name *host_names;

void pl_job_allgather(const void *mine, size_t size, void *all)
{
    origin.allgather(mine, size, all);
}

const char *pl_job_host_name(pl_rank rank)
{
    return host_names[pl_job.host.of[rank]];
}

void pl_job_start_thread(void *(*run)(void *), void *argument)
{
    pthread_detach(pl_start_thread(run, argument));
}

static void fill_card(struct card *card, const struct pl_job_hooks *hooks)
{
    memset(card, 0, sizeof *card);
    snprintf(card->place.host, sizeof card->place.host, "%s", pl_host_name());
    pl_read_file("/proc/sys/kernel/random/boot_id", card->place.boot, sizeof card->place.boot);
    struct stat network;
    if (!origin.has_parent) { /* the parent's links have shown the way already */
        card->place.network_namespace = stat("/proc/self/ns/net", &network) ? 0 : network.st_ino;
        card->place.user = geteuid();
    }
    card->supervisor = pl_socket_new_name();
    card->key = pl_random();
    if (hooks->has_network)
        card->most_sharers = pl_setting_or_fallback(&pl_settings[PL_GASNET_SUPERNODE_MAXSIZE]);
    snprintf(card->conduit, sizeof card->conduit, "%s", hooks->conduit_name);
    pl_resources_measure(&card->resources, "");
}

static struct pl_group group_cards(const struct card *cards, size_t key_size, pl_rank most)
{
    return pl_group_by_key(&cards->place, key_size, sizeof *cards, pl_job.size, pl_job.rank, most);
}

/* Each group's lowest rank. */
static pl_rank *first_ranks(const struct pl_group *group)
{
    pl_rank *firsts = pl_calloc(group->count, sizeof *firsts);
    for (pl_rank rank = pl_job.size; rank-- > 0;)
        firsts[group->of[rank]] = rank;
    return firsts;
}

static void *supervise(void *supervision)
{
    pl_supervise(supervision);
    return NULL;
}

/* Without a parent of ours, each place's first rank houses the supervisor. */
static void start_supervision(const struct card *cards, const struct pl_group *place, int listener,
                              const struct pl_job_hooks *hooks)
{
    if (place->index == 0) {
        static struct pl_supervision supervision;
        pl_check_host_size(place->size);
        pl_need_descriptors(place->size + DESCRIPTORS_PER_RANK, place->size);
        supervision = (struct pl_supervision){.listener = listener,
                                              .size = place->size,
                                              .ranks = place->members,
                                              .messages = STDERR_FILENO};
        if (place->count > 1) {
            pl_rank *firsts = first_ranks(place);
            supervision.other_hosts = pl_pmix_other_hosts(firsts, place->count);
            free(firsts);
        }
        pl_job_start_thread(supervise, &supervision);
    } else {
        close(listener);
    }
    pl_watch_start(&(struct pl_watch){.supervisor = cards[place->members[0]].supervisor,
                                      .rank = pl_job.rank,
                                      .hooks = hooks,
                                      .has_other_hosts = place->count > 1,
                                      .is_deputy = place->index == 1,
                                      .supervisor_rank = place->members[0]});
    if (origin.has_pmix && place->index == 0)
        pl_pmix_listen();
}

static void check_cards(const struct card *cards, const struct pl_group *place,
                        const struct pl_job_hooks *hooks)
{
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        if (strcmp(cards[rank].conduit, cards[0].conduit) != 0)
            pl_fatal_once("rank 0 uses the %s conduit and rank %u the %s conduit. Link every "
                          "program of a job with the same library.",
                          cards[0].conduit, rank, cards[rank].conduit);

    static const char apart[] = "some ranks of one host are in different network namespaces or "
                                "belong to different users";
    if (!hooks->has_network && place->count > 1)
        pl_fatal_once("the %s conduit needs all ranks to share memory, but %s. Link with the udp "
                      "or the ibv conduit.",
                      hooks->conduit_name,
                      pl_job.host.count > 1 ? "the job has several hosts" : apart);
    if (place->count > pl_job.host.count && cards[0].most_sharers != 1 && pl_job.rank == 0)
        pl_warn("%s, so they use the network and not shared memory", apart);
}

static void describe_hosts(const struct card *cards)
{
    pl_job.host = group_cards(cards, sizeof(host_name), 0);
    host_names = pl_calloc(pl_job.host.count, sizeof *host_names);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        memcpy(host_names[pl_job.host.of[rank]], cards[rank].place.host, sizeof(host_name));
    pl_job.nbrhd = group_cards(cards, sizeof(struct place), (pl_rank)cards[0].most_sharers);
    pl_job.key = cards[0].key;
}

static void apply_resources(const struct card *cards)
{
    struct pl_resources host = cards[pl_job.rank].resources;
    for (pl_rank i = 0; i < pl_job.host.size; i++)
        pl_resources_combine(&host, &cards[pl_job.host.members[i]].resources);
    pl_job.crowded = pl_job.host.size > pl_resources_cores(&host);
    pl_share_start(&host);
}

void pl_job_start(int *argc, char ***argv, const struct pl_job_hooks *hooks)
{
    static struct pl_group place;
    pl_open_standard_descriptors();
    pl_need_descriptors(DESCRIPTORS_PER_RANK, 1);
    origin = pl_launch(argc, argv, hooks);
    if (origin.size > PL_MAX_RANKS)
        pl_fatal_once("%u ranks are too many: Plenum's limit is %d.", origin.size, PL_MAX_RANKS);
    pl_job.rank = origin.rank;
    pl_job.size = origin.size;

    /* Behind a launcher's pipe, output would otherwise be held back, and lost in a crash. */
    if (origin.has_parent || origin.has_pmix) {
        fflush(stdout);
        setvbuf(stdout, NULL, _IOLBF, 0);
    }

    struct card mine, *cards = pl_calloc(pl_job.size, sizeof *cards);
    fill_card(&mine, hooks);
    int listener = origin.has_parent ? -1 : pl_socket_listen(&mine.supervisor);
    if (!origin.has_parent && listener < 0)
        pl_fatal("cannot make a Unix socket for the job's supervisor: %s", strerror(errno));
    pl_job_allgather(&mine, sizeof mine, cards);
    describe_hosts(cards);
    place = group_cards(cards, sizeof(struct place), 0);
    pl_job.supervisor = place.of[pl_job.rank];
    if (!origin.has_parent)
        start_supervision(cards, &place, listener, hooks);

    /* From here on a failure is reported once, and ends the whole job. */
    pl_settings_check(hooks->conduit_settings, pl_job.rank == 0);
    check_cards(cards, &place, hooks);
    apply_resources(cards);
    free(cards);
    pl_watch_process();

    /* No rank may pass memory on, or exit, before all have their links. */
    if (!origin.has_parent)
        pl_job_allgather(NULL, 0, NULL);
}
