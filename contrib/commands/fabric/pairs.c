/* Latency and bandwidth of every ordered pair, in rounds in which no rank is in two pairs. */
#include <math.h>

#include "report.h"

enum { PING = PAIRS_HANDLERS, PONG, BLOCK, RECEIPT };
enum { PING_SIZE = 8, MIN_PINGS = 9, MAX_PINGS = 20000, RETESTS = 4, MAX_TEXT_OUTLIERS = 20 };

/* A pair is compared only with others of its kind. */
enum kind { SHARED_MEMORY, ONE_HOST, TWO_HOSTS, KINDS };
static const char *const kind_names[] = {"in shared memory", "within a host", "between hosts"};

struct link {
    double latency, bandwidth; /* us, MB/s */
};

static uint32_t sent, answered;
static struct link typical[KINDS];

static void on_ping(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t serial)
{
    check_payload(source_of(token), (uint32_t)serial, data, size);
    gex_AM_ReplyMedium1(token, PONG, payload((uint32_t)serial), size, GEX_EVENT_NOW, 0, serial);
}

static void on_pong(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t serial)
{
    check_payload(source_of(token), (uint32_t)serial, data, size);
    answered++;
}

static void on_block(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t serial)
{
    check_payload(source_of(token), (uint32_t)serial, data, size);
    gex_AM_ReplyShort0(token, RECEIPT, 0);
}

static void on_receipt(gex_Token_t token)
{
    (void)token;
    answered++;
}

/* Half the median round trip. */
static double measure_latency(const struct member *peer)
{
    static double trips[MAX_PINGS];
    size_t count = 0;
    double now = plenum_wtime(), end = now + options.seconds;
    while (count < MIN_PINGS || (count < MAX_PINGS && now < end)) {
        gex_AM_RequestMedium1(job.tm, peer->rank, PING, payload(sent), PING_SIZE, GEX_EVENT_NOW, 0,
                              (gex_AM_Arg_t)sent);
        sent++;
        GASNET_BLOCKUNTIL(answered == sent);
        double start = now;
        now = plenum_wtime();
        trips[count++] = now - start;
    }
    return median(trips, count) / 2 * 1e6;
}

/* Sends at least one block to each slot of the peer's inbox. Receipts come in order, so a slot is
 * free by the time that the window reaches it again. */
static double stream(const struct member *peer, double seconds)
{
    double start = plenum_wtime();
    size_t count = 0;
    for (; count < options.depth || plenum_wtime() < start + seconds; count++) {
        GASNET_BLOCKUNTIL(sent - answered < options.depth);
        gex_AM_RequestLong1(job.tm, peer->rank, BLOCK, payload(sent), options.size,
                            peer->inbox + count % options.depth * options.size, GEX_EVENT_NOW, 0,
                            (gex_AM_Arg_t)sent);
        sent++;
    }
    GASNET_BLOCKUNTIL(answered == sent);
    return (double)count * (double)options.size / (plenum_wtime() - start) / 1e6;
}

static void measure(const struct member *peer, struct link *best)
{
    double latency = measure_latency(peer);
    stream(peer, 0); /* maps the pages and opens the congestion window */
    best->bandwidth = fmax(best->bandwidth, stream(peer, options.seconds));
    best->latency = best->latency ? fmin(best->latency, latency) : latency;
}

static enum kind kind_of(size_t from, size_t to)
{
    const struct member *a = &job.members[from], *b = &job.members[to];
    return a->nbrhd == b->nbrhd ? SHARED_MEMORY : a->host == b->host ? ONE_HOST : TWO_HOSTS;
}

/* How many times worse than typical. */
static struct link excess(size_t from, size_t to, struct link link)
{
    struct link usual = typical[kind_of(from, to)];
    return (struct link){link.latency / usual.latency, usual.bandwidth / link.bandwidth};
}

static bool is_suspect(size_t from, size_t to, struct link link)
{
    struct link times = excess(from, to, link);
    return from != to && fmax(times.latency, times.bandwidth) > options.outlier;
}

/* Later passes measure only the suspects, so that a moment's noise names nobody. */
static void run_pass(struct link *mine, bool suspects_only)
{
    gex_Rank_t turns = 2 * tournament_rounds(job.count);
    for (gex_Rank_t turn = 0; turn < turns; turn++) {
        show_progress(suspects_only ? "Measuring outliers again" : "Measuring pairs",
                      (double)turn / turns);
        gex_Rank_t peer = job.me == NOT_A_MEMBER ? job.me : opponent(job.me, turn / 2, job.count);
        bool my_turn = turn % 2 ? peer < job.me : peer > job.me;
        if (my_turn && (!suspects_only || is_suspect(job.me, peer, mine[peer])))
            measure(&job.members[peer], &mine[peer]);
        barrier();
    }
}

/* The better quartile, not the median: of three hosts, one bad cable spoils two pairs in three. */
static void find_typical(const struct link *links)
{
    size_t pairs = (size_t)job.count * job.count;
    double *latencies = allocate(pairs, sizeof(double));
    double *bandwidths = allocate(pairs, sizeof(double));
    for (enum kind kind = 0; kind < KINDS; kind++) {
        size_t count = 0;
        for (size_t pair = 0; pair < pairs; pair++) {
            size_t from = pair / job.count, to = pair % job.count;
            if (from != to && kind_of(from, to) == kind) {
                latencies[count] = links[pair].latency;
                bandwidths[count++] = links[pair].bandwidth;
            }
        }
        sort(latencies, count);
        sort(bandwidths, count);
        size_t quarter = (count - 1) / 4;
        typical[kind] = count ? (struct link){latencies[quarter], bandwidths[count - 1 - quarter]}
                              : (struct link){NAN, NAN};
    }
    free(bandwidths);
    free(latencies);
}

enum { FROM, TO, LATENCY, BANDWIDTH, FACTOR };
static const struct column outlier_columns[] = {
    {"sender", "from rank", MEMBER, UNCOMPARED}, {"receiver", "to rank", MEMBER, UNCOMPARED},
    {"latency_us", "us", 2, UNCOMPARED},         {"bandwidth_mb_s", "MB/s", 1, UNCOMPARED},
    {"factor", "times worse", 1, UNCOMPARED},
};

static int worst_first(const void *a, const void *b)
{
    double first = ((const double *)a)[FACTOR], second = ((const double *)b)[FACTOR];
    return (first < second) - (first > second);
}

/* A bad cable spoils every pair that has one host at either end. */
static void note_common_hosts(const struct table *outliers)
{
    const struct member *ends[2];
    size_t common = 0;
    for (size_t end = FROM; end <= TO; end++) {
        const struct member *candidate = &job.members[(size_t)cell(outliers, 0, end)];
        bool in_all = !common || ends[0]->host != candidate->host;
        for (size_t row = 0; row < outliers->rows; row++)
            in_all &= job.members[(size_t)cell(outliers, row, FROM)].host == candidate->host ||
                      job.members[(size_t)cell(outliers, row, TO)].host == candidate->host;
        if (in_all)
            ends[common++] = candidate;
    }
    if (common == 2)
        report_note("Every outlier is between %s and %s.", ends[0]->host_name, ends[1]->host_name);
    else if (common == 1 && !isnan(typical[TWO_HOSTS].latency))
        report_note("Every outlier involves %s.", ends[0]->host_name);
}

static void report(const struct link *links)
{
    size_t pairs = (size_t)job.count * job.count;
    double *latency = allocate(pairs, sizeof *latency);
    double *bandwidth = allocate(pairs, sizeof *bandwidth);
    bool *late = allocate(pairs, sizeof *late), *slow = allocate(pairs, sizeof *slow);
    struct table outliers = TABLE("outliers", "Outliers", outlier_columns);
    for (size_t pair = 0; pair < pairs; pair++) {
        size_t from = pair / job.count, to = pair % job.count;
        if (from == to)
            continue;
        struct link times = excess(from, to, links[pair]);
        latency[pair] = links[pair].latency;
        bandwidth[pair] = links[pair].bandwidth;
        late[pair] = times.latency > options.outlier;
        slow[pair] = times.bandwidth > options.outlier;
        if (late[pair] || slow[pair])
            add_row(&outliers, (double[]){(double)from, (double)to, latency[pair], bandwidth[pair],
                                          fmax(times.latency, times.bandwidth)});
        char what[400];
        snprintf(what, sizeof what, "the link to rank %u on %s", job.members[to].rank,
                 job.members[to].host_name);
        check_latency(latency[pair], what, &job.members[from]);
        check_bandwidth(bandwidth[pair], what, &job.members[from]);
    }

    report_begin_test();
    report_value((struct column){"size", "Bytes in a message, for bandwidth", 0, SETTING},
                 (double)options.size);
    report_value((struct column){"depth", NULL, 0, SETTING}, (double)options.depth);
    report_matrix((struct column){"latency_us", "Latency in us", 2, LOWER_IS_BETTER}, latency);
    report_matrix((struct column){"bandwidth_mb_s", "Bandwidth in MB/s", 1, HIGHER_IS_BETTER},
                  bandwidth);
    report_note("%s", "");
    for (enum kind kind = 0; kind < KINDS; kind++)
        if (!isnan(typical[kind].latency))
            report_note("Typical %s: %.2f us, %.1f MB/s", kind_names[kind], typical[kind].latency,
                        typical[kind].bandwidth);
    if (outliers.rows)
        qsort(outliers.cells, outliers.rows, outliers.width * sizeof(double), worst_first);
    report_table(&outliers, MAX_TEXT_OUTLIERS);
    if (outliers.rows)
        note_common_hosts(&outliers);
    draw_heat_maps((struct heat_map[]){{"Latency in µs", latency, late, false},
                                       {"Bandwidth in MB/s", bandwidth, slow, true}},
                   2);
    free(outliers.cells);
    free(slow);
    free(late);
    free(bandwidth);
    free(latency);
}

static void run(void)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(PING, on_ping, REQUEST, MEDIUM, 1),
        HANDLER(PONG, on_pong, REPLY, MEDIUM, 1),
        HANDLER(BLOCK, on_block, REQUEST, LONG, 1),
        HANDLER(RECEIPT, on_receipt, REPLY, SHORT, 0),
    };
    register_handlers(handlers, PL_COUNT(handlers));

    struct link *mine = allocate(job.count, sizeof *mine), *links = NULL;
    bool suspects = true;
    for (int pass = 0; suspects && pass <= RETESTS; pass++) {
        run_pass(mine, pass > 0);
        free(links);
        links = gather(mine, job.count * sizeof *mine);
        /* The yardstick stays that of the first pass, in which every pair had the same chances. */
        if (links && pass == 0)
            find_typical(links);
        suspects = false;
        for (size_t pair = 0; links && pair < (size_t)job.count * job.count; pair++)
            suspects |= is_suspect(pair / job.count, pair % job.count, links[pair]);
        broadcast(typical, sizeof typical);
        broadcast(&suspects, sizeof suspects);
    }
    if (links)
        report(links);
    free(links);
    free(mine);
}

static size_t inbox_size(void)
{
    return options.depth * options.size;
}

const struct command pairs_command = {
    .name = "pairs",
    .summary = "latency and bandwidth of every ordered pair; names the outliers",
    .options = "sdoLB",
    .seconds = 0.05,
    .size = 64 << 10,
    .depth = 16,
    .max_size = gex_AM_LUBRequestLong(),
    .min_members = 2,
    .figures = {"latency_us", "bandwidth_mb_s"},
    .inbox_size = inbox_size,
    .run = run,
};
