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

static bool speaks_verbs(const char *device)
{
    char type[WORD_SIZE];
    read_word(device, "node_type", type);
    return strcmp(type, "1:") == 0; /* "1: CA", so not iWARP or EFA */
}

/* By the driver, since udev renames the devices. */
static bool prefers_libfabric(const char *device)
{
    char driver[WORD_SIZE];
    read_word(device, "device/uevent", driver);
    return strcmp(driver, "DRIVER=efa") == 0 || strcmp(driver, "DRIVER=hfi1") == 0;
}

static bool is_usable(const char *root, const char *verbs, bool (*is_wanted)(const char *device))
{
    /* A container sees its host's /sys, but not always its devices. */
    char path[PATH_MAX], word[WORD_SIZE];
    snprintf(path, sizeof path, "%s/dev/infiniband%s", root, strrchr(verbs, '/'));
    if (access(path, R_OK | W_OK) != 0)
        return false;

    read_word(verbs, "ibdev", word);
    snprintf(path, sizeof path, "%s/sys/class/infiniband/%s", root, word);
    return is_wanted(path) && has_active_port(path);
}

static bool has_verbs_device(const char *root, bool (*is_wanted)(const char *device))
{
    char pattern[PATH_MAX];
    glob_t devices = {0};
    bool found = false;
    snprintf(pattern, sizeof pattern, "%s/sys/class/infiniband_verbs/uverbs*", root);
    if (glob(pattern, 0, NULL, &devices) == 0)
        for (size_t i = 0; i < devices.gl_pathc && !found; i++)
            found = is_usable(root, devices.gl_pathv[i], is_wanted);
    globfree(&devices);
    return found;
}

static bool has_slingshot_device(const char *root)
{
    char pattern[PATH_MAX];
    glob_t devices = {0};
    bool found = false;
    snprintf(pattern, sizeof pattern, "%s/dev/cxi[0-9]*", root);
    if (glob(pattern, 0, NULL, &devices) == 0)
        for (size_t i = 0; i < devices.gl_pathc && !found; i++)
            found = access(devices.gl_pathv[i], R_OK | W_OK) == 0;
    globfree(&devices);
    return found;
}

bool has_active_adapter(const char *root)
{
    return has_verbs_device(root, speaks_verbs);
}

bool has_libfabric_adapter(const char *root)
{
    return has_slingshot_device(root) || has_verbs_device(root, prefers_libfabric);
}
