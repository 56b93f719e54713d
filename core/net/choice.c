#include "net/choice.h"

#include <stdio.h>
#include <stdlib.h>

#include "job/settings.h"

struct choice {
    const struct pl_offer *offers;
    size_t hosts;
    const struct pl_interface **chosen;
};

static const struct pl_interface *find_within(const struct pl_offer *offer,
                                              const struct pl_subnet *subnet, bool even_down)
{
    for (size_t i = 0; i < offer->count; i++) {
        const struct pl_interface *interface = &offer->interfaces[i];
        if ((even_down || !interface->down) &&
            pl_subnet_contains(subnet, &interface->subnet.address))
            return interface;
    }
    return NULL;
}

/* An address that two hosts have leads to neither: docker0 and virbr0 are like that. */
static bool is_unique(const struct choice *choice, size_t owner, const struct pl_interface *own)
{
    struct pl_subnet alone = {own->subnet.address, 128};
    for (size_t host = 0; host < choice->hosts; host++)
        if (choice->offers[host].stack != choice->offers[owner].stack &&
            find_within(&choice->offers[host], &alone, true))
            return false;
    return true;
}

/* Takes the first of the first host's subnets in which every host has an address of its own. */
static bool share_subnet(const struct choice *choice, bool even_down)
{
    for (size_t i = 0; i < choice->offers->count; i++) {
        const struct pl_subnet *subnet = &choice->offers->interfaces[i].subnet;
        size_t host = 0;
        while (host < choice->hosts &&
               (choice->chosen[host] = find_within(&choice->offers[host], subnet, even_down)) &&
               is_unique(choice, host, choice->chosen[host]))
            host++;
        if (host == choice->hosts)
            return true;
    }
    return false;
}

static unsigned merit_for_routing(const struct pl_interface *interface)
{
    return 2 * !interface->down + interface->default_route;
}

/* With routers in between, each host chooses for itself. Returns whether all have a working
 * default route on what they chose. */
static bool go_by_routes(const struct choice *choice)
{
    bool all_routed = true;
    for (size_t host = 0; host < choice->hosts; host++) {
        const struct pl_offer *offer = &choice->offers[host];
        const struct pl_interface *best = NULL;
        for (size_t i = 0; i < offer->count; i++)
            if ((!best || merit_for_routing(&offer->interfaces[i]) > merit_for_routing(best)) &&
                is_unique(choice, host, &offer->interfaces[i]))
                best = &offer->interfaces[i];
        choice->chosen[host] = best;
        all_routed &= best && !best->down && best->default_route;
    }
    return all_routed;
}

void pl_choose_interfaces(const struct pl_offer *offers, size_t hosts,
                          const struct pl_interface **chosen)
{
    const struct choice choice = {offers, hosts, chosen};
    if (!share_subnet(&choice, false) && !go_by_routes(&choice) && !share_subnet(&choice, true))
        go_by_routes(&choice);
}

size_t pl_allowed_interfaces(const char *wish, const struct pl_interface *all, size_t count,
                             struct pl_interface *allowed)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (*wish ? pl_list_names(wish, &all[i]) > 0 : !all[i].loopback)
            allowed[kept++] = all[i];
    return kept;
}

const char *pl_wish_fault(const char *wish)
{
    return pl_list_names(wish, &(struct pl_interface){.name = ""}) >= 0
               ? NULL
               : "a subnet such as 10.1.0.0 or 10.1.0.0/16, an interface such as eth1, or several "
                 "with commas between";
}

void pl_describe_interfaces(const struct pl_interface *list, size_t count, char *text, size_t size)
{
    char address[INET6_ADDRSTRLEN];
    snprintf(text, size, " none");
    for (size_t i = 0, at = 0; i < count && at < size; i++)
        at += (size_t)snprintf(text + at, size - at, "%s %s %s%s", i ? "," : "", list[i].name,
                               pl_address_text(&list[i].subnet.address, address),
                               list[i].down ? " (no link)" : "");
}

void pl_describe_network(char *text, size_t size)
{
    size_t count;
    struct pl_interface *list = pl_list_interfaces(&count);
    const char *wish = pl_setting_text(&pl_settings[PL_GASNET_WORKERIP]);
    char allowed[1024];
    pl_describe_interfaces(list, pl_allowed_interfaces(wish, list, count, list), allowed,
                           sizeof allowed);
    free(list);
    snprintf(text, size, "loopback on one host; between hosts, the first that all share of%s:%s",
             *wish ? " those that GASNET_WORKERIP names" : "", allowed);
}
