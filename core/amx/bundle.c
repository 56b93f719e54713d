/* Starting and ending AM-2; bundles, and polling and waiting on them. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "am/objects.h"
#include "am/wait.h"
#include "amx/state.h"
#include "job/fatal.h"

static struct pli_amx_bundle *free_bundles;

void AMX_FatalErr(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pl_fatal("%s", text);
}

int pl_amx_init(int *argc, char ***argv)
{
    static bool receiving;
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t world;
    if (!pl_started && gex_Client_Init(&client, &endpoint, &world, "AMX", argc, argv, 0))
        return AM_ERR_RESOURCE;

    /* No message can come yet, since no other rank knows an endpoint here. */
    if (!pl_amx_running)
        pl_check_may_block("AM_Init");
    PL_AMX_LOCK;
    if (!receiving)
        pl_amx_receiving_start();
    receiving = true;
    pl_amx_users++;
    return AM_OK;
}

int AM_Init(void)
{
    return pl_amx_init(NULL, NULL);
}

static void free_bundle(struct pli_amx_bundle *bundle)
{
    while (bundle->endpoints.first)
        pl_amx_free_endpoint(
            PL_AMX_OWNER(bundle->endpoints.first, struct pli_amx_endpoint, in_bundle));
    bundle->live = false;
    bundle->next_free = free_bundles;
    free_bundles = bundle;
}

int AM_Terminate(void)
{
    PL_AMX_EXCLUDE_HANDLERS;
    PL_AMX_ENTER(__func__);
    if (--pl_amx_users == 0)
        for (struct pli_amx_bundle *bundle = pl_amx_bundles; bundle; bundle = bundle->next)
            if (bundle->live)
                free_bundle(bundle);
    return AM_OK;
}

int AM_AllocateBundle(int type, eb_t *bundle)
{
    PL_AMX_ENTER(__func__);
    PL_AMX_REQUIRE(type == AM_SEQ || type == AM_PAR, "there is no type %d. Use AM_SEQ or AM_PAR.",
                   type);
    PL_AMX_REQUIRE_RESULT(bundle);
    struct pli_amx_bundle *made = free_bundles;
    if (made) {
        free_bundles = made->next_free;
    } else {
        made = pl_malloc(sizeof *made);
        made->next = pl_amx_bundles;
        pl_amx_bundles = made;
    }
    *made = (struct pli_amx_bundle){.next = made->next, .live = true, .shared = type == AM_PAR};
    *bundle = made;
    return AM_OK;
}

int AM_FreeBundle(eb_t bundle)
{
    PL_AMX_EXCLUDE_HANDLERS;
    PL_AMX_ENTER(__func__);
    PL_AMX_REQUIRE_BUNDLE(bundle);
    free_bundle(bundle);
    return AM_OK;
}

int AM_Poll(eb_t bundle)
{
    PL_AMX_REQUIRE_INIT(__func__);
    PL_AMX_REQUIRE_NO_HANDLER(__func__);
    PL_AMX_REQUIRE_BUNDLE(bundle);
    pl_amx_call.serving = bundle;
    struct pl_counter own_replies = {0};
    pl_amx_call.own_replies = &own_replies;
    pl_poll_for_client(__func__);
    pl_amx_call.own_replies = NULL;
    /* Programs written for AMUDP expect a request to their own rank and its reply in one poll. */
    PL_WAIT_WHILE (!pl_counter_done(&own_replies), __func__)
        continue;
    pl_amx_call.serving = NULL;
    if (pl_may_be_cancelled())
        pthread_testcancel();
    return AM_OK;
}

int AM_SetEventMask(eb_t bundle, int mask)
{
    PL_AMX_ENTER(__func__);
    PL_AMX_REQUIRE_BUNDLE(bundle);
    PL_AMX_REQUIRE(mask == AM_NOEVENTS || mask == AM_NOTEMPTY,
                   "there is no mask %d. Use AM_NOEVENTS or AM_NOTEMPTY.", mask);
    bundle->event_mask = mask;
    if (bundle->behind.first)
        pl_amx_signal(bundle);
    return AM_OK;
}

int AM_GetEventMask(eb_t bundle, int *mask)
{
    PL_AMX_ENTER(__func__);
    PL_AMX_REQUIRE_BUNDLE(bundle);
    PL_AMX_REQUIRE_RESULT(mask);
    *mask = bundle->event_mask;
    return AM_OK;
}

static int check_event_can_come(eb_t bundle, const char *call)
{
    PL_AMX_REQUIRE_NO_HANDLER(call);
    PL_AMX_ENTER(call);
    PL_AMX_REQUIRE_IN(call, bundle && bundle->live, AM_ERR_BAD_ARG,
                      "the bundle is null or has been freed.");
    PL_AMX_REQUIRE_IN(
        call, bundle->event_mask != AM_NOEVENTS || bundle->signalled || bundle->shared,
        AM_ERR_BAD_ARG,
        "it would wait for ever. Call AM_SetEventMask(bundle, AM_NOTEMPTY) before each wait.");
    return AM_OK;
}

int AM_WaitSema(eb_t bundle)
{
    int error = check_event_can_come(bundle, __func__);
    if (error)
        return error;
    struct pl_wait wait = {.call = __func__, .cancellable = true};
    while (!bundle->signalled || !atomic_exchange(&bundle->signalled, false))
        pl_wait_step(&wait);
    return AM_OK;
}
