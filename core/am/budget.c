#include "am/budget.h"

#include "job/settings.h"

struct pl_budget pl_budget;

void pl_budget_start(void)
{
    int64_t share = pl_setting_value(&pl_settings[PL_PLENUM_BUFFER_BUDGET]) / PL_ACCOUNTS;
    for (enum pl_account account = 0; account < PL_ACCOUNTS; account++)
        pl_budget.room[account] = share;
}
