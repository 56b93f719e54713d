/* The conformance test drives one conduit, with nothing of core above it but the transport. The rig
 * checks every arrival; the scenarios arrange for the conditions that break conduits. */
#ifndef RIG_H
#define RIG_H

#include "am/transport.h"

enum rule {
#define RULE(name, place) RULE_##name,
#include "rules.def"
#undef RULE
    NO_RULE
};

/* Where a scenario needs two ranks. The rest only keep it company. */
#define SENDER 0
#define RECEIVER (pl_job.size - 1)
#define IS_SENDER (pl_job.rank == SENDER)
#define IS_RECEIVER (pl_job.rank == RECEIVER)

/* The conduit under test. */
extern struct pl_transport subject;

/* Runs every scenario that the operations of this library's conduit allow, and ends the job.
 * "tamper", unless null, may change the subject once it is open. */
_Noreturn void check_conduit(void (*tamper)(void), int *argc, char ***argv);

/* Verdicts: verdict.c. */

/* Ends the job, naming the rule. */
_Noreturn void broken(enum rule rule, const char *format, ...) PL_PRINTF(2, 3);

/* Starts a scenario. If it does not end in time, that breaks the rule. */
void begin(enum rule rule, const char *name);

/* For scenarios that have passed once, and are repeated under a new condition: until
 * blame(NO_RULE), whatever fails breaks this rule. */
void blame(enum rule rule);

const char *rule_name(enum rule rule);
const char *current_scenario(void);

void start_watchdog(void);
void stop_watchdog(void);

/* For a fault that is known to hang the job: the scenario now has under a second left. */
void lose_patience(void);

/* Channels: rig.c. */

enum { CHANNELS = 8 };

struct channel {
    struct pl_channel *_Atomic handle; /* null until it is open */
    atomic_bool taken;                 /* by one thread; the main thread does not serve it */
    const char *_Atomic call;          /* the operation that is running, for the watchdog */
    _Atomic uint64_t calls;
    bool tended; /* the last call was to tend, which returned this alarm */
    struct pl_alarm alarm;
    uint64_t (*sent)[PL_LANES], (*received)[PL_LANES];
    void (*after_poll)(void); /* runs while a poll's messages must stay valid */
    struct operation {        /* the cookie of one-sided operations */
        pl_rank peer;
        size_t started, ended;
    } operation;
};

extern struct channel channels[CHANNELS];

/* The channel that this thread's calls go to. "use" chooses it, and opens it if need be. */
extern _Thread_local struct channel *channel;
void use(unsigned index);

/* An operation on that channel, under the watchdog's eye, as in CALL(pause, peer, true). */
#define CALL(name, ...)                                                                          \
    __extension__({                                                                              \
        struct channel *called __attribute__((cleanup(leave_call), unused)) = enter_call(#name); \
        subject.ops.name(channel->handle, ##__VA_ARGS__);                                        \
    })
struct channel *enter_call(const char *name);
void leave_call(struct channel **called);

/* Whether the conduit must reach that rank. */
bool reaches(pl_rank peer);

/* Sends the lane's next message, of size bytes. try_send does both steps before it. */
void *try_reserve(pl_rank peer, enum pl_lane lane, size_t room);
void commit(void *room, pl_rank peer, enum pl_lane lane, size_t size, bool more);
bool try_send(pl_rank peer, enum pl_lane lane, size_t room, size_t size, bool more);
void send_message(pl_rank peer, enum pl_lane lane, size_t size, bool more);
uint64_t received(pl_rank peer, enum pl_lane lane);

/* Sends SENDER's next bytes to RECEIVER as a run, and counts those that have come. */
void send_run(enum pl_lane lane, size_t size);
extern uint32_t run_bytes[PL_LANES];

/* One poll, whose arrivals are checked, and its flush. With trust_peek, none if peek says no. */
size_t poll_up_to(size_t max);
extern bool trust_peek;

/* Whether the alarm goes off before that time. */
bool rings(struct pl_alarm alarm, uint64_t until);

/* Ways to pass the time. As core does, the main thread serves every channel that is not taken, and
 * opens those that are wanted; it tends a channel again only when the alarm has gone off. */
void keep_polling(void);
void keep_tending(void);
void keep_still(void);

/* Arms every open channel; sleeps until an alarm goes off or a channel is wanted, and disarms. */
void arm_all(void);
void sleep_until_rung(void);

/* An all-gather and a barrier that do not use the conduit. */
void gather(const void *mine, size_t size, void *all, void (*meanwhile)(void));
void meet(void (*meanwhile)(void));

/* Collective: polls until all that was sent has arrived. */
void settle(void);

/* Scenarios: messages.c, onesided.c, atomics.c and channels.c. */

void check_messages(void);
void check_one_sided(void);
void check_atomics(void);
void check_channels(void);

/* Those that others repeat. */
void flood(void);
void overwhelm_a_busy_rank(void);
void send_to_a_sleeper(void);
void put_and_get_back(size_t size);
void apply_an_atomic(void);
void reach_an_idle_rank(void);

/* Sends requests to RECEIVER until the lane has stayed full for a while, or has proved endless. */
bool fill_request_lane(void);

/* Registered memory, and what every rank's is called. */
struct region {
    uint8_t *memory;
    struct pl_region registered;
    struct remote {
        uint64_t base, key;
    } * of;
};

/* Collective. The memory is zeroed, and starts that far into a page. */
void make_region(struct region *region, size_t size, size_t into_page);

/* Polls until this channel's one-sided operations have ended. */
void finish_operations(void);

#endif
