# shellcheck shell=bash disable=SC2034 # the tests use these variables
# What the tests of plenum-fabric share. They start in the build's amxtests folder.
set -euo pipefail
source_dir=$(dirname "$(readlink -f "$0")")/../..
cd ../contrib

for tool in jq xmllint; do
    command -v $tool >/dev/null || { echo "needs $tool" && exit 77; }
done
conduit=udp
[[ -x plenum-fabric-udp ]] || conduit=smp
[[ -x plenum-fabric-$conduit ]] || { echo 'needs the smp or udp conduit' && exit 77; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
out=$scratch/out err=$scratch/err svg=$scratch/picture.svg

fail() {
    echo "FAILED at line ${BASH_LINENO[-2]}: $*"
    cat "$out" "$err"
    exit 1
}

# expect STATUS COMMAND...
expect() {
    local status=0
    timeout 120 "${@:2}" >"$out" 2>"$err" || status=$?
    [[ $status == "$1" ]] || fail "status $status, not $1, from ${*:2}"
}

# fabric STATUS RANKS ARGUMENT...
fabric() { expect "$1" ./plenum-run -n "$2" "./plenum-fabric-$conduit" "${@:3}"; }
faulty() { expect "$1" ./plenum-run -n "$2" "../amxtests/fabric/faulty-$conduit" "${@:3}"; }

json() { jq -e "$@" "$out" >/dev/null || fail "false: ${*: -1}"; }
said() { [[ $(grep -cF -- "$2" "$1") == 1 ]] || fail "not exactly one line with: $2"; }

# drawn COUNT ELEMENT CONDITION
drawn() {
    [[ $(xmllint --xpath "count(//*[local-name() = '$2'][$3])" "$svg") == "$1" ]] ||
        fail "the picture has not $1 of $2[$3]"
}

# refused MESSAGE ARGUMENT...
refused() {
    fabric 2 3 "${@:2}"
    said "$err" "$1"
    [[ ! -s $out && $(wc -l <"$err") == 1 ]] || fail 'more than one message'
}

# has_rig OPTION... puts with-hosts and its options in $rig, or says why this machine cannot run it.
has_rig() {
    export DELAY_LINE=$PWD/../amxtests/rigs/netns/delay-line
    rig=("$source_dir/amxtests/rigs/netns/with-hosts" "$@")
    [[ $conduit == udp ]] && command -v mpirun >/dev/null && "${rig[@]}" true && return
    echo 'Left out: that needs the udp conduit, mpirun and network namespaces.'
    return 1
}
