/* With -DPLUGIN, a plug-in that joins a job; without, a program that loads and unloads it. */
#include <stdio.h>

#ifdef PLUGIN
#include <gasnetex.h>

int run(void)
{
    gex_Client_t client;
    gex_EP_t ep;
    gex_TM_t tm;
    if (gex_Client_Init(&client, &ep, &tm, "plugin", NULL, NULL, 0) != GASNET_OK)
        return 1;
    gex_Event_Wait(gex_Coll_BarrierNB(tm, 0));
    printf("plug-in in a job of %u\n", gex_TM_QuerySize(tm));
    return 0;
}
#else
#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!plugin) {
        fprintf(stderr, "cannot load the plug-in: %s\n", dlerror());
        return 1;
    }
    int status = ((int (*)(void))dlsym(plugin, "run"))();
    dlclose(plugin);
    return status;
}
#endif
