# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# The installed commands and their manual pages.

test_fabric() {
    local name fabric=(launch "$bindir/plenum-fabric" pairs --time 1ms)
    for name in "${conduits[@]}"; do
        can_run "$name" || continue
        "${fabric[@]}" --conduit="$name" >output
        grep -qw "$name" <(head -n 1 output)
        "${fabric[@]}" --conduit "${name^^}" --json >output
        grep -q "\"conduit\": *\"$name\"" output
    done
    refused "conduit that is installed:.* $conduit" "${fabric[@]}" --conduit=../pigeon
    [[ $(grep -c pigeon output) == 1 ]]
    PATH=$bindir:$PATH timeout 120 plenum-run -n 2 plenum-fabric pairs >output
    [[ " ${conduits[*]} " != *' udp '* ]] || grep -qwE 'udp|ibv|ofi' <(head -n 1 output)
}

test_info() {
    GASNET_BACKTRACE=On "$bindir/plenum-info" >output
    grep -q "^Plenum $(variable "$seq" PLENUM_VERSION)\$" output
    grep -q "conduits:.* $conduit" output
    grep -qxF '* GASNET_BACKTRACE: On (default: no)' output
    refused 'not expected' "$bindir/plenum-info" --bogus
    refused 'cannot write' bash -c "'$bindir/plenum-info' >/dev/full"
}

# info_says FILTER [NAME=VALUE]...
info_says() {
    env "${@:2}" timeout 60 "$bindir/plenum-info" --json >json
    iconv -f UTF-8 -t UTF-32 json >/dev/null
    jq -e "$1" json >/dev/null || fail "false: $1, of $(jq -c 'del(.settings)' json)"
}

test_info_problems() {
    need jq
    local variable wrong=(GASNET_BACKTRACE=maybe GASNET_EXITTIMEOUT=soon GASNET_MAX_SEGSIZE=1G/X
        GASNET_PSHM_NODES=0 GASNET_SPAWNFN=Q PLENUM_UDP_PORTS=9-1 GASNET_WORKERIP=10.0.0.0/99)
    [[ " ${conduits[*]} " != *' udp '* ]] || wrong+=(PLENUM_UDP_MTU=1)
    [[ " ${conduits[*]} " != *' ibv '* ]] || wrong+=(GASNET_IBV_PORTS=:: GASNET_MAX_MTU=300)
    env "${wrong[@]}" "$bindir/plenum-info" >output
    for variable in "${wrong[@]}"; do
        grep -qF "  error: ${variable/=/=\'}' is not understood. Give " output || fail "$variable passed"
    done
    info_says "[.settings[] | select(.valid | not)] | length == ${#wrong[@]}" "${wrong[@]}"
    for variable in PLENUM_REFERENSE GASNET_REFERENCE GASNET_BAKCTRACE GASNET_MAX_SEGSIZ gasnet_backtrace; do
        info_says ".problems | length == 1 and (.[0] | .variable == \"$variable\" and
            .severity == \"warning\" and (.message | contains(\"Did you mean\")))" "$variable=1"
    done
    info_says '.problems == []' GASNET_BACKTRACE=On GASNET_NETWORKDEPTH=8 GASNET_VERBOSEENV=1
}

test_info_json() {
    need jq
    local key page=$datadir/man/man1/plenum-info.1
    info_says '.settings[] | select(.name == "GASNET_SSH_CMD") |
        .value == "\"\\\n\u001b\u00e9\ud83d\ude00 " + "\ufffd" * 12' \
        GASNET_SSH_CMD=$'"\\\n\e\xc3\xa9\xf0\x9f\x98\x80 \xff\xc0\x80\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82'
    info_says '.problems[0].variable == "GASNET_BACKTRACE"' GASNET_BACKTRACE=$'"\xff\n'
    for key in $(jq -r '[paths[] | strings] | unique[]' json); do
        grep -qE "^\.BR? (.* )?$key( |\$)" "$page" || fail "the key $key is in no manual page"
    done
    "$bindir/plenum-info" --json --settings | jq -e 'keys == ["problems", "settings", "version"]'
}

test_info_on_a_job() {
    need jq
    info_says '.job.max_segment_bytes == 134217728' GASNET_MAX_SEGSIZE=128MB
    (ulimit -f 65536 && info_says '.limits.file_size_bytes == 67108864 and
        .job.max_segment_bytes == 67108864 and (.job.max_segment_source | contains("ulimit -f"))')
    info_says '.job.launcher | contains("far1")' GASNET_SSH_SERVERS='far1 far2'
    info_says '.job.network | contains("127.0.0.1")' GASNET_WORKERIP=127.0.0.0/8
    info_says '.job.bootstrap | contains("one rank")'
    timeout 60 "$bindir/plenum-run" -n 1 "$bindir/plenum-info" >output
    grep -q '^  bootstrap: .*plenum-run' output
}

test_info_on_cgroups() {
    need jq
    local hidden=(unshare --map-root-user --mount sh -c)
    { grep -q ^0:: /proc/self/cgroup && "${hidden[@]}" 'mount -t tmpfs none /sys/fs/cgroup'; } ||
        { echo 'cgroups of version 2 cannot be imitated here' && exit $SKIP; }
    "${hidden[@]}" "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup &&
        echo 1073741824 >memory.max && echo 150000 100000 >cpu.max &&
        GASNET_MAX_SEGSIZE=0.5 '$bindir/plenum-info' --json" >json
    jq -e '.limits.cgroup_memory_bytes == 1073741824 and .limits.cgroup_processors == 2 and
        .job.max_segment_bytes == 536870912' json
}

test_manuals() {
    local command name manuals=$datadir/man
    for command in "$bindir"/{plenum-*,gasnetrun_*,amudprun}; do
        command=${command##*/}
        [[ -f $manuals/man1/${command/#plenum-fabric-*/plenum-fabric}.1 ]] ||
            fail "$command has no manual page"
    done
    for name in $("$bindir/plenum-run" --help | grep -oE -- ' --?[a-zA-Z-]+'); do
        grep -qwF -- "${name//-/\\-}" "$manuals/man1/plenum-run.1" || fail "$name is in no manual page"
    done
    for name in $("$bindir/plenum-info" --settings | grep -oE '^[* ] [A-Z0-9_]+:' | tr -d '*: '); do
        grep -q "^.BI $name=" "$manuals/man7/plenum-settings.7" || fail "$name is in no manual page"
    done
    for name in $($cc -E -P $(pkg-config --cflags "$seq") "$includedir/plenum.h" | grep -oE '\bplenum_\w+' | sort -u); do
        grep -qwE "(fB)?$name" "$manuals/man3/plenum.h.3" || fail "$name is in no manual page"
    done
    need groff
    groff -t -man -ww -z "$manuals"/man?/plenum* 2>warnings
    [[ ! -s warnings ]] || fail "$(cat warnings)"
}
