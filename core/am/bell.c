#include "am/bell.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

int pl_progress_bell;
atomic_bool pl_progress_thread_rests;

int pl_bell_create(void)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        pl_fatal_once("cannot make an eventfd: %s. Raise `ulimit -n`.", strerror(errno));
    return bell;
}

/* The C library's write is a cancellation point. */
void pl_bell_ring(int bell)
{
    syscall(SYS_write, bell, &(eventfd_t){1}, sizeof(eventfd_t));
}

enum pl_ring pl_await_alarms(int bell, const struct pl_alarm *alarms, size_t count,
                             uint64_t deadline)
{
    struct pollfd fds[1 + PL_MAX_ALARMS];
    uint64_t first_alarm = PL_NEVER;
    fds[0] = (struct pollfd){.fd = bell, .events = POLLIN};
    for (size_t i = 0; i < count; i++) {
        fds[1 + i] = (struct pollfd){.fd = alarms[i].fd, .events = POLLIN};
        first_alarm = PL_MIN(first_alarm, alarms[i].deadline);
    }
    deadline = PL_MIN(deadline, first_alarm);
    uint64_t now = pl_now_ns();
    struct timespec limit = pl_timespec(deadline > now ? deadline - now : 0);
    int ready = ppoll(fds, 1 + count, deadline == PL_NEVER ? NULL : &limit, NULL);
    eventfd_t rings;
    if (ready > 0 && fds[0].revents) {
        eventfd_read(bell, &rings);
        ready--;
    }
    if (ready > 0)
        return PL_DESCRIPTOR_RANG;
    return first_alarm <= pl_now_ns() ? PL_TIMER_RANG : PL_NONE_RANG;
}

void pl_rouse_progress_thread(void)
{
    if (atomic_exchange(&pl_progress_thread_rests, false))
        pl_bell_ring(pl_progress_bell);
}
