/* Whether an MPI library lives in this process too. */
#include "bootstrap/backend.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

/* Only the linker finds a static library. */
extern int MPI_Init(int *argc, char ***argv) __attribute__((weak));
extern int MPI_Initialized(int *flag) __attribute__((weak));

typedef int (*question)(int *flag);

static int note_library(struct dl_phdr_info *object, size_t size, void *file)
{
    (void)size;
    return strstr(object->dlpi_name, "/libmpi") &&
           snprintf(file, PATH_MAX, "%s", object->dlpi_name);
}

/* A plug-in's library, such as a Python module's, is outside the scope of the program's names. */
static question find_initialized(void)
{
    char file[PATH_MAX];
    question ask = MPI_Initialized;
    void *library =
        !ask && dl_iterate_phdr(note_library, file) ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (library) {
        ask = (question)dlsym(library, "MPI_Initialized");
        dlclose(library);
    }
    return ask;
}

bool pl_has_mpi(void)
{
    return MPI_Init || find_initialized();
}

bool pl_may_mpi_have_started(void)
{
    int started = 0;
    question ask = find_initialized();
    return ask ? !ask(&started) && started : MPI_Init != NULL;
}
