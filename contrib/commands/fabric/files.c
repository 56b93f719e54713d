/* The files that rank 0 writes. None is touched until the tests have ended. */
#include <fcntl.h>
#include <sys/stat.h>

#include "report.h"

void open_draft(struct draft *draft)
{
    if (!draft->stream && !(draft->stream = open_memstream(&draft->text, &draft->size)))
        gasnett_fatalerror_nopos("no memory for the report");
}

bool copy_draft(struct draft *draft, FILE *file)
{
    return fflush(draft->stream) == 0 && !ferror(draft->stream) &&
           fwrite(draft->text, 1, draft->size, file) == draft->size;
}

static bool are_one_file(const char *a, const char *b)
{
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* Where the earlier run goes if --save would overwrite it; or null. */
static const char *backup_path(void)
{
    static char path[PATH_MAX + sizeof ".earlier"];
    if (!are_one_file(options.save, options.compare))
        return NULL;
    snprintf(path, sizeof path, "%s.earlier", options.save);
    return path;
}

/* Leaves what is there as it is, and notes if nothing was. */
static const char *probe(const char *option, const char *path, bool *created)
{
    if (!path)
        return NULL;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    *created = fd >= 0;
    if (fd < 0 && errno == EEXIST)
        fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return fault("%s %s: %s. Name a file that rank 0 can write, on %s.", option, path,
                     strerror(errno), gasnett_gethostname());
    close(fd);
    return NULL;
}

const char *check_files(void)
{
    const char *paths[] = {options.svg, options.save, backup_path()}, *message = NULL;
    bool created[PL_COUNT(paths)] = {false};
    for (size_t i = 0; i < PL_COUNT(paths) && !message; i++)
        message = probe(i == 0 ? "--svg" : "--save", paths[i], &created[i]);
    bool over_earlier = are_one_file(options.svg, options.compare);
    if (!message && (over_earlier || are_one_file(options.svg, options.save)))
        message = fault("--svg %s: that is the file of %s. Give the picture another name.",
                        options.svg, over_earlier ? "--compare" : "--save");
    for (size_t i = 0; i < PL_COUNT(paths); i++)
        if (created[i])
            unlink(paths[i]);
    return message;
}

void write_file(const char *option, const char *path, bool (*write_contents)(FILE *))
{
    FILE *file = fopen(path, "we");
    bool written = file && write_contents(file);
    if ((file && fclose(file) != 0) || !written)
        report_failure("%s %s: %s", option, path, strerror(errno));
}

void save_run(bool (*write_contents)(FILE *))
{
    const char *backup = backup_path();
    if (backup && rename(options.save, backup) != 0) {
        report_failure("--save %s: not written, as the earlier run cannot move to %s: %s",
                       options.save, backup, strerror(errno));
        return;
    }
    if (backup)
        report_note("\nThe earlier run is now in %s.", backup);
    write_file("--save", options.save, write_contents);
}
