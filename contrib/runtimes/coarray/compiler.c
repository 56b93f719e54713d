#include "compiler.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "job.h"

void caf_refuse_compiler(const char *version)
{
    caf_fatal("the program was compiled by gfortran %s, but is linked with libplenum-caf%d. "
              "Compile and link all of it with plenum-caf and one gfortran.",
              version, caf_interface.first_version);
}

static bool read_at(int file, void *data, size_t size, size_t place)
{
    return pread(file, data, size, (off_t)place) == (ssize_t)size;
}

/* Returns the size of the ELF section in which each compiler has left a string, or 0. */
static size_t read_comments(int file, char *text, size_t room)
{
    ElfW(Ehdr) header;
    ElfW(Shdr) names, section;
    char name[sizeof ".comment"];
    if (!read_at(file, &header, sizeof header, 0) ||
        !read_at(file, &names, sizeof names, header.e_shoff + header.e_shstrndx * sizeof names))
        return 0;
    for (size_t i = 0; i < header.e_shnum; i++)
        if (read_at(file, &section, sizeof section, header.e_shoff + i * sizeof section) &&
            read_at(file, name, sizeof name, names.sh_offset + section.sh_name) &&
            !memcmp(name, ".comment", sizeof name) && section.sh_size < room &&
            read_at(file, text, section.sh_size, section.sh_offset))
            return section.sh_size;
    return 0;
}

/* The strings are like "GCC: (Debian 12.2.0-14) 12.2.0". Those of C objects look the same, so a
 * foreign one proves nothing while one of ours is there. */
void caf_check_compiler(void)
{
    char text[4096] = "", version[16];
    int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    size_t size = read_comments(file, text, sizeof text);
    close(file);
    long newest = 0;
    for (const char *line = text; line < text + size; line += strlen(line) + 1) {
        const char *after_vendor = strncmp(line, "GCC: (", 6) ? NULL : strstr(line, ") ");
        long major = after_vendor ? strtol(after_vendor + 2, NULL, 10) : 0;
        if (major >= caf_interface.first_version && major <= caf_interface.last_version)
            return;
        newest = major > newest ? major : newest;
    }
    snprintf(version, sizeof version, "%d", (int)newest);
    if (newest)
        caf_refuse_compiler(version);
}
