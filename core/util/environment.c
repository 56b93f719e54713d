#include "util/environment.h"

#include <stdlib.h>
#include <string.h>

/* A variable is struck out by making its name start with "=", as no real one does. */
static char *adopted;
static size_t adopted_size;

static char *find(const char *name)
{
    size_t length = strlen(name);
    for (size_t at = 0; length && at < adopted_size; at += strlen(adopted + at) + 1)
        if (!strncmp(adopted + at, name, length) && adopted[at + length] == '=')
            return adopted + at;
    return NULL;
}

char *pl_getenv(const char *name)
{
    char *own = getenv(name), *entry = own ? NULL : find(name);
    return entry ? entry + strlen(name) + 1 : own;
}

void pl_environment_adopt(char *block, size_t size)
{
    for (char *entry = block; entry < block + size; entry += strlen(entry) + 1) {
        char *equals = strchr(entry, '=');
        if (!equals)
            continue;
        *equals = '\0';
        if (getenv(entry))
            *entry = '=';
        *equals = '=';
    }
    adopted = block;
    adopted_size = size;
}

void pl_environment_forget(const char *name)
{
    for (char *entry; *name != '=' && (entry = find(name));)
        *entry = '=';
}
