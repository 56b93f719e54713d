#!/usr/bin/env bash
# Usage: network.sh CASE
# Whole jobs that test the ofi conduit's choices and messages. variants.sh runs each case.
# shellcheck disable=SC2317,SC2154 # cases are called by name; the runner sets build_dir
set -euo pipefail
# shellcheck source=amxtests/conduits/jobs.sh
source "$source_dir/amxtests/conduits/jobs.sh"
export FI_PROVIDER=tcp FI_PROVIDER_PATH=$build_dir/amxtests/rigs/strict/.libs

use_strict() {
    export FI_PROVIDER=strict STRICT_PROFILE=$1
}

# start_with RANKS SCRIPT STEP...: each rank's shell runs the script first.
start_with() {
    local traffic=$program
    program=bash start "$1" -c "$2; exec \"\$0\" \"\$@\"" "$traffic" "${@:3}"
}

# On this host.

case_providers() {
    export STRICT_PROFILE=cxi
    FI_PROVIDER=tcp,strict "$build_dir/contrib/plenum-info" >"$work/log"
    shows '^libfabric [0-9.]+, provider strict$'
    shows '^  strict on strict0: chosen$'
    shows '^  tcp.* on lo: it is not native'
    shows '^  any other: FI_PROVIDER is "tcp,strict"'
    ! grep -q '^  shm' "$work/log" || fail "it blames a provider that FI_PROVIDER leaves out"
    FI_PROVIDER=tcp,strict start 2 exchange 10
    passes
    shows 'ofi: provider strict on strict0'

    FI_PROVIDER=shm,sm2,tcp "$build_dir/contrib/plenum-info" >"$work/log"
    shows '^libfabric [0-9.]+, provider tcp'

    FI_PROVIDER=pigeon start 2
    fails_with 'no provider to use.*FI_PROVIDER'
    shows 'FI_PROVIDER is "pigeon"'
    FI_PROVIDER='udp;ofi_rxd' PLENUM_OFI_ATOMICS=yes start 2
    fails_with 'PLENUM_OFI_ATOMICS is on, but .*udp;ofi_rxd'
    GASNET_OFI_DEVICE=pigeon0 start 2
    fails_with 'tcp.* on lo: GASNET_OFI_DEVICE names another device'
    shows 'GASNET_OFI_DEVICE is "pigeon0"'
    start_with 2 "mkdir '$work/first' 2>/dev/null || export FI_PROVIDER=strict"
    fails_with 'rank 0 .* provider (tcp|strict).*, but rank 1 .* has chosen (tcp|strict).*FI_PROVIDER'
    rmdir "$work/first"
}

case_adapters() {
    use_strict cxi
    export STRICT_NICS=ffff:01:00.0,ffff:02:00.0
    start 4 exchange 10 put 1
    passes
    (($(grep -c 'provider strict on strict0' "$work/log") == 2)) || fail "strict0 is not used twice"
    (($(grep -c 'provider strict on strict1' "$work/log") == 2)) || fail "strict1 is not used twice"
    GASNET_OFI_DEVICE=$' strict1\r' start 2 exchange 10
    passes
    ! grep -q 'on strict0' "$work/log" || fail "GASNET_OFI_DEVICE was not obeyed"
}

case_fallbacks() {
    use_strict cxi
    start 2 put 1
    passes
    shows 'waits sleep'
    shows ' [1-9][0-9]* writes'
    STRICT_VARY=raw-keys,no-wait-fd start 2 exchange 100 put 1
    passes
    shows 'waits nap'
    ! grep -qE ' [1-9][0-9]* writes' "$work/log" || fail "it has put with raw keys"
    STRICT_VARY=not-thread-safe program=$build_dir/amxtests/ofi/testthreads AMXTEST_SCALE=5 start 2
    passes
    ! grep -q 'ofi: channel 1' "$work/log" || fail "it has opened a second channel"
}

# asks_for_hmem COUNT: that many of the job's ranks did.
asks_for_hmem() {
    passes
    (($(grep -c 'ofi: provider .*, with FI_HMEM' "$work/log") == $1)) ||
        fail "FI_HMEM is not in use on just $1 of the ranks"
}

case_hmem() {
    local double=$build_dir/amxtests/rigs/cuda/.libs
    needs test -e "$double/libcuda.so.1"
    use_strict efa
    if ! PATH=$PATH:/sbin ldconfig -p | grep -F libcuda.so.1 >/dev/null; then
        start 2 put 1
        asks_for_hmem 0
    fi
    export LD_LIBRARY_PATH=$double${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    PLENUM_GPU_RDMA=yes start_with 2 "mkdir '$work/first' 2>/dev/null || PLENUM_GPU_RDMA=no" \
        exchange 10 put 1
    asks_for_hmem 1
    rmdir "$work/first"
    STRICT_PROFILE=cxi STRICT_VARY=no-cuda start 2 put 1
    asks_for_hmem 0
    STRICT_PROFILE=opx start 2 put 1
    asks_for_hmem 0
}

case_small-puts() {
    start 2 words 5000
    passes
    ! grep -qE ' [1-9][0-9]* writes' "$work/log" || fail "over IP, they did not travel in messages"
    use_strict cxi
    start 2 words 5000
    passes
    shows ' 5000 writes'
}

case_locked-memory() {
    use_strict efa-direct
    local message='fi_mr_reg failed .*ulimit -l allows 65536 bytes.*ulimit -l unlimited'
    STRICT_MEMLOCK=65536 start_with 2 'ulimit -l 64'
    fails_with "$message"
    # Enough for the channel, but not for the segment too.
    STRICT_MEMLOCK=2200000 start_with 2 'ulimit -l 64'
    fails_with "cannot register a segment of 1048576 bytes: $message"
}

case_computing() {
    start 2 leave "$work/arrived"
    passes
    PLENUM_OFI_TIMEOUT=1s start 2 busy 2
    passes
}

case_silence() {
    export PLENUM_OFI_TIMEOUT=1s
    start_at_gate exchange 100
    kill -STOP "$(<"$work/0")" "$(<"$work/1")"
    sleep 1.5
    kill -CONT "$(<"$work/0")" "$(<"$work/1")"
    open_gate
    passes

    use_strict efa
    STRICT_SILENT_AFTER=0 start 2
    fails_with 'rank . on host .* could not be reached for 1 s.*GASNET_OFI_DEVICE.*PLENUM_OFI_TIMEOUT'
    STRICT_SILENT_AFTER=40 start 2 exchange 10000
    fails_with 'rank . on host .* has not answered for 1 s.*PLENUM_OFI_TIMEOUT'
}

case_strangers() {
    needs ss -V
    start_at_gate exchange 100
    local address size
    address=$(sockets_of 0 -t)
    [[ $address =~ ^127\.0\.0\.1:([0-9]+)$ ]] || fail "a job on one host listens at $address"
    for size in 1 40 9000; do
        head -c $size /dev/zero | tr '\0' x >"/dev/tcp/127.0.0.1/${BASH_REMATCH[1]}" || true
    done
    open_gate
    passes
}

# On two hosts of the rig.

case_addresses() {
    on_each_host 'ip address add 10.88.0.@/16 dev eth0'
    FI_PROVIDER=shm,sm2,tcp GASNET_WORKERIP=10.88.0.0/16 start_at_gate exchange 10
    on-host h2 ss -Htn state established | grep -q '10\.88\.0\.2:.* 10\.88\.0\.1:' ||
        fail "no connection uses the chosen network"
    open_gate
    passes
    shows 'ofi: provider tcp.* on eth0'
    FI_PROVIDER=shm start 2
    fails_with 'shm on shm: it does not leave the host'
}

# Only the provider's ports are blocked, so that the job's control tree notices nothing.
block_provider() {
    needs on-host h2 "nft 'table ip wall { chain in { type filter hook input priority 0;
        tcp dport 20000-20099 drop; tcp sport 20000-20099 drop; }; }'"
}

use_known_ports() {
    export FI_TCP_PORT_LOW_RANGE=20000 FI_TCP_PORT_HIGH_RANGE=20099 PLENUM_OFI_TIMEOUT=1s
}

case_unreachable() {
    use_known_ports
    block_provider
    start 2
    fails_with 'rank . on host h. could not be reached for 1 s.*firewall.*GASNET_WORKERIP'
}

case_cut-link() {
    use_known_ports
    start_at_gate exchange 100
    block_provider
    open_gate
    fails_with 'rank . on host h. has not answered for 1 s, through provider tcp'
}

"case_$1"
