/* The yardstick's active-message workloads on UCT, the lowest layer of UCX, which has no ranks,
 * checks or flow control above the transport's own.
 * Usage: rival_ucx TRANSPORT DEVICE [WORKLOAD]...    For example: posix memory, or tcp lo. */
#include "pair.h"

#include <stdbool.h>
#include <uct/api/uct.h>

#define MUST(call) ((call) == UCS_OK ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))

static long received, payload[512 / sizeof(long)];
static bool with_payload;
static uct_worker_h worker;
static uct_ep_h endpoint;

static ucs_status_t on_message(void *context, void *data, size_t size, unsigned flags)
{
    (void)context, (void)flags;
    received += ((long *)data)[size / sizeof(long) - 1];
    return UCS_OK;
}

static size_t pack(void *dest, void *source)
{
    return memcpy(dest, source, sizeof payload), sizeof payload;
}

static void progress(void)
{
    uct_worker_progress(worker);
}

static void send_one(void)
{
    while (with_payload ? uct_ep_am_bcopy(endpoint, 0, pack, payload, 0) < 0
                        : uct_ep_am_short(endpoint, 0, 1, NULL, 0) != UCS_OK)
        progress();
}

static void await(long count)
{
    while (received < count)
        progress();
}

static void round_trips(long n)
{
    for (long i = 1; i <= n; i++) {
        if (side == 0)
            send_one();
        await(i);
        if (side == 1)
            send_one();
    }
}

static void flood(long n)
{
    for (long i = 0; side == 0 && i < n; i++)
        send_one();
    await(side ? n : 0);
}

static void reset(void)
{
    received = 0;
}

static uct_iface_h open_interface(const char *transport, const char *device)
{
    uct_component_h *components;
    ucs_async_context_t *async;
    unsigned count;
    MUST(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async));
    MUST(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
    MUST(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t about = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
        MUST(uct_component_query(components[i], &about));
        if (strcmp(about.name, transport) != 0)
            continue;
        uct_md_config_t *domain_config;
        uct_iface_config_t *config;
        uct_md_h domain;
        uct_iface_h interface;
        uct_iface_params_t params = {.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                                   UCT_IFACE_PARAM_FIELD_DEVICE,
                                     .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                                     .mode.device = {.tl_name = transport, .dev_name = device}};
        MUST(uct_md_config_read(components[i], NULL, NULL, &domain_config));
        MUST(uct_md_open(components[i], transport, domain_config, &domain));
        MUST(uct_md_iface_config_read(domain, transport, NULL, NULL, &config));
        MUST(uct_iface_open(domain, worker, &params, config, &interface));
        return interface;
    }
    fprintf(stderr, "UCX has no transport %s\n", transport);
    exit(1);
}

struct address {
    char device[1024], interface[1024];
};

static void connect_sides(uct_iface_h interface, struct address addresses[2])
{
    MUST(uct_iface_set_am_handler(interface, 0, on_message, NULL, 0));
    uct_iface_progress_enable(interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    while_waiting = progress;
    MUST(uct_iface_get_device_address(interface, (uct_device_addr_t *)addresses[side].device));
    MUST(uct_iface_get_address(interface, (uct_iface_addr_t *)addresses[side].interface));
    meet();
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface = interface,
                              .dev_addr = (uct_device_addr_t *)addresses[!side].device,
                              .iface_addr = (uct_iface_addr_t *)addresses[!side].interface};
    MUST(uct_ep_create(&params, &endpoint));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long);
        bool with_payload;
    } workloads[] = {
        {"am_round_trip", round_trips, false},
        {"am_round_trip_512", round_trips, true},
        {"am_flood", flood, false},
        {"am_flood_512", flood, true},
    };
    if (argc < 3)
        return fprintf(stderr, "usage: rival_ucx TRANSPORT DEVICE [WORKLOAD]...\n"), 2;
    struct address *addresses = shared_memory(2 * sizeof *addresses);
    struct party pair = fork_pair();
    connect_sides(open_interface(argv[1], argv[2]), addresses);
    payload[sizeof payload / sizeof *payload - 1] = 1;

    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        with_payload = workloads[i].with_payload;
        if (selected(workloads[i].name, argc - 2, argv + 2))
            time_slices(pair, (struct work){workloads[i].name, workloads[i].run, 4, reset, NULL});
    }
    end_pair();
}
