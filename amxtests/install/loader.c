/* A program that knows nothing of Plenum, and loads a plug-in that does. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    unsigned (*run)(void) = plugin ? (unsigned (*)(void))dlsym(plugin, "pass_round_a_ring") : NULL;
    if (!run) {
        fprintf(stderr, "cannot load the plug-in: %s\n", dlerror());
        return 1;
    }
    run();
    /* The library's threads and exit handler must outlive this. */
    return dlclose(plugin);
}
