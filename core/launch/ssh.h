/* The remote shell that mpirun or Hydra calls. They cannot quote its options, and misread some host
 * names. A script in between gives ssh both exactly as the user wrote them. */
#ifndef PL_SSH_H
#define PL_SSH_H

#include "launch/hosts.h"
#include "launch/words.h"

/* The command with its options, or no word if the user has set neither. The fallback, which may be
 * null, is the launcher's own setting. */
struct pl_words pl_ssh_command(const char *fallback);

/* Launchers cut a longer name, or overflow a buffer. */
enum { PL_LONGEST_SAFE_NAME = 48 };

/* Chooses what to call each host before the launcher, which may be one that drops domains. */
void pl_alias_hosts(struct pl_hosts *hosts, bool drops_domains);

/* Whether some alias is not what ssh must be given. */
bool pl_hosts_need_script(const struct pl_hosts *hosts);

/* Returns the path of the script, which works on this host while this process lives. */
const char *pl_write_ssh_script(const struct pl_hosts *hosts, const char *fallback);

#endif
