/* Prints what a bug report needs: this Plenum, this host, and every setting. */
#include "report.h"
#include "settings.h"

#include <gasnet_config.h>

#include <stdio.h>
#include <string.h>

static void print_usage(FILE *stream)
{
    fputs("Usage: plenum-info [--settings] [--json] | --version | --help\n"
          "Prints this Plenum's version and conduits, the devices and limits of this host, the\n"
          "launcher and network that a job would use, every setting, and what is wrong with them.\n"
          "  --settings  print only the settings and their problems\n"
          "  --json      print JSON\n",
          stream);
}

static void report(bool only_settings, bool json)
{
    struct facts facts;
    review_settings();
    if (!only_settings)
        gather_facts(&facts);
    (json ? print_json : print_text)(only_settings ? NULL : &facts);
}

int main(int argc, char **argv)
{
    bool only_settings = false, json = false, version = false, help = false;
    for (int i = 1; i < argc; i++) {
        bool *option = strcmp(argv[i], "--settings") == 0  ? &only_settings
                       : strcmp(argv[i], "--json") == 0    ? &json
                       : strcmp(argv[i], "--version") == 0 ? &version
                       : strcmp(argv[i], "--help") == 0    ? &help
                       : strcmp(argv[i], "-h") == 0        ? &help
                                                           : NULL;
        if (!option) {
            fprintf(stderr, "plenum-info: \"%s\" was not expected.\n", argv[i]);
            print_usage(stderr);
            return 2;
        }
        *option = true;
    }
    if (help)
        print_usage(stdout);
    else if (version)
        puts(json ? "{\"version\": \"" PLENUM_VERSION "\"}" : "Plenum " PLENUM_VERSION);
    else
        report(only_settings, json);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("plenum-info: cannot write");
        return 1;
    }
    return 0;
}
