/* Settings from the environment. Each is declared once, in settings.def or in its conduit's table,
 * and all are checked when the job starts. */
#ifndef PL_SETTINGS_H
#define PL_SETTINGS_H

#include "util/base.h"

enum pl_setting_kind {
    PL_SWITCH,  /* yes, no, ON, 0 */
    PL_NUMBER,  /* a whole number from least to most */
    PL_BYTES,   /* 128MB, 1.5G, 2GiB; from least to most */
    PL_SECONDS, /* 0.5, 30s, 250ms, 2min */
    PL_TEXT,
};

struct pl_setting {
    const char *name;
    enum pl_setting_kind kind;
    const char *fallback; /* as a user would type it; "" where the help says what unset means */
    int64_t least, most;  /* of a duration, in nanoseconds; 0 and 0 for no bounds */
    const char *help;
};

enum pl_setting_id {
#define PL_SETTING(name, ...) PL_##name,
#include "job/settings.def"
#undef PL_SETTING
    PL_SETTINGS
};

/* The library's own settings, as in &pl_settings[PL_GASNET_BACKTRACE]. Ends with a null name. */
extern const struct pl_setting pl_settings[];

/* A switch as 0 or 1, a number, bytes, or nanoseconds; 0 if unset with an empty fallback. */
int64_t pl_setting_value(const struct pl_setting *setting);

/* The same, but a value that cannot be parsed is left for pl_settings_check to refuse. */
int64_t pl_setting_or_fallback(const struct pl_setting *setting);

/* Whether the value can be parsed. If not, why gets the sentences that would refuse it. */
bool pl_setting_is_valid(const struct pl_setting *setting, char *why, size_t size);

/* The text as given, or else the fallback. Never null. */
const char *pl_setting_text(const struct pl_setting *setting);

/* Whether the environment sets it. */
bool pl_setting_is_given(const struct pl_setting *setting);

/* Ends the job over a PL_TEXT setting that its owner cannot parse. */
_Noreturn void pl_setting_refuse(const struct pl_setting *setting, const char *accepted_forms);

/* Copies the settings of the library's table and the conduits'. From then on the calls above leave
 * the environment alone, so any thread may make them while the client calls setenv. */
void pl_settings_keep(const struct pl_setting *const *conduit_tables);

/* Refuses any value that cannot be parsed, in the library's table and in the conduits' (a list that
 * ends with null, or null). The rank that speaks also warns of misspelt names and of GASNet's
 * variables that have no effect, and lists the settings under GASNET_VERBOSEENV. */
void pl_settings_check(const struct pl_setting *const *conduit_tables, bool speak);

#endif
