/* MPI and Plenum in one process: beside-mpi mpi-first|plenum-first
 * finalize|gasnet_exit|pthread_exit */
#include <gasnetex.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    gex_Client_t client;
    gex_EP_t ep;
    gex_TM_t tm;
    int mpi_first = !strcmp(argv[1], "mpi-first"), rank, one = 1, size;
    if (mpi_first)
        MPI_Init(&argc, &argv);
    if (gex_Client_Init(&client, &ep, &tm, "beside", &argc, &argv, 0) != GASNET_OK)
        return 1;
    if (!mpi_first)
        MPI_Init(&argc, &argv);

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gex_Event_Wait(gex_Coll_BarrierNB(tm, 0));
    if ((gex_Rank_t)rank != gex_TM_QueryRank(tm) || (gex_Rank_t)size != gex_TM_QuerySize(tm))
        return 1;
    printf("both agree%c", '\n'); /* in one write, though MPICH turns the buffer off */
    if (!strcmp(argv[2], "gasnet_exit"))
        gasnet_exit(0);
    int status = MPI_Finalize();
    if (!status && !strcmp(argv[2], "pthread_exit"))
        pthread_exit(NULL);
    return status;
}
