/* The conduit's table, its settings, and the start of a job. */
#include "ofi.h"

#include <inttypes.h>
#include <stdio.h>

#include "gpu.h"
#include "net/address.h"

struct pl_ofi pl_ofi;

const struct pl_setting pl_ofi_settings[] = {
    [PL_OFI_DEVICE] = {"GASNET_OFI_DEVICE", PL_TEXT, "", 0, 0,
                       "The device to use, as plenum-info names it. Unset: the nearest."},
    [PL_OFI_ATOMICS] = {"PLENUM_OFI_ATOMICS", PL_SWITCH, "", 0, 1,
                        "Use the provider's atomics, and not messages. Unset: where the adapter "
                        "does them."},
    [PL_OFI_PACKET_SIZE] =
        {"PLENUM_OFI_PACKET_SIZE", PL_BYTES, "", 512, 1 << 20,
         "The most that is sent at once. Unset: 8 KiB; 16 with rxm, and 64 with plain tcp."},
    [PL_OFI_RECEIVE_BUFFERS] = {"PLENUM_OFI_RECEIVE_BUFFERS", PL_NUMBER, "128", 4, 1 << 16,
                                "How many packets a channel has room to receive, from all peers "
                                "together."},
    [PL_OFI_WINDOW] = {"PLENUM_OFI_WINDOW", PL_BYTES, "", 4096, INT64_MAX,
                       "How much of puts and gets a channel has under way with one peer. Unset: "
                       "64 MiB, or 512 KiB over IP."},
    [PL_OFI_TIMEOUT] = {"PLENUM_OFI_TIMEOUT", PL_SECONDS, "60s", 0, INT64_MAX,
                        "How long a peer in use may fail to answer; 0 for ever."},
    {0},
};

static int64_t setting_or(enum pl_ofi_setting which, int64_t fallback)
{
    const struct pl_setting *setting = &pl_ofi_settings[which];
    return pl_setting_is_given(setting) ? pl_setting_value(setting) : fallback;
}

static bool is_over_tcp(void)
{
    return pl_ofi.traits.over_ip && !strstr(pl_ofi.traits.name, "udp");
}

/* Larger ones would not fit EFA's MTU, or would take rxm's slower rendezvous. */
static int64_t default_packet_size(void)
{
    if (strstr(pl_ofi.info->fabric_attr->prov_name, "ofi_rxm"))
        return 16 << 10;
    return is_over_tcp() ? 64 << 10 : 8 << 10;
}

/* A host's ranks share the adapter's endpoints. */
static uint64_t max_channels(const struct fi_domain_attr *domain)
{
    if (domain->threading != FI_THREAD_SAFE)
        return 1;
    return domain->ep_cnt ? PL_MAX(domain->ep_cnt / pl_job.host.size, 1) : PL_MAX_CHANNELS;
}

/* The words of which the ranks take minima. */
enum { PACKET_SIZE, CHANNELS, ONE_SIDED, AGREED_WORDS };

static void agree_on_limits(struct pl_conduit_limits *limits)
{
    const struct fi_info *info = pl_ofi.info;
    uint64_t wanted = (uint64_t)setting_or(PL_OFI_PACKET_SIZE, default_packet_size());
    uint64_t words[AGREED_WORDS] = {
        [PACKET_SIZE] = ~PL_MIN(wanted, info->ep_attr->max_msg_size),
        [CHANNELS] = ~max_channels(info->domain_attr),
        [ONE_SIDED] = ~(info->caps & FI_RMA),
    };
    pl_job_max(words, AGREED_WORDS);
    pl_ofi.packet_size = ~words[PACKET_SIZE] / PL_FRAME_ALIGN * PL_FRAME_ALIGN;
    pl_channel_limit = (unsigned)PL_MIN(pl_channel_limit, ~words[CHANNELS]);
    *limits = (struct pl_conduit_limits){
        .max_message = pl_ofi.packet_size - sizeof(struct pl_ofi_header) - PL_FRAME_SIZE,
        .one_sided = ~words[ONE_SIDED],
        .ordering = PL_PUTS_UNORDERED,
        .target_serves = true,
        .min_transfer = pl_ofi.traits.over_ip ? pl_ofi.packet_size / 4 : 0,
    };
}

/* With atomics, rxm over verbs cannot register regions that overlap. */
static void drop_unwanted_atomics(struct fi_info *info)
{
    if (!setting_or(PL_OFI_ATOMICS, !pl_ofi.traits.emulates)) {
        info->caps &= ~FI_ATOMIC;
        info->tx_attr->caps &= ~FI_ATOMIC;
        info->rx_attr->caps &= ~FI_ATOMIC;
    } else if (strstr(info->fabric_attr->prov_name, "ofi_rxd")) {
        pl_fatal_once("PLENUM_OFI_ATOMICS is on, but the atomics of libfabric's provider %s crash "
                      "or hang. Unset it.",
                      info->fabric_attr->prov_name);
    }
}

static void open_domain(void)
{
    struct fi_info *info = pl_ofi.info;
    pl_ofi.mr_mode = info->domain_attr->mr_mode;
    pl_ofi.inject_size = info->tx_attr->inject_size;
    /* Messages to a peer may wait behind its transfers, and TCP is faster with a short queue. */
    pl_ofi.window = (size_t)setting_or(PL_OFI_WINDOW, pl_ofi.traits.over_ip ? 512 << 10 : 64 << 20);
    pl_ofi.max_transfer = PL_MIN(info->ep_attr->max_msg_size, pl_ofi.window / 4);
    pl_ofi.receives = (unsigned)PL_MIN(
        (size_t)pl_setting_value(&pl_ofi_settings[PL_OFI_RECEIVE_BUFFERS]), info->rx_attr->size);
    pl_ofi.timeout = (uint64_t)pl_setting_value(&pl_ofi_settings[PL_OFI_TIMEOUT]);
    /* Only transfers need the strong completion that the hints asked for. */
    info->tx_attr->op_flags = 0;
    drop_unwanted_atomics(info);
    pl_ofi_check(pl_ofi_library.fabric(info->fabric_attr, &pl_ofi.fabric, NULL), "fi_fabric");
    pl_ofi_check(fi_domain(pl_ofi.fabric, info, &pl_ofi.domain, NULL), "fi_domain");
}

static void exchange_cards(const struct pl_channel *first)
{
    struct pl_ofi_card mine = {.name = first->name};
    snprintf(mine.provider, sizeof mine.provider, "%s", pl_ofi.info->fabric_attr->prov_name);
    const struct pl_ofi_card *all = pl_ofi.cards = pl_job_table(&mine, sizeof mine);
    for (pl_rank rank = 1; rank < pl_job.size; rank++)
        if (strcmp(all[rank].provider, all[0].provider) != 0)
            pl_fatal_once("rank 0 on host %s has chosen libfabric's provider %s, but rank %u on "
                          "host %s has chosen %s. See why with plenum-info on both, or set "
                          "FI_PROVIDER.",
                          pl_job_host_name(0), all[0].provider, rank, pl_job_host_name(rank),
                          all[rank].provider);
}

/* An operation counts only if every rank has it. */
static void agree_on_atomics(const struct pl_channel *first, struct pl_conduit_limits *limits)
{
    uint64_t lacking[2][PL_ATOMIC_OPS];
    bool wanted = limits->one_sided && pl_ofi.info->caps & FI_ATOMIC;
    for (unsigned op = 0; op < PL_ATOMIC_OPS; op++) {
        lacking[0][op] = !wanted || !pl_ofi_has_atomic(first, op, sizeof(uint32_t));
        lacking[1][op] = !wanted || !pl_ofi_has_atomic(first, op, sizeof(uint64_t));
    }
    pl_job_max((uint64_t *)lacking, sizeof lacking / sizeof(uint64_t));
    for (unsigned op = 0; op < PL_ATOMIC_OPS; op++) {
        limits->atomics_32 |= (unsigned)!lacking[0][op] << op;
        limits->atomics_64 |= (unsigned)!lacking[1][op] << op;
    }
}

/* The provider pins more as it connects, and does not say how much. So segments get half. */
static void budget_locked_memory(void)
{
    if (!pl_ofi.traits.locks || pl_job.nbrhd.count == 1 || !pl_locked_limit_applies())
        return;
    size_t limit = pl_locked_limit(), pinned = pl_pinned_bytes();
    pl_share_limit_segment((limit - PL_MIN(limit, pinned)) / 2,
                           "half of what is left of the locked memory limit, ulimit -l");
}

static void open_conduit(struct pl_conduit_limits *limits)
{
    char why[PL_OFI_WHY_SIZE];
    if (!pl_ofi_load(why))
        pl_fatal_once("%s", why);
    pl_locked_limit();
    pl_ofi_choose_provider();
    agree_on_limits(limits);
    open_domain();
    /* Channel 0 is made here, since its address is published. */
    struct pl_channel *first = pl_ofi_create_channel(0, why);
    if (!first)
        pl_fatal_once("%s", why);
    exchange_cards(first);
    agree_on_atomics(first, limits);
    budget_locked_memory();
}

static struct pl_channel *open_channel(unsigned index)
{
    char why[PL_OFI_WHY_SIZE];
    struct pl_channel *channel = index ? pl_ofi_create_channel(index, why) : pl_ofi.channels[0];
    if (!channel)
        pl_warn("the ofi conduit cannot open channel %u: %s", index, why);
    return channel;
}

static void report_peer(int fd, const struct pl_ofi_peer *peer)
{
    const char *awaited = NULL;
    if (peer->asked)
        awaited = "answer a hello";
    else if (!pl_credit_available(&peer->credits, PL_REQUEST_LANE) ||
             !pl_credit_available(&peer->credits, PL_REPLY_LANE))
        awaited = "poll and return credits";
    else if (peer->under_way)
        awaited = "acknowledge what was sent";
    if (awaited)
        pl_print(fd, "  ofi:   waiting for rank %u on host %s to %s\n", peer->rank,
                 pl_job_host_name(peer->rank), awaited);
}

static void report_channel(int fd, const struct pl_channel *channel)
{
    const struct pl_ofi_counts *counts = &channel->counts;
    pl_print(fd,
             "  ofi: channel %u: %" PRIu64 " peers; waits %s\n"
             "  ofi:   messages: %" PRIu64 " sent, %" PRIu64 " received; packets: %" PRIu64
             " sent, %" PRIu64 " early, %" PRIu64 " set aside\n"
             "  ofi:   %" PRIu64 " writes, %" PRIu64 " reads, %" PRIu64 " atomics; %" PRIu64
             " bounced, %" PRIu64 " registered on the fly\n",
             channel->index, counts->peers, channel->alarm_fd < 0 ? "nap" : "sleep",
             counts->messages, counts->received, counts->packets, counts->early, counts->stashed,
             counts->puts, counts->gets, counts->atomics, counts->bounced, counts->pinned);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        const struct pl_ofi_peer *peer = __atomic_load_n(&channel->peers[rank], __ATOMIC_ACQUIRE);
        if (peer)
            report_peer(fd, peer);
    }
}

static void report(int fd)
{
    if (!pl_ofi.cards)
        return;
    pl_print(fd, "  ofi: provider %s on %s%s\n", pl_ofi.info->fabric_attr->prov_name,
             pl_ofi.info->domain_attr->name, pl_ofi.gpu_obstacle ? "" : ", with FI_HMEM");
    for (unsigned index = 0; index < PL_MAX_CHANNELS; index++)
        if (pl_ofi.channels[index])
            report_channel(fd, pl_ofi.channels[index]);
}

/* /proc/net/snmp has a line of names and a line of numbers for each protocol. */
static bool count_tcp_retransmissions(uint64_t *count)
{
    FILE *file = fopen("/proc/net/snmp", "re");
    bool found = false;
    for (char line[512]; file && !found && fgets(line, sizeof line, file);)
        /* NOLINTNEXTLINE(cert-err34-c): the kernel writes it */
        found =
            sscanf(line, "Tcp: %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64, count) == 1;
    if (file)
        fclose(file);
    return found;
}

static void describe_link(struct pl_link_info *link)
{
    const struct fi_info *info = pl_ofi.info;
    snprintf(link->name, sizeof link->name, "%s (%s)", info->domain_attr->name,
             info->fabric_attr->prov_name);
    if (info->nic && info->nic->link_attr)
        link->mtu = (unsigned)info->nic->link_attr->mtu;
    size_t count;
    struct pl_interface *interfaces = pl_list_interfaces(&count);
    for (size_t i = 0; i < count && pl_ofi.traits.over_ip; i++)
        if (!strcmp(interfaces[i].name, info->domain_attr->name))
            link->mtu = interfaces[i].mtu;
    free(interfaces);
    if (is_over_tcp() && count_tcp_retransmissions(&link->retransmissions))
        link->counted = PL_COUNTED_BY_HOST;
}

/* There is no peek: with manual progress, only reading the queue tells whether there is work. */
static const struct pl_channel_ops channel_ops = {
    .open = open_channel,
    .reserve = pl_ofi_reserve,
    .commit = pl_ofi_commit,
    .poll = pl_ofi_poll,
    .flush = pl_ofi_flush,
    .tend = pl_ofi_tend,
    .arm = pl_ofi_arm,
    .pause = pl_ofi_pause,
    .put = pl_ofi_put,
    .get = pl_ofi_get,
    .atomic = pl_ofi_atomic,
};

const struct pl_conduit pl_conduit_ofi = {
    .settings = pl_ofi_settings,
    .open = open_conduit,
    .report = report,
    .describe = pl_ofi_describe,
    .register_memory = pl_ofi_register_memory,
    .deregister_memory = pl_ofi_deregister_memory,
    .channels = &channel_ops,
    .link = describe_link,
    .register_device_memory = pl_ofi_register_device_memory,
};
