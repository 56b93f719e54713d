/* Small services of the operating system that starting and ending a job needs. */
#ifndef PL_SYSTEM_H
#define PL_SYSTEM_H

#include <pthread.h>
#include <signal.h>

#include "job/threads.h"
#include "util/base.h"

uint64_t pl_random(void);

/* "SIGSEGV". Safe in a signal handler, as are the next four. */
const char *pl_signal_name(int signal);

/* Blocks every signal in this thread, and returns the mask that it had. */
sigset_t pl_block_signals(void);

void pl_unblock_signal(int signal);

/* Ends this process as the signal's default action would. */
_Noreturn void pl_die_by_signal(int signal);

/* A timeout for poll that ends no sooner than the deadline. */
int pl_ms_until(uint64_t deadline);

/* This host's name. */
const char *pl_host_name(void);

#define PL_BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"
enum { PL_HOST_NAME_SIZE = 72 };

/* Machines made from one image may bear one name. Equal ones are equal byte for byte. */
struct pl_host_identity {
    char name[PL_HOST_NAME_SIZE], boot[40];
};
struct pl_host_identity pl_host_identity(void);

/* Closes the descriptor, sets errno, and returns -1. */
int pl_discard(int fd, int error);

/* On a stream socket. These fail with ETIMEDOUT at the deadline, and ECONNRESET at its end. */
bool pl_send_all(int fd, const void *data, size_t size, uint64_t deadline);
bool pl_receive_all(int fd, void *data, size_t size, uint64_t deadline);

/* Reads the start of a small file as a string. */
bool pl_read_file(const char *path, char *text, size_t size);

/* Makes room for this many more descriptors by raising the soft limit, or ends the job. */
void pl_need_descriptors(uint64_t count, pl_rank ranks);

/* Whether a write to standard output or error would wait for a slow reader. */
bool pl_output_is_backed_up(void);

/* Fills 0, 1 and 2 with /dev/null where they are closed, so that printf reaches no socket. */
void pl_open_standard_descriptors(void);

#endif
