/* What plenum-info reports of this build, this host, and a job that would start here. */
#ifndef INFO_FACTS_H
#define INFO_FACTS_H

#include "util/base.h"

#include <plenum/device.h>

#include <sys/utsname.h>

#define UNLIMITED UINT64_MAX

enum { MAX_GPUS = 256 };

struct facts {
    const char *compiler, *pmix, *segment_mode;
    bool assertions, binding;

    struct utsname host;
    uint64_t processors, allowed_processors, memory, page_size;
    uint64_t address_space, file_size, locked_memory, open_files;
    uint64_t cgroup_memory, cgroup_processors;

    char launcher[1024], bootstrap[1024], network[1024];
    uint64_t max_segment; /* of a host's only rank */
    const char *max_segment_source;
    uint64_t huge_page; /* of an attached segment, or 0 */
    char huge_page_reason[256];
    const char *unshared_memory; /* how neighbours reach it */

    struct pli_device_facts gpus[MAX_GPUS];
    size_t gpu_count;
    char no_gpu_reason[512];
};

/* Call review_settings first. */
void gather_facts(struct facts *facts);

#endif
