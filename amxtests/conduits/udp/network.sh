#!/usr/bin/env bash
# Usage: network.sh CASE
# Whole jobs on networks with faults. variants.sh runs each case, some inside with-hosts.
# shellcheck disable=SC2317,SC2154 # cases are called by name; the runner sets build_dir
set -euo pipefail
# shellcheck source=amxtests/conduits/jobs.sh
source "$source_dir/amxtests/conduits/jobs.sh"
conformance=$build_dir/amxtests/udp/conformance

# On this host.

case_all-to-all() {
    PLENUM_UDP_BUFFER=208KiB start 64 exchange 8
    passes
}

case_heavy-loss() {
    PLENUM_UDP_LOSS=20 start 4 exchange 2000 put 1
    passes
    shows 'sent [0-9]+ packets, [1-9][0-9]+ again'
}

case_no-offload() {
    PLENUM_UDP_OFFLOAD=no PLENUM_UDP_MTU=576 start 2 exchange 500 put 2
    passes
    shows 'packets of 544 bytes.*offload off'
}

case_computing() {
    PLENUM_UDP_LOSS=20 start 2 leave "$work/arrived"
    passes
    PLENUM_UDP_TIMEOUT=1s start 2 busy 2
    passes
}

case_sleeper() {
    needs chrt --idle 0 true
    local core
    core=$(awk -F '[-,\t]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    local job_on_one_core=(--cpu-list "$core" "$program-par")
    PLENUM_ENDLESS_NAPS=1 PLENUM_UDP_LOSS=40 program=taskset start 2 "${job_on_one_core[@]}" sleeper 12
    passes
    shows 'sent [0-9]+ packets, [1-9][0-9]* again'
}

pass_gate_with_rank_1_stopped() {
    kill -STOP "$(<"$work/1")"
    open_gate
    await grep -q 'rank 1 on .* seems to be stopped' "$work/log"
    sleep 0.5
    kill -CONT "$(<"$work/1")"
    passes
    (($(grep -c 'rank 1 on .* seems to be stopped' "$work/log") == 1)) || fail "it warned twice"
}

case_stopped() {
    PLENUM_UDP_TIMEOUT=1s start_at_gate exchange 100
    pass_gate_with_rank_1_stopped
    PLENUM_UDP_TIMEOUT=1s start_threads_at_gate
    pass_gate_with_rank_1_stopped
    shows 'channel 3, on its own socket'
}

case_strangers() {
    needs ss -V
    start_at_gate exchange 100
    local address size
    address=$(sockets_of 0 -u)
    [[ $address =~ ^127\.0\.0\.1:([0-9]+)$ ]] || fail "a job on one host listens at $address"
    for size in 1 7 39 40 48 1472 9000; do
        dd if=/dev/urandom bs=$size count=1 iflag=fullblock status=none \
            >"/dev/udp/127.0.0.1/${BASH_REMATCH[1]}"
    done
    address=$(sockets_of 0 -t)
    [[ $address =~ ^127\.0\.0\.1:[0-9]+$ ]] || fail "a job on one host listens at $address"
    open_gate
    passes
    shows ' 7 foreign, 0 malformed'
}

# The lower half of the descriptors is taken, so the channels share one socket.
case_few-descriptors() {
    # shellcheck disable=SC2016 # each rank's shell expands it
    program=bash start 2 -c 'ulimit -n 64; for _ in {10..39}; do exec {fd}</dev/null; done
        exec "$0"' "$conformance"
    passes
    shows 'channel [0-9]+, on the socket of channel 0'
}

case_settings() {
    PLENUM_UDP_PORTS=9-5 start 2
    fails_with 'PLENUM_UDP_PORTS.*9-5.*50000-50999'
    GASNET_WORKERIP=10.1.0.0/33 start 2
    fails_with 'GASNET_WORKERIP.*10.1.0.0/33.*subnet'
    PLENUM_UDP_LOSS=100 PLENUM_UDP_TIMEOUT=500ms start 2
    fails_with 'cannot reach rank . on .* runs and answers over TCP'
}

# On two hosts of the rig.

case_addresses() {
    start 2 exchange 10
    passes
    shows 'udp: 10.77.0.2 port [0-9]+ on eth0, packets of 1472 bytes'

    on_each_host 'ip address add 10.88.0.@/16 dev eth0 label eth0:fast'
    local wish
    for wish in 10.88.0.0 'ib0, eth0:fast'; do
        GASNET_WORKERIP=$wish start 2 exchange 10
        passes
        shows 'udp: 10.88.0.2 port'
    done
    GASNET_WORKERIP=docker0 start 2
    fails_with 'GASNET_WORKERIP=docker0 matches no address.*eth0 10.77.0'
}

case_ipv6() {
    needs on_each_host 'ip address add fd77::@/64 dev eth0 nodad'
    GASNET_WORKERIP=fd77::/64 start 2 exchange 100 put 2
    passes
    shows 'udp: fd77::2 port [0-9]+ on eth0, packets of 1440 bytes'
    GASNET_WORKERIP=fd77::/64 program=$conformance start 2
    passes
    shows 'channel [0-9]+, on its own socket'
}

case_ports() {
    PLENUM_UDP_PORTS=50000-50001 start 4 exchange 10
    passes
    shows 'udp: 10.77.0.1 port 50000 '
    shows 'udp: 10.77.0.1 port 50001 '
    PLENUM_UDP_PORTS=50000-50001 program=$conformance start 4
    passes
    shows 'channel [0-9]+, on its own socket'
    PLENUM_UDP_PORTS=50000 start 4
    fails_with 'cannot get a (UDP|TCP) port from 50000 to 50000 .*PLENUM_UDP_PORTS'
}

case_unreachable() {
    PLENUM_UDP_TIMEOUT=1s start_at_gate exchange 100
    on-host h2 ip route add blackhole 10.77.0.1
    open_gate
    fails_with 'rank . cannot reach rank . on h.: .* to 10.77.0.. port .*TCP port .*GASNET_WORKERIP'
}

# A stopped rank cannot complain, so its peer must notice.
case_stopped-and-lost() {
    PLENUM_UDP_TIMEOUT=1s start_at_gate exchange 100
    kill -STOP "$(<"$work/1")"
    open_gate
    await grep -q 'rank 1 on h2 seems to be stopped' "$work/log"
    on-host h2 ip route add blackhole 10.77.0.1
    fails_with 'rank 0 cannot reach rank 1 on h2: .*timed out'
}

case_firewall() {
    needs on-host h2 "nft 'table ip wall { chain in { type filter hook input priority 0;
        ip protocol udp drop; }; }'"
    PLENUM_UDP_TIMEOUT=1s start 2
    fails_with 'cannot reach rank .* runs and answers over TCP.*firewall'
}

# The bridge drops what is too large, and tells no one. It would let an uncut batch through.
case_black-hole() {
    on_each_host 'ip link set eth0 gso_max_segs 1'
    ip link set h2 mtu 1000
    PLENUM_UDP_TIMEOUT=1s start 2 put 1
    fails_with 'cannot reach rank .*lower PLENUM_UDP_MTU from 1500'
    PLENUM_UDP_MTU=1000 start 2 put 1
    passes
}

case_offload-fails() {
    start_at_gate put 2
    on_each_host 'ip link set eth0 mtu 1280'
    open_gate
    passes
    shows 'packets of 1472 bytes.*offload off'
}

# The rig's options make the link slow, long or lossy; a small buffer fills the socket too.
case_poor-link() {
    PLENUM_UDP_BUFFER=64KiB start 2 exchange 1000 put 2
    passes
}

"case_$1"
