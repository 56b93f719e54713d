/* The launcher and the other hosts, which run in a process of their own. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "../../conduits/udp/port.h"
#include "bootstrap/store.h"
#include "job/gather.h"
#include "job/layout.h"
#include "job/map.h"
#include "simulated.h"
#include "util/hex.h"

enum { VALUE_ROOM = PL_STORE_MAX_VALUE, PART = VALUE_ROOM / 2 - 1 };

static pl_rank ranks, hosts;
static const struct pl_secret secret = {{1, 2}};
static uint16_t root_port, sink_port;

static pl_rank host_of(pl_rank rank)
{
    return rank == ranks - 1 ? hosts - 1 : rank / RANKS_A_HOST;
}

static struct pl_job_plan *make_plan(const char *supervisor, size_t *size)
{
    pl_rank *place_of = pl_calloc(ranks, sizeof *place_of);
    for (pl_rank rank = 0; rank < ranks; rank++)
        place_of[rank] = host_of(rank);
    struct pl_job_plan *plan = pl_job_plan_new(place_of, ranks, hosts, size);
    free(place_of);
    plan->secret = secret;
    plan->port = root_port;
    struct pl_place *places = (struct pl_place *)(plan + 1);
    for (pl_rank host = 0; host < hosts; host++)
        places[host] = (struct pl_place){host * RANKS_A_HOST, .address = pl_loopback()};
    places[hosts - 1].first = ranks - 1;
    memcpy(&places[hosts - 1].supervisor, supervisor, sizeof places->supervisor);
    return plan;
}

static void play_launcher(int fd)
{
    FILE *requests = fdopen(fd, "r");
    char line[2 * VALUE_ROOM], info[8 * PART], value[VALUE_ROOM];
    size_t info_size = 0, plan_size = 0;
    struct pl_job_plan *plan = NULL;
    for (size_t given = 0; !plan || given < plan_size;) {
        REQUIRE(fgets(line, sizeof line, requests));
        line[strcspn(line, "\n")] = '\0';
        *value = '\0';
        if (strstr(line, "cmd=put ")) {
            const char *hex = strstr(line, "value=") + strlen("value=") + 1;
            info_size += pl_from_hex(info + info_size, sizeof info - info_size, hex);
        } else if (strstr(line, "cmd=get ")) {
            const char *name = memmem(info, info_size, PL_SOCKET_PREFIX, strlen(PL_SOCKET_PREFIX));
            REQUIRE(name);
            plan = plan ? plan : make_plan(name, &plan_size);
            size_t size = PL_MIN(PART, plan_size - given);
            *value = given + size < plan_size ? 'm' : 'l';
            pl_to_hex(value + 1, (char *)plan + given, size);
            value[1 + 2 * size] = '\0';
            given += size;
        }
        dprintf(fd, "rc=0 vallen_max=%d kvsname=job value=%s\n", VALUE_ROOM, value);
    }
    free(plan);
    shutdown(fd, SHUT_WR); /* answers its farewell */
}

static void draw_map(struct pl_map *map)
{
    struct pl_site *sites = pl_calloc(ranks, sizeof *sites);
    for (pl_rank rank = 0; rank < ranks; rank++)
        sites[rank] = (struct pl_site){host_of(rank), host_of(rank)};
    *map = (struct pl_map){.key = 1, .conduit = "udp"};
    pl_map_draw(map, sites, ranks);
    free(sites);
}

static bool is_udp_address(const struct pl_note *piece)
{
    struct in6_addr loopback = pl_loopback();
    return piece->size == sizeof(struct pl_udp_peer_info) &&
           !memcmp((const char *)piece->body + offsetof(struct pl_udp_peer_info, address),
                   &loopback, sizeof loopback);
}

/* Every rank or host gives what the real one has given. Only the map is rank 0's alone. */
static char *result_for(const struct pl_note *piece)
{
    char *result = pl_calloc(piece->total, 1);
    if (!piece->size && piece->total) {
        REQUIRE(piece->total == pl_map_size(ranks));
        draw_map((struct pl_map *)result);
    }
    for (size_t at = 0; piece->size && at < piece->total; at += piece->size)
        memcpy(result + at, piece->body, piece->size);
    struct pl_udp_peer_info *peers = (struct pl_udp_peer_info *)result;
    for (pl_rank rank = 0; is_udp_address(piece) && rank < ranks - 1; rank++)
        peers[rank].port = peers[rank].tcp_port = sink_port;
    return result;
}

static void play_root(int fd)
{
    static pl_note_room room;
    struct pl_note note;
    while (pl_receive_all(fd, &note, PL_NOTE_HEADER, PL_NEVER)) {
        REQUIRE(note.size < sizeof room && pl_receive_all(fd, room, note.size, PL_NEVER));
        room[note.size] = '\0';
        note.body = room;
        if (note.kind != PL_NOTE_PIECE)
            pl_fatal("FAILED: the rank sent a note of kind %u: %s", note.kind, room);
        REQUIRE(note.is_last);
        char *result = result_for(&note);
        struct pl_note piece = {PL_NOTE_PIECE, .status = note.status, .total = note.total,
                                .body = result};
        for (uint64_t left = note.total; pl_next_piece(&piece, &left);)
            REQUIRE(pl_send_all(fd, &piece, PL_NOTE_HEADER, PL_NEVER) &&
                    pl_send_all(fd, piece.body, piece.size, PL_NEVER));
        free(result);
    }
}

void play_other_hosts(int launcher, pl_rank job_size)
{
    ranks = job_size;
    hosts = (ranks - 2) / RANKS_A_HOST + 2;
    struct in6_addr loopback = pl_loopback();
    int listener = pl_open_port(&loopback, SOCK_STREAM, (struct pl_ports){0}, 0, &root_port);
    int sink = pl_open_port(&loopback, SOCK_DGRAM, (struct pl_ports){0}, 0, &sink_port);
    REQUIRE(listener >= 0 && sink >= 0);
    play_launcher(launcher);

    struct pl_door door = pl_door_open(listener, secret, 1);
    struct pl_hello hello;
    int fd = pl_door_admit(&door, &hello, PL_NEVER);
    REQUIRE(fd >= 0 && hello.number == hosts - 1);
    REQUIRE(pl_send_all(fd, &(uint32_t){0}, sizeof(uint32_t), PL_NEVER)); /* which adopts it */
    play_root(fd);
    REQUIRE(recv(sink, &hello, sizeof hello, 0) > 0);
}
