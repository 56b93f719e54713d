/* The report for programs. plenum-info(1) promises these keys: add more, but change none. */
#include "capture.h"
#include "conduits.h"
#include "json.h"
#include "report.h"
#include "settings.h"

#include <gasnetex.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_build(const struct facts *facts)
{
    char version[32];
    json_open("build", '{');
    snprintf(version, sizeof version, "%d.%d.%d", GASNET_RELEASE_VERSION_MAJOR,
             GASNET_RELEASE_VERSION_MINOR, GASNET_RELEASE_VERSION_PATCH);
    json_text("gasnet_release", version);
    snprintf(version, sizeof version, "%d.%d", GEX_SPEC_VERSION_MAJOR, GEX_SPEC_VERSION_MINOR);
    json_text("gasnet_ex_specification", version);
    json_text("compiler", facts->compiler);
    json_switch("assertions", facts->assertions);
    json_text("default_segment_mode", facts->segment_mode);
    json_text("pmix", facts->pmix);
    json_switch("binding", facts->binding);
    json_number("max_arguments", gex_AM_MaxArgs());
    json_number("max_medium_bytes", gex_AM_LUBRequestMedium());
    json_number("max_long_bytes", gex_AM_LUBRequestLong());
    json_close('}');
}

static void print_host(const struct facts *facts)
{
    json_open("host", '{');
    json_text("name", facts->host.nodename);
    json_text("system", facts->host.sysname);
    json_text("release", facts->host.release);
    json_text("machine", facts->host.machine);
    json_number("processors", facts->processors);
    json_number("allowed_processors", facts->allowed_processors);
    json_number("memory_bytes", facts->memory);
    json_number("page_bytes", facts->page_size);
    json_close('}');

    json_open("limits", '{');
    json_number("cgroup_memory_bytes", facts->cgroup_memory);
    json_number("cgroup_processors", facts->cgroup_processors);
    json_number("address_space_bytes", facts->address_space);
    json_number("file_size_bytes", facts->file_size);
    json_number("locked_memory_bytes", facts->locked_memory);
    json_number("open_files", facts->open_files);
    json_close('}');
}

static void print_job(const struct facts *facts)
{
    json_open("job", '{');
    json_text("launcher", facts->launcher);
    json_text("bootstrap", facts->bootstrap);
    json_text("network", facts->network);
    json_number("max_segment_bytes", facts->max_segment);
    json_text("max_segment_source", facts->max_segment_source);
    json_number("huge_page_bytes", facts->huge_page);
    json_text("huge_page_reason", facts->huge_page_reason);
    json_text("unshared_memory", facts->unshared_memory);
    json_close('}');
}

static void print_gpus(const struct facts *facts)
{
    json_open("gpus", '[');
    for (size_t i = 0; i < facts->gpu_count; i++) {
        const struct pli_device_facts *gpu = &facts->gpus[i];
        json_open(NULL, '{');
        json_number("number", (uint64_t)gpu->number);
        json_text("name", gpu->name);
        json_text("bus_id", gpu->bus_id);
        json_number("memory_bytes", gpu->memory);
        json_switch("offers_rdma", gpu->offers_rdma);
        json_switch("offers_dmabuf", gpu->offers_dmabuf);
        json_close('}');
    }
    json_close(']');
    json_text("no_gpu_reason", facts->gpu_count ? NULL : facts->no_gpu_reason);
}

static void print_conduits(void)
{
    json_open("conduits", '[');
    for (size_t i = 0; i < PL_COUNT(conduits); i++) {
        char *lines = NULL;
        if (conduits[i].operations->describe)
            capture(describe_conduit, conduits[i].operations, &lines);
        json_open(NULL, '{');
        json_text("name", conduits[i].name);
        json_open("description", '[');
        for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
            if (*line)
                json_text(NULL, line + strspn(line, " "));
        json_close(']');
        json_close('}');
        free(lines);
    }
    json_close(']');
}

static void print_setting(const struct setting *setting)
{
    const struct pl_setting *declared = setting->declared;
    json_open(NULL, '{');
    json_text("name", declared->name);
    json_text("conduit", setting->conduit);
    json_text("value", *setting->text ? setting->text : NULL);
    json_text("default", *declared->fallback ? declared->fallback : NULL);
    json_switch("valid", !setting->refused);
    json_text("help", declared->help);
    json_close('}');
}

static void print_problem(const struct problem *problem)
{
    json_open(NULL, '{');
    json_text("variable", problem->variable);
    json_text("severity", problem->refused ? "error" : "warning");
    json_text("message", problem->message);
    json_close('}');
}

void print_json(const struct facts *facts)
{
    json_open(NULL, '{');
    json_text("version", PLENUM_VERSION);
    if (facts) {
        print_build(facts);
        print_host(facts);
        print_job(facts);
        print_gpus(facts);
        print_conduits();
    }
    json_open("settings", '[');
    for (size_t i = 0; i < environment.setting_count; i++)
        print_setting(&environment.settings[i]);
    json_close(']');
    json_open("problems", '[');
    for (size_t i = 0; i < environment.problem_count; i++)
        print_problem(&environment.problems[i]);
    json_close(']');
    json_close('}');
}
