/* Names the rule that is broken. A watchdog does so for those that show as a hang. */
#include "library.h"
#include "rig.h"

#include <stdarg.h>
#include <stdio.h>

#define PATIENCE (60 * PL_SECOND)

static _Atomic enum rule awaited, blamed = NO_RULE;
static const char *_Atomic scenario = "starting";
static _Atomic uint64_t deadline = PL_NEVER;
static atomic_bool impatient;

static const struct {
    const char *name, *place;
} rules[] = {
#define RULE(name, place) {#name, place},
#include "rules.def"
#undef RULE
};

const char *rule_name(enum rule rule)
{
    return rules[rule].name;
}

const char *current_scenario(void)
{
    return scenario;
}

void broken(enum rule rule, const char *format, ...)
{
    char detail[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    if (blamed != NO_RULE)
        rule = blamed;
    pl_fatal("the %s conduit breaks the rule \"%s\": see %s in conduit.h.\n  While %s, %s.",
             pl_library.conduit_name, rules[rule].name, rules[rule].place, scenario, detail);
}

void begin(enum rule rule, const char *name)
{
    deadline = pl_now_ns() + PATIENCE;
    impatient = false;
    awaited = rule;
    scenario = name;
}

void blame(enum rule rule)
{
    blamed = rule;
}

void lose_patience(void)
{
    if (!atomic_exchange(&impatient, true))
        deadline = pl_now_ns() + 300 * PL_MS;
}

static void doze(uint64_t ns)
{
    struct timespec time = pl_timespec(ns);
    nanosleep(&time, NULL);
}

/* Returns if the scenario ends after all. */
static void judge_hang(void)
{
    uint64_t expired = deadline;
    for (const struct channel *watched = channels; watched < channels + CHANNELS; watched++) {
        uint64_t before = watched->calls;
        const char *call;
        for (int looks = 0; (call = watched->call) && watched->calls == before; doze(10 * PL_MS))
            if (++looks == 100)
                broken(RULE_blocking, "%s did not return", call);
    }
    /* A rank that blocks holds up the others, and should be the one to speak. */
    if (!impatient)
        doze(2 * PL_SECOND);
    if (deadline == expired)
        broken(awaited, "time ran out");
}

static void *watch(void *unused)
{
    for (;; doze(50 * PL_MS))
        if (pl_now_ns() >= deadline)
            judge_hang();
    return unused;
}

void start_watchdog(void)
{
    pl_job_start_thread(watch, NULL);
}

void stop_watchdog(void)
{
    deadline = PL_NEVER;
}
