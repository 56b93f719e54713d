/* The report for people. */
#include "capture.h"
#include "conduits.h"
#include "report.h"
#include "settings.h"
#include "util/parse.h"

#include <gasnetex.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 80, INDENT = 6 };

static void print_build(const struct facts *facts)
{
    printf("Plenum %s\n", PLENUM_VERSION);
    printf("  interface: GASNet %d.%d.%d, GASNet-EX specification %d.%d\n",
           GASNET_RELEASE_VERSION_MAJOR, GASNET_RELEASE_VERSION_MINOR, GASNET_RELEASE_VERSION_PATCH,
           GEX_SPEC_VERSION_MAJOR, GEX_SPEC_VERSION_MINOR);
    printf("  conduits:");
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        printf(" %s", conduits[i].name);
    printf("\n  compiler: %s\n", facts->compiler);
    if (facts->assertions)
        printf("  internal assertions: on\n");
    printf("  default segment mode: %s\n", facts->segment_mode);
    printf("  PMIx: %s\n", facts->pmix);
    printf("  binding of ranks: %s\n", facts->binding ? "with hwloc" : "none, for lack of hwloc");
    printf("  active messages: %u arguments, Medium %zu bytes, Long %zu bytes\n", gex_AM_MaxArgs(),
           gex_AM_LUBRequestMedium(), gex_AM_LUBRequestLong());
}

static void print_limit(const char *name, uint64_t limit, uint64_t unit, const char *unit_name)
{
    if (limit == UNLIMITED)
        printf("  %s: unlimited\n", name);
    else
        printf("  %s: %" PRIu64 "%s\n", name, limit / unit, unit_name);
}

static void print_host(const struct facts *facts)
{
    const struct utsname *host = &facts->host;
    printf("\nHost %s\n  system: %s %s %s\n", host->nodename, host->sysname, host->release,
           host->machine);
    printf("  processors: %" PRIu64 ", of which this process may use %" PRIu64 "\n",
           facts->processors, facts->allowed_processors);
    printf("  memory: %" PRIu64 " MiB in pages of %" PRIu64 " KiB\n", facts->memory >> 20,
           facts->page_size >> 10);
    print_limit("cgroup memory limit", facts->cgroup_memory, 1 << 20, " MiB");
    print_limit("cgroup processor limit", facts->cgroup_processors, 1, "");
    print_limit("address space (ulimit -v)", facts->address_space, 1024, " KiB");
    print_limit("file size (ulimit -f)", facts->file_size, 1024, " KiB");
    print_limit("locked memory (ulimit -l)", facts->locked_memory, 1024, " KiB");
    print_limit("open files (ulimit -n)", facts->open_files, 1, "");
}

static void print_job(const struct facts *facts)
{
    printf("\nA job started here\n  launcher: %s\n  bootstrap: %s\n  network: %s\n",
           facts->launcher, facts->bootstrap, facts->network);
    printf("  largest segment: %s for a host's only rank (%s)\n",
           pl_format_bytes(facts->max_segment).text, facts->max_segment_source);
    printf("  huge pages for segments: %s (%s)\n",
           facts->huge_page ? pl_format_bytes(facts->huge_page).text : "none",
           facts->huge_page_reason);
    printf("  a neighbour's unshared memory: %s\n", facts->unshared_memory);
}

/* What the driver says must not steer the terminal. */
static void print_escaped(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        printf(*at >= ' ' && *at <= '~' ? "%c" : "\\x%02x", *at);
}

static void print_gpus(const struct facts *facts)
{
    printf("\nGPUs\n");
    for (size_t i = 0; i < facts->gpu_count; i++) {
        const struct pli_device_facts *gpu = &facts->gpus[i];
        printf("  %d: ", gpu->number);
        print_escaped(gpu->name);
        printf(" at ");
        print_escaped(gpu->bus_id);
        printf(", %zu MiB; the driver offers RDMA: %s, dmabuf: %s\n", gpu->memory >> 20,
               gpu->offers_rdma ? "yes" : "no", gpu->offers_dmabuf ? "yes" : "no");
    }
    if (facts->gpu_count == 0) {
        printf("  none: ");
        print_escaped(facts->no_gpu_reason);
        putchar('\n');
    }
}

static void print_devices(void)
{
    for (size_t i = 0; i < PL_COUNT(conduits); i++)
        if (conduits[i].operations->describe) {
            char *lines;
            capture(describe_conduit, conduits[i].operations, &lines);
            printf("\nConduit %s\n%s", conduits[i].name, lines);
            free(lines);
        }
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

static void print_setting(const struct setting *setting)
{
    const struct pl_setting *declared = setting->declared;
    const char *fallback = *declared->fallback ? declared->fallback : "unset";
    if (strcmp(setting->text, declared->fallback) == 0)
        printf("  %s: %s", declared->name, fallback);
    else
        printf("* %s: %s (default: %s)%s", declared->name, setting->text, fallback,
               setting->refused ? " is not understood" : "");
    print_paragraph(declared->help);
}

void print_text(const struct facts *facts)
{
    if (facts) {
        print_build(facts);
        print_host(facts);
        print_job(facts);
        print_gpus(facts);
        print_devices();
    }
    printf("\nSettings (* marks those that differ from their defaults)\n");
    for (size_t i = 0; i < environment.setting_count; i++)
        print_setting(&environment.settings[i]);

    /* Last, so that they stay on the screen. */
    if (environment.problem_count)
        printf("\nProblems\n");
    for (size_t i = 0; i < environment.problem_count; i++)
        printf("  %s: %s\n", environment.problems[i].refused ? "error" : "warning",
               environment.problems[i].message);
}
