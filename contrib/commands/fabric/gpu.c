/* Puts and gets on GPU memory, in each direction: within the first member, and with the last. */
#include "devices.h"
#include "emit.h"
#include "sweep.h"

enum { WITHIN, BETWEEN, SCOPES };
enum { PUT, GET, CALLS };
enum { DIRECTIONS = 3 };

static const char *const call_names[CALLS] = {"put", "get"};
static const char *const route_names[] = {[PLENUM_ROUTE_HOST] = "host",
                                          [PLENUM_ROUTE_COPY] = "copy",
                                          [PLENUM_ROUTE_RDMA] = "rdma",
                                          [PLENUM_ROUTE_STAGED] = "staged"};

/* It is that of the data. So "host to device" puts to the peer's GPU, and gets from its host. */
static const struct direction {
    const char *name;
    bool from_device, to_device;
} directions[DIRECTIONS] = {
    {"host to device", false, true},
    {"device to host", true, false},
    {"device to device", true, true},
};

struct results {
    struct result {
        struct sweep sweep;
        struct route {
            plenum_route_t kind;
            char why[256]; /* or empty */
        } routes[CALLS];
    } of[SCOPES * DIRECTIONS];
};

static size_t sweep_count(void)
{
    return job.count > 1 ? SCOPES * DIRECTIONS : DIRECTIONS;
}

static const char *describe(size_t part)
{
    static char text[64];
    snprintf(text, sizeof text, "from %s %s", directions[part % DIRECTIONS].name,
             part / DIRECTIONS == WITHIN ? "within a rank" : "between ranks");
    return text;
}

static struct memory memory_of(gex_Rank_t member, bool on_device)
{
    return on_device ? device_memory(member)
                     : (struct memory){0, job.members[member].pool, job.members[member].inbox};
}

/* For the first member. */
static struct way way_of(const struct direction *direction, gex_Rank_t peer, size_t call)
{
    struct memory from = memory_of(call == PUT ? 0 : peer, direction->from_device);
    struct memory to = memory_of(call == PUT ? peer : 0, direction->to_device);
    struct memory near = call == PUT ? from : to, far = call == PUT ? to : from;
    return (struct way){gex_TM_Pair(near.endpoint ? device_ep : job.ep, far.endpoint), from.pool,
                        to.inbox};
}

static void find_route(gex_TM_t tm, gex_Rank_t rank, struct route *route)
{
    const char *why;
    route->kind = plenum_device_route(tm, rank, &why);
    snprintf(route->why, sizeof route->why, "%s", why ? why : "");
}

static void measure(size_t part, struct result *result)
{
    const struct direction *direction = &directions[part % DIRECTIONS];
    gex_Rank_t peer = part / DIRECTIONS == WITHIN ? 0 : job.count - 1;
    struct course course = {.peer = &job.members[peer],
                            .fetch_inbox = direction->to_device ? fetch_device_inbox : NULL};
    if (job.me == 0) {
        course.put = way_of(direction, peer, PUT);
        course.get = way_of(direction, peer, GET);
    }
    name_payloads(describe(part));
    run_sweep(&course, &result->sweep, part, sweep_count());
    if (job.me == 0) {
        find_route(course.put.tm, course.peer->rank, &result->routes[PUT]);
        find_route(course.get.tm, course.peer->rank, &result->routes[GET]);
    }
}

static void print_routes(const struct route *routes)
{
    for (size_t call = 0; call < CALLS; call++)
        report_note("  Route of %ss: %s%s%s", call_names[call], route_names[routes[call].kind],
                    *routes[call].why ? ": " : "", routes[call].why);
}

static void emit_routes(const struct results *results)
{
    emit_open("routes", '{', ON_LINES);
    for (size_t part = 0; part < sweep_count(); part++) {
        const struct route *routes = results->of[part].routes;
        emit_open(gpu_command.figures[part], '{', IN_ONE_LINE);
        emit_text("put", route_names[routes[PUT].kind]);
        emit_text("put_reason", *routes[PUT].why ? routes[PUT].why : NULL);
        emit_text("get", route_names[routes[GET].kind]);
        emit_text("get_reason", *routes[GET].why ? routes[GET].why : NULL);
        emit_close();
    }
    emit_close();
}

static void report_scope(size_t scope, struct results *results)
{
    const struct member *first = &job.members[0], *last = &job.members[job.count - 1];
    char place[640], title[sizeof place + 32], names[DIRECTIONS * CALLS][48];
    if (scope == WITHIN)
        snprintf(place, sizeof place, "Within rank %u on %s", first->rank, first->host_name);
    else
        snprintf(place, sizeof place, "Between rank %u on %s and rank %u on %s", first->rank,
                 first->host_name, last->rank, last->host_name);

    struct table tables[DIRECTIONS];
    struct plot plots[] = {{.title = "Latency in µs", .logarithmic = true},
                           {.title = "Bandwidth in MB/s"}};
    for (size_t i = 0; i < DIRECTIONS; i++) {
        size_t part = scope * DIRECTIONS + i;
        struct result *result = &results->of[part];
        snprintf(title, sizeof title, "%s, %s", place, directions[i].name);
        tables[i] = report_sweep(gpu_command.figures[part], title, describe(part), &result->sweep);
        tables[i].title = place; /* of the drawing */
        print_routes(result->routes);
        for (size_t call = 0; call < CALLS; call++) {
            size_t line = i * CALLS + call;
            snprintf(names[line], sizeof names[line], "%s, %s: %s", directions[i].name,
                     call_names[call], route_names[result->routes[call].kind]);
            plots[0].series[line] = (struct series){names[line], &tables[i], PUT_LATENCY + call};
            plots[1].series[line] = (struct series){names[line], &tables[i], PUT_BANDWIDTH + call};
        }
    }
    draw_plots(plots, PL_COUNT(plots));
}

static void run(void)
{
    struct results mine = {0};
    for (size_t part = 0; part < sweep_count(); part++)
        measure(part, &mine.of[part]);
    struct results *all = gather(&mine, sizeof mine);
    if (!all)
        return;
    report_begin_test();
    report_devices();
    emit_routes(&all[0]);
    for (size_t scope = 0; scope < sweep_count() / DIRECTIONS; scope++)
        report_scope(scope, &all[0]);
    free(all);
}

const struct command gpu_command = {
    .name = "gpu",
    .summary = "put and get on GPU memory, within the first rank and between it and the last",
    .options = "sGLB",
    .seconds = 0.01,
    .size = 16 << 20,
    .max_size = 64 << 20,
    .min_members = 1,
    .is_not_in_all = true,
    .figures = {"host_to_device_within", "device_to_host_within", "device_to_device_within",
                "host_to_device_between", "device_to_host_between", "device_to_device_between"},
    .inbox_size = sweep_inbox_size,
    .prepare = open_devices,
    .run = run,
};
