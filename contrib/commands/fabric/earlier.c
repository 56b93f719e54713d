#include "earlier.h"

#include "compare.h"

#define REMEDY "Give a file that plenum-fabric wrote with --save or --json."
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

json_t *earlier_run;

static const char *earlier_field(const char *key)
{
    return json_string_value(json_object_get(earlier_run, key));
}

json_t *earlier_results(const struct command *command)
{
    if (!earlier_run)
        return NULL;
    if (strcmp(earlier_field("command"), command->name) == 0)
        return earlier_run;
    json_t *results = json_object_get(json_object_get(earlier_run, "tests"), command->name);
    return json_object_get(results, "skipped") ? NULL : results;
}

static const char *parse(const char *path, const char *text, size_t length)
{
    if (length == 0)
        return fault("--compare %s: it is empty. A shell's > empties its file before the run "
                     "starts, so use --save to replace the file that you compare with.",
                     path);
    if (strlen(text) < length)
        return fault("--compare %s: it is not UTF-8 text. If it is UTF-16, convert it with "
                     "iconv -f UTF-16 -t UTF-8.",
                     path);
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    json_error_t error;
    earlier_run = json_loads(text, JSON_DECODE_INT_AS_REAL, &error);
    if (earlier_run)
        return NULL;
    return fault("--compare %s: it is not JSON: line %d: %s. " REMEDY, path, error.line,
                 error.text);
}

static const char *read_file(const char *path)
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t room = 0;
    ssize_t length = file ? getdelim(&text, &room, '\0', file) : -1;
    const char *message = length < 0 && !(file && feof(file))
                              ? fault("--compare %s: %s. Name a file that rank 0 can read, on %s.",
                                      path, strerror(errno), gasnett_gethostname())
                              : parse(path, text, length < 0 ? 0 : (size_t)length);
    if (file)
        fclose(file);
    free(text);
    return message;
}

static bool is_list_of(const json_t *list, json_type type, size_t count)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_typeof(json_array_get(list, i)) != type)
            return false;
    return count > 0 && json_array_size(list) == count;
}

/* Returns the first key that is not as every report has it, or null. */
static const char *broken_key(void)
{
    const json_t *ranks = json_object_get(earlier_run, "ranks");
    if (!earlier_field("command"))
        return "command";
    if (!earlier_field("conduit"))
        return "conduit";
    if (!is_list_of(ranks, JSON_REAL, json_array_size(ranks)))
        return "ranks";
    if (!is_list_of(json_object_get(earlier_run, "hosts"), JSON_STRING, json_array_size(ranks)))
        return "hosts";
    return NULL;
}

/* Below a test's own keys, only those of hosts and of the comparison hold text. Text in the place
 * of a figure must not pass for a figure that was not measured. */
static const char *key_with_text(const char *key, json_t *value)
{
    const char *inner_key, *found = NULL;
    json_t *inner;
    if (strstr(key, "_host") || strcmp(key, "comparison") == 0)
        return NULL;
    for (size_t i = 0; !found && i < json_array_size(value); i++)
        found = key_with_text(key, json_array_get(value, i));
    json_object_foreach(value, inner_key, inner) found =
        found ? found : key_with_text(inner_key, inner);
    return json_is_string(value) ? key : found;
}

static const char *check_results(const char *path, const struct command *command, json_t *results)
{
    bool has_figures = false;
    for (size_t i = 0; i < PL_COUNT(command->figures) && command->figures[i]; i++) {
        json_t *figures = json_object_get(results, command->figures[i]);
        const char *key = key_with_text(command->figures[i], figures);
        if (key)
            return fault("--compare %s: \"%s\" of %s holds text, not a number. " REMEDY, path, key,
                         command->name);
        has_figures |= json_array_size(figures) > 0;
    }
    return has_figures ? NULL
                       : fault("--compare %s: %s has no \"%s\" there. " REMEDY, path, command->name,
                               command->figures[0]);
}

const char *load_earlier_run(void)
{
    const char *path = options.compare, *message;
    if (!path)
        return NULL;
    if ((message = read_file(path)))
        return message;
    if (broken_key())
        return fault("--compare %s: \"%s\" is missing or malformed. " REMEDY, path, broken_key());

    bool shares_a_test = false;
    for (size_t i = 0; i < plan.count && !message; i++) {
        const struct command *command = plan.tests[i].command;
        json_t *results = earlier_results(command);
        shares_a_test |= results && can_run(command);
        message = results ? check_results(path, command, results) : NULL;
    }
    if (message || shares_a_test)
        return message;
    return fault("--compare %s: that run of %s has no test in common with this one of %s. Give "
                 "the same command and ranks.",
                 path, earlier_field("command"), plan.name);
}
