/* The conformance test drives one conduit directly, with no core above it. The rig checks every
 * message that passes; the scenarios arrange for the conditions that break conduits. */
#ifndef RIG_H
#define RIG_H

#include "conduit.h"
#include "job/job.h"

enum rule {
#define RULE(name, demand) RULE_##name,
#include "rules.def"
#undef RULE
};

/* The conduit under test. Calls through this table are watched, in case they block. */
extern struct pl_conduit conduit;
extern struct pl_conduit_limits limits;

/* The conduit of the library that this program is linked with. */
const struct pl_conduit *linked_conduit(void);

/* Runs every scenario that the conduit's operations allow, and ends the job. */
_Noreturn void check_conduit(const struct pl_conduit *chosen, int *argc, char ***argv);
void check_messages(void);
void check_one_sided(void);

/* Ends the job, naming the rule. */
_Noreturn void broken(enum rule rule, const char *format, ...) PL_PRINTF(2, 3);

/* Starts a scenario. If it does not end in time, that breaks the rule. */
void begin(enum rule rule, const char *name);
void lose_patience(void);

/* Whether the conduit must reach that rank. */
bool reaches(pl_rank peer);

/* Sends the lane's next message, of size bytes, in room for "room" bytes. */
bool try_send(pl_rank peer, enum pl_lane lane, size_t room, size_t size, bool more);
void send_message(pl_rank peer, enum pl_lane lane, size_t size, bool more);
uint64_t received(pl_rank peer, enum pl_lane lane);

/* One poll, whose arrivals are checked, and its flush. The hook runs while they must stay valid. */
size_t poll_up_to(size_t most);
extern void (*after_poll)(void);

/* A one-sided operation's cookie. */
struct operation {
    pl_rank peer;
    size_t started, ended;
};
extern struct operation operation;

/* Whether the alarm goes off before that time. */
bool rings(struct pl_alarm alarm, uint64_t until);

/* Ways to pass the time. */
void keep_polling(void);
void keep_tending(void);
void keep_still(void);

/* An allgather and a barrier that do not use the conduit. */
void gather(const void *mine, size_t size, void *all, void (*meanwhile)(void));
void meet(void (*meanwhile)(void));

/* Collective: polls until all that was sent has arrived. */
void settle(void);

#endif
