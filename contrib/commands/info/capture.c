#include "capture.h"

#include "job/fatal.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *read_to_end(int fd)
{
    char *text, piece[4096];
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        pl_fatal("out of memory. Check ulimit -v.");
    for (ssize_t got; (got = read(fd, piece, sizeof piece)) > 0;)
        fwrite(piece, 1, (size_t)got, stream);
    fclose(stream);
    return text;
}

bool capture(void (*run)(const void *), const void *argument, char **output)
{
    int ends[2], status = -1;
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would lose the status */
    fflush(stdout);
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0)
        pl_fatal("plenum-info cannot start a process: %s. Check ulimit -u and -n.",
                 strerror(errno));
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        run(argument);
        _exit(0);
    }
    close(ends[1]);
    *output = read_to_end(ends[0]);
    close(ends[0]);
    waitpid(child, &status, 0);
    return status == 0;
}
