/* A client's settings in the environment. */
#include "tools/env.h"

#include <ctype.h>
#include <gasnet_tools.h>
#include <locale.h>
#include <math.h>

#include "tools/fatal.h"
#include "util/environment.h"
#include "util/parse.h"

char *gasnett_getenv(const char *name)
{
    return name ? pl_getenv(name) : NULL;
}

void gasnett_setenv(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        pl_tools_fatal("gasnett_setenv: cannot set \"%s\": %m", name);
}

void gasnett_unsetenv(const char *name)
{
    if (unsetenv(name) != 0)
        pl_tools_fatal("gasnett_unsetenv: cannot unset \"%s\": %m", name);
    pl_environment_forget(name);
}

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Null if the variable is unset or blank. */
static const char *given(const char *name)
{
    const char *text = gasnett_getenv(name);
    return text && *skip_spaces(text) ? text : NULL;
}

static bool parse_int(const char *text, uint64_t unit, int64_t *value)
{
    if (unit == 0)
        return pl_parse_number(text, value);
    /* Clients give a size as -1 to mean "none" or "all". */
    text = skip_spaces(text);
    bool negative = *text == '-';
    if (!pl_parse_bytes(text + negative, (int64_t)unit, value))
        return false;
    *value = negative ? -*value : *value;
    return true;
}

static const char *int_forms(uint64_t unit)
{
    return unit ? "a size, such as 4096, 64KB or 1.5GB" : "a whole number, such as 12 or 0x1f";
}

int64_t gasnett_parse_int(const char *text, uint64_t unit)
{
    int64_t value = 0;
    if (text && *skip_spaces(text) && !parse_int(text, unit, &value))
        pl_tools_fatal("gasnett_parse_int: \"%s\" is not %s", text, int_forms(unit));
    return value;
}

/* Only an exact unit is used, so that the text parses back to the same value. */
char *gasnett_format_number(int64_t value, char *text, size_t size, int is_size)
{
    static const char *const units[] = {" B", " KB", " MB", " GB", " TB"};
    size_t unit = 0;
    for (; is_size && value != 0 && value % 1024 == 0 && unit + 1 < PL_COUNT(units); unit++)
        value /= 1024;
    snprintf(text, size, "%" PRId64 "%s", value, is_size ? units[unit] : "");
    return text;
}

/* A number such as -1e4, or a fraction, whatever the client's locale. */
static bool parse_fraction(const char *text, double *value)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end;
    *value = strtod_l(text, &end, plain);
    if (end != text && *skip_spaces(end) == '/') {
        text = skip_spaces(end) + 1;
        *value /= strtod_l(text, &end, plain);
    }
    freelocale(plain);
    return end != text && !*skip_spaces(end) && isfinite(*value);
}

bool pl_env_switch(const char *name, bool fallback)
{
    const char *text = given(name);
    bool value = fallback;
    if (text && !pl_parse_switch(text, &value))
        pl_tools_fatal("%s=\"%s\" is neither yes nor no", name, text);
    return value;
}

char *gasnett_getenv_withdefault(const char *name, const char *fallback)
{
    const char *text = gasnett_getenv(name);
    gasnett_envstr_display(name, text ? text : fallback, !text);
    return (char *)(text ? text : fallback);
}

int gasnett_getenv_yesno_withdefault(const char *name, int fallback)
{
    bool value = pl_env_switch(name, fallback);
    gasnett_envstr_display(name, value ? "yes" : "no", !given(name));
    return value;
}

int64_t gasnett_getenv_int_withdefault(const char *name, int64_t fallback, uint64_t unit)
{
    const char *text = given(name);
    int64_t value = fallback;
    if (text && !parse_int(text, unit, &value))
        pl_tools_fatal("%s=\"%s\" is not %s", name, text, int_forms(unit));
    gasnett_envint_display(name, value, !text, unit != 0);
    return value;
}

double gasnett_getenv_dbl_withdefault(const char *name, double fallback)
{
    const char *text = given(name);
    double value = fallback;
    if (text && !parse_fraction(text, &value))
        pl_tools_fatal("%s=\"%s\" is not a number, such as 1.5, -1e4 or 3/8", name, text);
    gasnett_envdbl_display(name, value, !text);
    return value;
}

int gasnett_verboseenv(void)
{
    return pl_speaker.rank == 0 && pl_env_switch("GASNET_VERBOSEENV", false);
}

static bool first_report_of(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct reported {
        struct reported *next;
        char name[];
    } * reported;

    pthread_mutex_lock(&lock);
    struct reported *entry = reported;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    bool first = !entry;
    if (first) {
        size_t size = strlen(name) + 1;
        entry = pl_realloc(NULL, sizeof *entry + size);
        memcpy(entry->name, name, size);
        entry->next = reported;
        reported = entry;
    }
    pthread_mutex_unlock(&lock);
    return first;
}

void gasnett_envstr_display(const char *name, const char *value, int is_default)
{
    if (gasnett_verboseenv() && first_report_of(name))
        fprintf(stderr, "%s=%s%s\n", name, value ? value : "", is_default ? " (default)" : "");
}

void gasnett_envint_display(const char *name, int64_t value, int is_default, int is_size)
{
    char text[32];
    gasnett_format_number(value, text, sizeof text, is_size);
    gasnett_envstr_display(name, text, is_default);
}

void gasnett_envdbl_display(const char *name, double value, int is_default)
{
    char text[32];
    snprintf(text, sizeof text, "%g", value);
    gasnett_envstr_display(name, text, is_default);
}
