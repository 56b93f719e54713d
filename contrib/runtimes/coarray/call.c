#include "call.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

struct caf_parcel *_Atomic caf_first_request;

static gex_AM_Index_t piece_handler;
static gex_HSL_t lock = GEX_HSL_INITIALIZER;
static struct caf_parcel *last_request, *incomplete;

static uint64_t joined(gex_AM_Arg_t high, gex_AM_Arg_t low)
{
    return (uint64_t)(uint32_t)high << 32 | (uint32_t)low;
}

static struct caf_parcel *take_incomplete(const struct caf_parcel *like)
{
    gex_HSL_Lock(&lock);
    struct caf_parcel **link = &incomplete, *found;
    while ((found = *link) && (found->source != like->source || found->ticket != like->ticket ||
                               found->service != like->service))
        link = &found->next;
    if (found)
        *link = found->next;
    gex_HSL_Unlock(&lock);
    return found;
}

static void deliver(struct caf_parcel *parcel)
{
    if (parcel->arrived == parcel->size && parcel->service == CAF_ANSWER) {
        atomic_store_explicit((struct caf_parcel * _Atomic *)parcel->ticket, parcel,
                              memory_order_release);
        return;
    }
    gex_HSL_Lock(&lock);
    if (parcel->arrived < parcel->size) {
        parcel->next = incomplete;
        incomplete = parcel;
    } else {
        parcel->next = NULL;
        if (caf_first_request)
            last_request->next = parcel;
        else
            atomic_store_explicit(&caf_first_request, parcel, memory_order_relaxed);
        last_request = parcel;
    }
    gex_HSL_Unlock(&lock);
}

/* A parcel's pieces come from one thread, and so in order. */
static void on_piece(gex_Token_t token, void *piece, size_t size, gex_AM_Arg_t service,
                     gex_AM_Arg_t ticket_high, gex_AM_Arg_t ticket_low, gex_AM_Arg_t total_high,
                     gex_AM_Arg_t total_low)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_SRCRANK);
    struct caf_parcel head = {.ticket = (void *)(uintptr_t)joined(ticket_high, ticket_low),
                              .size = joined(total_high, total_low),
                              .source = info.gex_srcrank,
                              .service = (enum caf_service)service};
    struct caf_parcel *parcel = size < head.size ? take_incomplete(&head) : NULL;
    if (!parcel)
        parcel = memcpy(caf_malloc(sizeof head + head.size), &head, sizeof head);
    if (size)
        memcpy(parcel->data + parcel->arrived, piece, size);
    parcel->arrived += size;
    deliver(parcel);
}

static void send_piece(gex_Rank_t rank, const struct caf_parcel *head, const void *piece,
                       size_t size)
{
    uint64_t ticket = (uintptr_t)head->ticket, total = head->size;
    gex_AM_RequestMedium5(caf_job.tm, rank, piece_handler, piece, size, GEX_EVENT_NOW, 0,
                          head->service, (gex_AM_Arg_t)(ticket >> 32), (gex_AM_Arg_t)ticket,
                          (gex_AM_Arg_t)(total >> 32), (gex_AM_Arg_t)total);
}

/* Small parts share a message, and large ones go without a copy. */
static void send_parcel(gex_Rank_t rank, enum caf_service service, void *ticket,
                        const gex_Memvec_t *parts, size_t count)
{
    char gathered[8192];
    size_t used = 0;
    struct caf_parcel head = {.ticket = ticket, .service = service};
    for (size_t i = 0; i < count; i++)
        head.size += parts[i].gex_len;
    for (size_t i = 0; i < count; i++) {
        const char *data = parts[i].gex_addr;
        size_t left = parts[i].gex_len;
        if (left > sizeof gathered - used && used) {
            send_piece(rank, &head, gathered, used);
            used = 0;
        }
        while (left > sizeof gathered) {
            size_t size = left < gex_AM_LUBRequestMedium() ? left : gex_AM_LUBRequestMedium();
            send_piece(rank, &head, data, size);
            data += size;
            left -= size;
        }
        if (left)
            memcpy(gathered + used, data, left);
        used += left;
    }
    if (used || !head.size)
        send_piece(rank, &head, gathered, used);
}

struct caf_parcel *caf_call(gex_Rank_t rank, enum caf_service service, const gex_Memvec_t *parts,
                            size_t count)
{
    struct caf_parcel *_Atomic answer = NULL;
    send_parcel(rank, service, (void *)&answer, parts, count);
    CAF_WAIT_UNTIL("an access to another image",
                   atomic_load_explicit(&answer, memory_order_acquire));
    return answer;
}

void caf_answer(const struct caf_parcel *request, const gex_Memvec_t *parts, size_t count)
{
    send_parcel(request->source, CAF_ANSWER, request->ticket, parts, count);
}

static struct caf_parcel *take_request(void)
{
    if (!atomic_load_explicit(&caf_first_request, memory_order_relaxed))
        return NULL;
    gex_HSL_Lock(&lock);
    struct caf_parcel *request = caf_first_request;
    if (request)
        atomic_store_explicit(&caf_first_request, request->next, memory_order_relaxed);
    gex_HSL_Unlock(&lock);
    return request;
}

void caf_serve_all(void)
{
    for (struct caf_parcel *request; (request = take_request()); free(request))
        if (request->service == CAF_ACCESS)
            caf_serve_access(request);
        else
            caf_serve_last_words(request);
}

static void *stand_by_for_ever(void *unused)
{
    for (;;) {
        plenum_poll_standby();
        caf_serve();
    }
    return unused;
}

/* The program's signals belong to its own threads. */
static void start_thread(void)
{
    sigset_t others, before;
    pthread_t thread;
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    sigdelset(&others, SIGFPE);
    pthread_sigmask(SIG_SETMASK, &others, &before);
    int error = pthread_create(&thread, NULL, stand_by_for_ever, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        caf_fatal("cannot start a thread: %s. Raise ulimit -u or ulimit -v.", strerror(error));
    pthread_detach(thread);
}

void caf_calls_start(void)
{
    gex_AM_Entry_t entry = {.gex_fnptr = on_piece,
                            .gex_flags = GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM,
                            .gex_nargs = 5,
                            .gex_name = "a coarray access"};
    if (gex_EP_RegisterHandlers(gex_TM_QueryEP(caf_job.tm), &entry, 1))
        caf_fatal("cannot register a handler.");
    piece_handler = entry.gex_index;
    if (caf_job.size > 1)
        start_thread();
}
