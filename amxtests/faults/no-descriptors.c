/* Preloaded, this fails the passing of descriptors: by the rank or by the supervisor, as
 * $FAULT_SENDER says. Only the supervisor's sockets do not block. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    const char *sender = getenv("FAULT_SENDER");
    if (sender && control && control->cmsg_level == SOL_SOCKET &&
        control->cmsg_type == SCM_RIGHTS &&
        !strcmp(sender, fcntl(fd, F_GETFL) & O_NONBLOCK ? "supervisor" : "rank")) {
        errno = ENOBUFS;
        return -1;
    }
    __typeof__(&sendmsg) real;
    *(void **)&real = dlsym(RTLD_NEXT, "sendmsg");
    return real(fd, message, flags);
}
