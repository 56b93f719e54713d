# shellcheck shell=bash
# Fault tests of what only Slurm does. They start outside any allocation.
# shellcheck disable=SC2154,SC2034

case_tasks_without_pmi() {
    run srun --mpi=none -N 3 -n 4 "$program" hello
    expect 1 'one of 4 tasks .* without PMIx. Use srun --mpi=pmix' 4
    printed 0 .
}

case_one_task_step() {
    local mpi
    for mpi in none pmix pmi2; do
        run srun --mpi=$mpi -n 1 "$program" hello
        expect 0
        printed 1 '^rank 0 of 1,'
        GASNET_PSHM_NODES=4 run srun --mpi=$mpi -n 1 "$program" hello
        expect 0
        printed 4 '^rank . of 4,'
        GASNET_PSHM_NODES=4 run srun --mpi=$mpi -n 1 "$program" end how=gasnet_exit code=5
        expect 5
    done
}

case_spawn_with_srun() {
    spawns_with 'srun --mpi=none -N 3 -n %N %C'
}
