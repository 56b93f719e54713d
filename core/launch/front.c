#include "launch/front.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "job/fatal.h"

const char *pl_front_open(pl_rank size, bool starts_ranks)
{
    (void)size, (void)starts_ranks;
    return NULL;
}

void pl_run_launcher(char *const *words, pl_rank size)
{
    (void)size;
    fflush(NULL);
    execv(words[0], words);
    pl_fatal("cannot run %s: %s", words[0], strerror(errno));
}
