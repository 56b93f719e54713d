/* MPI and Plenum in one process. The argument says which starts first. */
#include "ring.h"

#include <mpi.h>

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    int plenum_first = argc == 2 && strcmp(argv[1], "plenum") == 0;
    unsigned plenum_rank = plenum_first ? pass_round_a_ring() : 0;
    MPI_Init(&argc, &argv);
    if (!plenum_first)
        plenum_rank = pass_round_a_ring();

    int rank, size, sum;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    if ((unsigned)rank == plenum_rank && sum == size * (size - 1) / 2)
        return 0;
    fprintf(stderr, "rank %u is MPI's %d, and its sum is %d\n", plenum_rank, rank, sum);
    return 1;
}
