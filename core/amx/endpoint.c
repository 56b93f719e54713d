/* An AM-2 endpoint: its name, tag, segment, translations and handlers. */
#include "amx/state.h"
#include "job/fatal.h"

enum { FIRST_TRANSLATIONS = 256, MAX_TRANSLATIONS = PL_MAX_RANKS };

static struct pli_amx_endpoint *free_endpoints;

static void join_bundle(struct pli_amx_endpoint *endpoint, struct pli_amx_bundle *bundle)
{
    endpoint->bundle = bundle;
    pl_amx_enlist(&bundle->endpoints, &endpoint->in_bundle);
    if (pl_amx_has_waiting(endpoint)) {
        pl_amx_set_behind(endpoint, true);
        pl_amx_signal(bundle);
    }
}

static void leave_bundle(struct pli_amx_endpoint *endpoint)
{
    pl_amx_set_behind(endpoint, false);
    pl_amx_delist(&endpoint->in_bundle);
    endpoint->bundle = NULL;
}

int AM_AllocateEndpoint(eb_t bundle, ep_t *endpoint, en_t *name)
{
    PL_AMX_ENTER(__func__);
    PL_AMX_REQUIRE_BUNDLE(bundle);
    PL_AMX_REQUIRE_RESULT(endpoint && name);
    PL_AMX_REQUIRE_IN(__func__, free_endpoints || pl_amx_indices_used < PL_AMX_ENDPOINTS,
                      AM_ERR_RESOURCE, "this rank has %d endpoints, which is the limit. Free some.",
                      PL_AMX_ENDPOINTS);
    struct pli_amx_endpoint *made = free_endpoints;
    if (made) {
        free_endpoints = made->next_free;
    } else {
        if (!pl_amx_by_index)
            pl_amx_by_index = pl_calloc(PL_AMX_ENDPOINTS, sizeof(struct pli_amx_endpoint *));
        made = pl_amx_by_index[pl_amx_indices_used] = pl_malloc(sizeof *made);
        made->id = pl_amx_indices_used++;
    }
    *made = (struct pli_amx_endpoint){.id = made->id + PL_AMX_ENDPOINTS,
                                      .translation_count = FIRST_TRANSLATIONS};
    join_bundle(made, bundle);
    *endpoint = made;
    *name = (en_t){pl_job.rank, made->id};
    return AM_OK;
}

void pl_amx_free_endpoint(struct pli_amx_endpoint *endpoint)
{
    pl_amx_empty_queue(endpoint, EBADENDPOINT);
    leave_bundle(endpoint);
    pl_translations_free(&endpoint->translations);
    /* An index whose generations are used up retires, so that no name ever comes back. */
    if (endpoint->id <= UINT32_MAX - PL_AMX_ENDPOINTS) {
        endpoint->next_free = free_endpoints;
        free_endpoints = endpoint;
    }
}

int AM_FreeEndpoint(ep_t endpoint)
{
    PL_AMX_EXCLUDE_HANDLERS;
    PL_AMX_ENTER_ENDPOINT(endpoint);
    pl_amx_free_endpoint(endpoint);
    return AM_OK;
}

int AM_MoveEndpoint(ep_t endpoint, eb_t from, eb_t to)
{
    PL_AMX_EXCLUDE_HANDLERS;
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_BUNDLE(to);
    PL_AMX_REQUIRE(endpoint->bundle == from,
                   "the endpoint is not in the bundle that it should leave.");
    leave_bundle(endpoint);
    join_bundle(endpoint, to);
    return AM_OK;
}

/* Buffers belong to the conduit, and are shared by all endpoints. */
int AM_SetExpectedResources(ep_t endpoint, int endpoints, int outstanding_requests)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE(endpoints >= 0 && outstanding_requests >= 0,
                   "the counts are %d and %d. Neither may be negative.", endpoints,
                   outstanding_requests);
    return AM_OK;
}

int AM_MaxSegLength(uintptr_t *size)
{
    PL_AMX_REQUIRE_RESULT(size);
    *size = INTPTR_MAX;
    return AM_OK;
}

int AM_SetSeg(ep_t endpoint, void *base, uintptr_t size)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE(size <= INTPTR_MAX && size <= UINTPTR_MAX - (uintptr_t)base,
                   "%zu bytes at %p are no range of memory. See AM_MaxSegLength.", (size_t)size,
                   base);
    endpoint->segment = base;
    endpoint->segment_size = size;
    return AM_OK;
}

int AM_GetSeg(ep_t endpoint, void **base, uintptr_t *size)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_RESULT(base && size);
    *base = endpoint->segment;
    *size = endpoint->segment_size;
    return AM_OK;
}

int AM_SetTag(ep_t endpoint, tag_t tag)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    endpoint->tag = tag;
    return AM_OK;
}

int AM_GetTag(ep_t endpoint, tag_t *tag)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_RESULT(tag);
    *tag = endpoint->tag;
    return AM_OK;
}

static int map(ep_t endpoint, int index, en_t name, tag_t tag, const char *call)
{
    PL_AMX_REQUIRE_IN(call, name.pli_rank < pl_job.size && name.pli_id >= PL_AMX_ENDPOINTS,
                      AM_ERR_BAD_ARG,
                      "the name is no endpoint's. Pass one from AM_AllocateEndpoint in this job.");
    pl_translation_add(&endpoint->translations, index, name, tag);
    return AM_OK;
}

int AM_Map(ep_t endpoint, int index, en_t name, tag_t tag)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE(index >= 0 && index < endpoint->translation_count,
                   "the table of %d has no translation %d. See AM_SetNumTranslations.",
                   endpoint->translation_count, index);
    PL_AMX_REQUIRE_IN(__func__, !pl_amx_mapped(endpoint, index), AM_ERR_IN_USE,
                      "translation %d is in use. Call AM_UnMap first.", index);
    return map(endpoint, index, name, tag, __func__);
}

int AM_MapAny(ep_t endpoint, int *index, en_t name, tag_t tag)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_RESULT(index);
    int vacant = pl_translation_first_vacant(&endpoint->translations);
    PL_AMX_REQUIRE_IN(__func__, vacant < endpoint->translation_count, AM_ERR_RESOURCE,
                      "all %d translations are in use. See AM_SetNumTranslations.", vacant);
    int error = map(endpoint, vacant, name, tag, __func__);
    if (!error)
        *index = vacant;
    return error;
}

int AM_UnMap(ep_t endpoint, int index)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_MAPPED(__func__, endpoint, index);
    pl_translation_remove(&endpoint->translations, index);
    return AM_OK;
}

int AM_GetTranslationInuse(ep_t endpoint, int index)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    return pl_amx_mapped(endpoint, index) ? AM_OK : AM_ERR_RESOURCE;
}

int AM_GetTranslationName(ep_t endpoint, int index, en_t *name)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_MAPPED(__func__, endpoint, index);
    PL_AMX_REQUIRE_RESULT(name);
    *name = endpoint->translations.entries[index].name;
    return AM_OK;
}

int AM_GetTranslationTag(ep_t endpoint, int index, tag_t *tag)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_MAPPED(__func__, endpoint, index);
    PL_AMX_REQUIRE_RESULT(tag);
    *tag = endpoint->translations.entries[index].tag;
    return AM_OK;
}

int AMX_SetTranslationTag(ep_t endpoint, int index, tag_t tag)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_MAPPED(__func__, endpoint, index);
    endpoint->translations.entries[index].tag = tag;
    return AM_OK;
}

int AM_MaxNumTranslations(int *count)
{
    PL_AMX_REQUIRE_RESULT(count);
    *count = MAX_TRANSLATIONS;
    return AM_OK;
}

int AM_GetNumTranslations(ep_t endpoint, int *count)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_RESULT(count);
    *count = endpoint->translation_count;
    return AM_OK;
}

int AM_SetNumTranslations(ep_t endpoint, int count)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE(count >= 0 && count <= MAX_TRANSLATIONS, "the count is %d. It may be 0 to %d.",
                   count, MAX_TRANSLATIONS);
    count = PL_MAX(count, FIRST_TRANSLATIONS);
    int end = PL_MIN(endpoint->translation_count, endpoint->translations.room);
    for (int index = count; index < end; index++)
        PL_AMX_REQUIRE_IN(__func__, !pl_amx_mapped(endpoint, index), AM_ERR_IN_USE,
                          "translation %d would be lost. Call AM_UnMap first.", index);
    endpoint->translation_count = count;
    return AM_OK;
}

#undef AM_SetHandler
int AM_SetHandler(ep_t endpoint, handler_t index, amx_handler_fn_t function)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE(function, "the function for handler %u is null.", index);
    endpoint->handlers[index] = function;
    return AM_OK;
}

#undef AM_SetHandlerAny
int AM_SetHandlerAny(ep_t endpoint, handler_t *index, amx_handler_fn_t function)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE(function, "the function is null.");
    PL_AMX_REQUIRE_RESULT(index);
    for (int vacant = 1; vacant < AM_MaxNumHandlers(); vacant++) {
        if (!endpoint->handlers[vacant]) {
            endpoint->handlers[vacant] = function;
            *index = (handler_t)vacant;
            return AM_OK;
        }
    }
    return pl_amx_error(AM_ERR_RESOURCE, __func__,
                        "all %d handlers are set. Replace one with AM_SetHandler.",
                        AM_MaxNumHandlers());
}

int AM_GetNumHandlers(ep_t endpoint, int *count)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_RESULT(count);
    *count = AM_MaxNumHandlers();
    return AM_OK;
}

/* Every table has the largest size already. */
int AM_SetNumHandlers(ep_t endpoint, int count)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE(count >= 0 && count <= AM_MaxNumHandlers(),
                   "the count is %d. It may be 0 to %d.", count, AM_MaxNumHandlers());
    return AM_OK;
}
