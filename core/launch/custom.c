#include "launch/custom.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/placement.h"
#include "launch/ssh.h"
#include "launch/variables.h"
#include "util/fatal.h"
#include "util/parse.h"

/* What the shell will know at some point of the command. */
struct context {
    char quote;        /* the one that is open, or 0 */
    const char *begin; /* of the quoted text */
    bool follows_ssh;  /* in the same simple command */
};

static const char *current_folder(void)
{
    char *folder = getcwd(pl_lasting(PATH_MAX), PATH_MAX);
    if (!folder)
        pl_fatal("cannot find the current folder: %s. Start the job in another.", strerror(errno));
    return folder;
}

/* The settings travel in the command, since the user's may pass on no environment. */
static struct pl_words rank_command(const struct pl_handover *job)
{
    struct pl_words words = {0}, names = pl_forwarded_settings(job->variables);
    pl_add_word(&words, pl_variable(pl_spawner_variable("ENV_CMD"))
                            ? pl_variable(pl_spawner_variable("ENV_CMD"))
                            : "env");
    for (size_t i = 0; i < names.count; i++)
        pl_add_word(&words, pl_text("%s=%s", names.list[i], getenv(names.list[i])));

    const char *program = job->command[0];
    if (*program != '/' && strchr(program, '/'))
        program = pl_text("%s/%s", current_folder(), program);
    if (strchr(program, '=')) { /* env would take it for a variable */
        pl_add_word(&words, "/bin/sh");
        pl_add_option(&words, "-c", "exec \"$0\" \"$@\"");
    }
    pl_add_word(&words, program);
    for (char *const *argument = job->command + 1; *argument; argument++)
        pl_add_word(&words, *argument);
    return words;
}

/* A name for each rank. */
static struct pl_words servers(pl_rank size)
{
    const char *variable = pl_spawner_variable("CSPAWN_SERVERS"), *list = pl_variable(variable);
    if (!list)
        pl_fatal("the custom command uses %%M, so it needs the hosts in %s, as in 'node1 node2'.",
                 variable);
    struct pl_hosts hosts = {0};
    const char *error = pl_parse_hosts(&hosts, list, PL_HOST_LIST, variable);
    if (error)
        pl_fatal("%s", error);
    pl_rank excess = pl_place_ranks(&hosts, size, false);
    if (excess)
        pl_warn("%u ranks exceed the %u slots that %s gives, so hosts are oversubscribed.", size,
                size - excess, variable);

    struct pl_words names = {0};
    for (pl_rank i = 0; i < hosts.count; i++)
        for (pl_rank rank = 0; rank < hosts.list[i].ranks; rank++)
            pl_add_word(&names, pl_host_login(&hosts.list[i]));
    return names;
}

static struct pl_words value_of(char pattern, const struct pl_handover *job)
{
    if (pattern == 'C')
        return rank_command(job);
    if (pattern == 'M')
        return servers(job->size);
    struct pl_words word = {0};
    pl_add_word(&word, pattern == 'N'      ? pl_text("%u", job->size)
                       : pattern == 'D'    ? current_folder()
                       : job->program_name ? job->program_name
                                           : program_invocation_name);
    return word;
}

/* Quotes the value for each shell that will read it. A second one reads what follows ssh, and
 * quoted text that holds a command, as in sh -c 'cd %D && %C'. */
static const char *substitute(char pattern, const struct pl_handover *job, struct context at)
{
    struct pl_words value = value_of(pattern, job);
    const char *quoted = pl_quote_all(value.list);
    if (!at.quote) {
        struct pl_words once = {0};
        for (size_t i = 0; i < value.count; i++)
            pl_add_word(&once, pl_quote(value.list[i]));
        return at.follows_ssh ? pl_quote_all(once.list) : quoted;
    }
    const char *inside = pl_text("%.*s", (int)(strchrnul(at.begin, at.quote) - at.begin), at.begin);
    bool is_read_again = at.follows_ssh || strstr(inside, "%C");
    return pl_escape(is_read_again ? quoted : pl_join(&value, " "), at.quote);
}

static bool is_remote_shell(const char *text)
{
    const char *word = basename(pl_text("%.*s", (int)strcspn(text, " \t"), text));
    struct pl_words own = pl_ssh_command(NULL);
    return !strcmp(word, "ssh") || !strcmp(word, "rsh") ||
           (own.count && !strcmp(word, basename(own.list[0])));
}

static void warn_of_ignored_wishes(const struct pl_handover *job)
{
    const char *variable = pl_spawner_variable("CSPAWN_ROUTE_OUTPUT"),
               *text = pl_variable(variable);
    bool route = true;
    if (text && (!pl_parse_switch(text, &route) || route))
        pl_warn("%s has no effect: the custom command must pass on the ranks' output.", variable);
    if (job->hosts || job->host_file || job->host_count || job->label_output)
        pl_warn("-H, --hostfile, -N and --label have no effect on the custom command.");
}

const char *pl_custom_command(const struct pl_handover *job)
{
    const char *variable = pl_spawner_variable("CSPAWN_CMD"), *text = pl_variable(variable);
    if (!text)
        pl_fatal("the custom spawner needs a command in %s, as in 'srun -n %%N %%C'.", variable);
    if (!strstr(text, "%C"))
        pl_fatal("%s='%.200s' starts no rank. Put %%C where a rank's command belongs, as in 'srun "
                 "-n %%N %%C'.",
                 variable, text);
    warn_of_ignored_wishes(job);

    struct pl_words parts = {0};
    struct context at = {0};
    for (const char *next = text; *next; next++) {
        if (*next == '%' && next[1] && strchr("NCDMP%", next[1])) {
            next++;
            pl_add_word(&parts, *next == '%' ? "%" : substitute(*next, job, at));
            continue;
        }
        int length = *next == '\\' && at.quote != '\'' && next[1] ? 2 : 1;
        if (*next == at.quote) {
            at.quote = 0;
        } else if (!at.quote && (*next == '\'' || *next == '"')) {
            at.quote = *next;
            at.begin = next + 1;
        } else if (!at.quote && strchr(";&|\n", *next)) {
            at.follows_ssh = false;
        } else if (!at.quote && (next == text || strchr(" \t\n;&|(", next[-1]))) {
            at.follows_ssh |= is_remote_shell(next);
        }
        pl_add_word(&parts, pl_text("%.*s", length, next));
        next += length - 1;
    }
    return pl_join(&parts, "");
}
