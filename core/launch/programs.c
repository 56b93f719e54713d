#include "launch/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job/system.h"
#include "util/clock.h"

enum { LONGEST_ANSWER = 4096, PATIENCE_IN_SECONDS = 10 };

struct pl_words pl_find_programs(const char *const *names)
{
    struct pl_words found = {0};
    for (const char *path = getenv("PATH"); path && *path; path += *path == ':') {
        int length = (int)strcspn(path, ":");
        for (const char *const *name = names; length && *name; name++) {
            const char *file = pl_text("%.*s/%s", length, path, *name);
            struct stat status;
            if (!access(file, X_OK) && !stat(file, &status) && S_ISREG(status.st_mode))
                pl_add_word(&found, file);
        }
        path += length;
    }
    return found;
}

static void read_answer(int descriptor, char *answer)
{
    uint64_t deadline = pl_now_ns() + PATIENCE_IN_SECONDS * PL_SECOND;
    struct pollfd readable = {descriptor, POLLIN, 0};
    for (size_t length = 0; length < LONGEST_ANSWER;) {
        int ready = poll(&readable, 1, pl_ms_until(deadline));
        ssize_t part =
            ready > 0 ? read(descriptor, answer + length, LONGEST_ANSWER - length) : ready;
        if (part > 0)
            length += (size_t)part;
        else if (!part || errno != EINTR)
            return;
    }
}

const char *pl_ask_program(const char *program, const char *option)
{
    char *answer = pl_lasting(LONGEST_ANSWER + 1),
         *words[] = {(char *)program, (char *)option, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return answer;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t child;
    bool started = !posix_spawn(&child, program, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (started) {
        read_answer(ends[0], answer);
        if (!waitpid(child, NULL, WNOHANG) && !kill(child, SIGKILL))
            waitpid(child, NULL, 0);
    }
    close(ends[0]);
    return answer;
}
