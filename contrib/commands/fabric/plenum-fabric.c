/* Chooses a conduit, and becomes its tester: plenum-fabric-CONDUIT in this program's own folder.
 * That one reads the whole command line again, and refuses a bad one with a single message. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "adapter.h"

/* As getopt_long reads it: with "=" or apart, perhaps cut short, though not to the start of
 * --compare, and the last one counts. */
static const char *requested_conduit(char **argv)
{
    const char *name = NULL;
    for (char **word = argv + 1; *word && strcmp(*word, "--") != 0; word++) {
        size_t length = strcspn(*word, "=");
        if (length > strlen("--co") && strncmp(*word, "--conduit", length) == 0)
            name = (*word)[length] ? *word + length + 1 : word[1];
    }
    return name;
}

/* Returns only if the conduit has no tester here. */
static void try_conduit(const char *self, const char *conduit, char **argv)
{
    char path[PATH_MAX + NAME_MAX];
    if (!conduit || strchr(conduit, '/'))
        return;
    int start =
        snprintf(path, sizeof path, "%.*s/plenum-fabric-", (int)(strrchr(self, '/') - self), self);
    snprintf(path + start, sizeof path - (size_t)start, "%.32s", conduit);
    for (char *letter = path + start; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    argv[0] = path;
    execv(path, argv);
    if (errno != ENOENT) {
        fprintf(stderr, "plenum-fabric: cannot run %s: %s.\n", path, strerror(errno));
        _exit(1);
    }
}

int main(int argc, char **argv)
{
    char self[PATH_MAX] = "", installed[] = CONDUITS, *rest;
    if (argc < 1 || readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        fputs("plenum-fabric: cannot find its own folder. Mount /proc.\n", stderr);
        return 1;
    }
    try_conduit(self, requested_conduit(argv), argv);
    if (has_libfabric_adapter(""))
        try_conduit(self, "ofi", argv);
    if (has_active_adapter(""))
        try_conduit(self, "ibv", argv);
    try_conduit(self, "udp", argv);
    for (char *name = strtok_r(installed, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        try_conduit(self, name, argv);
    fprintf(stderr,
            "plenum-fabric: no plenum-fabric-CONDUIT lies beside %s. Run the installed command, "
            "or a link to it, not a copy.\n",
            self);
    return 1;
}
