/* The command line. */
#include <getopt.h>

#include "fabric.h"
#include "util/parse.h"

struct options options;
struct plan plan;

static const struct command *const commands[COMMANDS] = {&pairs_command,     &alltoall_command,
                                                         &multicast_command, &rdma_command,
                                                         &timesync_command,  &gpu_command};

static const char common_options[] = "crjSgCXpt";

static const struct choice {
    int letter;
    const char *name, *argument, *help;
} choices[] = {
    {'c', "conduit", "NAME", "one of " CONDUITS " (chosen by the host's adapters)"},
    {'r', "ranks", "LIST", "test only these ranks, as in 0,2,8-15"},
    {'j', "json", NULL, "print JSON instead of tables"},
    {'S', "save", "FILE", "also write the JSON to a file"},
    {'g', "svg", "FILE", "also draw a heat map or plot"},
    {'C', "compare", "FILE", "show what has changed since the run that wrote this JSON"},
    {'X', "max-slowdown", "FACTOR", "fail if a figure is this much worse than it was then (1.5)"},
    {'p', "progress", NULL, "show progress on standard error, even without a terminal"},
    {'t', "time", "TIME", "how long each measurement lasts, as in 2s or 50ms"},
    {'s', "size", "BYTES", "the size of a message, as in 8KB; for rdma and gpu, the largest"},
    {'d', "depth", "COUNT", "messages that a rank keeps in flight"},
    {'o', "outlier", "FACTOR", "name pairs this much worse than is typical (1.75)"},
    {'m', "mode", "MODE", "chaotic, scheduled or both (both)"},
    {'v', "deviation", "BYTES", "vary the size, with this standard deviation"},
    {'a', "rate", "MB/S", "what each rank offers (all that it can)"},
    {'w', "slot", "TIME", "the length of a scheduled slot (1ms)"},
    {'G', "gpus", "LIST", "the GPUs that a host's ranks take in turn, as in 0,2 (all)"},
    {'L', "max-latency", "US", "fail if a latency or delay is above this"},
    {'B', "min-bandwidth", "MB/S", "fail if a bandwidth is below this"},
    {'E', "max-error", "US", "fail if a clock is further off than this"},
};

static void print_choices(bool common)
{
    for (const struct choice *choice = choices; choice < choices + PL_COUNT(choices); choice++) {
        if (common != (strchr(common_options, choice->letter) != NULL))
            continue;
        printf("  --%s %-*s %s\n", choice->name, 19 - (int)strlen(choice->name),
               choice->argument ? choice->argument : "", choice->help);
    }
}

static void print_help(void)
{
    puts("Usage: LAUNCHER plenum-fabric COMMAND [OPTION]...\n"
         "Measures a job's network, and checks every byte that it sends.\n\nCommands:");
    for (size_t i = 0; i < PL_COUNT(commands); i++) {
        printf("  %-10s %s\n%12s", commands[i]->name, commands[i]->summary, "");
        for (const struct choice *choice = choices; choice < choices + PL_COUNT(choices); choice++)
            if (strchr(commands[i]->options, choice->letter))
                printf(" --%s", choice->name);
        putchar('\n');
    }
    printf("  %-10s %s\n", "all",
           "all of those but gpu in one job; each takes the options that it lists");
    puts("\nOptions of every command:");
    print_choices(true);
    puts("\nOptions of the commands that list them:");
    print_choices(false);
    puts("\nThe status is 1 after corrupt data or a result past a threshold, 2 after bad usage\n"
         "or without a usable GPU, and 3 if the earlier run is not comparable.\n"
         "Example: plenum-run -n 4 plenum-fabric all --save today.json --compare last.json");
}

static bool is_first_rank(void)
{
    static const char *const names[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID"};
    for (size_t i = 0; i < PL_COUNT(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank)
            return strcmp(rank, "0") == 0;
    }
    return true;
}

/* This comes before the job, so that it works on a host without the network. */
bool asks_for_help(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        bool help = strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0;
        if (!help && strcmp(argv[i], "--version") != 0)
            continue;
        if (is_first_rank())
            help ? print_help() : (void)puts("plenum-fabric (Plenum) " PLENUM_VERSION);
        return true;
    }
    return false;
}

const char *fault(const char *format, ...)
{
    static char text[PATH_MAX + 512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

/* These return what they wanted, or null if they got it. */

static const char *read_time(const char *text, double *seconds)
{
    int64_t ns;
    if (!pl_parse_duration(text, &ns) || ns < 1000 || ns > 3600 * INT64_C(1000000000))
        return "a time from 1us to 1h, such as 2s or 50ms";
    *seconds = (double)ns / 1e9;
    return NULL;
}

static const char *read_size(const char *text, int64_t least, size_t *size)
{
    static char wanted[96];
    int64_t bytes;
    snprintf(wanted, sizeof wanted, "a size from %d to %s for %s", (int)least,
             pl_format_bytes(options.command->max_size).text, options.command->name);
    if (!pl_parse_bytes(text, 1, &bytes) || bytes < least ||
        (uint64_t)bytes > options.command->max_size)
        return wanted;
    *size = (size_t)bytes;
    return NULL;
}

static const char *read_positive(const char *text, double *value)
{
    return pl_parse_decimal(text, value) && *value > 0 ? NULL : "a number above 0, without a unit";
}

static const char *read_factor(const char *text, double *value)
{
    return read_positive(text, value) || *value <= 1 ? "a factor above 1" : NULL;
}

static bool read_index(const char **text, unsigned long *index)
{
    char *end;
    *text += strspn(*text, " ");
    if (**text < '0' || **text > '9')
        return false;
    *index = strtoul(*text, &end, 10);
    *text = end + strspn(end, " ");
    return true;
}

static const char *read_gpus(const char *text)
{
    options.gpu_count = 0;
    for (unsigned long number; options.gpu_count < MAX_GPUS && read_index(&text, &number);) {
        options.gpus[options.gpu_count++] = number;
        if (!*text)
            return NULL;
        if (*text++ != ',')
            break;
    }
    return "up to 64 numbers that plenum-info lists, such as 0,2";
}

static const char *read_value(int letter, const char *text)
{
    int64_t count = 0;
    switch (letter) {
    case 'c': /* plenum-fabric has acted on a name that it knows */
        return strcasecmp(text, conduit_name) == 0
                   ? NULL
                   : "plenum-fabric one conduit that is installed: " CONDUITS;
    case 'r':
        options.ranks = text;
        return NULL;
    case 'g':
        options.svg = text;
        return NULL;
    case 'S':
        options.save = text;
        return NULL;
    case 'C':
        options.compare = text;
        return NULL;
    case 'j':
        options.json = true;
        return NULL;
    case 'p':
        options.progress = true;
        return NULL;
    case 't':
        return read_time(text, &options.seconds);
    case 'w':
        return read_time(text, &options.slot);
    case 's':
        return read_size(text, 1, &options.size);
    case 'v':
        return read_size(text, 0, &options.deviation);
    case 'd':
        if (!pl_parse_number(text, &count) || count < 1 || count > 65536)
            return "a count from 1 to 65536";
        options.depth = (size_t)count;
        return NULL;
    case 'm':
        options.modes = strcasecmp(text, "chaotic") == 0     ? CHAOTIC
                        : strcasecmp(text, "scheduled") == 0 ? SCHEDULED
                                                             : CHAOTIC | SCHEDULED;
        return options.modes != (CHAOTIC | SCHEDULED) || strcasecmp(text, "both") == 0
                   ? NULL
                   : "chaotic, scheduled or both";
    case 'G':
        return read_gpus(text);
    case 'o':
        return read_factor(text, &options.outlier);
    case 'X':
        return read_factor(text, &options.max_slowdown);
    case 'a':
        return read_positive(text, &options.rate);
    case 'L':
        return read_positive(text, &options.max_latency);
    case 'B':
        return read_positive(text, &options.min_bandwidth);
    default:
        return read_positive(text, &options.max_error);
    }
}

static const char *choose_command(const char *name)
{
    char known[128] = "";
    bool all = name && strcasecmp(name, "all") == 0;
    for (size_t i = 0; i < PL_COUNT(commands); i++) {
        const struct command *command = commands[i];
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s, ", command->name);
        if (all ? command->is_not_in_all : !name || strcasecmp(name, command->name) != 0)
            continue;
        plan.name = all ? "all" : command->name;
        plan.tests[plan.count++] = (struct options){.command = command,
                                                    .seconds = command->seconds,
                                                    .size = command->size,
                                                    .depth = command->depth,
                                                    .modes = CHAOTIC | SCHEDULED,
                                                    .slot = 1e-3,
                                                    .outlier = 1.75,
                                                    .max_slowdown = 1.5};
    }
    if (plan.count)
        return NULL;
    return name ? fault("there is no command \"%s\". Give one of %sor all.", name, known)
                : fault("give a command: %sor all. --help explains them.", known);
}

/* Each test that has the option takes it. */
static const char *apply(const struct option *option, const char *text)
{
    bool taken = false;
    for (size_t i = 0; i < plan.count; i++) {
        options = plan.tests[i];
        if (!strchr(common_options, option->val) && !strchr(options.command->options, option->val))
            continue;
        const char *wanted = read_value(option->val, text);
        if (wanted)
            return fault("--%s \"%s\": give %s.", option->name, text, wanted);
        plan.tests[i] = options;
        taken = true;
    }
    return taken ? NULL : fault("%s has no option --%s.", plan.name, option->name);
}

const char *parse_options(int argc, char **argv)
{
    struct option table[PL_COUNT(choices) + 1] = {{0}};
    for (size_t i = 0; i < PL_COUNT(choices); i++)
        table[i] =
            (struct option){choices[i].name, choices[i].argument != NULL, NULL, choices[i].letter};

    /* The first pass moves the command behind the options, wherever it stood. */
    optind = 0;
    for (int letter; (letter = getopt_long(argc, argv, ":", table, NULL)) != -1;) {
        if (letter == ':')
            return fault("%s needs a value.", argv[optind - 1]);
        if (letter == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
            return fault("there is no option -%c. --help lists them.", optopt);
        if (letter == '?')
            return fault("there is no option %s. --help lists them.", argv[optind - 1]);
    }
    const char *message = choose_command(optind < argc ? argv[optind] : NULL);
    if (message)
        return message;
    if (optind + 1 < argc)
        return fault("\"%s\" is one word too many. Give one command.", argv[optind + 1]);

    optind = 0;
    bool has_max_slowdown = false;
    for (int at, letter; (letter = getopt_long(argc, argv, ":", table, &at)) != -1;) {
        if ((message = apply(&table[at], optarg)))
            return message;
        has_max_slowdown |= letter == 'X';
    }
    options = plan.tests[0];
    if (has_max_slowdown && !options.compare)
        return fault("--max-slowdown needs an earlier run. Give its JSON with --compare.");
    return NULL;
}

const char *parse_ranks(const char *list, gex_Rank_t job_size, bool *chosen)
{
    memset(chosen, !list, job_size);
    for (const char *text = list; text; text = *text ? text + 1 : NULL) {
        unsigned long first = 0;
        bool valid = read_index(&text, &first);
        unsigned long last = first;
        if (valid && *text == '-')
            text++, valid = read_index(&text, &last);
        if (!valid || last < first || (*text && *text != ','))
            return fault("--ranks \"%s\": give a list such as 0,2,8-15.", list);
        if (last >= job_size)
            return fault("--ranks \"%s\": the job's ranks are 0 to %u.", list, job_size - 1);
        memset(chosen + first, true, last - first + 1);
    }
    return NULL;
}
