#include "settings.h"

#include "capture.h"
#include "conduits.h"
#include "job/fatal.h"
#include "job/job.h"
#include "job/launch.h"
#include "net/choice.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PREFIX_LENGTH = sizeof "GASNET_" - 1 };

struct environment environment;

static void *lengthen(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count + 1, size);
    if (!array)
        pl_fatal("out of memory. Check ulimit -v.");
    return array;
}

static void list_table(const struct pl_setting *table, const char *conduit)
{
    for (; table && table->name; table++) {
        environment.settings =
            lengthen(environment.settings, environment.setting_count, sizeof(struct setting));
        environment.settings[environment.setting_count++] =
            (struct setting){table, conduit, pl_setting_text(table), false};
    }
}

/* The name ends where a variable's, or the first word of a message, would. */
static size_t name_length(const char *text)
{
    return strcspn(text, "= ");
}

static bool starts_with_name(const char *text, const char *name)
{
    return name_length(text) == strlen(name) && strncmp(text, name, strlen(name)) == 0;
}

static struct setting *setting_named(const char *text)
{
    for (size_t i = 0; i < environment.setting_count; i++)
        if (starts_with_name(text, environment.settings[i].declared->name))
            return &environment.settings[i];
    return NULL;
}

/* Every message starts with its variable's name. The first about a variable is kept. */
static void add_problem(const char *message, bool refused)
{
    for (size_t i = 0; i < environment.problem_count; i++)
        if (starts_with_name(message, environment.problems[i].variable))
            return;
    environment.problems =
        lengthen(environment.problems, environment.problem_count, sizeof(struct problem));
    struct problem *problem = &environment.problems[environment.problem_count++];
    problem->refused = refused;
    snprintf(problem->variable, sizeof problem->variable, "%.*s", (int)name_length(message),
             message);
    snprintf(problem->message, sizeof problem->message, "%s", message);
}

static void refuse(struct setting *setting, const char *message)
{
    add_problem(message, true);
    setting->refused = true;
    unsetenv(setting->declared->name);
}

/* The first two are refused only by the jobs that read them. */
static const char *text_fault(const struct setting *setting)
{
    if (setting->declared == &pl_settings[PL_GASNET_SPAWNFN])
        return pl_spawnfn_fault(setting->text);
    if (setting->declared == &pl_settings[PL_GASNET_MASTERIP])
        return pl_wish_fault(setting->text);
    return pl_text_setting_fault(setting->declared);
}

static void check_value(struct setting *setting)
{
    char why[512];
    const char *forms = text_fault(setting);
    if (forms)
        snprintf(why, sizeof why, "%s='%.200s' is not understood. Give %s.",
                 setting->declared->name, setting->text, forms);
    if (forms || !pl_setting_is_valid(setting->declared, why, sizeof why))
        refuse(setting, why);
}

/* The setting that a fatal message refuses, if it is one that has not been refused yet. */
static struct setting *blamed_by(char **message)
{
    for (char *word = *message; word; word = strchr(word, ' ')) {
        struct setting *setting = setting_named(++word);
        if (setting && !setting->refused && strncmp(word + name_length(word), "='", 2) == 0) {
            *message = word;
            return setting;
        }
    }
    return NULL;
}

/* Some values only their conduit can judge, which it does when it describes the host. */
static void check_with_conduit(const struct pl_conduit *conduit)
{
    for (struct setting *blamed = environment.settings; blamed;) {
        char *output;
        bool described = capture(describe_conduit, conduit, &output);
        char *message = output;
        blamed = described || !*output ? NULL : blamed_by(&message);
        if (blamed)
            refuse(blamed, strsep(&message, "\n"));
        free(output);
    }
}

static void warn_as_a_job_would(const void *unused)
{
    (void)unused;
    const struct pl_setting *tables[PL_COUNT(conduits) + 1] = {NULL}, **next = tables;
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        if (conduits[i].operations->settings)
            *next++ = conduits[i].operations->settings;
    unsetenv("GASNET_VERBOSEENV");
    pl_settings_check(tables, true);
}

static void collect_warnings(void)
{
    static const char mark[] = "plenum: warning: ";
    char *output;
    capture(warn_as_a_job_would, NULL, &output);
    for (char *rest = output, *line; (line = strsep(&rest, "\n"));)
        if (strncmp(line, mark, strlen(mark)) == 0)
            add_problem(line + strlen(mark), false);
    free(output);
}

/* Whatever the case, at most one letter is added, dropped, changed or swapped with the next. */
static bool is_one_slip_from(const char *typed, const char *name)
{
    while (*name && toupper((unsigned char)*typed) == *name)
        typed++, name++;
    if (!*typed || !*name)
        return strlen(typed) + strlen(name) <= 1;
    return !strcasecmp(typed + 1, name) || !strcasecmp(typed, name + 1) ||
           !strcasecmp(typed + 1, name + 1) ||
           (name[1] && !strncasecmp(typed, name + 1, 1) && !strncasecmp(typed + 1, name, 1) &&
            !strcasecmp(typed + 2, name + 2));
}

/* A job is silent about unknown GASNET_ names, which may be for another GASNet. Here the user asks.
 */
static void check_spelling(const char *variable)
{
    char typed[64], message[256];
    if (setting_named(variable) || name_length(variable) >= sizeof typed)
        return;
    snprintf(typed, sizeof typed, "%.*s", (int)name_length(variable), variable);
    for (size_t i = 0; i < environment.setting_count; i++) {
        const char *name = environment.settings[i].declared->name;
        bool other_prefix = strncmp(typed, "GASNET_", PREFIX_LENGTH) == 0 &&
                            strncmp(name, "PLENUM_", PREFIX_LENGTH) == 0 &&
                            strcmp(typed + PREFIX_LENGTH, name + PREFIX_LENGTH) == 0;
        if (other_prefix || is_one_slip_from(typed, name)) {
            snprintf(message, sizeof message,
                     "%s is not a setting, and has no effect. Did you mean %s?", typed, name);
            add_problem(message, false);
        }
    }
}

void review_settings(void)
{
    list_table(pl_settings, NULL);
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        list_table(conduits[i].operations->settings, conduits[i].name);

    for (size_t i = 0; i < environment.setting_count; i++)
        check_value(&environment.settings[i]);
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        if (conduits[i].operations->describe)
            check_with_conduit(conduits[i].operations);
    collect_warnings();
    for (char **variable = environ; variable && *variable; variable++)
        check_spelling(*variable);
}
