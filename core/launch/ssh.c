#include "launch/ssh.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job/system.h"
#include "launch/sources.h"
#include "util/fatal.h"

static void add_words_of(struct pl_words *words, const char *variable)
{
    const char *text = pl_variable(variable);
    if (text && !pl_split_words(words, text))
        pl_fatal("%s=\"%.200s\" leaves a quote open. Quote as in a shell.", variable, text);
}

static struct pl_words full_command(const char *fallback)
{
    struct pl_words words = {0};
    const char *variable = pl_spawner_variable("SSH_CMD"), *command = pl_variable(variable);
    if (command && strchr(command, '/') && !access(command, X_OK))
        pl_add_word(&words, command); /* a path, perhaps with spaces */
    else if (command)
        add_words_of(&words, variable);
    else if (fallback) /* the first of Open MPI's alternatives */
        pl_split_words(&words, pl_text("%.*s", (int)strcspn(fallback, ":"), fallback));
    if (!words.count)
        pl_add_word(&words, "ssh");
    add_words_of(&words, pl_spawner_variable("SSH_OPTIONS"));
    return words;
}

struct pl_words pl_ssh_command(const char *fallback)
{
    if (!pl_variable(pl_spawner_variable("SSH_CMD")) &&
        !pl_variable(pl_spawner_variable("SSH_OPTIONS")))
        return (struct pl_words){0};
    return full_command(fallback);
}

static const char *shorten(const char *name, bool drops_domains)
{
    if (!drops_domains || inet_pton(AF_INET, name, &(struct in_addr){0}) == 1)
        return name;
    return pl_text("%.*s", (int)strcspn(name, "."), name);
}

static const char *choose_alias(const struct pl_hosts *hosts, pl_rank index, bool drops_domains)
{
    const struct pl_host *host = &hosts->list[index];
    const char *name = shorten(host->name, drops_domains);
    bool is_shortened = strcmp(name, host->name) != 0;
    /* For what looks like its own host a launcher would skip ssh, and with it another user. */
    bool is_safe = strlen(name) <= PL_LONGEST_SAFE_NAME && !pl_is_ipv6_address(host->name) &&
                   !pl_host_is_here(&(struct pl_host){.name = name}, is_shortened);
    for (const struct pl_host *earlier = hosts->list; earlier < host; earlier++) {
        if (!strcasecmp(earlier->name, host->name) && !pl_host_is_here(earlier, false))
            return earlier->alias;
        is_safe &= strcasecmp(earlier->alias, name) != 0;
    }
    return is_safe ? name : pl_text("plenum-host%u", index);
}

void pl_alias_hosts(struct pl_hosts *hosts, bool drops_domains)
{
    /* Never "localhost", since Hydra tells the other hosts to call back by this host's alias. */
    for (pl_rank i = 0; i < hosts->count; i++)
        hosts->list[i].alias = pl_host_is_here(&hosts->list[i], false)
                                   ? pl_host_name()
                                   : choose_alias(hosts, i, drops_domains);
}

static bool needs_translation(const struct pl_host *host)
{
    return !pl_host_is_here(host, false) && strcmp(host->alias, pl_host_login(host)) != 0;
}

bool pl_hosts_need_script(const struct pl_hosts *hosts)
{
    for (pl_rank i = 0; i < hosts->count; i++)
        if (needs_translation(&hosts->list[i]))
            return true;
    return false;
}

const char *pl_write_ssh_script(const struct pl_hosts *hosts, const char *fallback)
{
    struct pl_words lines = {0}, command = full_command(fallback);
    pl_add_word(&lines, "#!/bin/sh\nfound=\nfor word do\nshift\ncase $found$word in");
    for (pl_rank i = 0; i < hosts->count; i++)
        if (needs_translation(&hosts->list[i]))
            pl_add_word(&lines, pl_text("(%s) found=/ word=%s ;;", hosts->list[i].alias,
                                        pl_quote(pl_host_login(&hosts->list[i]))));
    pl_add_word(&lines, "esac\nset -- \"$@\" \"$word\"\ndone");
    /* Like the launchers themselves, spare ssh the forwarding of X11. */
    if (!strcmp(basename(command.list[0]), "ssh"))
        pl_add_word(&command, "-x");
    pl_add_word(&lines, pl_text("exec %s \"$@\"", pl_quote_all(command.list)));

    /* A file in memory leaves nothing behind, however the job ends. */
    char process[32] = "";
    int script = memfd_create("plenum-ssh", MFD_CLOEXEC);
    if (script < 0 || dprintf(script, "%s\n", pl_join(&lines, "\n")) < 0 ||
        readlink("/proc/self", process, sizeof process - 1) < 0)
        pl_fatal("cannot offer the launcher a script for ssh through /proc: %s. Put users, "
                 "addresses and options into ~/.ssh/config instead.",
                 strerror(errno));
    return pl_text("/proc/%s/fd/%d", process, script);
}
