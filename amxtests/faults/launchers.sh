# shellcheck shell=bash
# The fault tests of the launchers themselves, in the manner of cases.sh.
# shellcheck disable=SC2154,SC2034,SC2016

launcher_cases=(host_sources host_placement host_errors few_hosts dry_run choice_of_launcher
    slurm_stand_ins custom_command unobeyed own_host_name stranger)
launcher_host_cases=(open_mpi_over_ssh hydra_over_ssh odd_host_names batch_systems)
launcher_slurm_cases=(in_allocation in_step without_pmix_plugin)

# A command for ranks that print "RANK@HOST".
where=(sh -c 'echo "${PMI_RANK:-$PMIX_RANK}@$(uname -n)"')

# ran_on HOST...: one for each rank of $where, in order.
ran_on() {
    local hosts_seen
    hosts_seen=$(sort -n "$out" | cut -d@ -f2 | xargs)
    [[ $hosts_seen == "$*" ]] || fail "the ranks ran on '$hosts_seen', and not on '$*'"
}

# stand_in NAME [LINE]: a launcher in $work/bin that runs the line and prints its arguments.
stand_in() {
    mkdir -p "$work/bin"
    printf '#!/bin/sh\n%s\necho %s "$@"\n' "${2-}" "$1" >"$work/bin/$1"
    chmod +x "$work/bin/$1"
}

# hand_over ARGUMENT...: plenum-run, or $as, with only the stand-ins in PATH.
hand_over() {
    run env PATH="$work/bin" "$bin/${as:-plenum-run}" "$@" "$program" hello
}

case_missing_program() {
    run "$bin/plenum-run" -n 3 "$work/absent"
    expect 127 "cannot run $work/absent: No such file"
    run "$bin/plenum-run" -n 3 no-such-program-anywhere
    expect 127 'cannot run no-such-program-anywhere: No such file'
    echo '#!/no/such/shell' >"$work/script"
    run "$bin/plenum-run" -n 3 "$work/script"
    expect 126 'script: Permission denied'
    run "$bin/plenum-run" -n 3 "$work"
    expect 126 'Is a directory'
    chmod +x "$work/script"
    run "$bin/plenum-run" -n 3 "$work/script"
    expect 127 'interpreter or loader is missing'
}

case_options() {
    local wrong
    run "$bin/plenum-run" --help
    expect 0
    printed 1 '^Usage: plenum-run -n'
    run "$bin/gasnetrun_smp" --version
    printed 1 '^gasnetrun_smp \(Plenum\) [0-9]'
    for wrong in '' '-n' '-n 2' '-n 0 true' '-n two true' '-n 2 --bogus true' '-n 1 -N 2 true' \
        '-n 2 --time-limit soon true' '-n 2 --local -H far true' '-n 2 -spawn X true' \
        '-n 2 -spawn S true' '-n 2 -H a --hostfile b true' '-n 2 --bind-to socket true' \
        '--as-rank '{2/2,1,/,-1/2}' true' '-n 2 --as-rank 0/2 true'; do
        # shellcheck disable=SC2086 # these are several words
        run "$bin/plenum-run" $wrong
        expect 2
        said '^plenum-run: .*Try plenum-run --help'
    done
    run "$bin/plenum-run" -n2 --label -H localhost -- "$program" hello
    expect 0
    printed 2 '^\[([01])\] rank \1 of 2'
    run "$bin/gasnetrun_ibv" -n 2 -N 1 -c 0 -E A,B -v -k -spawner=ssh "$program" hello
    expect 0
    printed 2 ' of 2'
    run "$bin/plenum-run" -n 2 --time-limit=100ms sleep 100
    expect 124 'time limit \(100ms\)'
    run "$bin/plenum-run" -n 2 sh -c 'env | grep -c "^HWLOC_SYNTH\|^PMIX_MCA_gds"; true'
    expect 0
    printed 2 '^0$'
}

case_wrapper() {
    run "$bin/plenum-run" -n 3 sh -c '"$@"; true' wrapper "$program" end how=signal code=9
    expect 1 "rank 2 on $host .*without the library's knowledge"
    run "$bin/plenum-run" -n 2 sh -c '"$@"; exit 6' wrapper "$program" hello
    expect 6
    run "$bin/plenum-run" -n 2 sh -c '"$@" && "$@"' wrapper "$program" hello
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
    GASNET_SSH_SERVERS='far further' way=alone job 1 hello
    expect 0 'GASNET_SSH_SERVERS has no effect without a launcher'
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
    local run=("$bin/plenum-run" -n 5)
    run env PATH="$work/bin" "${run[@]}" -H a,b "$program"
    expect 1 'needs mpirun or prterun.* openmpi-bin'
    stand_in prterun
    stand_in srun
    run env PATH="$work/bin" SECRET=word "${run[@]}" -H 'a b,c' -N 2 "$program" "it's"
    printed 1 "^prterun -n 5 .*--host a:3,b:2 .*-x SECRET .*-c exec '$program' 'it'...s'$"
    printed 0 '=word'
    run env PATH="$work/bin" SLURM_JOB_ID=1 "${run[@]}" -N 2 "$program"
    printed 1 '^srun --mpi=pmix .*--ntasks=5 --nodes=2 '
    run env PATH="$work/bin" SLURM_JOB_ID=1 "${run[@]}" --local "$program" hello
    printed 5 ' of 5'
    run env PATH="$work/bin" GASNET_SSH_SERVERS='a:1 b' "$bin/amudprun" -np 4 "$program"
    printed 1 '^prterun -n 4 .*--host a:1,b:3 '
    run env PATH="$work/bin" "${run[@]}" -H a,-oProxyCommand=x "$program"
    expect 1 "'-oProxyCommand=x' is not a host"
}

# Each source is set in turn, and must displace those set before it.
case_host_sources() {
    local name as
    stand_in prterun
    for name in PE_HOSTFILE LSB_DJOB_HOSTFILE LSB_MCPU_HOSTS LSB_HOSTS PBS_NODEFILE SSH_SERVERS \
        AMUDP_SSH_SERVERS GASNET_NODEFILE GASNET_SSH_SERVERS GASNET_SSH_NODEFILE; do
        case $name in
        PE_*) printf '%s 4 all.q@x UNDEFINED\n' $name far >"$work/$name" ;;
        *) printf '\xef\xbb\xbf# hosts\r\n\r\n%s\r\n%s # again\r\nfar' $name $name >"$work/$name" ;;
        esac
        case $name in
        *FILE) export "$name=$work/$name" ;;
        LSB_MCPU_HOSTS) export "$name=$name 4 far 4" ;;
        *) export "$name=$name $name far" ;;
        esac
        for as in plenum-run gasnetrun_ibv amudprun; do
            hand_over -n 2
            expect 0
            printed 1 " --host $name:1,far:1 "
        done
        GASNET_SPAWNFN=S run env PATH="$work/bin" "$program" 2 hello
        printed 1 " --host $name:1,far:1 "
    done
    hand_over -n 2 --hostfile "$PBS_NODEFILE"
    printed 1 ' --host PBS_NODEFILE:1,far:1 '
    as=gasnetrun_smp hand_over -n 2
    expect 0
    printed 2 ' of 2'
}

case_host_placement() {
    stand_in prterun
    printf 'a slots=2\nb:1\n' >"$work/hosts"
    hand_over -n 3 --hostfile "$work/hosts"
    expect 0
    printed 1 ' --host a:2,b:1 '
    hand_over -n 5 --hostfile "$work/hosts"
    expect 0 'warning: 5 ranks exceed the 3 slots that --hostfile gives'
    printed 1 ' --host a:3,b:2 '
    hand_over -n 3 -H localhost:2
    expect 0 'warning: 3 ranks exceed the 2 slots'
    printed 3 ' of 3'
    hand_over -n 3 -H a,b,b
    printed 1 ' --host a:1,b:2 '
    hand_over -n 4 -N 2 -H a:4,a:4,b:4,c:4
    printed 1 ' --host a:2,b:2 '
    GASNET_SSH_SERVERS='a a a b' hand_over -n 4
    printed 1 ' --host a:2,b:2 '
    GASNET_SSH_SERVERS='a a a b' GASNET_SSH_KEEPDUP=1 hand_over -n 4
    printed 1 ' --host a,a,a,b --map-by seq'
    printf '%s.cluster\n' "${HOSTNAME%%.*}"{,} >"$work/hosts"
    [[ $HOSTNAME != *.* ]] || echo "${HOSTNAME%%.*}" >"$work/hosts"
    PBS_NODEFILE=$work/hosts hand_over -n 2
    expect 0
    printed 2 ' of 2'
}

case_host_errors() {
    stand_in prterun
    printf 'a\n\nb slots=many\n' >"$work/hosts"
    GASNET_NODEFILE=$work/hosts hand_over -n 2
    expect 1 "GASNET_NODEFILE $work/hosts, line 3, 'b slots=many': "
    hand_over -n 2 --hostfile "$work/absent"
    expect 1 "cannot read --hostfile $work/absent: No such file"
    PBS_NODEFILE=$work/absent hand_over -n 2
    expect 0 "warning: PBS_NODEFILE names $work/absent, which does not exist"
    printed 2 ' of 2'
    hand_over -n 3 -N 3 -H a,b
    expect 1 'needs 3 hosts, but --hosts names 2'
    GASNET_SSH_OPTIONS="-o 'open" hand_over -n 2 -H a,b
    expect 1 'GASNET_SSH_OPTIONS=.* leaves a quote open'
    GASNET_SPAWNFN=S run "$program" 2 hello
    expect 1 'needs the hosts in GASNET_SSH_SERVERS'
}

case_few_hosts() {
    as=gasnetrun_ibv hand_over -n 3 -N 3
    expect 0 'warning: -N asks for 3 hosts, but none is named'
    printed 3 ' of 3'
    GASNET_SSH_SERVERS=localhost as=gasnetrun_ibv hand_over -n 3 -N 3
    expect 0
    printed 3 ' of 3'
    GASNET_SPAWNFN=S GASNET_SSH_SERVERS='localhost localhost' \
        run env PATH="$work/bin" "$program" 3 hello
    expect 0
    printed 3 ' of 3'
}

case_dry_run() {
    stand_in prterun
    hand_over -n 2 -t
    expect 0
    printed 1 '^plenum-run: 2 ranks on this host$'
    printed 0 ' of 2'
    hand_over -n 2 -t -H a,b
    expect 0
    printed 1 '^plenum-run: 2 ranks through .*prterun .* on a:1 b:1 \(from --hosts\)$'
    printed 1 "^plenum-run: $work/bin/prterun -n 2 "
    printed 0 '^prterun'
    hand_over -n 2 -v
    said '^plenum-run: 2 ranks on this host$'
    printed 2 ' of 2'
    run env -u PYTHONUNBUFFERED "$bin/plenum-run" -n 2 printenv PYTHONUNBUFFERED
    printed 2 '^1$'
    PYTHONUNBUFFERED='' run "$bin/plenum-run" -n 2 printenv PYTHONUNBUFFERED
    printed 2 '^$'
}

case_choice_of_launcher() {
    stand_in mpiexec
    hand_over -n 2 -H a,b
    expect 1 'needs mpirun or prterun'
    stand_in mpirun '[ "$1" != --version ] || echo "HYDRA build details:"'
    hand_over -n 3 -H a,b -l
    printed 1 '^mpirun -hosts a:2,b:1 -prepend-rank .* -n 3 '
    stand_in mpirun '[ "$1" != --version ] || echo "mpirun (Open MPI) 5.0.7"'
    hand_over -n 3 -H a,b -l
    printed 1 '^mpirun -n 3 .* --output tag '
    stand_in mpirun '[ "$1" != --version ] || echo "mpirun (Open MPI) 4.1.4"'
    hand_over -n 3 -H a,b -l
    printed 1 '^mpirun -n 3 .* --tag-output '
}

case_slurm_stand_ins() {
    export SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n1
    export SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0
    stand_in prterun
    hand_over -n 3
    expect 0
    printed 3 ' of 3'
    SLURM_JOB_NODELIST='n[09-10]'
    hand_over -n 3
    expect 0 'warning: the Slurm allocation has 2 nodes, but no srun works here'
    printed 3 ' of 3'
    hand_over -n 3 -N 2
    printed 1 '^prterun .* --host n09:2,n10:1 '
    stand_in srun 'echo "srun: fatal: Could not establish a configuration source"; exit 1'
    hand_over -n 3
    expect 0 'warning: .* no srun works here'
    stand_in srun '[ "$1" != --mpi=list ] || printf "srun: none\nsrun: pmi2\n" >&2'
    hand_over -n 3
    printed 1 '^srun --mpi=pmi2 .* --overlap '
    GASNET_SSH_SERVERS='a b' hand_over -n 3
    expect 0 'warning: GASNET_SSH_SERVERS has no effect inside a Slurm allocation'
    printed 1 '^srun '
    GASNET_SSH_SERVERS='a b' as=gasnetrun_ibv hand_over -n 3
    printed 1 '^prterun .* --host a:2,b:1 '
}

case_custom_command() {
    local form text='a  "b'\'' $(echo c) `d` \ %N;*' spawn=("$bin/plenum-run" -spawn C -n 1)
    local script='printf "%s\n" "$1" "$PLENUM_TEXT" "${PWD##*/}"; exec "$0" hello'
    export GASNET_MASTERIP=127.0.0.1
    stand_in ssh 'shift; exec env -i /bin/sh -c "$*"'
    mkdir "$work/it's here"
    cd "$work/it's here" || fail 'cannot enter a folder'
    for form in '%C' 'env -i %C' "sh -c 'cd %D && %C'" 'sh -c "cd %D && %C"' 'cd "%D" && %C' \
        'for h in %M; do ssh $h cd %D \&\& %C; done' 'ssh a "%C"'; do
        PATH=$work/bin:$PATH CSPAWN_CMD=$form CSPAWN_SERVERS='a b' PLENUM_TEXT=$text \
            run "${spawn[@]}" sh -c "$script" "$program" "$text"
        expect 0
        [[ $(head -n 3 "$out") == "$text"$'\n'"$text"$'\n'"it's here" ]] ||
            fail "$form changes the text"
    done
    AMUDP_CSPAWN_CMD='echo %N %M %P %%N %x; : %C; exit 3' GASNET_CSPAWN_SERVERS='a b a c' \
        run "${spawn[@]}" -n 3 ./name
    expect 3
    printed 1 '^3 a b a \./name %N %x$'
    run "${spawn[@]}" true
    expect 1 'needs a command in GASNET_CSPAWN_CMD'
    GASNET_CSPAWN_CMD=true run "${spawn[@]}" true
    expect 1 'starts no rank. Put %C'
    GASNET_CSPAWN_CMD='%M %C' run "${spawn[@]}" true
    expect 1 'needs the hosts in GASNET_CSPAWN_SERVERS'
}

case_unobeyed() {
    local setting
    for setting in GASNET_{NO_CATCH,FREEZE,BACKTRACE}_SIGNAL=SIGINT GASNET_HOST_DETECT=hostname \
        GASNET_TRACEFILE=trace GASNET_IBV_SPAWNER=other GASNET_WORKER_RANK=0; do
        run env "$setting" "$bin/plenum-run" -n 3 "$program" hello
        expect 0 "warning: .*${setting%=*} is set, but has no effect"
    done
    GASNET_NETWORKDEPTH=8 GASNET_BARRIER=DISSEM GASNET_IBV_SPAWNER=SSH GASNET_FS_SYNC=0 \
        GASNET_TRACEFILE='' GASNET_IBV_PORTS_TYPE=Socket job 3 hello
    expect 0
}

odd_names=("$(printf 'a%.0s' {1..63})" "$(printf '%063d' 7)" "n$(printf '9%.0s' {1..30})" 1st a_b
    "$(printf 'b%.0s' {1..56}).example" node007.example.org)

case_own_host_name() {
    local name
    needs 'this user cannot take another host name' unshare --map-root-user --uts true
    for name in "${odd_names[@]}" 10.1.2.3; do
        run unshare --map-root-user --uts sh -c \
            'printf %s "$0" >/proc/sys/kernel/hostname || hostname "$0" && exec "$@"' "$name" \
            "$bin/plenum-run" -n 2 "$program" hello
        expect 0
        printed 2 ' of 2'
    done
}

case_stranger() {
    local stranger=(unshare --map-user=54329 --map-group=54329 env -u HOME -u USER -u LOGNAME)
    needs 'this user cannot take another user id' "${stranger[@]}" true
    run "${stranger[@]}" "$bin/plenum-run" -n 2 \
        sh -c 'echo "${HOME-no home}"; "$0" hello' "$program"
    expect 0
    printed 2 '^no home$'
    printed 2 ' of 2'
}

case_plugin() {
    [[ -e $programs/plugin.so ]] || skip 'there is no shared library'
    run "$bin/plenum-run" -n 2 "$programs/plugin-host" "$programs/plugin.so"
    expect 0
    printed 2 'plug-in in a job of 2'
    GASNET_PSHM_NODES=3 run "$programs/plugin-host" "$programs/plugin.so"
    expect 0
    printed 3 'plug-in in a job of 3'
}

case_beside_mpi() {
    local name=beside-mpi
    [[ $way != hydra* && $way != srun-pmi2 ]] || name=beside-mpich
    [[ -e $programs/$name ]] || skip "the headers of this launcher's MPI are not installed"
    ln -sf "$programs/$name" "$program"
    export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 # Open MPI's
    local order end
    for order in mpi-first plenum-first; do
        for end in finalize gasnet_exit; do
            GASNET_EXITTIMEOUT=10min job 2 $order $end
            expect 0
            printed 2 'both agree'
        done
    done
    # PMIx's thread is then MPI's, and lives on only for Plenum's sake.
    [[ $way == mpirun ]] || return 0
    job 2 mpi-first pthread_exit
    expect 0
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

    [[ -e $programs/fault-smp ]] || return 0
    ln -sf "$programs/fault-smp" "$program"
    job 3 hello
    expect 1 'the smp conduit needs all ranks to share memory.* several hosts.* udp'
    run "${renamed[@]}"
    expect 1 'the smp conduit needs all ranks to share memory.* network namespaces.* udp'
}

# Like a real ssh, this passes on no variable of the user's. It notes its options and its target,
# and takes the target's last digit for the number of the host.
fake_ssh() {
    cat >"$work/fake ssh" <<END
#!/bin/bash
noted=
while [[ \$1 == -* ]]; do
    [[ \$1 != -o ]] || { noted+="[\$2]"; shift; }
    shift
done
echo "\$noted\$1" >>"$work/ssh.log"
digits=\${1//[^0-9]/}
exec env -i PATH="\$PATH" RIG_DIR="\$RIG_DIR" HOME=/ on-host "h\${digits: -1}" "\${@:2}"
END
    chmod +x "$work/fake ssh"
    export GASNET_SSH_CMD="$work/fake ssh"
}

# ssh_got LINE...
ssh_got() {
    [[ $(sort -u "$work/ssh.log") == "$(printf '%s\n' "$@" | sort)" ]] ||
        fail "ssh got '$(<"$work/ssh.log")', and not '$*'"
    rm "$work/ssh.log"
}

over_ssh() {
    local pair one other run=("$bin/plenum-run" -n 3)
    fake_ssh
    GASNET_SSH_OPTIONS="-o 'StrictHostKeyChecking no' -o \"A=b:\$c\"" \
        run "${run[@]}" -H h1,h2 "${where[@]}"
    ran_on h1 h1 h2
    ssh_got '[StrictHostKeyChecking no][A=b:$c]h'{1,2}
    for pair in 'me@h1 you@h2' 'x.a1.example x.a2.example' 'fd00::1 me@fd00::2' 'a_1 2nd' \
        "${odd_names[0]:1}1 ${odd_names[0]:1}2" '10.77.0.1 10.77.0.2'; do
        read -r one other <<<"$pair"
        run "${run[@]}" -H "$pair" "${where[@]}"
        ran_on h1 h1 h2
        ssh_got "$one" "$other"
    done
    GASNET_SSH_KEEPDUP=1 GASNET_SSH_SERVERS='h1 h2 h1' run "${run[@]}" -n 5 "${where[@]}"
    ran_on h1 h1 h2 h2 h1
    run "${run[@]}" -H h2,localhost "${where[@]}"
    ran_on h2 h2 head

    DISPLAY=far SLURM_JOB_NAME=name HOST=near COLOUR='a  b' SSH_REMOTE_PATH=$work/tmp \
        run "${run[@]}" -H h1,h2 -E DISPLAY,UNSET -E SLURM_JOB_NAME \
        sh -c 'echo "$DISPLAY,$SLURM_JOB_NAME,${HOST-},$COLOUR,$PYTHONUNBUFFERED,$PWD"'
    printed 3 "^far,name,,a  b,1,$work/tmp$"
    echo text >"$work/input"
    input=$work/input run "${run[@]}" -H h1,h2 cat
    printed 1 '^text$'
    SLURM_JOB_ID=1 SLURM_JOBID=1 SLURM_JOB_NODELIST='h[2-3]' SLURM_NODELIST='h[2-3]' \
        PATH=$(path_without srun) run "${run[@]}" -N 2 "${where[@]}"
    ran_on h2 h2 h3
    run "${run[@]}" -H h1,h2 "$program" hello
    expect 0
    printed 3 ' of 3, 1 sharing, 2 hosts'
}

# path_without PATTERN: prints a PATH with links to all other programs.
path_without() {
    local folder links
    links=$(mktemp -d "$work/path.XXXXXX")
    while read -rd: folder; do
        [[ $folder != /* ]] || cp -sn "$folder"/* "$links" 2>/dev/null
    done <<<"$PATH:"
    # shellcheck disable=SC2086 # it is a pattern
    rm -f "$links"/$1
    echo "$links"
}

case_open_mpi_over_ssh() {
    over_ssh
    local stranger=(unshare --map-user=54329 --map-group=54329 env -u HOME -u USER -u LOGNAME)
    "${stranger[@]}" true || return 0
    # Such a user cannot enter the other hosts, so mpirun gets this one by its address.
    run "${stranger[@]}" "$bin/plenum-run" -n 2 -H 10.77.0.254 sh -c 'echo "${HOME-no home}"'
    printed 2 '^no home$'
}

use_only_hydra() {
    needs "MPICH's mpiexec.hydra is not installed" command -v mpiexec.hydra
    local hydra
    hydra=$(command -v mpiexec.hydra)
    PATH=$(path_without '*[ie]run*')
    ln -s "$hydra" "$PATH/mpirun"
}

case_hydra_over_ssh() {
    use_only_hydra
    run "$bin/plenum-run" -t -n 2 -H h1,h2 true
    printed 1 'mpirun \(Hydra\)'
    over_ssh
}

case_odd_host_names() {
    local name
    for name in "${odd_names[@]}" 10.1.2.3; do
        on-host h1 "printf %s $name >/proc/sys/kernel/hostname" || skip 'a host cannot be renamed'
        run "$bin/plenum-run" -n 2 -H h1,h2 "$program" hello
        expect 0
        printed 2 ' of 2, 1 sharing, 2 hosts'
    done
    fake_ssh
    for name in "${odd_names[@]}" x.example; do
        printf %s "$name" >/proc/sys/kernel/hostname
        run "$bin/plenum-run" -n 3 -H "x.a2.example,$name:1,x.a3.example" "${where[@]}"
        ran_on h2 "$name" h3
        ssh_got x.a{2,3}.example
    done
}

case_batch_systems() {
    printf '%s\n' h1 h1 h3 h3 >"$work/pbs"
    printf '%s\n' 'h2 1 all.q@h2 UNDEFINED' 'h3 3 all.q@h3 UNDEFINED' >"$work/sge"
    PBS_NODEFILE=$work/pbs run "$bin/plenum-run" -n 2 "${where[@]}"
    ran_on h1 h3
    PE_HOSTFILE=$work/sge run "$bin/plenum-run" -n 4 "${where[@]}"
    ran_on h2 h3 h3 h3
    LSB_MCPU_HOSTS='h1 2 h2 2' run "$bin/gasnetrun_ibv" -n 2 "${where[@]}"
    ran_on h1 h2
    LSB_HOSTS='h1 h1 h2' GASNET_SPAWNFN=S run "$program" 2 hello
    expect 0
    printed 2 ' of 2, 1 sharing, 2 hosts'
}

# Beside a real Slurm.

case_in_allocation() {
    local run=(salloc --quiet --nodes 3 --ntasks 3 "$bin/plenum-run")
    run "${run[@]}" -n 3 "${where[@]}"
    ran_on n1 n2 n3
    run "${run[@]}" -n 2 "${where[@]}"
    ran_on n1 n2
    [[ ! -s $err ]] || fail 'srun complains'
    run "${run[@]}" -n 4 -H n3:1,n2 "${where[@]}"
    ran_on n3 n2 n2 n2
    [[ ! -s $err ]] || fail 'srun complains'
    run "${run[@]}" -n 6 "$program" hello
    expect 0 'warning: 6 ranks exceed the 3 CPUs of the allocation'
    printed 6 ' of 6, 1 sharing, 3 hosts'
    run "${run[@]}" -n 4 -N 4 "$program" hello
    expect 1 'needs 4 hosts, but the allocation has 3'
    run salloc --quiet --ntasks 1 --cpus-per-task 4 env SRUN_CPUS_PER_TASK=4 \
        "$bin/plenum-run" -n 4 "$program" hello
    expect 0
    printed 4 ' of 4'
}

case_in_step() {
    local mpi
    for mpi in none pmix pmi2; do
        local step=(salloc --quiet --nodes 3 --ntasks 3 srun "--mpi=$mpi" -N 1 -n 1
            "$bin/plenum-run")
        run "${step[@]}" -n 3 "$program" hello
        expect 0
        printed 3 ' of 3, 1 sharing, 3 hosts'
        run "${step[@]}" -n 3 -H n2,n1 "${where[@]}"
        ran_on n2 n2 n1
        run "${step[@]}" --local -n 3 "$program" hello
        expect 0
        printed 3 ' of 3, 1 sharing, 1 hosts'
    done
}

case_without_pmix_plugin() {
    stand_in srun "case \$1 in
        --mpi=list) $(command -v srun) \"\$@\" 2>&1 | grep -v pmix; exit ;;
        --mpi=pmi2) exec $(command -v srun) \"\$@\" ;;
        esac"
    PATH=$work/bin:$PATH run salloc --quiet --nodes 3 "$bin/plenum-run" -n 3 "$program" hello
    expect 0
    printed 3 ' of 3, 1 sharing, 3 hosts'
}
