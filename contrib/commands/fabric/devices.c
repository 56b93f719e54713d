#include "devices.h"

#include "emit.h"
#include "sweep.h"
#include "util/parse.h"

enum { MAX_DEVICES = 256, MAX_TEXT_DEVICES = 16 };

gex_EP_t device_ep;

/* Of every member, and this one's own. */
static struct device {
    struct pli_device_facts facts;
    struct memory memory;
    char problem[640]; /* or empty */
} * devices, mine;

static size_t pool_size(void)
{
    return (size_t)(job.members[job.me].inbox - job.members[job.me].pool);
}

static PL_PRINTF(1, 2) bool give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(mine.problem, sizeof mine.problem, format, arguments);
    va_end(arguments);
    return false;
}

static bool choose_device(void)
{
    static struct pli_device_facts list[MAX_DEVICES];
    char why[512];
    size_t count = pli_list_devices(list, MAX_DEVICES, why, sizeof why);
    count = PL_MIN(count, MAX_DEVICES);
    if (count == 0)
        return give_up("has no GPU: %s.", why);
    gex_Rank_t turn;
    gex_System_QueryHostInfo(NULL, NULL, &turn);
    size_t number = options.gpu_count ? options.gpus[turn % options.gpu_count] : turn % count;
    if (number >= count)
        return give_up("has no GPU %zu. Give --gpus numbers below %zu.", number, count);
    mine.facts = list[number];
    return true;
}

static bool take_memory(void)
{
    gex_Client_t client = gex_EP_QueryClient(job.ep);
    gex_MK_Create_args_t arguments = {.gex_class = mine.facts.memory_class,
                                      .gex_args.gex_class_cuda_uva = {mine.facts.number}};
    gex_MK_t kind;
    gex_Segment_t segment;
    size_t size = pool_size() + sweep_inbox_size();
    if (gex_MK_Create(&kind, client, &arguments, 0) != GASNET_OK)
        return give_up("cannot open GPU %d. Choose another with --gpus.", mine.facts.number);
    if (gex_Segment_Create(&segment, client, NULL, size, kind, 0) != GASNET_OK)
        return give_up("cannot allocate %s on GPU %d. Lower --size, or choose another with --gpus.",
                       pl_format_bytes(size).text, mine.facts.number);
    if (gex_EP_Create(&device_ep, client, GEX_EP_CAPABILITY_RMA, 0) != GASNET_OK ||
        gex_EP_BindSegment(device_ep, segment, 0) != GASNET_OK)
        gasnett_fatalerror("cannot make an endpoint for the GPU");
    char *pool = gex_Segment_QueryAddr(segment);
    mine.memory = (struct memory){gex_EP_QueryIndex(device_ep), pool, pool + pool_size()};
    return true;
}

/* The check covers the GPUs that no sweep reaches. */
static void fill_pool(void)
{
    const struct member *me = &job.members[job.me];
    gex_TM_t to_device = gex_TM_Pair(job.ep, mine.memory.endpoint);
    gex_RMA_PutBlocking(to_device, job.rank, mine.memory.pool, me->pool, pool_size(), 0);
    gex_RMA_GetBlocking(to_device, me->inbox, job.rank, mine.memory.pool + payload_offset(0),
                        options.size, 0);
    name_payloads("to its GPU and back");
    check_payload(job.rank, 0, me->inbox, options.size);
}

static const char *describe_failure(gex_Rank_t first, gex_Rank_t count)
{
    char others[64] = "";
    if (count > 1)
        snprintf(others, sizeof others, " In all, %u of %u ranks failed.", count, job.count);
    return fault("rank %u on %s %s%s", job.members[first].rank, job.members[first].host_name,
                 devices[first].problem, others);
}

const char *open_devices(void)
{
    int is_verbose = gex_System_GetVerboseErrors();
    gex_System_SetVerboseErrors(false);
    bool has_device = job.me != NOT_A_MEMBER && choose_device();
    bool is_open = has_device && take_memory();
    gex_System_SetVerboseErrors(is_verbose);
    devices = gather_all(&mine, sizeof mine);

    gex_Rank_t first = 0, failed = 0;
    for (gex_Rank_t i = 0; i < job.count; i++)
        if (*devices[i].problem && failed++ == 0)
            first = i;
    if (failed) {
        if (job.me == first && has_device)
            take_memory(); /* aloud, so that the library gives its cause once, and not for each */
        return describe_failure(first, failed);
    }
    if (gex_EP_PublishBoundSegment(job.tm, &device_ep, is_open, 0) != GASNET_OK)
        gasnett_fatalerror("cannot publish the GPU's segment");
    if (is_open)
        fill_pool();
    return NULL;
}

struct memory device_memory(gex_Rank_t member)
{
    return devices[member].memory;
}

void fetch_device_inbox(size_t size)
{
    gex_RMA_GetBlocking(gex_TM_Pair(job.ep, mine.memory.endpoint), job.members[job.me].inbox,
                        job.rank, mine.memory.inbox, size, 0);
}

void report_devices(void)
{
    emit_open("gpus", '[', ON_LINES);
    for (gex_Rank_t i = 0; i < job.count; i++) {
        const struct pli_device_facts *facts = &devices[i].facts;
        emit_open(NULL, '{', IN_ONE_LINE);
        emit_member("rank", &job.members[i]);
        emit_number("number", facts->number, 0);
        emit_text("name", facts->name);
        emit_text("bus_id", facts->bus_id);
        emit_close();
        if (i < MAX_TEXT_DEVICES - 1 || i == job.count - 1)
            report_note("GPU %d, %s at %s, for rank %u on %s", facts->number, facts->name,
                        facts->bus_id, job.members[i].rank, job.members[i].host_name);
    }
    emit_close();
    if (job.count > MAX_TEXT_DEVICES)
        report_note("and %u more, which --json lists", job.count - MAX_TEXT_DEVICES);
}
