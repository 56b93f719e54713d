# shellcheck shell=bash
# The fault tests of the launchers themselves, in the manner of cases.sh.
# shellcheck disable=SC2154,SC2034,SC2016

case_missing_program() {
    run "$build/plenum-run" -n 3 "$work/absent"
    expect 127 "cannot run $work/absent: No such file"
    run "$build/plenum-run" -n 3 no-such-program-anywhere
    expect 127 'cannot run no-such-program-anywhere: No such file'
    echo '#!/no/such/shell' >"$work/script"
    run "$build/plenum-run" -n 3 "$work/script"
    expect 126 'script: Permission denied'
    run "$build/plenum-run" -n 3 "$work"
    expect 126 'Is a directory'
    chmod +x "$work/script"
    run "$build/plenum-run" -n 3 "$work/script"
    expect 127 'interpreter or loader is missing'
}

case_options() {
    local wrong
    run "$build/plenum-run" --help
    expect 0
    printed 1 '^Usage: plenum-run -n'
    run "$build/gasnetrun_smp" --version
    printed 1 '^gasnetrun_smp \(Plenum\) [0-9]'
    for wrong in '' '-n' '-n 2' '-n 0 true' '-n two true' '-n 2 --bogus true' '-n 1 -N 2 true' \
        '-n 2 --time-limit soon true' '-n 2 --local -H far true' '-n 2 -spawn X true'; do
        # shellcheck disable=SC2086 # these are several words
        run "$build/plenum-run" $wrong
        expect 2
        said '^plenum-run: .*Try plenum-run --help'
    done
    run "$build/plenum-run" -n2 --label -H localhost -- "$program" hello
    expect 0
    printed 2 '^\[([01])\] rank \1 of 2'
    run "$build/gasnetrun_ibv" -n 2 -N 1 -c 0 -E A,B -v -k -spawner=ssh "$program" hello
    expect 0
    printed 2 ' of 2'
    run "$build/plenum-run" -n 2 --time-limit=100ms sleep 100
    expect 124 'time limit \(100ms\)'
    run "$build/plenum-run" -n 2 sh -c 'env | grep -c "^HWLOC_SYNTH\|^PMIX_MCA_gds"; true'
    expect 0
    printed 2 '^0$'
}

case_wrapper() {
    run "$build/plenum-run" -n 3 sh -c '"$@"; true' wrapper "$program" end how=signal code=9
    expect 1 "rank 2 on $host .*without the library's knowledge"
    run "$build/plenum-run" -n 2 sh -c '"$@"; exit 6' wrapper "$program" hello
    expect 6
    run "$build/plenum-run" -n 2 sh -c '"$@" && "$@"' wrapper "$program" hello
    expect 1 'joined the job twice'
}

case_forms() {
    way=alone job 1 echo 4
    expect 0
    printed 1 "$(hex echo 4) \.$"
    way=alone job 1 end how=segv
    expect 139 "rank 0 on $host was killed by SIGSEGV"
    GASNET_PSHM_NODES=5 GASNET_SPAWNFN=L way=plenum-run job 2 hello arguments=null
    printed 2 ' of 2'
    GASNET_SPAWNFN=L way=pshm job 2 hello arguments=null
    printed 2 ' of 2'
    way=pshm job many hello
    expect 1 "GASNET_PSHM_NODES='many' is not understood"
    SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 way=alone job 1 hello
    expect 1 'one of 4 tasks .* without PMIx. Use srun --mpi=pmix'
    PMIX_NAMESPACE=gone PMIX_RANK=0 way=alone job 1 hello
    expect 1 'PMIX_NAMESPACE is set, but'
    if [[ $conduit != udp ]]; then
        GASNET_SPAWNFN=L way=alone job 1 echo
        expect 0
        return
    fi
    way=spawnfn job 3 echo arguments=null
    expect 0
    printed 3 "^echo$(hex unset echo arguments=null) \.$"
    GASNET_SPAWNFN=L way=alone job 1 hello
    expect 1 "first argument must be the number of ranks.* not 'hello'"
    GASNET_SUPERNODE_MAXSIZE=2 way=amudprun job 3 hello
    printed 2 '^rank [01] of 3, 2 sharing'
    printed 1 '^rank 2 of 3, 1 sharing'
}

# Stand-ins that print their arguments show what a site's launcher is asked to do.
case_handing_over() {
    local name run=("$build/plenum-run" -n 5)
    mkdir "$work/bin"
    run env PATH="$work/bin" "${run[@]}" -H a,b "$program"
    expect 1 'needs mpirun or prterun.* openmpi-bin'
    for name in prterun srun; do
        printf '#!/bin/sh\necho %s "$@"\n' $name >"$work/bin/$name"
        chmod +x "$work/bin/$name"
    done
    run env PATH="$work/bin" SECRET=word "${run[@]}" -H 'a b,c' -N 2 "$program" "it's"
    printed 1 "^prterun -n 5 .*--host a:3,b:2 .*-x SECRET .*-c exec '$program' 'it'...s'$"
    printed 0 '=word'
    run env PATH="$work/bin" SLURM_JOB_ID=1 "${run[@]}" -N 2 "$program"
    printed 1 '^srun --mpi=pmix .*--ntasks=5 --nodes=2 '
    run env PATH="$work/bin" SLURM_JOB_ID=1 "${run[@]}" --local "$program" hello
    printed 5 ' of 5'
    run env PATH="$work/bin" GASNET_SSH_SERVERS='a:1 b' "$build/amudprun" -np 4 "$program"
    printed 1 '^prterun -n 4 .*--host a:1,b:3 '
    run env PATH="$work/bin" "${run[@]}" -H a,-oProxyCommand=x "$program"
    expect 1 "'-oProxyCommand=x' is not a host"
}

case_plugin() {
    [[ -e $build/faults/plugin.so ]] || skip 'there is no shared library'
    run "$build/plenum-run" -n 2 "$build/faults/plugin-host" "$build/faults/plugin.so"
    expect 0
    printed 2 'plug-in in a job of 2'
    GASNET_PSHM_NODES=3 run "$build/faults/plugin-host" "$build/faults/plugin.so"
    expect 0
    printed 3 'plug-in in a job of 3'
}

case_beside_mpi() {
    [[ -e $build/faults/beside-mpi ]] || skip "Open MPI's headers are not installed"
    ln -sf "$build/faults/beside-mpi" "$program"
    export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 # Open MPI's
    local order end
    for order in mpi-first plenum-first; do
        for end in finalize gasnet_exit; do
            GASNET_EXITTIMEOUT=10min job 2 $order $end
            expect 0
            printed 2 'both agree'
        done
    done
}

# On hosts made of namespaces.

case_hosts() {
    GASNET_SUPERNODE_MAXSIZE=0 job 5 hello
    expect 0
    printed 4 '^rank [0-3] of 5, 2 sharing, 3 hosts'
    GASNET_SPAWNFN=S GASNET_SSH_SERVERS='h1 h3' run "$program" 2 echo :
    expect 0
    printed 2 "^echo$(hex unset echo :) \.$"
    job 6 end how=signal code=9 victim=2
    expect failure any
    said 'rank 2 .*killed'
}

case_hosts_apart() {
    command_for 3 hello
    local renamed=("${command[@]:0:5}" unshare --uts sh -c 'hostname same && exec "$@"' rename
        "${command[@]:5}")
    GASNET_SUPERNODE_MAXSIZE=0 run "${renamed[@]}"
    expect 0 'different network namespaces.* they use the network'
    printed 3 ' of 3, 1 sharing'

    [[ -e $build/faults/fault-smp ]] || return 0
    ln -sf "$build/faults/fault-smp" "$program"
    job 3 hello
    expect 1 'the smp conduit needs all ranks to share memory.* several hosts.* udp'
    run "${renamed[@]}"
    expect 1 'the smp conduit needs all ranks to share memory.* network namespaces.* udp'
}
