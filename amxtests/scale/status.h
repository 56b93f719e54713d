/* This process's memory, as the kernel counts it. */
#ifndef AMXTESTS_STATUS_H
#define AMXTESTS_STATUS_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In bytes, from a line like "Anonymous: 12 kB". */
static inline uint64_t proc_bytes(const char *path, const char *name)
{
    char line[256];
    uint64_t kib = 0;
    FILE *file = fopen(path, "r");
    while (file && !kib && fgets(line, sizeof line, file))
        if (strncmp(line, name, strlen(name)) == 0)
            kib = strtoull(line + strlen(name), NULL, 10);
    if (!kib) {
        fprintf(stderr, "FAILED: %s has no %s\n", path, name);
        exit(1);
    }
    fclose(file);
    return kib * 1024;
}

/* Resident, and shared with no other process. */
static inline uint64_t private_bytes(void)
{
    return proc_bytes("/proc/self/smaps_rollup", "Anonymous:");
}

#endif
