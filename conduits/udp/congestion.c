#include "congestion.h"

#include "wire.h"

enum {
    FIRST_WINDOW = 16,
    MIN_WINDOW = 4,
    MIN_CONTESTED_WINDOW = 2, /* as TCP's */
    BRISK_DIVISOR = 32,       /* a long, fast path would take seconds to recover by ones */
    DIP_DIVISOR = 4,
    MIN_DIPPING_WINDOW = 2 * DIP_DIVISOR,
    TRUSTED_SAMPLES = 6,
    MAX_SAMPLES = 4096, /* so that their sum fits */
    WHOLE = 1000,
    /* Shares of the link. Between the outer two, losses alone decide. */
    SMALL_SHARE = 430,
    FAIR_SHARE = 470,
    LARGE_SHARE = 510,
    /* Thousandths of a packet that a round adds at least. The RFC has 529, but a real TCP grows
     * more slowly where its round trip is a few milliseconds, or its window a few packets. */
    CREEP = 450,
    TIGHT_PATH_CREEP = 200,
    TINY_WINDOW = 8,
    /* Among three flows or more none reaches half, so they must stop trying. */
    MAX_CLAIMS = 6,
};

/* Times. */
enum {
    MILLISECOND = 1000,
    /* A shorter queue is left alone: it keeps the link busy while a rank waits for a core. */
    LONG_QUEUE = 4 * MILLISECOND,
    LONGEST_CURVE = (1 << 16) * MILLISECOND, /* by then it has passed any window */
};

void pl_udp_congestion_init(struct pl_udp_congestion *path, uint32_t serial, uint16_t noise)
{
    *path = (struct pl_udp_congestion){
        .window = FIRST_WINDOW,
        .goal = PL_UDP_MAX_CREDIT,
        .round_end = serial,
        .least = UINT32_MAX,
        .noise = noise,
        .claims = MAX_CLAIMS,
    };
}

static void add_sample(struct pl_udp_congestion *path, uint32_t round_trip)
{
    path->least = PL_MIN(path->least, round_trip);
    if (path->samples == MAX_SAMPLES)
        return;
    path->quickest = path->samples++ ? PL_MIN(path->quickest, round_trip) : round_trip;
    path->sample_sum += round_trip;
}

static void aim_at(struct pl_udp_congestion *path, uint64_t goal)
{
    path->goal = PL_MIN(goal, PL_UDP_MAX_CREDIT);
    path->window = PL_MIN(path->window, path->goal);
}

static void begin_curve(struct pl_udp_congestion *path, uint32_t plateau)
{
    path->origin = path->goal;
    path->plateau = PL_MAX(plateau, path->origin);
    path->creep = 0;
    path->age = 0;
}

static void begin_round(struct pl_udp_congestion *path, uint32_t serial)
{
    path->round_end = serial;
    path->most_flying = 0;
    path->samples = 0;
    path->sample_sum = 0;
}

/* Cubic (RFC 9438). */

/* What the curve gains in this many milliseconds from its plateau: 0.4 packets a second cubed. */
static int64_t cubic_rise(int64_t ms)
{
    return ms * ms * ms / INT64_C(2500000000);
}

static uint32_t cubic_window(const struct pl_udp_congestion *path)
{
    int64_t ms_to_plateau = 0;
    for (int64_t step = LONGEST_CURVE / MILLISECOND / 2; step > 0; step /= 2)
        if (cubic_rise(ms_to_plateau + step) < path->plateau - path->origin)
            ms_to_plateau += step;
    int64_t curve = path->plateau + cubic_rise(path->age / MILLISECOND - ms_to_plateau);
    int64_t reno = path->origin + path->creep / WHOLE;
    return PL_MIN(PL_MAX(curve, reno), PL_UDP_MAX_CREDIT);
}

static void grow(struct pl_udp_congestion *path)
{
    uint32_t window = path->window;
    if (path->growth == PL_UDP_BRISK)
        aim_at(path, window + PL_MAX(window / BRISK_DIVISOR, 1));
    else if (path->growth == PL_UDP_CUBIC)
        aim_at(path, PL_MIN(PL_MAX(cubic_window(path), window), window + window / 2));
}

/* The share. While a queue stands, the round trip is proportional to all flows' packets under way.
 * So a flow that withholds a quarter of its own shortens it by a quarter of that flow's share. */

static bool has_deep_queue(const struct pl_udp_congestion *path, uint32_t round_trip)
{
    return round_trip >= LONG_QUEUE &&
           path->peak - path->least >= PL_MAX(LONG_QUEUE, path->peak / 8);
}

static void measure_share(struct pl_udp_congestion *path, uint32_t dipped)
{
    int64_t gain = (int64_t)path->steady - dipped;
    int64_t share = gain * WHOLE * DIP_DIVISOR / path->steady;
    /* Noise goes both ways, so cutting it off at the possible shares would bias their mean. */
    share = PL_MIN(PL_MAX(share, -WHOLE / 2), WHOLE * 3 / 2);
    /* If the dip has emptied the queue, the share may be any larger. */
    if (dipped - path->least < path->least / 32 && path->share > 0 && share < path->share)
        return;
    /* The shorter the round trip, the more of it is the hosts' noise, and the sooner the next. */
    int64_t smoothing = path->share == 0 ? 1 : PL_MIN(2 + 16 * LONG_QUEUE / path->steady, 8);
    share = path->share + (share - path->share) / smoothing;
    path->share = PL_MIN(PL_MAX(share, 1), WHOLE);
}

static void resize(struct pl_udp_congestion *path, uint32_t window)
{
    uint32_t ours = path->share * window, others = (WHOLE - path->share) * path->window;
    path->share = PL_MAX((uint64_t)WHOLE * ours / (ours + others), 1);
    aim_at(path, window);
    begin_curve(path, 0);
}

static void steer(struct pl_udp_congestion *path)
{
    uint32_t window = path->window, queue = path->steady - path->least;
    uint32_t others = window * (WHOLE - path->share) / path->share;
    uint32_t halfway = (window + others * FAIR_SHARE / (WHOLE - FAIR_SHARE) + 1) / 2;
    if (path->share >= FAIR_SHARE)
        path->claims = MAX_CLAIMS;
    if (path->share > LARGE_SHARE && queue > LONG_QUEUE) {
        /* A flow that is alone must not empty the queue. */
        uint32_t spare = (uint64_t)window * (queue - LONG_QUEUE) / path->steady;
        resize(path, PL_MAX(PL_MAX(halfway, window - spare / 2), MIN_WINDOW));
    } else if (path->share < SMALL_SHARE && path->claims > 0) {
        resize(path, PL_MIN(halfway, 2 * window));
    } else {
        grow(path);
    }
}

static void end_dip(struct pl_udp_congestion *path)
{
    aim_at(path, path->window + path->withheld);
    path->withheld = 0;
}

static void begin_dip(struct pl_udp_congestion *path)
{
    path->withheld = path->window / DIP_DIVISOR;
    aim_at(path, path->window - path->withheld);
}

/* Each stage needs a sample from the round that has just ended. */
static void go_on_measuring(struct pl_udp_congestion *path, uint32_t round_trip)
{
    if (path->stage == PL_UDP_STEADY) {
        begin_dip(path);
        path->stage = PL_UDP_DIPPING;
    } else if (path->stage == PL_UDP_DIPPING) {
        end_dip(path);
        path->steady = round_trip;
        path->stage = PL_UDP_RETURNING;
    } else {
        measure_share(path, round_trip);
        steer(path);
        path->stage = PL_UDP_SETTLING;
    }
}

static void stop_measuring(struct pl_udp_congestion *path)
{
    if (path->withheld > 0)
        end_dip(path);
    path->stage = PL_UDP_SETTLING;
}

static void end_used_round(struct pl_udp_congestion *path)
{
    uint32_t round_trip = path->samples ? path->sample_sum / path->samples : 0;
    /* A link lets packets out one by one, whereas a rank that has waited for a core acknowledges
     * them all at once. So only a round with several samples can show a queue. */
    bool queued = path->samples > 1 && round_trip > path->least + path->noise;
    bool trusted = path->samples >= TRUSTED_SAMPLES;
    path->queued_rounds = path->queued_rounds << 1 | queued;
    if (trusted)
        path->peak = PL_MAX(path->peak, round_trip);
    path->age = PL_MIN(path->age + round_trip, LONGEST_CURVE);
    bool tight = round_trip < LONG_QUEUE || path->window < TINY_WINDOW;
    path->creep += tight ? TIGHT_PATH_CREEP : CREEP;
    path->creep = PL_MIN(path->creep, PL_UDP_MAX_CREDIT * WHOLE);

    if (path->growth == PL_UDP_DOUBLING) {
        if (trusted && path->quickest - path->least >= PL_MAX(LONG_QUEUE, path->least / 8)) {
            path->growth = PL_UDP_BRISK;
            aim_at(path, path->window);
        }
    } else if (path->stage != PL_UDP_SETTLING && round_trip > 0) {
        go_on_measuring(path, round_trip);
    } else if (path->stage != PL_UDP_SETTLING) {
        stop_measuring(path);
    } else if (trusted && path->most_flying >= MIN_DIPPING_WINDOW &&
               has_deep_queue(path, round_trip)) {
        /* Credit may be the tighter limit, and the dip must start from that. */
        aim_at(path, PL_MIN(path->goal, path->most_flying));
        path->stage = PL_UDP_STEADY;
    } else {
        grow(path);
    }
}

void pl_udp_congestion_arrived(struct pl_udp_congestion *path, const struct pl_udp_news *news,
                               uint32_t serial)
{
    path->most_flying = PL_MAX(path->most_flying, news->flying);
    /* Counted back from the newest serial, since acknowledgements may have used up any number. */
    if (serial - news->seen <= serial - path->round_end) {
        /* A window that is not being used has not been shown to be safe. */
        if (2 * path->most_flying >= path->window)
            end_used_round(path);
        else
            stop_measuring(path);
        begin_round(path, serial);
    }
    /* A sample that ends a round belongs with those of the next: their packets left together. */
    if (news->round_trip > 0)
        add_sample(path, news->round_trip);
    if (2 * news->flying >= path->window)
        path->window = PL_MIN(path->window + news->arrived, path->goal);
}

void pl_udp_congestion_lost(struct pl_udp_congestion *path, uint32_t serial)
{
    enum { LAST_FOUR = 0xf };
    bool queued = __builtin_popcount(path->queued_rounds & LAST_FOUR) >= 2;
    uint32_t before = path->undo_window = path->window + path->withheld;
    path->window = path->goal = PL_MAX(before * 7 / 10, queued ? MIN_CONTESTED_WINDOW : MIN_WINDOW);
    /* A flow that is losing ground makes room sooner. */
    begin_curve(path, before < path->plateau ? before * 17 / 20 : before);
    path->growth = queued ? PL_UDP_CUBIC : PL_UDP_BRISK;
    path->withheld = 0;
    path->stage = PL_UDP_SETTLING;
    path->claims -= path->claims > 0 && path->share > 0;
    begin_round(path, serial);
}

void pl_udp_congestion_undo(struct pl_udp_congestion *path)
{
    if (path->undo_window <= path->window + path->withheld)
        return;
    path->window = path->goal = path->undo_window;
    path->growth = PL_UDP_BRISK;
    path->withheld = 0;
    path->stage = PL_UDP_SETTLING;
}
