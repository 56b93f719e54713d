#include "job/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/unobeyed.h"
#include "util/environment.h"
#include "util/fatal.h"
#include "util/parse.h"

/* GASNET_ and PLENUM_ are equally long, and easily confused. */
enum { PREFIX_LENGTH = sizeof "PLENUM_" - 1, LONGEST_NAME = 64 };

#define REFUSAL "%s='%.200s' is not understood. Give %s."

const struct pl_setting pl_settings[] = {
#define PL_SETTING(name, ...) {#name, __VA_ARGS__},
#include "job/settings.def"
#undef PL_SETTING
    {0},
};

/* Ends with a null setting. */
static const struct kept_text {
    const struct pl_setting *setting;
    const char *text;
} * _Atomic kept;

const char *pl_setting_text(const struct pl_setting *setting)
{
    for (const struct kept_text *entry = kept; entry && entry->setting; entry++)
        if (entry->setting == setting)
            return entry->text;
    const char *text = pl_getenv(setting->name);
    return text && text[strspn(text, " \t\r\n")] ? text : setting->fallback;
}

bool pl_setting_is_given(const struct pl_setting *setting)
{
    return pl_setting_text(setting) != setting->fallback;
}

static bool is_bounded(const struct pl_setting *setting)
{
    return setting->least || setting->most;
}

static bool parse(const struct pl_setting *setting, const char *text, int64_t *value)
{
    *value = 0;
    if (!*text || setting->kind == PL_TEXT)
        return true;
    if (setting->kind == PL_SWITCH) {
        bool on = false, understood = pl_parse_switch(text, &on);
        *value = on;
        return understood;
    }
    bool understood = setting->kind == PL_NUMBER  ? pl_parse_number(text, value)
                      : setting->kind == PL_BYTES ? pl_parse_bytes(text, 1, value)
                                                  : pl_parse_duration(text, value);
    return understood &&
           (!is_bounded(setting) || (*value >= setting->least && *value <= setting->most));
}

void pl_setting_refuse(const struct pl_setting *setting, const char *accepted_forms)
{
    pl_fatal_once(REFUSAL, setting->name, pl_setting_text(setting), accepted_forms);
}

bool pl_setting_is_valid(const struct pl_setting *setting, char *why, size_t size)
{
    int64_t value;
    if (parse(setting, pl_setting_text(setting), &value))
        return true;

    char forms[160] = "yes or no, on or off, true or false, 1 or 0";
    int64_t least = is_bounded(setting) ? setting->least : 0;
    int64_t most = is_bounded(setting) ? setting->most : INT64_MAX;
    if (setting->kind == PL_NUMBER)
        snprintf(forms, sizeof forms, "a whole number from %" PRId64 " to %" PRId64, least, most);
    else if (setting->kind == PL_BYTES)
        snprintf(forms, sizeof forms, "a size from %s to %s, in a form like 4096, 128MB or 1.5G",
                 pl_format_bytes((uint64_t)least).text, pl_format_bytes((uint64_t)most).text);
    else if (setting->kind == PL_SECONDS)
        snprintf(forms, sizeof forms,
                 "a time from %g to %g seconds, in a form like 0.5, 250ms, 30s or 2min",
                 (double)least / 1e9, (double)most / 1e9);
    snprintf(why, size, REFUSAL, setting->name, pl_setting_text(setting), forms);
    return false;
}

int64_t pl_setting_value(const struct pl_setting *setting)
{
    char why[512];
    if (!pl_setting_is_valid(setting, why, sizeof why))
        pl_fatal_once("%s", why);
    return pl_setting_or_fallback(setting);
}

int64_t pl_setting_or_fallback(const struct pl_setting *setting)
{
    int64_t value;
    if (!parse(setting, pl_setting_text(setting), &value))
        parse(setting, setting->fallback, &value);
    return value;
}

/* How many letters must be added, dropped or changed, whatever their case. */
static size_t edit_distance(const char *typed, size_t length, const char *name)
{
    size_t row[LONGEST_NAME + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t changed = diagonal + (toupper((unsigned char)typed[i - 1]) != *name);
            diagonal = row[i];
            row[i] = PL_MIN(changed, PL_MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

/* The library's table, then the conduits', then null. */
static const struct pl_setting *table_at(const struct pl_setting *const *conduit_tables, size_t i)
{
    return i == 0 ? pl_settings : conduit_tables ? conduit_tables[i - 1] : NULL;
}

static const char *lasting_text(const struct pl_setting *setting)
{
    const char *text = pl_setting_text(setting);
    size_t size = strlen(text) + 1;
    return text == setting->fallback ? text : memcpy(pl_malloc(size), text, size);
}

void pl_settings_keep(const struct pl_setting *const *conduit_tables)
{
    size_t count = 0;
    const struct pl_setting *setting;
    for (size_t i = 0; (setting = table_at(conduit_tables, i)); i++)
        for (; setting->name; setting++)
            count++;
    struct kept_text *entries = pl_calloc(count + 1, sizeof *entries), *next = entries;
    for (size_t i = 0; (setting = table_at(conduit_tables, i)); i++)
        for (; setting->name; setting++)
            *next++ = (struct kept_text){setting, lasting_text(setting)};
    kept = entries;
}

/* A name that resembles no setting is another conduit's, or the user's own. */
static void check_spelling(const char *variable, const struct pl_setting *const *conduit_tables)
{
    size_t length = strcspn(variable, "=");
    if (strncmp(variable, "PLENUM_", PREFIX_LENGTH) != 0 || length > LONGEST_NAME)
        return;

    const struct pl_setting *setting, *nearest = NULL;
    size_t least = 2 + (length - PREFIX_LENGTH) / 4;
    for (size_t i = 0; (setting = table_at(conduit_tables, i)); i++)
        for (; setting->name; setting++) {
            if (!strncmp(variable, setting->name, length) && !setting->name[length])
                return;
            size_t distance = edit_distance(variable + PREFIX_LENGTH, length - PREFIX_LENGTH,
                                            setting->name + PREFIX_LENGTH);
            if (distance < least) {
                least = distance;
                nearest = setting;
            }
        }
    if (nearest)
        pl_warn("%.*s is not a setting, and has no effect. Did you mean %s?", (int)length, variable,
                nearest->name);
}

static void check_obedience(const char *variable, const struct pl_setting *const *conduit_tables)
{
    const char *advice = pl_advice_if_unobeyed(variable, conduit_tables);
    if (advice)
        pl_warn("%.*s is set, but has no effect in Plenum. %s", (int)strcspn(variable, "="),
                variable, advice);
}

void pl_settings_check(const struct pl_setting *const *conduit_tables, bool speak)
{
    bool list = pl_setting_value(&pl_settings[PL_GASNET_VERBOSEENV]) && speak;
    const struct pl_setting *setting;
    for (size_t i = 0; (setting = table_at(conduit_tables, i)); i++)
        for (; setting->name; setting++) {
            const char *text = pl_setting_text(setting);
            pl_setting_value(setting);
            if (list)
                fprintf(stderr, "plenum: %s='%s'%s\n", setting->name, text,
                        text == setting->fallback ? " (default)" : "");
        }
    for (char **variable = environ; speak && variable && *variable; variable++) {
        check_spelling(*variable, conduit_tables);
        check_obedience(*variable, conduit_tables);
    }
}
