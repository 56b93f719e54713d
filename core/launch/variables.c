#include "launch/variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool starts_with_any(const char *variable, const char *const *starts)
{
    for (; *starts; starts++)
        if (pl_starts_with(variable, *starts))
            return true;
    return false;
}

void pl_unset_variables(const char *const *starts)
{
    struct pl_words names = {0};
    for (char **variable = environ; variable && *variable; variable++)
        if (starts_with_any(*variable, starts))
            pl_add_word(&names, pl_text("%.*s", (int)strcspn(*variable, "="), *variable));
    for (size_t i = 0; i < names.count; i++)
        unsetenv(names.list[i]);
}

void pl_prepare_variables(void)
{
    static const char *const of_outer_launcher[] = {"PMIX_NAMESPACE=",
                                                    "PMIX_RANK=",
                                                    "PMIX_ID=",
                                                    "PMIX_SERVER_URI",
                                                    "PMIX_DSTORE_",
                                                    "PMIX_GDS_MODULE=",
                                                    "PMIX_PTL_MODULE=",
                                                    "PMIX_SECURITY_MODE=",
                                                    "PMIX_BFROP_BUFFER_TYPE=",
                                                    "PMIX_HOSTNAME=",
                                                    "PMIX_VERSION=",
                                                    "PMI_FD=",
                                                    "PMI_PORT=",
                                                    "PMI_ID=",
                                                    "PMI_RANK=",
                                                    "PMI_SIZE=",
                                                    "PMI_JOBID=",
                                                    NULL};
    if (pl_variable("PMIX_NAMESPACE"))
        unsetenv("PMIX_SERVER_TMPDIR");
    pl_unset_variables(of_outer_launcher);
    /* The library can flush C's streams when a job fails, but not Python's. */
    setenv("PYTHONUNBUFFERED", "1", 0);
}

static bool is_listed(const char *name, const char *list)
{
    for (size_t length; list && *(list += strspn(list, ", \t")); list += length) {
        length = strcspn(list, ", \t");
        if (!strncmp(list, name, length) && !name[length])
            return true;
    }
    return false;
}

static struct pl_words select_variables(const char *const *wanted, const char *const *kept_back,
                                        const char *named)
{
    struct pl_words names = {0};
    for (char **variable = environ; variable && *variable; variable++) {
        size_t length = strspn(*variable, PL_NAME_LETTERS);
        if (!length || (*variable)[length] != '=')
            continue;
        const char *name = pl_text("%.*s", (int)length, *variable);
        if (is_listed(name, named) ||
            (starts_with_any(*variable, wanted) && !starts_with_any(*variable, kept_back)))
            pl_add_word(&names, name);
    }
    return names;
}

struct pl_words pl_forwarded_variables(const char *named)
{
    static const char *const kept_back[] = {
        "HOSTNAME=", "HOST=", "DISPLAY=", "PWD=",  "OLDPWD=", "SHLVL=",          "_=",
        "SSH_",      "OMPI_", "PMIX_",    "PRTE_", "SLURM_",  "XDG_SESSION_ID=", NULL};
    return select_variables((const char *[]){"", NULL}, kept_back, named);
}

struct pl_words pl_forwarded_settings(const char *named)
{
    return select_variables((const char *[]){"GASNET_", "PLENUM_", "PYTHONUNBUFFERED=", NULL},
                            (const char *[]){"GASNET_CSPAWN_", "GASNET_SSH_", NULL}, named);
}
