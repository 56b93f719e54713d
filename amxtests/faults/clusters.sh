# shellcheck shell=bash
# Fault tests on hosts that differ from each other, or from the plain kind.
# shellcheck disable=SC2154,SC2034,SC2016

# on_each HOSTS SCRIPT: an @ in the script stands for the host's number.
on_each() {
    local name
    for name in $1; do
        on-host "$name" "set -e; ${2//@/${name#h}}" || return
    done
}

# only_for RANK NAME=VALUE...: the other ranks lack these, as after an ssh that passes nothing on.
only_for() {
    wrapper=(sh -c '[ "${PMIX_RANK-$PMI_RANK}" != "$0" ] || export $1; shift; exec "$@"'
        "$1" "${*:2}")
}

case_remote_settings() {
    only_for 0 FAULT_TEXT=blue GASNET_MAX_SEGSIZE=48MB
    job 3 setting
    expect 0
    printed 3 "has blue and $((48 << 20)) bytes"
    only_for 0 PLENUM_REFERENCE=1 PLENUM_REPORT_AT_EXIT=1
    job 3 hello
    expect 0 any
    said '^plenum: rank 2 on .* sent'
    only_for 2 FAULT_TEXT=red
    FAULT_TEXT=blue job 3 setting
    expect 0
    printed 2 '^rank [01] has blue '
    printed 1 '^rank 2 has red '
    only_for 0 GASNET_EXITTIMEOUT=10min
    job 3 end how=gasnet_exit victim=0 others=late late=0 ms=3500
    expect 0
    printed 2 'left alone'
}

case_disagreement() {
    only_for 2 PLENUM_REFERENCE=1
    job 3 hello
    expect 1 PLENUM_REFERENCE
    only_for 0 PLENUM_REFERENCE=1
    PLENUM_REFERENCE=0 job 3 hello
    expect 1 PLENUM_REFERENCE
}

# Each host has a dozen bridges, which claim 10 Gbit/s. The one IPv4 network between the hosts is a
# tunnel, which claims no speed, as a virtual machine's interface does not.
case_bridges() {
    needs 'this kernel lacks VXLAN or IPv6' on_each 'h1 h2' '
        ip address flush dev eth0
        ip address add fd00:1::@/64 dev eth0 nodad
        for n in $(seq 18 29); do
            ip link add name br$n up type bridge
            ip link add name outer$n up master br$n type veth peer name inner$n
            ip link set inner$n up
            ip address add 172.$n.0.1/16 dev br$n
        done
        ip link add name wide0 up mtu 1400 type vxlan id 1 dstport 4789 remote fd00:1::$((3 - @))
        ip address add 10.77.0.@/24 dev wide0'
    local route
    for route in true 'ip route add default dev wide0'; do
        on_each 'h1 h2' "$route"
        run on-host h1 "PLENUM_UDP_TIMEOUT=10s ${bin@Q}/plenum-run -n 2 -H h1,h2 ${program@Q} hello"
        expect 0
        printed 2 ' of 2, 1 sharing, 2 hosts'
    done
}

both_ranks_run() {
    [[ $(rank_processes | wc -l) == 2 ]] || has_ended
}

# Hydra hands each rank a descriptor, so it can start them on hosts that have no network yet.
case_late_link() {
    local network
    wrapper=(sh -c 'exec on-host "h$((PMI_RANK + 1))" exec "$@"' late)
    for network in '' eth0; do
        ip -batch - <<<$'link set h1 down\nlink set h2 down'
        [[ -z $network ]] || export GASNET_WORKERIP=$network
        way=hydra start 2 hello
        await both_ranks_run
        sleep 1.5
        ip -batch - <<<$'link set h1 up\nlink set h2 up'
        conclude
        expect 0
        printed 2 ' of 2, 1 sharing, 2 hosts'
    done
}

# Machines cloned from one image are several hosts, and each has all of its memory.
case_same_name() {
    local largest
    export GASNET_SUPERNODE_MAXSIZE=0
    job 3 setting
    expect 0
    largest=$(grep -om 1 '[0-9]* bytes' "$out")
    wrapper=("$here/as-host" --rebooted clone)
    job 3 setting
    expect 0
    printed 3 " $largest"
    job 3 hello
    expect 0
    printed 3 ' of 3, 1 sharing, 3 hosts'
}

# An ordinary user's ranks, each in a container where that user keeps the id, or appears as root.
case_rootless() {
    local user=(unshare --map-user=1234 --map-group=1234)
    needs 'this user cannot nest user namespaces' "${user[@]}" unshare -cpfi --mount-proc true
    wrapper=(unshare --map-current-user --pid --fork --mount-proc --ipc)
    command_for 2 hello
    run "${user[@]}" "${command[@]}"
    expect 0
    printed 2 ' of 2, 2 sharing'
    # PMIx may refuse a client whose user id is not the one that the kernel reports.
    wrapper=(unshare --map-root-user)
    command_for 2 hello
    run "${user[@]}" "${command[@]}"
    if has_status 0; then
        expect 0
        printed 2 ' of 2, 2 sharing'
    else
        expect 1 'user (id|namespace)' 2
    fi
}

# A command of the user's that knows nothing of PMI, and gives the ranks no number.
case_spawn_with_loop() {
    cat >"$work/spawn" <<'END'
#!/bin/bash
for ((rank = 0; rank < $1; rank++)); do
    words=("${@:2}")
    on-host "h$((rank % 3 + 1))" "${words[*]@Q}" &
done
wait
END
    chmod +x "$work/spawn"
    spawns_with "$work/spawn %N %C"
}

spawns_with() {
    export GASNET_SPAWNFN=C GASNET_CSPAWN_CMD=$1
    run "$program" 4 hello
    expect 0
    printed 4 ' of 4, 1 sharing, 3 hosts'
    run "$program" 4 end how=gasnet_exit code=5 others=block
    expect 5
    run "$program" 4 end how=segv victim=1
    expect 139 "rank 1 on $host was killed by SIGSEGV"
}
