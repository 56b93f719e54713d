/* Prints what a bug report needs: this Plenum, this host, and every setting. */
#include "conduits.h"

#include <gasnetex.h>

#include <pmix.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { WIDTH = 80, INDENT = 6 };

static void print_version(void)
{
    printf("Plenum %s\n", PLENUM_VERSION);
}

static void print_build(void)
{
    print_version();
    printf("  interface: GASNet %d.%d.%d, GASNet-EX specification %d.%d\n",
           GASNET_RELEASE_VERSION_MAJOR, GASNET_RELEASE_VERSION_MINOR, GASNET_RELEASE_VERSION_PATCH,
           GEX_SPEC_VERSION_MAJOR, GEX_SPEC_VERSION_MINOR);
    printf("  conduits:");
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        printf(" %s", conduits[i].name);
#ifdef __clang__
    printf("\n  compiler: %s\n", __VERSION__);
#else
    printf("\n  compiler: gcc %s\n", __VERSION__);
#endif
#ifdef GASNET_DEBUG
    printf("  internal assertions: on\n");
#endif
    printf("  PMIx: %s\n", PMIx_Get_version());
    printf("  active messages: %u arguments, Medium %zu bytes, Long %zu bytes\n", gex_AM_MaxArgs(),
           gex_AM_LUBRequestMedium(), gex_AM_LUBRequestLong());
}

static void print_limit(const char *name, int resource, rlim_t unit, const char *unit_name)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        printf("  %s: unlimited\n", name);
    else
        printf("  %s: %ju%s\n", name, (uintmax_t)(limit.rlim_cur / unit), unit_name);
}

static void print_host(void)
{
    struct utsname host;
    cpu_set_t allowed;
    uname(&host);
    printf("\nHost %s\n  system: %s %s %s\n", host.nodename, host.sysname, host.release,
           host.machine);
    printf("  processors: %ld", sysconf(_SC_NPROCESSORS_ONLN));
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        printf(", of which this process may use %d", CPU_COUNT(&allowed));
    long page = sysconf(_SC_PAGESIZE);
    printf("\n  memory: %lld MiB in pages of %ld KiB\n",
           (long long)sysconf(_SC_PHYS_PAGES) * page >> 20, page >> 10);
    print_limit("address space (ulimit -v)", RLIMIT_AS, 1024, " KiB");
    print_limit("file size (ulimit -f)", RLIMIT_FSIZE, 1024, " KiB");
    print_limit("locked memory (ulimit -l)", RLIMIT_MEMLOCK, 1024, " KiB");
    print_limit("open files (ulimit -n)", RLIMIT_NOFILE, 1, "");
}

static void print_paragraph(const char *text)
{
    int column = WIDTH;
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column + 1 + length >= WIDTH)
            column = printf("\n%*s", INDENT - 1, "") - 1;
        column += printf(" %.*s", length, text);
        text += length + (text[length] != '\0');
    }
    putchar('\n');
}

static void print_setting(const struct pl_setting *setting)
{
    const char *text = pl_setting_text(setting);
    const char *fallback = *setting->fallback ? setting->fallback : "unset";
    if (strcmp(text, setting->fallback) == 0)
        printf("  %s: %s", setting->name, fallback);
    else
        printf("* %s: %s (default: %s)", setting->name, text, fallback);
    print_paragraph(setting->help);
}

static void print_settings(void)
{
    printf("\nSettings (* marks those that differ from their defaults)\n");
    for (int i = 0; i < PL_SETTINGS; i++)
        print_setting(&pl_settings[i]);
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        for (const struct pl_setting *s = conduits[i].operations->settings; s && s->name; s++)
            print_setting(s);
}

static void print_devices(void)
{
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        if (conduits[i].operations->describe) {
            printf("\nConduit %s\n", conduits[i].name);
            fflush(stdout);
            conduits[i].operations->describe(STDOUT_FILENO);
        }
}

static void print_usage(FILE *stream)
{
    fputs("Usage: plenum-info [--settings | --version | --help]\n"
          "Prints this Plenum's version and conduits, the devices and limits of this host,\n"
          "and every setting with its value and meaning. --settings prints only the last.\n",
          stream);
}

int main(int argc, char **argv)
{
    const char *option = argc == 2 ? argv[1] : "";
    if (argc == 1) {
        print_build();
        print_host();
        print_devices();
        print_settings();
    } else if (strcmp(option, "--settings") == 0) {
        print_settings();
    } else if (strcmp(option, "--version") == 0) {
        print_version();
    } else if (strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0) {
        print_usage(stdout);
    } else {
        fprintf(stderr, "plenum-info: \"%s\" was not expected.\n", argv[argc - 1]);
        print_usage(stderr);
        return 2;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("plenum-info: cannot write");
        return 1;
    }
    return 0;
}
