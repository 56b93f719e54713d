#include "ring.h"

int main(void)
{
    pass_round_a_ring();
    return 0;
}
