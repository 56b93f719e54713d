# shellcheck shell=bash disable=SC2154 # the runner sets build_dir and conduit
# For the scripts of network conduits: running traffic.c, and judging what it printed.
export GASNET_SUPERNODE_MAXSIZE=1 PLENUM_REPORT_AT_EXIT=1
program=$build_dir/amxtests/conduits/$conduit/traffic
work=$(mktemp -d) job=''
trap '[[ -z $job ]] || kill "$job" 2>/dev/null; rm -rf "$work"' EXIT

fail() {
    cat "$work/log"
    echo "FAILED: $*"
    exit 1
}

needs() {
    "$@" >/dev/null 2>&1 || { echo "SKIPPED: '$*' does not work here" && exit 77; }
}

# start RANKS STEP...: inside the rig, on as many hosts.
start() {
    local hosts=()
    [[ -z ${RIG_HOSTS-} ]] || { needs mpirun --version && hosts=(-H "$RIG_HOSTS"); }
    rm -f "$work"/*
    timeout -k 5 100 "$build_dir/contrib/plenum-run" -n "$1" "${hosts[@]}" "$program" "${@:2}" \
        >"$work/log" 2>&1 </dev/null &
    job=$!
}

shows() {
    grep -qE -- "$1" "$work/log" || fail "no line matches /$1/"
}

passes() {
    wait "$job" || fail "the job ended with status $?"
    job=''
    shows '^PASSED$'
}

fails_with() {
    local status=0
    wait "$job" || status=$?
    job=''
    ((status != 0 && status != 124 && status != 137)) || fail "the job ended with status $status"
    shows "$1"
}

# await COMMAND...: until it succeeds, for as long as the job runs.
await() {
    until "$@"; do
        kill -0 "$job" 2>/dev/null || fail "the job ended before '$*' held"
        sleep 0.02
    done
}

# Starts two ranks, and returns when both stand at a gate before their steps.
start_at_gate() {
    start 2 gate "$work" "$@"
    await test -s "$work/0" -a -s "$work/1"
}

# The same, for threads whose channels rank 1 has not opened.
start_threads_at_gate() {
    program=$program-par start 2 threads "$work"
    await test -s "$work/0" -a -s "$work/1"
}

open_gate() {
    touch "$work/open"
}

on_each_host() {
    local host
    for host in ${RIG_HOSTS//,/ }; do
        on-host "$host" "${1//@/${host#h}}"
    done
}

# sockets_of RANK OPTION: the local addresses of its UDP (-u) or TCP (-t) sockets that listen.
sockets_of() {
    ss -Hlnp "$2" | awk -v process="pid=$(<"$work/$1")," 'index($0, process) { print $4 }'
}
