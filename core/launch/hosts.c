#include "launch/hosts.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job/job.h"
#include "launch/words.h"

#define BLANKS " \t\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HOST_FORMS "Give NAME, NAME:RANKS or NAME slots=RANKS."

enum { LONGEST_NAME = 255 };

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, PL_DIGITS)];
}

static bool parse_slots(const char *text, pl_rank *slots)
{
    unsigned long long number = is_number(text) ? strtoull(text, NULL, 10) : 0;
    *slots = (pl_rank)PL_MIN(number, PL_MAX_RANKS);
    return number > 0;
}

/* A leading dash would make it an option of ssh. */
static bool is_name(const char *text, const char *letters)
{
    return *text && *text != '-' && *text != '.' && !text[strspn(text, letters)] &&
           strlen(text) <= LONGEST_NAME;
}

static bool is_user(const char *text)
{
    return is_name(text, PL_NAME_LETTERS ".-@$\\");
}

bool pl_is_ipv6_address(const char *name)
{
    struct in6_addr address;
    const char *zone = strchrnul(name, '%');
    return strchr(name, ':') && (!*zone || is_name(zone + 1, PL_NAME_LETTERS ".-")) &&
           inet_pton(AF_INET6, pl_text("%.*s", (int)(zone - name), name), &address) == 1;
}

const char *pl_host_login(const struct pl_host *host)
{
    return host->user ? pl_text("%s@%s", host->user, host->name) : host->name;
}

static bool append(struct pl_hosts *hosts, struct pl_host host)
{
    if (hosts->count >= PL_MAX_RANKS)
        return false;
    hosts->list = pl_grow(hosts->list, hosts->count, sizeof host);
    hosts->list[hosts->count++] = host;
    return true;
}

/* Expands Slurm's ranges, as in rack[1-2]n[08-10,15]. */
static bool append_ranges(struct pl_hosts *hosts, struct pl_host host)
{
    const char *pattern = host.name, *open = strchr(pattern, '['), *close = strchr(pattern, ']');
    if (!open)
        return is_name(pattern, PL_NAME_LETTERS ".-") && append(hosts, host);
    if (!close || close < open || strlen(pattern) > 1 << 16)
        return false;
    for (char *next = (char *)open; next != close;) {
        int width = (int)strspn(++next, PL_DIGITS);
        unsigned long first = strtoul(next, &next, 10), last = first;
        if (*next == '-' && strspn(next + 1, PL_DIGITS))
            last = strtoul(next + 1, &next, 10);
        if (!width || last < first || last - first >= PL_MAX_RANKS ||
            (next != close && *next != ','))
            return false;
        for (unsigned long i = 0; i <= last - first; i++) {
            host.name =
                pl_text("%.*s%0*lu%s", (int)(open - pattern), pattern, width, first + i, close + 1);
            if (!append_ranges(hosts, host))
                return false;
        }
    }
    return true;
}

/* [user@]name[:slots], where an IPv6 address needs brackets only before a count. */
static bool append_entry(struct pl_hosts *hosts, const char *entry)
{
    struct pl_host host = {.mentions = 1};
    char *name = pl_text("%s", entry), *at = strrchr(name, '@');
    if (at) {
        *at = '\0';
        host.user = name;
        name = at + 1;
        if (!is_user(host.user))
            return false;
    }
    host.name = name;
    if (pl_is_ipv6_address(name))
        return append(hosts, host);

    char *colon = strrchr(name, ':');
    if (colon && !strchr(colon, ']')) {
        *colon = '\0';
        if (!parse_slots(colon + 1, &host.slots))
            return false;
    }
    if (*name != '[' || !strchr(name, ':') || name[strlen(name) - 1] != ']')
        return append_ranges(hosts, host);
    host.name = pl_text("%.*s", (int)strlen(name) - 2, name + 1);
    return pl_is_ipv6_address(host.name) && append(hosts, host);
}

/* A bare count, or one of the attributes of Open MPI's and Torque's files. */
static bool set_attribute(struct pl_host *host, const char *word)
{
    static const char *const counts[] = {"slots=", "cpu=", "count=", "np=", "ncpus="};
    const char *equals = strchr(word, '='), *value = equals ? equals + 1 : word;
    bool is_count = !equals;
    for (size_t i = 0; i < PL_COUNT(counts); i++)
        is_count |= !strncasecmp(word, counts[i], strlen(counts[i]));
    if (is_count)
        return !host->slots && parse_slots(value, &host->slots);
    if (pl_starts_with(word, "user=") || pl_starts_with(word, "username="))
        return is_user(host->user = value);
    return (pl_starts_with(word, "max_slots=") || pl_starts_with(word, "max-slots=")) &&
           is_number(value);
}

/* Takes the next word, and closes up "slots = 4". A comma inside brackets belongs to the word. */
static char *next_word(const char **line, char **room)
{
    char *word = *room, *end = word;
    for (bool in_brackets = false; **line; ++*line) {
        if (strchr(BLANKS, **line) && end > word &&
            (end[-1] == '=' || (*line)[strspn(*line, BLANKS)] == '='))
            continue;
        if (strchr(in_brackets ? BLANKS : BLANKS ",;", **line))
            break;
        in_brackets = **line == '[' || (in_brackets && **line != ']');
        *end++ = **line;
    }
    *room = end + 1;
    return word;
}

/* Returns what is wrong with the line, or null. */
static const char *parse_line(struct pl_hosts *hosts, const char *line, enum pl_hosts_form form)
{
    char *room = pl_lasting(strlen(line) + 1);
    pl_rank entry = hosts->count; /* where the hosts of the latest entry begin */
    for (bool had_bare_count = false;;) {
        size_t gap = strspn(line, BLANKS ",;");
        bool follows_host = entry < hosts->count, only_blanks = gap == strspn(line, BLANKS);
        if (!*(line += gap))
            return NULL;
        const char *word = next_word(&line, &room);
        bool in_columns = form == PL_HOST_FILE && follows_host && only_blanks;
        /* Grid Engine goes on with the queue and the processors. */
        if (in_columns && had_bare_count)
            if (strchr(word, '@') || strstr(word, ".q") || !strcmp(word, "UNDEFINED"))
                return NULL;

        had_bare_count =
            follows_host && is_number(word) && (in_columns || !is_number(hosts->list[entry].name));
        if (had_bare_count || (follows_host && *word != '-' && strchr(word, '='))) {
            for (pl_rank i = entry; i < hosts->count; i++)
                if (!set_attribute(&hosts->list[i], word))
                    return pl_text("'%.100s' is not a host's number of ranks. " HOST_FORMS, word);
        } else if (in_columns) {
            return pl_text("'%.100s' follows the host. Give one host a line, as NAME, NAME:RANKS "
                           "or NAME slots=RANKS.",
                           word);
        } else {
            entry = hosts->count;
            if (!append_entry(hosts, word))
                return pl_text("'%.100s' is not a host. " HOST_FORMS, word);
        }
    }
}

/* Control characters would garble the terminal. */
static const char *printable(char *text)
{
    for (char *letter = text; *letter; letter++)
        if ((unsigned char)*letter < ' ' || *letter == '\x7f')
            *letter = *letter == '\t' ? ' ' : '?';
    return text;
}

const char *pl_parse_hosts(struct pl_hosts *hosts, const char *text, enum pl_hosts_form form,
                           const char *source)
{
    pl_rank before = hosts->count;
    for (size_t number = 1; *text; number++) {
        if (pl_starts_with(text, BYTE_ORDER_MARK))
            text += strlen(BYTE_ORDER_MARK);
        const char *line = pl_text("%.*s", (int)strcspn(text, "#\r\n"), text);
        const char *error = parse_line(hosts, line, form);
        if (error && form == PL_HOST_FILE)
            return printable(pl_text("%s, line %zu, '%.100s': %s", source, number, line, error));
        if (error)
            return printable(pl_text("%s: %s", source, error));
        text += strcspn(text, "\r\n");
        text += pl_starts_with(text, "\r\n") ? 2 : *text != '\0';
    }
    return hosts->count > before ? NULL : pl_text("%s names no host. " HOST_FORMS, source);
}

const char *pl_read_hosts(struct pl_hosts *hosts, const char *path, const char *source)
{
    source = pl_text("%s %.300s", source, path);
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t room = 0;
    ssize_t length = file ? getdelim(&text, &room, '\0', file) : -1;
    const char *error;
    if (length < 0 && !(file && feof(file)))
        error = pl_text("cannot read %s: %s. Give a file with one host a line.", source,
                        strerror(errno));
    else if (length > 0 && !text[length - 1])
        error = pl_text("%s is UTF-16, or is not text. Save it as UTF-8 or ASCII.", source);
    else
        error = pl_parse_hosts(hosts, length > 0 ? text : "", PL_HOST_FILE, source);
    free(text);
    if (file)
        fclose(file);
    return error;
}
