/* Choosing a provider and one of its devices, and saying why not another. */
#include "ofi.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu.h"
#include "net/address.h"

/* Best first. Any other provider is taken for a native one, in the place of the null name. */
static const struct pl_ofi_traits providers[] = {
    {"cxi", .locks = false},
    {"efa", .emulates = true, .locks = true},
    {"opx", .emulates = true},
    {"psm2", .emulates = true},
    {"verbs;ofi_rxm", .emulates = true, .locks = true},
    {NULL, .locks = false},
    {"psm3", .emulates = true},
    {"verbs;ofi_rxd", .emulates = true, .locks = true, .naps = true},
    {"tcp", .over_ip = true, .emulates = true},
    {"tcp;ofi_rxm", .over_ip = true, .emulates = true},
    {"net", .over_ip = true, .emulates = true, .naps = true},
    {"net;ofi_rxm", .over_ip = true, .emulates = true, .naps = true},
    {"udp;ofi_rxd", .over_ip = true, .emulates = true, .naps = true},
    {"shm", .emulates = true, .one_host = true},
    {"sm2", .emulates = true, .one_host = true},
    {"sockets", .over_ip = true, .emulates = true},
};

static const struct pl_ofi_traits *traits_of(const struct fi_info *offer)
{
    const struct pl_ofi_traits *unknown = NULL;
    for (const struct pl_ofi_traits *it = providers; it < providers + PL_COUNT(providers); it++)
        if (!it->name)
            unknown = it;
        else if (strcmp(it->name, offer->fabric_attr->prov_name) == 0)
            return it;
    return unknown;
}

/* What the conduit asks for, in falling order. A raw key may not fit a region's 64 bits, and no one
 * tells the conduit of changed mappings: a provider that needs either carries messages only. */
static const struct wish {
    uint64_t caps;
    int mr_mode;
} wishes[] = {
    {FI_MSG | FI_RMA | FI_ATOMIC, 0}, {FI_MSG | FI_RMA, 0}, {FI_MSG, FI_MR_RAW | FI_MR_MMU_NOTIFY}};

/* Appends what libfabric offers to a list, and returns its new end. */
static struct fi_info **ask_for(const struct wish *wish, enum fi_threading threading,
                                struct fi_info **end)
{
    struct fi_info *hints = pl_ofi_library.dupinfo(NULL);
    if (!hints)
        pl_fatal("out of memory for libfabric's hints. Check ulimit -v.");
    hints->caps = wish->caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = wish->caps & FI_RMA ? FI_DELIVERY_COMPLETE : 0;
    hints->domain_attr->threading = threading;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->av_type = FI_AV_TABLE;
    hints->domain_attr->mr_mode = wish->mr_mode | FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
                                  FI_MR_PROV_KEY | FI_MR_RMA_EVENT | FI_MR_ENDPOINT | FI_MR_HMEM;
    uint32_t version = wish->caps & FI_HMEM ? pl_ofi_gpu_version() : FI_VERSION(1, 17);
    if (pl_ofi_library.getinfo(version, NULL, NULL, 0, hints, end))
        *end = NULL;
    pl_ofi_library.freeinfo(hints);
    while (*end)
        end = &(*end)->next;
    return end;
}

/* One channel needs none of the provider's locks. */
static struct fi_info *ask(void)
{
    struct fi_info *offers = NULL, **end = &offers;
    for (const struct wish *wish = wishes; wish < wishes + PL_COUNT(wishes); wish++) {
        if (pl_channel_limit > 1)
            end = ask_for(wish, FI_THREAD_SAFE, end);
        end = ask_for(wish, FI_THREAD_DOMAIN, end);
    }
    return offers;
}

/* Returns false if the offer has none. */
static bool find_ip_address(const struct fi_info *offer, struct in6_addr *address)
{
    const union pl_socket_address *source = offer->src_addr;
    uint32_t format = offer->addr_format;
    if (!source || (format != FI_SOCKADDR && format != FI_SOCKADDR_IN && format != FI_SOCKADDR_IN6))
        return false;
    *address =
        source->any.sa_family == AF_INET ? pl_from_v4(source->v4.sin_addr) : source->v6.sin6_addr;
    return true;
}

static bool has_job_address(const struct fi_info *offer)
{
    struct in6_addr address;
    return find_ip_address(offer, &address) && IN6_ARE_ADDR_EQUAL(&address, pl_job_address());
}

/* Whether both are known to reach the same peers. All RoCE ports have one fabric's name. */
static bool is_on_fabric_of(const struct fi_info *offer, const struct fi_info *other)
{
    struct in6_addr one, two;
    if (strcmp(offer->fabric_attr->name, other->fabric_attr->name) != 0)
        return false;
    return offer == other || !find_ip_address(offer, &one) || !find_ip_address(other, &two) ||
           pl_shares_subnet(&one, &two);
}

/* Without the spaces around it. */
static const char *wanted_device(void)
{
    static char name[256];
    return sscanf(pl_setting_text(&pl_ofi_settings[PL_OFI_DEVICE]), "%255s", name) == 1 ? name : "";
}

/* Null if the offer will do. */
static const char *objection_to(const struct fi_info *offer)
{
    const struct fid_nic *nic = offer->nic;
    if (*wanted_device() && strcmp(wanted_device(), offer->domain_attr->name) != 0)
        return "GASNET_OFI_DEVICE names another device";
    if (nic && nic->link_attr && nic->link_attr->state == FI_LINK_DOWN)
        return "its link is down";
    uint64_t reach = offer->domain_attr->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM);
    if (pl_job.host.count > 1 && (traits_of(offer)->one_host || reach == FI_LOCAL_COMM))
        return "it does not leave the host";
    if (pl_job.size && traits_of(offer)->over_ip && !*wanted_device() && !has_job_address(offer))
        return "the job uses another address, which GASNET_WORKERIP chooses";
    return NULL;
}

static bool is_on_device_of(const struct fi_info *offer, const struct fi_info *other)
{
    return !strcmp(offer->fabric_attr->prov_name, other->fabric_attr->prov_name) &&
           !strcmp(offer->domain_attr->name, other->domain_attr->name);
}

/* Among the offers of one device, libfabric lists the best first. */
static bool speaks_for_its_device(const struct fi_info *offer, const struct fi_info *offers)
{
    for (bool is_before = true; offers; offers = offers->next) {
        is_before &= offers != offer;
        int lead = !objection_to(offers) - !objection_to(offer);
        if (is_on_device_of(offers, offer) && lead + is_before > 0)
            return false;
    }
    return true;
}

static void find_folder(const struct fi_info *offer, char folder[PATH_MAX])
{
    const struct fi_bus_attr *bus = offer->nic ? offer->nic->bus_attr : NULL;
    if (bus && bus->bus_type == FI_BUS_PCI)
        snprintf(folder, PATH_MAX, "/sys/bus/pci/devices/%04x:%02x:%02x.%x",
                 bus->attr.pci.domain_id, bus->attr.pci.bus_id, bus->attr.pci.device_id,
                 bus->attr.pci.function_id);
    else
        snprintf(folder, PATH_MAX, "/sys/class/infiniband/%s/device", offer->domain_attr->name);
}

/* The nearest device of the best provider, on the fabric of its first; or null. */
static struct fi_info *choose(struct fi_info *offers)
{
    enum { MAX_DEVICES = 64 };
    struct fi_info *best = NULL, *devices[MAX_DEVICES];
    for (struct fi_info *offer = offers; offer; offer = offer->next)
        if (!objection_to(offer) && (!best || traits_of(offer) < traits_of(best)))
            best = offer;

    char(*room)[PATH_MAX] = pl_calloc(MAX_DEVICES, sizeof *room);
    const char *folders[MAX_DEVICES];
    size_t count = 0, order[MAX_DEVICES];
    for (struct fi_info *offer = best; offer && count < MAX_DEVICES; offer = offer->next) {
        if (strcmp(offer->fabric_attr->prov_name, best->fabric_attr->prov_name) != 0 ||
            !is_on_fabric_of(offer, best) || objection_to(offer) ||
            !speaks_for_its_device(offer, offers))
            continue;
        find_folder(offer, room[count]);
        folders[count] = room[count];
        devices[count++] = offer;
    }
    pl_order_adapters(folders, count, order);
    free(room);
    return count ? devices[order[0]] : NULL;
}

static const char *verdict_on(const struct fi_info *offer, const struct fi_info *chosen)
{
    if (objection_to(offer) || !chosen)
        return objection_to(offer);
    if (traits_of(offer) == traits_of(chosen) && traits_of(offer)->over_ip)
        return "chosen, for a job that uses its address";
    if (offer == chosen)
        return "chosen";
    if (traits_of(offer) != traits_of(chosen))
        return traits_of(offer)->over_ip && !traits_of(chosen)->over_ip
                   ? "it is not native, but uses the kernel's sockets"
                   : "the chosen provider is usually faster";
    return !is_on_fabric_of(offer, chosen)
               ? "it is on another fabric"
               : "for ranks that are nearer to it, or to share the load";
}

static bool has_offer(const char *provider, const struct fi_info *offers)
{
    for (; offers; offers = offers->next)
        if (strstr(offers->fabric_attr->prov_name, provider) == offers->fabric_attr->prov_name &&
            strchr(";", offers->fabric_attr->prov_name[strlen(provider)]))
            return true;
    return false;
}

/* A line for each device, and for each provider that has none. The caller frees them. */
static char *list_verdicts(const struct fi_info *offers, const struct fi_info *chosen)
{
    char *text;
    size_t size;
    FILE *lines = open_memstream(&text, &size);
    if (!lines)
        pl_fatal("out of memory for a list of providers. Check ulimit -v.");
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        if (speaks_for_its_device(offer, offers))
            fprintf(lines, "\n  %s on %s: %s", offer->fabric_attr->prov_name,
                    offer->domain_attr->name, verdict_on(offer, chosen));

    const char *filter = getenv("FI_PROVIDER");
    struct fi_info *all = NULL;
    pl_ofi_library.getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &all);
    for (const struct fi_info *it = all; it; it = it->next) {
        const char *name = it->fabric_attr->prov_name;
        bool is_a_layer = !strncmp(name, "ofi_", 4) || !strncmp(name, "off_", 4);
        bool is_wanted = !filter || (strstr(filter, name) != NULL) != (*filter == '^');
        if (!is_a_layer && is_wanted && !has_offer(name, offers))
            fprintf(lines, "\n  %s: it offers no reliable endpoint on this host", name);
    }
    pl_ofi_library.freeinfo(all);
    if (filter)
        fprintf(lines, "\n  any other: FI_PROVIDER is \"%s\"", filter);
    if (*wanted_device())
        fprintf(lines, "\n  GASNET_OFI_DEVICE is \"%s\"", wanted_device());
    fclose(lines);
    return text;
}

static const char no_provider[] =
    "libfabric has no provider to use. Correct or unset FI_PROVIDER and GASNET_OFI_DEVICE, or put "
    "a libfabric for this network in LD_LIBRARY_PATH; FI_LOG_LEVEL=info shows what each provider "
    "lacks.";

static void keep(const struct fi_info *offer)
{
    pl_ofi.info = pl_ofi_library.dupinfo(offer);
    if (!pl_ofi.info)
        pl_fatal("out of memory for libfabric's offer. Check ulimit -v.");
}

/* Whether a rank with either talks to the same peers, and names their memory in the same way. */
static bool is_twin_of(const struct fi_info *offer, const struct fi_info *other)
{
    return is_on_device_of(offer, other) && is_on_fabric_of(offer, other) &&
           offer->addr_format == other->addr_format &&
           offer->ep_attr->protocol == other->ep_attr->protocol &&
           !((offer->domain_attr->mr_mode ^ other->domain_attr->mr_mode) & ~FI_MR_HMEM);
}

/* It comes after the choice, so that ranks with and without a GPU make the same one. */
static void ask_for_gpus(void)
{
    struct fi_info *plain = pl_ofi.info, *offers;
    struct wish wish = {.caps = (plain->caps & (FI_MSG | FI_RMA | FI_ATOMIC)) | FI_HMEM};
    ask_for(&wish, plain->domain_attr->threading, &offers);
    const struct fi_info *offer = offers;
    while (offer && !(offer->caps & FI_HMEM && is_twin_of(offer, plain)))
        offer = offer->next;
    if (offer) {
        keep(offer);
        pl_ofi_library.freeinfo(plain);
    } else {
        pl_ofi.gpu_obstacle = "offers no FI_HMEM; it needs CUDA in libfabric, and NVIDIA's open "
                              "driver or the module nvidia-peermem";
    }
    pl_ofi_library.freeinfo(offers);
}

void pl_ofi_choose_provider(void)
{
    struct fi_info *offers = ask(), *chosen = choose(offers);
    if (!chosen)
        pl_fatal_once("%s%s", no_provider, list_verdicts(offers, NULL));
    pl_ofi.traits = *traits_of(chosen);
    /* In 1.18, net became tcp. */
    pl_ofi.traits.naps |= pl_ofi_library.version() == FI_VERSION(1, 18) &&
                          !strncmp(chosen->fabric_attr->prov_name, "tcp", strlen("tcp"));
    /* opx pays no heed to the domain's name. */
    if (!strncmp(wanted_device(), "hfi1_", strlen("hfi1_")))
        setenv("FI_OPX_HFI_SELECT", wanted_device() + strlen("hfi1_"), 0);
    keep(chosen);
    pl_ofi_library.freeinfo(offers);
    if (pl_ofi_wants_gpus())
        ask_for_gpus();
}

void pl_ofi_describe(int fd)
{
    char why[PL_OFI_WHY_SIZE];
    if (!pl_ofi_load(why)) {
        pl_print(fd, "%s\n", why);
        return;
    }
    struct fi_info *offers = ask(), *chosen = choose(offers);
    char *verdicts = list_verdicts(offers, chosen);
    uint32_t version = pl_ofi_library.version();
    if (chosen)
        pl_print(fd, "libfabric %u.%u, provider %s%s\n", FI_MAJOR(version), FI_MINOR(version),
                 chosen->fabric_attr->prov_name, verdicts);
    else
        pl_print(fd, "%s%s\n", no_provider, verdicts);
    free(verdicts);
    pl_ofi_library.freeinfo(offers);
}
