/* AMX's message counts. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "amx/state.h"
#include "job/fatal.h"

const amx_stats_t AMX_initial_stats = {0};

int AMX_GetEndpointStatistics(ep_t endpoint, amx_stats_t *stats)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    PL_AMX_REQUIRE_RESULT(stats);
    *stats = endpoint->stats;
    return AM_OK;
}

int AMX_ResetEndpointStatistics(ep_t endpoint)
{
    PL_AMX_ENTER_ENDPOINT(endpoint);
    endpoint->stats = AMX_initial_stats;
    return AM_OK;
}

int AMX_AggregateStatistics(amx_stats_t *sum, const amx_stats_t *more)
{
    PL_AMX_REQUIRE(sum && more, "neither pointer may be null.");
    /* Every field is a count of 64 bits. */
    uint64_t sums[sizeof *sum / sizeof(uint64_t)], terms[PL_COUNT(sums)];
    memcpy(sums, sum, sizeof sums);
    memcpy(terms, more, sizeof terms);
    for (size_t i = 0; i < PL_COUNT(sums); i++)
        sums[i] += terms[i];
    memcpy(sum, sums, sizeof sums);
    return AM_OK;
}

const char *AMX_DumpStatistics(void *file, const amx_stats_t *stats, int whole_job)
{
    static char text[1024];
    if (!stats)
        pl_fatal("%s: the statistics are null.", __func__);
    const struct {
        const char *name;
        const uint64_t *counts;
    } rows[] = {
        {"requests sent", stats->RequestsSent},
        {"requests received", stats->RequestsReceived},
        {"replies sent", stats->RepliesSent},
        {"replies received", stats->RepliesReceived},
        {"request data bytes", stats->RequestDataBytesSent},
        {"reply data bytes", stats->ReplyDataBytesSent},
    };
    int length = snprintf(text, sizeof text, "%-20s %14s %14s %14s\n",
                          whole_job ? "all ranks" : "one endpoint", "Short", "Medium", "Long");
    for (size_t i = 0; i < PL_COUNT(rows); i++)
        length += snprintf(text + length, sizeof text - length,
                           "%-20s %14" PRIu64 " %14" PRIu64 " %14" PRIu64 "\n", rows[i].name,
                           rows[i].counts[amx_Short], rows[i].counts[amx_Medium],
                           rows[i].counts[amx_Long]);
    snprintf(text + length, sizeof text - length,
             "%" PRIu64 " bytes sent with envelopes; %" PRIu64 " messages returned\n",
             stats->TotalBytesSent, stats->ReturnedMessages);
    if (file)
        fputs(text, file);
    return text;
}
