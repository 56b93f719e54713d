/* plenum-fabric: what its commands share. It is a client of plenum.h, and of am/link.h.
 *
 * Every rank of the job runs a command and takes part in its collective steps. Only the members,
 * which --ranks chooses, send test traffic. Rank 0 reports. */
#ifndef FABRIC_H
#define FABRIC_H

#include <plenum.h>

#include "util/base.h"

#define NOT_A_MEMBER GEX_RANK_INVALID

enum { EXIT_FINDING = 1, EXIT_USAGE = 2, EXIT_INCOMPARABLE = 3 };
enum mode { CHAOTIC = 1, SCHEDULED = 2 };
enum { MAX_GPUS = 64 };

/* Those of the test that is running. */
extern struct options {
    const struct command *command;
    const char *ranks, *svg, *save, *compare;
    bool json, progress;
    double seconds;
    size_t size, deviation, depth;
    enum mode modes;
    double rate, slot;
    size_t gpus[MAX_GPUS], gpu_count; /* 0 if not given */
    double outlier, max_slowdown;
    double max_latency, min_bandwidth, max_error; /* 0 if not given */
} options;

enum { COMMANDS = 6 };

/* The tests to run: one, or all. */
extern struct plan {
    const char *name; /* the command that was given */
    struct options tests[COMMANDS];
    size_t count;
} plan;

/* Where each command's handlers start, as one job may run them all. */
enum {
    PAIRS_HANDLERS = GEX_AM_INDEX_BASE,
    ALLTOALL_HANDLERS = PAIRS_HANDLERS + 8,
    SWEEP_HANDLERS = ALLTOALL_HANDLERS + 8,
    TIMESYNC_HANDLERS = SWEEP_HANDLERS + 8,
};

struct command {
    const char *name, *summary;
    const char *options; /* the letters, in options.c, of those that not every command takes */
    double seconds;      /* the defaults */
    size_t size, depth;
    size_t max_size;
    gex_Rank_t min_members;
    bool is_not_in_all;
    const char *figures[6];     /* the keys of its main results in JSON */
    size_t (*inbox_size)(void); /* may be null */
    /* May be null. It is collective, and comes before any report. Rank 0 returns why the test
     * cannot run, or null. */
    const char *(*prepare)(void);
    void (*run)(void);
};

extern const struct command pairs_command, alltoall_command, multicast_command, rdma_command,
    timesync_command, gpu_command;

extern const char conduit_name[];

bool can_run(const struct command *command);

/* options.c. Each function that can fail returns the message, or null. */

const char *fault(const char *format, ...) PL_PRINTF(1, 2); /* valid until the next */
bool asks_for_help(int argc, char **argv);
const char *parse_options(int argc, char **argv);
const char *parse_ranks(const char *list, gex_Rank_t job_size, bool *chosen);

/* job.c */

struct member {
    gex_Rank_t rank;
    gex_Rank_t host, nbrhd; /* numbered */
    char *host_name;        /* printable UTF-8 */
    char *pool, *inbox;     /* in its segment */
    char *link_name;        /* these two on rank 0 only; empty and 0 if unknown */
    unsigned mtu;
};

extern struct job {
    gex_EP_t ep;
    gex_TM_t tm;
    gex_Rank_t rank, size;
    struct member *members; /* in order of rank */
    gex_Rank_t count;
    gex_Rank_t me; /* index into members */
} job;

/* Collective. */
void meet_members(const bool *chosen);
void barrier(void);
void broadcast(void *data, size_t size);
/* Rank 0 gets the members' data in order, to free; the others get null. */
void *gather(const void *mine, size_t size);
void *gather_all(const void *mine, size_t size); /* the same for every rank */
void register_handlers(gex_AM_Entry_t *table, size_t count);

#define HANDLER(index, function, direction, shape, nargs)                                         \
    {                                                                                             \
        (index), (gex_AM_Fn_t)(function), GEX_FLAG_AM_##direction | GEX_FLAG_AM_##shape, (nargs), \
            NULL, #function                                                                       \
    }

gex_Rank_t source_of(gex_Token_t token);

/* A payload is a slice of a pool of random bytes that every rank has, chosen by its serial number.
 * So making one costs nothing, and checking one costs a comparison. */
size_t largest_payload(void);
size_t payload_offset(uint32_t serial);
const char *payload(uint32_t serial);
void check_payload(gex_Rank_t sender, uint32_t serial, const void *data, size_t size);
/* Says which payloads are checked from now on, for a report of corruption. */
void name_payloads(const char *name);
/* Collective. */
void report_corruption(void);

/* links.c and retransmissions.c. All are collective but report_links, which is for rank 0. */

void gather_links(void);
void report_links(void);
void start_counting_retransmissions(void);
void report_retransmissions(void);

/* numbers.c */

void *allocate(size_t count, size_t size); /* zeroed */
void *resize(void *memory, size_t count, size_t size);
uint64_t scramble(uint64_t number);
void sort(double *values, size_t count);
double median(double *values, size_t count); /* sorts them */

/* Delays in seconds, kept to within 3%. */
enum { BINS_PER_OCTAVE = 16, BINS = 44 * BINS_PER_OCTAVE };
struct histogram {
    uint64_t count, bins[BINS];
    double largest;
};
void histogram_add(struct histogram *histogram, double delay);
void histogram_merge(struct histogram *sum, const struct histogram *part);
double percentile(const struct histogram *histogram, double percent);

/* Who meets whom in a round of a tournament, in which every two of count players meet once. A
 * player who rests meets itself. */
gex_Rank_t tournament_rounds(gex_Rank_t count);
gex_Rank_t opponent(gex_Rank_t player, gex_Rank_t round, gex_Rank_t count);

#endif
