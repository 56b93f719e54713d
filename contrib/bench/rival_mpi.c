/* The yardstick's workloads that MPI has a natural form of, under the same names. */
#include "slices.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static int me, ranks;
static char *heap;

static void send(int to, int size)
{
    MPI_Send(heap, size, MPI_BYTE, to, 0, WORLD);
}

static void receive(int from, int size, long slot)
{
    MPI_Recv(heap + (1 + (slot & 3)) * MIB, size, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
}

static void round_trip(long i, int size)
{
    (void)i;
    if (me == 0)
        send(1, size), receive(1, size, 0);
    if (me == 1)
        receive(0, size, 0), send(0, size);
}

static void stream(long i, int size)
{
    if (me == 0)
        send(1, size);
    if (me == 1)
        receive(0, size, i);
}

static void all_to_all(long i, int size)
{
    (void)i;
    for (int step = 1; step < ranks; step++)
        send((me + step) % ranks, size);
    for (int step = 1; step < ranks; step++)
        receive(MPI_ANY_SOURCE, size, 0);
}

static void barrier(long i, int size)
{
    (void)i, (void)size, MPI_Barrier(WORLD);
}

static void allreduce(long i, int size)
{
    (void)i;
    MPI_Allreduce(heap, heap + MIB, size / 8, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void broadcast(long i, int size)
{
    (void)i, MPI_Bcast(heap, size, MPI_BYTE, 0, WORLD);
}

static const struct workload {
    const char *name;
    void (*step)(long, int);
    int size;
} workloads[] = {
    {"am_round_trip", round_trip, 4}, {"am_round_trip_512", round_trip, 512},
    {"am_flood", stream, 4},          {"am_flood_512", stream, 512},
    {"am_flood_16k", stream, 16384},  {"am_all_to_all", all_to_all, 4},
    {"put_1m", stream, MIB},          {"barriers", barrier, 0},
    {"allreduce_8", allreduce, 8},    {"allreduce_16k", allreduce, 16384},
    {"broadcast_1m", broadcast, MIB},
};

static const struct workload *current;

static void run(long n)
{
    for (long i = 0; i < n; i++)
        current->step(i, current->size);
}

static void meet(void)
{
    MPI_Barrier(WORLD);
}

static double from_rank_0(double value)
{
    MPI_Bcast(&value, 1, MPI_DOUBLE, 0, WORLD);
    return value;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    heap = memset(aligned_alloc(4096, 5 * MIB), 0, 5 * MIB);
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        current = &workloads[i];
        if (selected(current->name, argc, argv))
            time_slices((struct party){me, meet, from_rank_0},
                        (struct work){current->name, run, 4, NULL, NULL});
    }
    return MPI_Finalize();
}
