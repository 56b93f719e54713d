# shellcheck shell=bash
# The fault tests, one function for each kind of event. "check" runs them and defines their verbs.
# shellcheck disable=SC2154,SC2034,SC2016

# Those that hold for every way of starting a job.

# expect_lost RANK STATUS: that rank has ended without a word to the library, under a foreign launcher.
expect_lost() {
    local message="rank $1 on $host was killed, or ended without the library's knowledge"
    if [[ $way != srun-* ]]; then # these launchers may end the job before the library has spoken
        expect "$(status_of_lost "$2")" any
        is_under hydra || said "$message|rank $1 with PID|task $1: "
    elif (($1 == 0)); then # no host is left to speak for all
        expect "$(status_of_lost "$2")" "$message" "$hosts"
    else
        expect "$(status_of_lost "$2")" "$message"
    fi
}

expect_killed() {
    if is_ours; then expect 137 "rank $1 on $host was killed by SIGKILL"; else expect_lost "$1" 137; fi
}

# expect_vanished RANK STATUS
expect_vanished() {
    if is_ours; then
        expect $(($2 ? $2 : 1)) "rank $1 on $host .*without the library's knowledge"
    else
        expect_lost "$@"
    fi
}

# One job for each row of "How a job ends", where the cases below would take too long.
case_rows() {
    job 3 serve victim=0
    expect 0
    printed 2 served
    job 3 end how=gasnet_exit code=5 sigquit=exit
    expect 5
    printed 2 SIGQUIT
    job 3 end how=segv victim=1 others=traffic
    expect 139 "rank 1 on $host was killed by SIGSEGV"
    job 3 end how=signal code=9
    expect_killed 2
    job 3 end how=_exit code=6
    expect_vanished 2 6
    job 3 end how=signal code=15 victim=0
    expect 143 "rank 0 on $host was ended by SIGTERM"
    misuse rank 'rank 2 is out of range'
    PLENUM_TIME_LIMIT=2s job 3 end
    expect 124 any
    said 'time limit \(2s\)'
}

case_death() {
    local victim
    for victim in 0 2; do
        job 3 end how=signal code=9 victim=$victim
        expect_killed $victim
        job 3 end how=segv victim=$victim others=poll
        expect 139 "rank $victim on $host was killed by SIGSEGV"
    done
    job 3 end how=_exit code=0 others=spin
    expect_vanished 2 0
}

case_crash() {
    job 2 end how=overflow
    expect 139 "rank 1 on $host was killed by SIGSEGV"
    GASNET_BACKTRACE=1 job 2 end how=signal code=6 from=handler
    expect 134 "rank 1 on $host was killed by SIGABRT"
    said 'program.*\[0x'
    # A signal handler that exits must not cut into the report of a crash.
    job 2 end how=segv pester=1
    expect 139 "rank 1 on $host was killed by SIGSEGV"
    GASNET_BACKTRACE=1 job 2 end how=segv pester=1
    expect 139 "rank 1 on $host was killed by SIGSEGV"
    said 'program.*\[0x'
}

case_death_before_joining() {
    # Slurm's pmix may or may not cancel a step in which a node loses its last task. With four
    # ranks, the first node has two.
    local ranks=3
    [[ $way != srun-pmix* ]] || ranks=4
    is_ours || export PLENUM_START_TIMEOUT=3 # plain srun lets the others wait
    job $ranks end how=signal code=9 early=1 victim=1
    if is_ours; then expect_killed 1; else expect "$(status_of_lost 137)" any; fi
    [[ $way != srun-* ]] || said "not all of the job's $ranks ranks have started"
    if is_ours; then
        job $ranks end how=_exit code=0 early=1 victim=0
        expect 1 "rank 0 on $host exited with status 0 without joining"
    else
        job $ranks end how=_exit code=0 early=1 victim=0
        expect failure any
        is_under mpirun || said "not all of the job's $ranks ranks have started"
    fi
}

case_gasnet_exit() {
    export GASNET_EXITTIMEOUT=50ms
    job 3 end how=gasnet_exit code=5 others=spin sigquit=exit file="$work/file"
    expect 5
    printed 2 SIGQUIT
    printed 1 'kept without a newline'
    grep -qx 'kept in a file' "$work/file" || fail 'the buffer of a file is lost'
    job 3 end how=gasnet_exit code=0 from=handler victim=0 sigquit=return
    expect 0
    printed 2 SIGQUIT
    job 3 end how=gasnet_exit code=0 from=thread others=poll sigquit=exit
    expect 0
    job 3 end how=gasnet_exit code=6 from=alarm us=20000
    expect 6
}

case_grace() {
    export GASNET_EXITTIMEOUT=10min
    job 3 end how=gasnet_exit code=0 others=late late=9 sigquit=exit
    expect 9
    printed 2 'left alone'
    printed 0 SIGQUIT
    job 3 end how=gasnet_exit code=0 others=return victim=0
    expect 0
}

case_return() {
    export GASNET_EXITTIMEOUT=50ms
    job 3 end how=exit code=8 others=block sigquit=exit
    expect 8
    printed 2 SIGQUIT
    job 3 serve victim=0
    expect 0
    printed 2 served
    job 3 end how=exit code=0 victim=1
    expect 1 'Rank 1 returned from main without joining gex_Coll_BarrierNB'
    GASNET_CATCH_EXIT=0 job 3 serve atexit=1 code=4 victim=0
    expect 4
    printed 3 'exit handler ran'
}

case_interrupted_rank() {
    job 3 end how=signal code=2 sigquit=exit
    expect 77 "rank 2 on $host was ended by SIGINT"
    printed 3 SIGQUIT
    job 3 end how=signal code=15 victim=0 others=spin
    expect 143 "rank 0 on $host was ended by SIGTERM"
    job 2 end how=signal code=15 sigquit=return
    expect 143 "rank 1 on $host was ended by SIGTERM"
    printed 2 SIGQUIT
}

# expect_interrupted SIGNAL: once Hydra has passed one on, it often exits with 0, even for sleep(1).
expect_interrupted() {
    if is_under hydra; then
        expect "0,$((128 + $(kill -l "$1")))" any
        said "rank . on $host was ended by SIG$1"
    else
        expect failure any
    fi
}

case_interrupted_launcher() {
    local signal
    export SLURM_DISABLE_STATUS=1 # or srun answers the first SIGINT with a list of tasks
    for signal in INT TERM KILL; do
        start 3 end others=block
        await grep -q ready "$out"
        kill -$signal "$launcher"
        conclude
        if [[ $signal == KILL ]]; then
            killed=yes expect 137 any
        elif is_ours; then
            expect $((128 + $(kill -l $signal))) "ending the job on SIG$signal"
        else
            expect_interrupted $signal
        fi
    done
}

# Ranks that reach the supervisor late must still get their shared memory.
case_many_starts() {
    local round
    for round in {1..10}; do
        job 12 hello
        expect 0
        printed 12 ' of 12'
    done
    way=pshm job 6 hello stall=6
    expect 0
    printed 6 ' of 6'
}

case_subprocess() {
    job 2 subprocess
    expect 0
    printed 2 '^done'
    is_ours || return 0
    GASNET_EXITTIMEOUT=10min job 2 subprocess orphan=3
    expect 3
}

case_bad_setting() {
    GASNET_BACKTRACE=perhaps job 3 hello
    expect 1 "GASNET_BACKTRACE='perhaps' is not understood. Give yes or no"
    GASNET_MAX_SEGSIZE=12XB job 3 hello
    expect 1 "GASNET_MAX_SEGSIZE='12XB' is not understood. Give a size"
    PLENUM_REFERNCE=1 PLENUM_ROOT=/opt GASNET_BACKTRACE=' ON ' job 3 hello
    expect 0 'PLENUM_REFERNCE is not a setting.* PLENUM_REFERENCE\?'
}

hex() {
    local word
    for word; do printf ' %s' "$(printf %s "$word" | od -An -v -tx1 | tr -d ' \n')"; done
}

case_arguments() {
    local words=(echo 'a b' '"it'\''s"' '$HOME' '*' '' -n 7 --help -- $'two\nlines\xff' "\\")
    [[ $way == mpirun || $way == hydra* ]] || words+=(: --mca x y)
    export FAULT_TEXT=$' a  "b" $c; \n*\'\xfe='
    job 3 "${words[@]}"
    expect 0
    printed 3 "^echo$(hex "$FAULT_TEXT" "${words[@]}") \.$"
}

has_reports() {
    (($(grep -c '^plenum: rank 0 on .* sent' "$err") >= $1))
}

# A wait shows once it has lasted 0.25 s, which may not be so yet on a busy machine.
case_report() {
    local asked
    start 3 end
    await grep -q ready "$out"
    for asked in 1 2 3; do
        ((asked == 1)) || again 'the ranks were not waiting yet'
        sleep $asked
        kill -USR1 "$launcher"
        await has_reports $asked || fail 'SIGUSR1 brings no report'
        await grep -q '^plenum: rank 2 on .* sent' "$err" || fail 'rank 2 is silent'
        [[ $(grep -c '^plenum: rank [02] waits' "$err") -lt 2 ]] || break
    done
    said '^plenum: rank 0 waits in .* for rank 2, in gex_Coll_BarrierNB'
    await grep -q '^plenum: rank 2 waits in GASNET_BLOCKUNTIL' "$err" || fail 'rank 2 is silent'
    has_ended && fail 'SIGUSR1 has ended the job'
    kill "$launcher"
    conclude
    expect_interrupted TERM
    PLENUM_REPORT_AT_EXIT=yes job 2 hello
    expect 0 any
    said '^plenum: rank 0 on .* sent, .* received'
    said '^plenum: rank 1 on .* sent, .* received'
}

case_time_limit() {
    local limit
    # On a busy machine the limit may come before the ranks have begun to wait.
    for limit in 2 6 18; do
        ((limit == 2)) || again 'the ranks were not waiting yet'
        PLENUM_TIME_LIMIT=${limit}s job 3 end
        expect 124 any
        said "time limit \(${limit}s\)"
        (($(grep -c ' waits in ' "$err") < 3)) || break
    done
    said '^plenum: rank 0 waits in .* for rank 2, in gex_Coll_BarrierNB'
    said '^plenum: rank 2 on .* sent, .* received'
}

# Those that need a parent of ours.

# lines_are_whole RANKS LINES FILE...
lines_are_whole() {
    awk -v want=$(($1 * $2)) '
        NF != 4 || length($4) != $3 || seen[$1, $2]++ { bad++ }
        gsub(sprintf("%c", 97 + $1), "", $4) != $3 { bad++ }
        END { exit bad || NR != want }' "${@:3}" || fail 'lines are lost or torn'
}

case_output() {
    job 4 print lines=3000 both=1
    expect 0
    lines_are_whole 4 3000 "$out" "$err"
    job 3 print lines=20 width=200000
    expect 0
    lines_are_whole 3 20 "$out"

    mkfifo "$work/pipe"
    (sleep 1 && cat) <"$work/pipe" >"$work/slow" &
    local reader=$!
    GASNET_EXITTIMEOUT=10min output=$work/pipe job 3 print lines=3000 then=gasnet_exit
    wait $reader
    expect 0
    lines_are_whole 3 3000 "$work/slow"

    head -n 1 "$work/pipe" >/dev/null &
    output=$work/pipe job 3 print lines=1000000000
    expect 141 'its output cannot be written'
    output=/dev/full job 2 hello
    expect 141 any
    said 'No space left on device'
}

# Those that depend on the conduit, and not on the way of starting.

misuse() {
    job 2 misuse case="$1"
    expect 1 "$2"
}

case_misuse() {
    local range='outside the segment of rank 0, which has 1048576 bytes from 0x'
    misuse put "gex_RMA_Put.*: 16 bytes at 0x.* $range"
    misuse get "gex_RMA_Get.*: 16 bytes at 0x.* $range"
    misuse atomic "gex_AD_Op.*: 8 bytes at 0x.* $range"
    misuse handler 'gex_AM_RequestShort from rank 1 names handler 200, .* 128 to 255'
    misuse rank 'gex_AM_RequestShort.*: rank 2 is out of range.* 0 to 1'
    misuse payload 'gex_AM_RequestMedium.*: a payload of 1073741824 bytes .* 0 to [0-9]+'
    misuse reply 'gex_AM_ReplyShort.*: a second reply'
    misuse request 'gex_AM_RequestShort.*: called inside a handler'
    misuse block 'gex_Coll_Barrier.*: called inside a handler'
    way=alone misuse early 'gasnet_AMPoll: called before init'
}

# limited OPTION VALUE RANKS ARGUMENT...
limited() {
    command_for "${@:3}"
    run bash -c 'ulimit "$1" "$2" && exec "${@:3}"' limited "$1" "$2" "${command[@]}"
}

case_pages() {
    export GASNET_MAX_SEGSIZE=1000000
    job 3 pages
    expect 0
    printed 3 'whole pages'
    ln -sf "$programs/large-pages" "$program"
    job 3 pages page=65536
    expect 0
    printed 3 'whole pages'
}

# Wherever shared memory is lost on its way, the job must end and not wait for it.
case_descriptors() {
    job 2 segment descriptors=used_up
    expect 1 'cannot allocate [0-9]+ bytes for segments .*no descriptor is free'
    job 2 segment descriptors=closed
    expect 1 "rank 1 on $host.* the program has closed a descriptor"
    export ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0
    wrapper=(env "LD_PRELOAD=$programs/no-descriptors.so")
    FAULT_SENDER=rank job 2 hello
    expect 1 'cannot allocate [0-9]+ bytes for .*No buffer space'
    FAULT_SENDER=supervisor job 2 hello
    expect 1 "the supervisor on $host cannot serve its ranks: No buffer space"
}

case_limits() {
    local pair
    for pair in '128MB 134217728' ' 128 mb  134217728' '0.25G/p 268435456' '1GiB / H 536870912'; do
        GASNET_MAX_SEGSIZE=${pair% *} job 2 segment
        expect 0
        printed 2 "^attached ${pair##* }$"
    done
    job 3 segment
    expect 0
    job 2 segment bytes=$((1 << 46))
    expect 3 "ask for $((1 << 47)) bytes .* limit is [0-9]+ \(GASNET_MAX_SEGSIZE=0.85/H of the"

    limited -f 65536 2 segment
    expect 0
    limited -f 65536 2 segment bytes=$((1 << 27))
    expect 3 "ask for $((1 << 28)) bytes .* limit is [0-9]+ .*ulimit -f"
    limited -f 1 2 hello
    expect 1 'cannot allocate [0-9]+ bytes for .*ulimit -f allows 1024 bytes'
    limited -n 64 32 hello
    expect 1 '32 ranks on one host need [0-9]+ descriptors, but the hard limit is 64'
    limited -Sn 64 20 hello
    expect 0
    job 5000 hello
    expect 1 '5000 ranks on one host are too many.* 4096'
}

case_address_space() {
    ! ldd "$program" | grep -q 'lib[at]san' || skip 'a sanitizer needs all the address space'
    limited -v 1000000 3 segment
    expect 0
    limited -v 1000000 3 segment bytes=$((1 << 30))
    expect 3 "ask for $((3 << 30)) bytes .* limit is [0-9]+ .*ulimit -v"
}

# over FOLDER SCRIPT RANKS ARGUMENT...: the script runs the job as "$@", in a mount namespace where
# an empty file system of 64 MB hides the folder.
over() {
    local enter=(unshare --mount)
    ((EUID == 0)) || enter+=(--map-root-user)
    "${enter[@]}" mount -t tmpfs small "$1" 2>/dev/null || skip 'this user cannot mount'
    command_for "${@:3}"
    run "${enter[@]}" sh -c "mount -t tmpfs -o size=64m small $1 && $2" over "${command[@]}"
}

case_small_dev_shm() {
    over /dev/shm '"$@" && ls -A /dev/shm' 2 segment bytes=$((48 << 20)) touch=$((48 << 20))
    expect 0
    printed 2 .
}

# Plain files stand in for the kernel's, in the places of both versions.
case_cgroup() {
    local limit="(cd /sys/fs/cgroup && mkdir memory && echo $((200 << 20)) |
        tee memory.max >memory/memory.limit_in_bytes)"' && "$@"'
    over /sys/fs/cgroup "$limit" 2 segment
    expect 0
    printed 2 "^attached $((85 << 20))$"
    over /sys/fs/cgroup "$limit" 2 segment bytes=$((128 << 20))
    expect 3 "ask for $((256 << 20)) bytes .* limit is $((170 << 20)) .*the cgroup's memory limit"
}

case_idle() {
    job 4 idle
    expect 0
    printed 4 'of a core'
}

case_busy_stranger() {
    job 1 stranger
    expect 0
    printed 1 '^yielded '
}

case_absent_peer() {
    export PLENUM_UDP_TIMEOUT=2s
    local stop
    for stop in 0 1; do
        job 2 absent stop=$stop ms=3000
        if [[ $conduit/$stop == udp/1 ]]; then
            expect 0 any # a warning, if the wait was long enough to ask
            ! grep -v 'rank 1 .* seems to be stopped' "$err" || fail 'there is another message'
        else
            expect 0
        fi
        printed 1 'all arrived'
    done
}
