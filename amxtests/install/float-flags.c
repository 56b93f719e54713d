/* Fortran's STOP reports every floating-point flag, so the library must raise none and clear none.
 */
#include "ring.h"

#include <fenv.h>
#include <stdio.h>

int main(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_DIVBYZERO);
    pass_round_a_ring();
    int raised = fetestexcept(FE_ALL_EXCEPT);
    if (raised != FE_DIVBYZERO)
        fprintf(stderr, "the flags are %#x, and were %#x before init\n", raised, FE_DIVBYZERO);
    return raised != FE_DIVBYZERO;
}
