/* fi_getinfo. Of orders, capabilities and thread safety, only what was asked for is granted. */
#include "strict.h"

#include <stdio.h>

#define MODIFIERS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

struct nic {
    struct fid_nic fid;
    struct fi_device_attr device;
    struct fi_bus_attr bus;
    struct fi_link_attr link;
    char name[32];
};

static struct fid_nic *new_nic(const char *name, struct fi_bus_attr bus);

static int close_nic(struct fid *fid)
{
    free(fid);
    return 0;
}

static int control_nic(struct fid *fid, int command, void *copy)
{
    const struct nic *nic = (struct nic *)fid;
    if (command != FI_DUP)
        return -FI_ENOSYS;
    *(struct fid_nic **)copy = new_nic(nic->name, nic->bus);
    return 0;
}

static struct fid_nic *new_nic(const char *name, struct fi_bus_attr bus)
{
    static struct fi_ops methods = {sizeof methods, .close = close_nic, .control = control_nic};
    struct nic *nic = allocate(sizeof *nic);
    *nic = (struct nic){{{FI_CLASS_NIC, NULL, &methods}, &nic->device, &nic->bus, &nic->link, NULL},
                        .device.name = nic->name,
                        .bus = bus,
                        .link.state = FI_LINK_UP};
    snprintf(nic->name, sizeof nic->name, "%s", name);
    return &nic->fid;
}

static bool allows(const char *wanted, const char *name)
{
    return !wanted || !strcmp(wanted, name);
}

static int needed_mr_mode(const struct fi_info *hints)
{
    return profile.mr_mode | (hints->caps & FI_HMEM ? profile.mr_mode_with_hmem : 0);
}

static bool suits(const struct fi_info *hints)
{
    const struct fi_domain_attr *domain = hints->domain_attr;
    const struct fi_tx_attr *tx = hints->tx_attr;
    const struct fi_rx_attr *rx = hints->rx_attr;
    return !((hints->caps | tx->caps | rx->caps | domain->caps) & ~profile.caps) &&
           !(profile.mode & ~hints->mode) && !(needed_mr_mode(hints) & ~domain->mr_mode) &&
           !((tx->msg_order | rx->msg_order) & ~profile.order) && !tx->comp_order &&
           !rx->comp_order && tx->inject_size <= profile.max_inject &&
           tx->size <= profile.queue_size && rx->size <= profile.queue_size && tx->iov_limit <= 1 &&
           rx->iov_limit <= 1 && hints->ep_attr->max_msg_size <= profile.max_rma &&
           (hints->ep_attr->type == FI_EP_UNSPEC || hints->ep_attr->type == FI_EP_RDM) &&
           (domain->threading == FI_THREAD_UNSPEC || domain->threading == FI_THREAD_DOMAIN ||
            (domain->threading == FI_THREAD_SAFE && !profile.not_thread_safe)) &&
           domain->data_progress != FI_PROGRESS_AUTO &&
           allows(hints->fabric_attr->name, profile.name);
}

static struct fi_info *describe(const struct fi_info *hints, const char *name, const char *pci)
{
    struct fi_info *info = fi_allocinfo();
    REQUIRE(info, "out of memory");
    info->caps = hints->caps ? hints->caps | FI_LOCAL_COMM | FI_REMOTE_COMM : profile.caps;
    if (!(info->caps & MODIFIERS))
        info->caps |= profile.caps & MODIFIERS;
    info->mode = profile.mode;
    *info->tx_attr = (struct fi_tx_attr){.caps = info->caps,
                                         .mode = profile.mode,
                                         .op_flags = hints->tx_attr->op_flags,
                                         .msg_order = hints->tx_attr->msg_order,
                                         .inject_size = profile.max_inject,
                                         .size = profile.queue_size,
                                         .iov_limit = 1,
                                         .rma_iov_limit = 1};
    *info->rx_attr = (struct fi_rx_attr){.caps = info->caps,
                                         .mode = profile.mode,
                                         .msg_order = hints->rx_attr->msg_order,
                                         .size = profile.queue_size,
                                         .iov_limit = 1};
    *info->ep_attr = (struct fi_ep_attr){
        .type = FI_EP_RDM, .max_msg_size = profile.max_rma, .tx_ctx_cnt = 1, .rx_ctx_cnt = 1};
    info->fabric_attr->name = strdup(profile.name);

    const struct fi_domain_attr *wanted = hints->domain_attr;
    int mr_mode = needed_mr_mode(hints) | (profile.mr_mode_if_accepted & wanted->mr_mode);
    *info->domain_attr = (struct fi_domain_attr){
        .name = strdup(name),
        .threading = wanted->threading ? wanted->threading : FI_THREAD_DOMAIN,
        .control_progress = FI_PROGRESS_AUTO,
        .data_progress = FI_PROGRESS_MANUAL,
        .resource_mgmt = wanted->resource_mgmt ? wanted->resource_mgmt : FI_RM_ENABLED,
        .av_type = FI_AV_TABLE,
        .mr_mode = mr_mode,
        .mr_key_size = mr_mode & FI_MR_PROV_KEY ? sizeof(uint64_t) : profile.own_key_size,
        .cq_cnt = 128,
        .ep_cnt = 128,
        .tx_ctx_cnt = 128,
        .rx_ctx_cnt = 128,
        .mr_iov_limit = 1,
        .caps = FI_LOCAL_COMM | FI_REMOTE_COMM};

    if (*pci) {
        unsigned long parts[4];
        for (int i = 0; i < 4; i++) {
            char *end;
            parts[i] = strtoul(pci, &end, 16);
            REQUIRE(end > pci && (i == 3 || *end), "STRICT_NICS takes a list like 0000:41:00.0");
            pci = end + 1;
        }
        info->nic = new_nic(
            name, (struct fi_bus_attr){FI_BUS_PCI, {{parts[0], parts[1], parts[2], parts[3]}}});
    }
    return info;
}

int get_info(const struct fi_info *hints, struct fi_info **list)
{
    struct fi_info *blank = fi_allocinfo();
    REQUIRE(blank, "out of memory");
    blank->mode = profile.mode;
    blank->domain_attr->mr_mode = hints ? 0 : ~0;
    struct fi_info all = hints ? *hints : *blank;
    all.tx_attr = all.tx_attr ? all.tx_attr : blank->tx_attr;
    all.rx_attr = all.rx_attr ? all.rx_attr : blank->rx_attr;
    all.ep_attr = all.ep_attr ? all.ep_attr : blank->ep_attr;
    all.domain_attr = all.domain_attr ? all.domain_attr : blank->domain_attr;
    all.fabric_attr = all.fabric_attr ? all.fabric_attr : blank->fabric_attr;

    *list = NULL;
    struct fi_info **end = list;
    const char *nics = getenv("STRICT_NICS"), *pci = nics ? nics : "";
    for (unsigned index = 0; pci && suits(&all); index++) {
        char name[32];
        snprintf(name, sizeof name, "strict%u", index);
        if (allows(all.domain_attr->name, name)) {
            *end = describe(&all, name, pci);
            end = &(*end)->next;
        }
        pci = strchr(pci, ',');
        pci = pci ? pci + 1 : NULL;
    }
    fi_freeinfo(blank);
    return *list ? 0 : -FI_ENODATA;
}
