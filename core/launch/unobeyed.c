#include "launch/unobeyed.h"

#include <string.h>

#include "launch/words.h"
#include "util/environment.h"
#include "util/parse.h"

#define BY_BOOT "Hosts are told apart by their names and kernels."
#define BY_PORTS "GASNET_IBV_PORTS chooses the adapter; a wrapper can set it for each rank."
#define BY_LAUNCHER "The launcher that starts the program decides."
#define PORTS "GASNET_IBV_PORTS"
#define BY_NEAREST "Each rank takes its nearest device; a wrapper can set GASNET_OFI_DEVICE."
#define DEVICE "GASNET_OFI_DEVICE"
#define SPAWNERS " ssh mpi pmi fork "

static const struct {
    const char *start;    /* of "NAME=value" */
    const char *advice;   /* null to exempt a name from a later entry */
    const char *harmless; /* values that ask for what happens anyway, between spaces */
    const char *beside;   /* it matters only in a library that has this setting */
} unobeyed[] = {
    {"GASNET_NO_CATCH_SIGNAL=", .advice = "A handler that the program installs is left in place."},
    {"GASNET_FREEZE_SIGNAL=", .advice = "Use GASNET_FREEZE or GASNET_FREEZE_ON_ERROR."},
    {"GASNET_BACKTRACE_SIGNAL=", .advice = "SIGUSR1 makes each rank print what it waits for."},
    {"GASNET_BACKTRACE_NODES=", "GASNET_BACKTRACE applies to every rank.", .harmless = " * "},
    {"GASNET_HOST_DETECT=", .advice = BY_BOOT},
    {"GASNET_USE_GETHOSTID=", .advice = BY_BOOT},
    {"GASNET_TRACEFILE=", .advice = "Plenum writes no trace."},
    {"GASNET_STATSFILE=", .advice = "PLENUM_REPORT_AT_EXIT prints each rank's counters."},
    {"GASNET_MALLOCFILE=", .advice = "Use AddressSanitizer or valgrind."},
    {"GASNET_FS_SYNC=", .advice = "Call sync or fsync in the program."},
    {"GASNET_SMP_SPAWNER=", BY_LAUNCHER, .harmless = SPAWNERS},
    {"GASNET_IBV_SPAWNER=", BY_LAUNCHER, .harmless = SPAWNERS},
    {"GASNET_OFI_SPAWNER=", BY_LAUNCHER, .harmless = SPAWNERS},
    {"GASNET_OFI_DEVICE_", BY_NEAREST, .beside = DEVICE},
    {"GASNET_OFI_LIST_DEVICES=", "plenum-info lists the devices.", .beside = DEVICE},
    {"GASNET_IBV_PORTS_VERBOSE=", .advice = NULL},
    {"GASNET_IBV_PORTS_", BY_PORTS, .beside = PORTS},
    {"GASNET_HCA_ID=", BY_PORTS, .beside = PORTS},
    {"GASNET_PORT_NUM=", BY_PORTS, .beside = PORTS},
    {"GASNET_IBV_LIST_PORTS=", "ibv_devinfo lists the ports.", .beside = PORTS},
    {"GASNET_CONNECTFILE_OUT=", "Plenum writes no such file.", .beside = PORTS},
};

static bool uses_custom_spawner(void)
{
    const char *how = pl_getenv("GASNET_SPAWNFN");
    return how && strpbrk(how, "Cc");
}

static bool has_setting(const struct pl_setting *const *tables, const char *name)
{
    for (; tables && *tables; tables++)
        for (const struct pl_setting *setting = *tables; setting->name; setting++)
            if (!strcmp(setting->name, name))
                return true;
    return false;
}

const char *pl_advice_if_unobeyed(const char *variable,
                                  const struct pl_setting *const *conduit_tables)
{
    const char *equals = strchr(variable, '=');
    if (!pl_starts_with(variable, "GASNET_") || !equals ||
        !equals[1 + strspn(equals + 1, " \t\r\n")])
        return NULL;
    if (pl_starts_with(variable, "GASNET_WORKER_RANK="))
        return uses_custom_spawner() ? NULL : "Only GASNET_SPAWNFN=C lets ranks number themselves.";

    bool on = true;
    pl_parse_switch(equals + 1, &on);
    for (size_t i = 0; on && i < PL_COUNT(unobeyed); i++) {
        if (!pl_starts_with(variable, unobeyed[i].start))
            continue;
        const char *harmless = unobeyed[i].harmless;
        bool matters = (!unobeyed[i].beside || has_setting(conduit_tables, unobeyed[i].beside)) &&
                       !(harmless && strcasestr(harmless, pl_text(" %s ", equals + 1)));
        return matters ? unobeyed[i].advice : NULL;
    }
    return NULL;
}
