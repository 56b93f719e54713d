/* plenum-run starts a job. Under the names amudprun, gasnetrun_smp and gasnetrun_ibv it takes the
 * place of GASNet's launchers. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config.h"
#include "job/fatal.h"
#include "launch/handover.h"
#include "job/launch.h"
#include "job/parent.h"
#include "job/system.h"
#include "server.h"
#include "util/parse.h"

enum { USAGE_STATUS = 2, CANNOT_RUN_STATUS = 126, NOT_FOUND_STATUS = 127 };

static const char help[] =
    "Usage: %s -n RANKS [OPTION]... PROGRAM [ARGUMENT]...\n"
    "Starts a job. Options end at the program, whose arguments arrive unchanged.\n"
    "\n"
    "  -n, -np RANKS         how many ranks to start\n"
    "  -H, --hosts LIST      the hosts, as a,b or a:4,b:2; reached through mpirun or prterun\n"
    "  -N HOSTS              how many hosts to use, of that list or of the allocation\n"
    "      --local           stay on this host, even inside a Slurm allocation\n"
    "  -l, --label           put the rank before each line of output\n"
    "      --time-limit T    after 30s, 5min or 1:30:00, print what each rank waits for\n"
    "                        and end the job with status 124\n"
    "  -h, --help            print this help\n"
    "  -V, --version         print the version\n"
    "\n"
    "For scripts written for GASNet, -spawn L or S chooses this host or GASNET_SSH_SERVERS, and\n"
    "-c N, -k, -v, -spawner=NAME and -E VARIABLES have no effect: ranks get every variable.\n"
    "SIGUSR1 makes each rank print what it waits for. The exit status is the job's.\n";

struct options {
    struct pl_handover job;
    bool local;
    const char *spawn;
};

static _Noreturn PL_PRINTF(1, 2) void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, ". Try %s --help.\n", program_invocation_short_name);
    va_end(arguments);
    exit(USAGE_STATUS);
}

/* One dash or two, as every launcher has its own habit. */
static const char *name_of(const char *option)
{
    return option + (option[1] == '-' ? 2 : 1);
}

static bool is_flag(const char *option, const char *short_name, const char *long_name)
{
    return !strcmp(name_of(option), short_name) || !strcmp(name_of(option), long_name);
}

/* Takes "-name value", "--name=value" or "-n4". Returns null if the word is another option. */
static const char *value_of(char ***word, const char *name)
{
    const char *option = **word, *rest = name_of(option);
    if (strncmp(rest, name, strlen(name)) != 0)
        return NULL;
    rest += strlen(name);
    if (*rest)
        return *rest == '=' ? rest + 1 : *rest >= '0' && *rest <= '9' ? rest : NULL;
    if (!*++*word)
        refuse("%s needs a value", option);
    return **word;
}

static pl_rank parse_count(const char *text, const char *what)
{
    int64_t count;
    if (!pl_parse_number(text, &count) || count < 1 || count > PL_MAX_RANKS)
        refuse("the number of %s must be from 1 to %d, and not '%s'", what, PL_MAX_RANKS, text);
    return (pl_rank)count;
}

static _Noreturn void exit_after_printing(void)
{
    exit(fflush(stdout) ? 1 : 0);
}

static void parse_option(char ***word, struct options *options)
{
    const char *option = **word, *value;
    int64_t limit;
    if (is_flag(option, "h", "help")) {
        printf(help, program_invocation_short_name);
        exit_after_printing();
    } else if (is_flag(option, "V", "version")) {
        printf("%s (Plenum) %s\n", program_invocation_short_name, PACKAGE_VERSION);
        exit_after_printing();
    } else if (is_flag(option, "l", "label")) {
        options->job.label_output = true;
    } else if (!strcmp(name_of(option), "local")) {
        options->local = true;
    } else if ((value = value_of(word, "n")) || (value = value_of(word, "np"))) {
        options->job.size = parse_count(value, "ranks");
    } else if ((value = value_of(word, "N"))) {
        options->job.host_count = parse_count(value, "hosts");
    } else if ((value = value_of(word, "H")) || (value = value_of(word, "hosts")) ||
               (value = value_of(word, "host"))) {
        options->job.hosts = value;
    } else if ((value = value_of(word, "time-limit"))) {
        if (!pl_parse_duration(value, &limit))
            refuse("the time limit must be like 30, 30s, 5min or 1:30:00, and not '%s'", value);
        setenv("PLENUM_TIME_LIMIT", value, 1);
    } else if ((value = value_of(word, "spawn"))) {
        options->spawn = value;
    } else if (!is_flag(option, "v", "verbose") && !is_flag(option, "k", "k") &&
               !value_of(word, "c") && !value_of(word, "E") && !value_of(word, "spawner")) {
        refuse("there is no option %s", option);
    }
}

static struct options parse_options(char **word)
{
    struct options options = {0};
    for (; *word && **word == '-' && strcmp(*word, "--") != 0; word++)
        parse_option(&word, &options);
    options.job.command = word + (*word && **word == '-');
    if (!options.job.size)
        refuse("give the number of ranks with -n");
    if (!*options.job.command)
        refuse("give the program to run");
    if (options.job.host_count > options.job.size)
        refuse("%u hosts are too many for %u ranks", options.job.host_count, options.job.size);
    return options;
}

/* GASNet's launchers take their hosts from the environment. */
static void follow_gasnet(struct options *options)
{
    const char *name = program_invocation_short_name, *spawn = options->spawn;
    if (!spawn && !strcmp(name, "amudprun"))
        spawn = pl_setting_text(&pl_settings[PL_GASNET_SPAWNFN]);
    char how = 0, extra;
    if (spawn && *spawn && (sscanf(spawn, " %c %c", &how, &extra) != 1 || !strchr("LlSs", how)))
        refuse("-spawn or GASNET_SPAWNFN must be L or S, and not '%s'", spawn);

    bool by_ssh = how == 'S' || how == 's';
    const char *servers = pl_setting_text(&pl_settings[PL_GASNET_SSH_SERVERS]);
    if (how == 'L' || how == 'l' || !strcmp(name, "gasnetrun_smp"))
        options->local = true;
    else if (!options->job.hosts && *servers && (by_ssh || strcmp(name, "plenum-run") != 0))
        options->job.hosts = servers;
    else if (!options->job.hosts && by_ssh)
        refuse("starting by ssh needs the hosts in GASNET_SSH_SERVERS, as in 'node1 node2'");
}

static bool stays_here(const struct options *options)
{
    const struct pl_handover *job = &options->job;
    if (options->local && (job->host_count > 1 || (job->hosts && !pl_hosts_are_local(job->hosts))))
        refuse("the job cannot both stay on this host and use others");
    if (options->local || job->hosts)
        return options->local || pl_hosts_are_local(job->hosts);
    return !getenv("SLURM_JOB_ID") && job->host_count <= 1;
}

static int explain_failure(const char *program, int error, char *text, size_t size)
{
    bool is_here = !access(program, F_OK), has_folder = strchr(program, '/');
    snprintf(text, size, "cannot run %.500s: %s%s", program, strerror(error),
             error != ENOENT || !is_here ? ""
             : has_folder                ? ". Its interpreter or loader is missing."
                                         : ". Write ./ before a program in this folder.");
    return error == ENOENT || error == ENOTDIR ? NOT_FOUND_STATUS : CANNOT_RUN_STATUS;
}

/* Other launchers would say it once for each rank. */
static void check_program(const char *program)
{
    struct stat file;
    if (!strchr(program, '/') || (!access(program, X_OK) && !stat(program, &file) &&
                                  (errno = EISDIR, !S_ISDIR(file.st_mode))))
        return;
    char text[1024];
    int status = explain_failure(program, errno, text, sizeof text);
    fprintf(stderr, "plenum: %s\n", text);
    exit(status);
}

static _Noreturn void run_here(const struct pl_handover *job)
{
    struct pl_socket_name name = pl_socket_new_name();
    pl_check_host_size(job->size);
    pl_need_descriptors(32, job->size);
    start_server(name.text, job->size);
    pl_rank rank = pl_fork_ranks(job->size, &name, job->label_output);
    set_rank_environment(rank);
    execvp(job->command[0], job->command);

    /* The supervisor prints the first of these notes, and answers when it has read this one. */
    struct pl_note note = {.kind = PL_NOTE_END, .urgent = true};
    int status = note.status = explain_failure(job->command[0], errno, note.text, sizeof note.text);
    int link = pl_socket_connect(&name, rank), descriptor;
    if (link >= 0 && pl_note_send(link, &note, -1))
        pl_note_receive(link, &note, &descriptor);
    _exit(status);
}

int main(int argc, char **argv)
{
    pl_open_standard_descriptors();
    struct options options = parse_options(argv + (argc > 0));
    follow_gasnet(&options);
    pl_settings_check(NULL, false);
    check_program(options.job.command[0]);
    if (stays_here(&options))
        run_here(&options.job);
    pl_hand_over(&options.job);
}
