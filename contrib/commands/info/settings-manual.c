/* Writes the manual page plenum-settings(7) from the tables that declare the settings. */
#include "conduits.h"

#include <gasnet_config.h>

#include <inttypes.h>
#include <stdio.h>

/* \& keeps a leading full stop or quote from being a request. */
static void print_line(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++)
        if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else
            putchar(*text);
    putchar('\n');
}

static void print_setting(const struct pl_setting *setting)
{
    static const char *const kinds[] = {[PL_SWITCH] = "switch",
                                        [PL_NUMBER] = "number",
                                        [PL_BYTES] = "size",
                                        [PL_SECONDS] = "time",
                                        [PL_TEXT] = "text"};
    printf(".TP\n.BI %s= %s\n", setting->name, kinds[setting->kind]);
    print_line(setting->help);
    if (setting->kind == PL_NUMBER || setting->kind == PL_BYTES) {
        if (setting->most < INT32_MAX)
            printf("From %" PRId64 " to %" PRId64 ".\n", setting->least, setting->most);
        else if (setting->least > 0)
            printf("At least %" PRId64 ".\n", setting->least);
    }
    if (*setting->fallback) {
        puts("Default:");
        print_line(setting->fallback);
    }
}

int main(void)
{
    puts(".TH PLENUM-SETTINGS 7 \"\" \"Plenum " PLENUM_VERSION "\"\n"
         ".SH NAME\n"
         "plenum\\-settings \\- the environment variables that Plenum reads\n"
         ".SH DESCRIPTION\n"
         "Settings are checked when a job starts, and a bad value ends it with a message.\n"
         ".BR plenum\\-info (1)\n"
         "shows the values in force.\n"
         ".PP\n"
         "A\n.I switch\nis yes or no, on or off, 1 or 0.\n"
         "A\n.I size\nis in bytes, or has a unit, as in 128MB, 1.5G or 2GiB.\n"
         "A\n.I time\nis in seconds, or has a unit, as in 250ms or 2min.\n"
         ".SH ALL CONDUITS");
    for (int i = 0; i < PL_SETTINGS; i++)
        print_setting(&pl_settings[i]);
    for (size_t i = 0; i < PL_COUNT(conduits); i++) {
        const struct pl_setting *setting = conduits[i].operations->settings;
        if (setting && setting->name)
            printf(".SH CONDUIT %s\n", conduits[i].name);
        for (; setting && setting->name; setting++)
            print_setting(setting);
    }
    puts(".SH SEE ALSO\n.BR plenum\\-info (1),\n.BR plenum\\-run (1)");
    return fflush(stdout) != 0;
}
