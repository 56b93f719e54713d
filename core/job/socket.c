#include "job/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "job/system.h"

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

struct pl_socket_name pl_socket_new_name(void)
{
    struct pl_socket_name name = {0};
    snprintf(name.text, sizeof name.text, PL_SOCKET_PREFIX "%016" PRIx64, pl_random());
    return name;
}

static socklen_t make_address(const struct pl_socket_name *name, struct sockaddr_un *address)
{
    size_t length = strnlen(name->text, sizeof name->text);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name->text, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static struct ucred peer_of(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

pid_t pl_socket_peer(int fd)
{
    return peer_of(fd).pid;
}

int pl_socket_listen(const struct pl_socket_name *name)
{
    struct sockaddr_un address;
    socklen_t size = make_address(name, &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return -1;
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN))
        return pl_discard(listener, errno);
    return listener;
}

int pl_socket_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return fd < 0 || peer_of(fd).uid == geteuid() ? fd : pl_discard(fd, EACCES);
}

int pl_socket_connect(const struct pl_socket_name *name, pl_rank rank, pl_rank *job_size)
{
    struct sockaddr_un address;
    socklen_t size = make_address(name, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, size)))
        return pl_discard(fd, errno);
    if (peer_of(fd).uid != geteuid())
        return pl_discard(fd, EACCES);
    struct pl_note note = {.kind = PL_NOTE_HELLO, .rank = rank};
    int descriptor;
    if (!pl_note_send(fd, &note, -1))
        return pl_discard(fd, errno);
    if (pl_note_receive(fd, &note, NULL, &descriptor) <= 0)
        return pl_discard(fd, ECONNRESET);
    if (note.status < PL_NOTE_LEVEL)
        return pl_discard(fd, EPROTO);
    *job_size = note.rank;
    return fd;
}

bool pl_note_send(int fd, const struct pl_note *note, int descriptor)
{
    struct iovec parts[] = {{(void *)note, PL_NOTE_HEADER}, {(void *)note->body, note->size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = PL_COUNT(parts)};
    union control control = {.room = {0}};
    if (descriptor >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) >= 0;
}

int pl_note_receive(int fd, struct pl_note *note, char *room, int *descriptor)
{
    union control control;
    struct iovec parts[] = {{note, PL_NOTE_HEADER}, {room, room ? PL_NOTE_MAX_BODY : 0}};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = PL_COUNT(parts),
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    memset(note, 0, sizeof *note);
    *descriptor = -1;

    /* A peer that left notes unread is reported as a reset, ahead of the notes that it sent. */
    ssize_t size;
    do
        size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? -1 : 0;

    note->size = (uint32_t)(size - PL_MIN(size, PL_NOTE_HEADER));
    note->body = room;
    if (room)
        room[note->size] = '\0';
    if (message.msg_controllen >= CMSG_LEN(sizeof *descriptor))
        memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
    return 1;
}
