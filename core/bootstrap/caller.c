#include "bootstrap/caller.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/backend.h"
#include "job/rank.h"
#include "job/system.h"
#include "net/choice.h"
#include "util/clock.h"
#include "util/fatal.h"
#include "util/hex.h"
#include "util/parse.h"

#define PATIENCE (30 * PL_SECOND)
/* How long a job that can do without the front waits for it. The call then goes on by itself. */
#define BRIEF_PATIENCE PL_SECOND

static struct pl_front_contact contact;
static struct in6_addr from, to;
static atomic_int front = -1;
static atomic_bool is_attended;

bool pl_send_blob(int fd, struct pl_blob blob)
{
    return pl_send_all(fd, &(uint32_t){(uint32_t)blob.size}, sizeof(uint32_t), PL_NEVER) &&
           pl_send_all(fd, blob.data, blob.size, PL_NEVER);
}

struct pl_blob pl_receive_blob(int fd, uint64_t deadline)
{
    uint32_t size;
    void *data = pl_receive_all(fd, &size, sizeof size, deadline) ? pl_malloc(size) : NULL;
    if (data && pl_receive_all(fd, data, size, deadline))
        return (struct pl_blob){data, size};
    free(data);
    return (struct pl_blob){NULL, 0};
}

static bool read_contact(void)
{
    const char *text = getenv(PL_FRONT_VARIABLE);
    size_t size = text ? pl_from_hex(&contact, sizeof contact, text) : 0;
    return size && size == offsetof(struct pl_front_contact, addresses) +
                               contact.count * sizeof *contact.addresses;
}

bool pl_front_starts_ranks(void)
{
    return read_contact() && contact.starts_ranks;
}

/* The front and this host choose as two hosts of a job would. */
static bool choose_addresses(void)
{
    size_t count;
    struct pl_interface *own = pl_list_interfaces(&count), fronts[PL_FRONT_MAX_ADDRESSES];
    bool is_here = pl_stack_identity(own, count) == contact.stack;
    for (size_t i = 0; i < contact.count; i++)
        fronts[i] = (struct pl_interface){contact.addresses[i].subnet,
                                          .default_route = contact.addresses[i].default_route};
    const struct pl_offer offers[] = {{0, contact.count, fronts},
                                      {1, pl_allowed_interfaces("", own, count, own), own}};
    const struct pl_interface *chosen[] = {fronts, NULL};
    if (!is_here && contact.count > 1)
        pl_choose_interfaces(offers, PL_COUNT(offers), chosen);
    free(own);
    if (!contact.count || !chosen[0])
        return false;
    to = chosen[0]->subnet.address;
    from = pl_is_v4(&to) ? pl_from_v4((struct in_addr){INADDR_ANY}) : in6addr_any;
    return true;
}

static int call(pl_rank wish, pl_rank *rank, uint64_t patience)
{
    return pl_knock(&from, &to, contact.port, &(struct pl_hello){contact.secret, wish, 0}, rank,
                    pl_now_ns() + patience);
}

/* A job can do without it, so a front that cannot be reached is no error. */
static void *attend(void *unused)
{
    bool calls = front < 0;
    if (calls)
        front = call(0, &(pl_rank){0}, PATIENCE);
    if (front < 0)
        return unused;
    if (calls)
        is_attended = true;
    for (int32_t signal; pl_receive_all(front, &signal, sizeof signal, PL_NEVER);)
        pl_watch_tell(&(struct pl_note){PL_NOTE_INTERRUPT, .status = signal}, -1);
    if (is_attended)
        pl_watch_lose_launcher();
    return unused;
}

/* A forked child that kept it would hide this rank's death. */
static void forget_front(void)
{
    is_attended = false;
    if (front >= 0)
        close(atomic_exchange(&front, -1));
}

void pl_front_attend(void)
{
    if (front < 0 && !(read_contact() && contact.size == pl_job.size && choose_addresses()))
        return;
    if (front < 0)
        front = call(0, &(pl_rank){0}, BRIEF_PATIENCE);
    is_attended = front >= 0;
    pthread_atfork(NULL, NULL, forget_front);
    pl_job_start_thread(attend, NULL);
}

void pl_front_report(int status)
{
    if (atomic_exchange(&is_attended, false))
        pl_send_all(front, &(int32_t){status}, sizeof(int32_t), PL_NEVER);
}

/* The back end of GASNET_SPAWNFN=C. */

static pl_rank wanted_rank(void)
{
    const struct pl_setting *setting = &pl_settings[PL_GASNET_WORKER_RANK];
    const char *text = pl_setting_text(setting), *named = getenv(text);
    int64_t rank;
    if (!*text)
        return PL_NO_RANK;
    if (!pl_parse_number(named ? named : text, &rank) || rank < 0 || rank >= contact.size)
        pl_setting_refuse(setting, "a rank of the job, or the name of a variable that holds one");
    return (pl_rank)rank;
}

static void start(pl_rank *rank, pl_rank *size)
{
    char text[INET6_ADDRSTRLEN] = "any of its addresses";
    bool has_address = choose_addresses();
    if (has_address)
        front = call(wanted_rank(), rank, PATIENCE);
    if (front < 0)
        pl_fatal("%s cannot reach the process that spawned the job, at %s TCP port %u: %s. Check "
                 "that it still runs and that the command starts %u processes, set "
                 "GASNET_MASTERIP, or open PLENUM_UDP_PORTS in the firewall.",
                 pl_host_name(), has_address ? pl_address_text(&to, text) : text, contact.port,
                 strerror(has_address ? errno : EHOSTUNREACH), contact.size);
    *size = contact.size;
}

/* If the front hangs up, it has said why. */
static void exchange(enum pl_round round, struct pl_blob mine)
{
    (void)round;
    if (mine.size && !pl_send_blob(front, mine))
        pl_exit_now(1);
}

static struct pl_blob fetch(enum pl_round round, pl_rank rank)
{
    (void)round, (void)rank;
    struct pl_blob blob = pl_receive_blob(front, PL_NEVER);
    if (!blob.data)
        pl_exit_now(1);
    return blob;
}

static void settle(bool houses_supervisor)
{
    (void)houses_supervisor;
    if (pl_job.rank)
        forget_front();
}

const struct pl_backend pl_custom_spawner = {.name = "custom spawner",
                                             .start = start,
                                             .exchange = exchange,
                                             .fetch = fetch,
                                             .settle = settle};
