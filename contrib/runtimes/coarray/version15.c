/* What only gfortran 15 has. */
#include "by_accessor.h"

const struct caf_interface caf_interface = {15, 15};

/* These are the arguments that it passes, which are not those of its manual. */
void CAF_ENTRY(transfer_between_remotes)(CAF_OPERAND_PARAMETERS(to), CAF_OPERAND_PARAMETERS(from),
                                         size_t size, bool is_scalar, int *to_stat,
                                         const caf_handle *to_team, const int *to_team_number,
                                         int *from_stat)
{
    caf_transfer(CAF_OPERAND(to, to_team, to_team_number, to_stat),
                 CAF_OPERAND(from, NULL, NULL, from_stat), size, is_scalar);
}
