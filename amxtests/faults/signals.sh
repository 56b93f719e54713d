# shellcheck shell=bash
# Fault tests in which a job gets time: to write a checkpoint, or to meet a debugger.
# shellcheck disable=SC2154,SC2034

# warn SIGNAL OPTION...: starts three ranks, and sends the signal to their launcher.
warn() {
    start 3 checkpoint "signal=$(kill -l "$1")" "${@:2}"
    await grep -q ready "$out" || fail 'the job does not start'
    kill "-$1" "$launcher"
}

# warned SAVERS SIGNAL OPTION...
warned() {
    warn "${@:2}"
    conclude
    printed "$1" '^rank . saved after 1 warning'
}

case_checkpoint_endings() {
    warned 3 TERM then=raise ms=1500
    expect 143 'ending the job on SIGTERM'
    warned 3 TERM at_exit=6000
    expect 143 'ending the job on SIGTERM'
    printed 3 'has left'

    warn USR2 at_exit=1500
    await grep -q leaving "$out"
    kill -USR2 "$launcher"
    conclude
    expect 0
    printed 3 'has left'
}

# As timeout(1) and some batch systems do.
case_checkpoint_by_group() {
    command_for 3 checkpoint ms=3500
    described=${command[*]}
    begin setsid "${command[@]}"
    await grep -q ready "$out" || fail 'the job does not start'
    kill -TERM -- "-$launcher"
    conclude
    printed 3 '^rank . saved after 1 warning'
    expect 143 'ending the job on SIGTERM'
}

case_checkpoint() {
    # Saving takes longer than a rank that is told to quit, or any launcher's own SIGTERM, allows.
    warned 3 TERM handlers=all ms=2500
    expect 143 'ending the job on SIGTERM'
    warned 1 TERM handlers=odd
    expect 143 'ending the job on SIGTERM'
    PLENUM_CHECKPOINT_TIME=3s warned 3 TERM handlers=all early=1 then=stay
    expect 143 any
    said 'ending the job on SIGTERM'
    warned 3 USR1 handlers=all early=1
    expect 0
    warned 1 USR1 handlers=odd
    expect 0 any # the others may report
    warned 1 USR2 handlers=odd
    expect 0

    export PLENUM_CHECKPOINT_TIME=10min
    warned 0 TERM handlers=none
    expect 143 'ending the job on SIGTERM'
    warned 0 USR2 handlers=none
    expect 140 SIGUSR2
    warn USR1 handlers=none
    await grep -q '^plenum: rank 2 on .* sent' "$err" || fail 'SIGUSR1 brings no report'
    kill "$launcher"
    conclude
    expect 143 any
}

# frozen RANKS ARGUMENT...: one rank must wait, and the job with it, until it is told to go on.
frozen() {
    local pid
    GASNET_FREEZE_ON_ERROR=1 start "$@"
    await grep -q 'kill -CONT [0-9]' "$err" || fail 'no rank offers to wait'
    said 'waits for a debugger'
    pid=$(grep -o 'kill -CONT [0-9]*' "$err") pid=${pid##* }
    sleep 2 # twice as long as ending a job takes
    [[ $(rank_processes | wc -l) -ge $1 ]] || fail 'some ranks have not waited'
    grep -qx "$pid" <<<"$(rank_processes)" || fail "$pid is not a rank"
    kill -CONT "$pid"
    conclude
}

case_freeze() {
    frozen 3 end how=signal code=6 victim=1
    expect 134 any
    said "rank 1 on $host was killed by SIGABRT"
    frozen 2 misuse case=rank
    expect 1 any
    said 'rank 2 is out of range'
    GASNET_FREEZE_ON_ERROR=1 job 2 end how=gasnet_exit code=5
    expect 5
}
