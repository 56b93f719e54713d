# shellcheck shell=bash
# Fault tests of the control tree, which joins the hosts' supervisors.
# shellcheck disable=SC2154,SC2034,SC2016

# With 16 children to a host, host 1 of 40 has both a parent and children, and host 39 is a leaf.
case_deep_tree() {
    local victim host='deep[0-9]+' hosts=40
    wrapper=("$here/as-host" deep%)
    job 40 serve victim=1 ms=300
    expect 0
    printed 39 served
    for victim in 0 1 39; do
        job 40 end how=segv victim=$victim
        expect 139 "rank $victim on deep$victim was killed by SIGSEGV"
        job 40 end how=signal code=9 victim=$victim
        expect_killed $victim
    done
    job 40 end how=gasnet_exit code=5 victim=20
    expect 5
}

# rank_process RANK
rank_process() {
    local pid
    for pid in $(rank_processes); do
        grep -qszxE "PMIX?_RANK=$1" "/proc/$pid/environ" && echo "$pid"
    done
}

# The supervisor must outlast a rank that cannot quit, even in a process that has crashed.
case_stopped_rank() {
    local stopped
    for stopped in 1 2; do # beside rank 0, and with a supervisor of its own
        start 6 end others=block
        await grep -q ready "$out" || fail 'the job does not start'
        kill -STOP "$(rank_process $stopped)"
        kill -SEGV "$(rank_process 0)"
        conclude
        expect 137,139 "rank 0 on $host was killed by SIGSEGV"
    done
}

# The ranks send nothing, so only the tree can notice. The report leaves data unacknowledged in it.
case_silent_host() {
    PLENUM_UDP_TIMEOUT=1s start 2 checkpoint handlers=none
    await grep -q ready "$out" || fail 'the job does not start'
    sleep 1 # for udp's last acknowledgements
    ip link set h2 down
    kill -USR1 "$launcher"
    patience=90 conclude
    expect 1 any
    said 'rank 1 on h2 cannot be reached'
}

# watch_fences [RANK]: preloads fences.c into every rank. Only that one heeds FAULT_HOLD_AFTER.
watch_fences() {
    export ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 FAULT_GATE=$work/gate
    wrapper=(sh -c '[ "$PMIX_RANK" = "$1" ] || unset FAULT_HOLD_AFTER
        shift && LD_PRELOAD=$0 exec "$@"' "$programs/fences.so" "${1-none}")
}

case_fences() {
    watch_fences
    job 6 hello
    expect 0
    printed 6 '^fence 1$'
    printed 0 '^fence 3$'
}

# Starts a job whose rank 2 stands still after the launcher's last exchange, so the tree is open.
start_held() {
    watch_fences 2
    job 3 hello
    expect 0
    FAULT_HOLD_AFTER=$(sed -n 's/^fence //p' "$out" | sort -n | tail -n 1) start 3 "$@"
    await grep -q held "$out" || fail 'rank 2 makes no fence'
}

# sockets HOST SS_OPTION...: the near and far addresses of the TCP sockets of that host's rank,
# without the one to its launcher.
sockets() {
    on-host "$1" ss -Htnp "${@:2}" | awk '/"program"/ && $5 !~ /^127\./ { print $4, $5 }'
}

has_sockets() {
    [[ $(sockets "$@") ]]
}

# pester ADDRESS PORT: sends junk, and then keeps more idle connections than a host has children.
pester() {
    local size idle
    for size in 1 8 33 4096 300000; do
        timeout 5 head -c $size /dev/urandom >"/dev/tcp/$1/$2"
        timeout 5 head -c $size /dev/zero >"/dev/tcp/$1/$2"
    done 2>/dev/null
    printf 'GET / HTTP/1.0\r\n\r\n' >"/dev/tcp/$1/$2" || fail "junk has closed port $2"
    for size in {1..40}; do
        exec {idle}<>"/dev/tcp/$1/$2" || fail "idle connections have closed port $2"
        ((size % 2)) || (printf x >&"$idle") 2>/dev/null
    done
}

case_junk() {
    local near
    start_held end
    await has_sockets h1 || fail 'no host connects to rank 0'
    # The tree's port is the one at which h2 has arrived.
    read -r near _ < <(sockets h1)
    pester 10.77.0.1 "${near##*:}"
    touch "$FAULT_GATE"
    await grep -q ready "$out" || fail 'the job does not start'
    [[ $(sockets h1 --listening) != *":${near##*:} "* ]] || fail 'the port is open after init'
    kill "$(rank_processes | tail -n 1)"
    conclude
    expect 143 'was ended by SIGTERM'
}

case_tree_network() {
    local near far
    on_each 'h1 h2 h3' 'ip address add 10.88.0.@/24 dev eth0 label eth0:job'
    export GASNET_WORKERIP=10.88.0.0/24 PLENUM_UDP_PORTS=50000-50009
    start_held hello
    await has_sockets h1 || fail 'no host connects to rank 0'
    while read -r near far; do
        [[ $near == *10.88.0.1*:5000? && $far == *10.88.0.* ]] || fail "the tree joins $far to $near"
    done < <(sockets h1)
    while read -r near _; do
        [[ $near == *:5000? ]] || fail "a rank listens at $near"
    done < <(sockets h1 --listening && sockets h2 --listening)
    touch "$FAULT_GATE"
    conclude
    expect 0

    wrapper=()
    on-host h3 ip route add blackhole 10.88.0.1
    PLENUM_UDP_TIMEOUT=2s job 3 hello
    expect 1 any
    said 'cannot reach rank 0 on h1'
}
