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

case_pmi_libraries() {
    local step=(srun --mpi=pmi2 -N 3 -n 3)
    PLENUM_PMI_LIBRARY=libpmi2.so.0 run "${step[@]}" "$program" hello
    expect 0
    printed 3 ' of 3,'
    PLENUM_PMI_LIBRARY=/no/such/library run "${step[@]}" "$program" hello
    expect 1 "PLENUM_PMI_LIBRARY='/no/such/library' is no PMI-2 library" 3

    # Where the library does not load, the ranks speak PMI-1 themselves.
    echo 'no library' >"$work/libpmi2.so.0"
    run "${step[@]}" env "LD_LIBRARY_PATH=$work" "$program" hello
    expect 0
    printed 3 ' of 3,'

    # Tasks that cannot reach their launcher must not run alone.
    run "${step[@]}" env PMI_FD=99 "$program" hello
    expect 1 'PMI_FD=99 is no socket here' 3
    PALS_APID=1 run srun --mpi=none -N 3 -n 3 "$program" hello
    expect 1 'one of several tasks, but the PMI-2 library does not know their launcher' 3
    printed 0 .
}
