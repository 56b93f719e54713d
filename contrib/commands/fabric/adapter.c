#include "adapter.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { WORD_SIZE = 64 };

/* The first word of a file, or nothing. */
static void read_word(const char *folder, const char *name, char word[WORD_SIZE])
{
    char path[PATH_MAX + WORD_SIZE];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file || fscanf(file, "%63s", word) != 1)
        *word = '\0';
    if (file)
        fclose(file);
}

static bool has_active_port(const char *device)
{
    char pattern[PATH_MAX + WORD_SIZE], state[WORD_SIZE] = "";
    glob_t ports = {0};
    snprintf(pattern, sizeof pattern, "%s/ports/*", device);
    if (glob(pattern, 0, NULL, &ports) == 0)
        for (size_t i = 0; i < ports.gl_pathc && strcmp(state, "4:") != 0; i++)
            read_word(ports.gl_pathv[i], "state", state);
    globfree(&ports);
    return strcmp(state, "4:") == 0; /* "4: ACTIVE" */
}

static bool is_usable(const char *root, const char *verbs)
{
    /* A container sees its host's /sys, but not always its devices. */
    char path[PATH_MAX], word[WORD_SIZE];
    snprintf(path, sizeof path, "%s/dev/infiniband%s", root, strrchr(verbs, '/'));
    if (access(path, R_OK | W_OK) != 0)
        return false;

    read_word(verbs, "ibdev", word);
    snprintf(path, sizeof path, "%s/sys/class/infiniband/%s", root, word);
    read_word(path, "node_type", word);
    return strcmp(word, "1:") == 0 && has_active_port(path); /* "1: CA", so not iWARP or EFA */
}

bool has_active_adapter(const char *root)
{
    char pattern[PATH_MAX];
    glob_t devices = {0};
    bool found = false;
    snprintf(pattern, sizeof pattern, "%s/sys/class/infiniband_verbs/uverbs*", root);
    if (glob(pattern, 0, NULL, &devices) == 0)
        for (size_t i = 0; i < devices.gl_pathc && !found; i++)
            found = is_usable(root, devices.gl_pathv[i]);
    globfree(&devices);
    return found;
}
