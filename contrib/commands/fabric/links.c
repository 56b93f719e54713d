/* The interface or adapter of each member, and which of them stand out. */
#include <math.h>

#include "am/link.h"
#include "emit.h"
#include "report.h"

enum { MAX_TEXT_GROUPS = 12, MAX_TEXT_RANGES = 6, MAX_TEXT_HOSTS = 4 };

/* The members whose links have the same name and MTU. */
struct group {
    const struct member *first;
    gex_Rank_t hosts_with_name, ranks_with_mtu; /* in any group */
    bool odd_name, odd_mtu;
};

static bool have_same_name(const struct member *a, const struct member *b)
{
    return strcmp(a->link_name, b->link_name) == 0;
}

static bool are_alike(const struct member *a, const struct member *b)
{
    return have_same_name(a, b) && a->mtu == b->mtu;
}

static struct group *group_of(const struct member *member, struct group *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (are_alike(member, groups[i].first))
            return &groups[i];
    return NULL;
}

static struct group start_group(const struct member *first)
{
    struct group group = {.first = first};
    bool *seen = allocate(job.size, sizeof *seen);
    for (const struct member *member = job.members; member < job.members + job.count; member++) {
        group.ranks_with_mtu += first->mtu && member->mtu == first->mtu;
        if (have_same_name(member, first) && !seen[member->host]) {
            seen[member->host] = true;
            group.hosts_with_name++;
        }
    }
    free(seen);
    return group;
}

/* Names go by hosts, since a host's ranks may spread over its adapters. Of two MTUs that are
 * equally common, the smaller is odd. Returns the usual one. */
static unsigned mark_odd(struct group *groups, size_t count)
{
    const struct group *usual = groups;
    gex_Rank_t most_hosts = 0;
    for (const struct group *group = groups; group < groups + count; group++) {
        most_hosts = PL_MAX(most_hosts, group->hosts_with_name);
        if (group->ranks_with_mtu > usual->ranks_with_mtu ||
            (group->ranks_with_mtu == usual->ranks_with_mtu &&
             group->first->mtu > usual->first->mtu))
            usual = group;
    }
    for (struct group *group = groups; group < groups + count; group++) {
        group->odd_name = group->hosts_with_name < most_hosts;
        group->odd_mtu = group->first->mtu && group->first->mtu != usual->first->mtu;
    }
    return usual->first->mtu;
}

static bool follows(gex_Rank_t i, const struct member *like)
{
    return i > 0 && i < job.count && job.members[i].rank == job.members[i - 1].rank + 1 &&
           are_alike(&job.members[i], like) && are_alike(&job.members[i - 1], like);
}

static void print_ranks(const struct member *like)
{
    gex_Rank_t count = 0, shown = 0, ranges = 0;
    for (gex_Rank_t i = 0; i < job.count; i++)
        count += are_alike(&job.members[i], like);
    printf("rank%s ", count == 1 ? "" : "s");
    for (gex_Rank_t i = 0; i < job.count && ranges < MAX_TEXT_RANGES; i++) {
        if (!are_alike(&job.members[i], like))
            continue;
        gex_Rank_t first = i;
        while (follows(i + 1, like))
            i++;
        printf("%s%u", ranges++ ? "," : "", job.members[first].rank);
        if (i > first)
            printf("-%u", job.members[i].rank);
        shown += i - first + 1;
    }
    if (shown < count)
        printf(" and %u more", count - shown);
}

static void print_hosts(const struct member *like)
{
    bool *seen = allocate(job.size, sizeof *seen);
    gex_Rank_t count = 0;
    for (const struct member *member = job.members; member < job.members + job.count; member++) {
        if (!are_alike(member, like) || seen[member->host])
            continue;
        seen[member->host] = true;
        if (++count <= MAX_TEXT_HOSTS)
            printf("%s%s", count > 1 ? ", " : " on ", member->host_name);
    }
    if (count > MAX_TEXT_HOSTS)
        printf(" and %u more", count - MAX_TEXT_HOSTS);
    free(seen);
}

static void print_group(const struct group *group, unsigned usual_mtu)
{
    const struct member *first = group->first;
    printf("Link: %s", *first->link_name ? first->link_name : "not named by the conduit");
    if (first->mtu)
        printf(", MTU %u", first->mtu);
    printf(", for ");
    print_ranks(first);
    print_hosts(first);
    if (group->odd_name)
        printf(". DIFFERS: more hosts use another");
    if (group->odd_mtu)
        printf(". DIFFERS: the usual MTU is %u", usual_mtu);
    putchar('\n');
}

/* The odd ones come first, so that a list that is cut short has them. */
static void print_groups(const struct group *groups, size_t count, unsigned usual_mtu)
{
    size_t shown = 0;
    for (int odd = 1; odd >= 0; odd--)
        for (size_t i = 0; i < count; i++)
            if ((groups[i].odd_name || groups[i].odd_mtu) == odd && shown++ < MAX_TEXT_GROUPS)
                print_group(&groups[i], usual_mtu);
    if (count > MAX_TEXT_GROUPS)
        printf("and %zu more links, which --json lists\n", count - MAX_TEXT_GROUPS);
}

static void emit_link(const struct member *member, const struct group *group)
{
    emit_open(NULL, '{', IN_ONE_LINE);
    emit_member("rank", member);
    emit_text("name", *member->link_name ? member->link_name : NULL);
    emit_number("mtu", member->mtu ? (double)member->mtu : NAN, 0);
    emit_switch("odd_name", group->odd_name);
    emit_switch("odd_mtu", group->odd_mtu);
    emit_close();
}

void gather_links(void)
{
    struct pl_link_info mine;
    pli_query_link(&mine);
    mine.name[sizeof mine.name - 1] = '\0';
    struct pl_link_info *links = gather(&mine, sizeof mine);
    for (gex_Rank_t i = 0; links && i < job.count; i++) {
        job.members[i].link_name = printable(links[i].name);
        job.members[i].mtu = links[i].mtu;
    }
    free(links);
}

void report_links(void)
{
    struct group *groups = allocate(job.count, sizeof *groups);
    size_t count = 0;
    groups[count++] = start_group(&job.members[0]);
    for (gex_Rank_t i = 1; i < job.count; i++)
        if (!group_of(&job.members[i], groups, count))
            groups[count++] = start_group(&job.members[i]);
    unsigned usual_mtu = mark_odd(groups, count);

    if (!options.json)
        print_groups(groups, count, usual_mtu);
    emit_open("links", '[', ON_LINES);
    for (gex_Rank_t i = 0; i < job.count; i++)
        emit_link(&job.members[i], group_of(&job.members[i], groups, count));
    emit_close();
    free(groups);
}
