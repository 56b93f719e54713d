/* The launcher's variables that several back ends read. */
#include "bootstrap/backend.h"

#include <stdlib.h>

#include "util/parse.h"

int64_t pl_number_in(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number = 0;
    return text && pl_parse_number(text, &number) ? number : 0;
}

bool pl_is_slurms_pmi(void)
{
    return getenv("SLURM_STEP_NUM_TASKS") && getenv("PMI_JOBID") && !getenv("MPI_LOCALNRANKS") &&
           !getenv("FLUX_JOB_ID");
}

pl_rank pl_bootstrap_announced_rank(void)
{
    static const char *const names[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID",
                                        "ALPS_APP_PE"};
    for (size_t i = 0; i < PL_COUNT(names); i++)
        if (getenv(names[i]))
            return (pl_rank)pl_number_in(names[i]);
    return 0;
}
