# shellcheck shell=bash
# What the fault tests and the soak share: running a job, and finding what it has left. The caller
# sets $here, $work (a folder of its own), $conduit and $way.
# shellcheck disable=SC2154,SC2034

# shellcheck source=amxtests/faults/ways.sh
source "$here/ways.sh"

# Settings and launchers' variables of the caller's own must not reach the jobs.
while read -r name; do
    case $name in
    SLURM_*) [[ ${RIG_NODES-} ]] || unset "$name" ;;
    GASNET_* | PLENUM_* | PMIX_* | PMI_* | PBS_* | LSB_* | PE_HOSTFILE) unset "$name" ;;
    AMUDP_* | CSPAWN_* | SSH_SERVERS | SSH_CMD | SSH_OPTIONS | SSH_REMOTE_PATH) unset "$name" ;;
    esac
done < <(compgen -e)
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 LC_ALL=C
# The library leaves a signal alone that a sanitizer has taken.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}handle_segv=0
ulimit -c 0
# One fault overflows the stack, which must not take all memory.
[[ $(ulimit -s) != unlimited ]] || ulimit -Ss 8192

# use_build_tree FOLDER: the top of a build tree, or a folder just below that.
use_build_tree() {
    build=$(readlink -f "$1")
    [[ -f $build/config.status ]] || build=${build%/*}
    bin=$build/contrib programs=$build/amxtests/faults
}

# Gives the program a path of its own, by which its processes can be found.
prepare_job() {
    mkdir -p "$work/tmp"
    program=$work/program out=$work/out err=$work/err wrapper=()
    ln -sf "$programs/fault-$conduit" "$program"
    export TMPDIR=$work/tmp
    [[ $conduit == smp ]] || export GASNET_SUPERNODE_MAXSIZE=${GASNET_SUPERNODE_MAXSIZE:-1}
}

# begin COMMAND... starts it in the background, as $launcher.
begin() {
    : >"$out"
    : >"$err"
    "$@" <"${input:-/dev/null}" >"${output:-$out}" 2>"${errors:-$err}" &
    launcher=$!
}

# await COMMAND... repeats it until it succeeds, for $patience seconds at most, and no longer than
# the job runs.
await() {
    local end=$((SECONDS + ${patience:-60})) is_last=false
    until "$@"; do
        ! $is_last || return 1
        ((SECONDS < end)) && { [[ -z ${launcher-} ]] || ! has_ended; } || is_last=true
        sleep 0.02
    done
    return 0
}

has_ended() {
    ! kill -0 "$launcher" 2>/dev/null
}

# Sets $status to the launcher's, or to "hang". It is "stuck" where mpirun has outlived every rank:
# Open MPI 4.1's may deadlock in PMIx_server_finalize when any PMIx client has died. Such a job has
# no status to judge, so it is run once more, and the summary counts that.
conclude() {
    status=0
    if await has_ended; then
        wait "$launcher" || status=$?
    else
        ps -L -o pid,tid,ppid,stat,time,wchan:20,args -p "$launcher" --ppid "$launcher" >>"$err"
        status=hang
        ! is_under mpirun || [[ $(rank_processes) ]] || status=stuck
        kill -KILL "$launcher"
        wait "$launcher"
    fi
    launcher='' # the number may become another's
} 2>/dev/null

# has_status STATUS|failure: the status may be several, as in "1,137".
has_status() {
    [[ ,$1, == *",$status,"* || ($1 == failure && $status == [1-9]*) ]]
}

# Prints the numbers of the program's processes. A main thread that has ended has no command line.
processes() {
    # shellcheck disable=SC2062 # the pattern comes on standard input, so grep does not find itself
    grep -lsxzFf - /proc/[0-9]*/task/*/cmdline <<<"$program" | cut -d/ -f3 | uniq
}

# The same, without the launchers that have the program among their arguments.
rank_processes() {
    local pid first
    for pid in $(processes); do
        IFS= read -rd '' first < <(cat "/proc/$pid"/task/*/cmdline) && [[ $first == "$program" ]] && echo "$pid"
    done 2>/dev/null
}

has_no_process() {
    [[ -z $(processes) ]]
}

# Prints what the job has left, and removes it. Only a launcher that was killed, or is not ours,
# may end ahead of its ranks.
leftovers() {
    local pid files=("$TMPDIR"/*)
    { is_ours && [[ ${killed-} != yes ]]; } || patience=20 await has_no_process
    for pid in $(processes); do
        echo "process $pid"
        kill -KILL "$pid"
    done
    [[ -e ${files[0]} ]] || return 0
    # mpirun's own files are its own business.
    printf 'file %s\n' "${files[@]}" | grep -v '/ompi\.\|/prte\.'
    rm -rf "${files[@]}"
}
