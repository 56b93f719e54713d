/* Lists and files of hosts, as people and batch systems write them. Nothing here ends the process:
 * a function that can fail returns the message, or null. */
#ifndef PL_HOSTS_H
#define PL_HOSTS_H

#include "util/base.h"

struct pl_host {
    const char *name, *user; /* the user may be null */
    const char *alias;       /* what the launcher is told, once one is chosen */
    pl_rank slots;           /* 0 if no count is given */
    pl_rank mentions;        /* how many entries were merged into this one */
    pl_rank ranks;           /* once they are placed */
};

struct pl_hosts {
    struct pl_host *list;
    pl_rank count;
};

enum pl_hosts_form {
    PL_HOST_LIST, /* "a b,c:4 n[1-3]" */
    PL_HOST_FILE, /* the same, but a space does not part two hosts, so that prose is refused */
};

/* These append. The source is the option or variable, for messages. */
const char *pl_parse_hosts(struct pl_hosts *hosts, const char *text, enum pl_hosts_form form,
                           const char *source);
const char *pl_read_hosts(struct pl_hosts *hosts, const char *path, const char *source);

bool pl_is_ipv6_address(const char *name);

/* "user@name", or the name alone. */
const char *pl_host_login(const struct pl_host *host);

#endif
