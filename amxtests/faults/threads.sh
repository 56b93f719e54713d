# shellcheck shell=bash
# The client's threads beside the library's: which ends the process, cancellation, and setenv.
# shellcheck disable=SC2154

outlive() {
    job 2 outlive "$@"
    expect 0
    printed 2 'exit handler ran'
    (($(grep -o 'was flushed' "$out" | wc -l) == 2)) || fail 'the buffer of a stream is lost'
}

case_last_thread() {
    GASNET_RCV_THREAD=1 outlive main=joins
    is_ours || return 0
    outlive main=joins alone=1
    outlive main=first
    outlive main=last
    GASNET_CATCH_EXIT=0 outlive main=first alone=1
    local when
    for when in meanwhile at_exit; do
        job 2 outlive main=joins term=$when
        expect 143 "rank 1 on $host was ended by SIGTERM"
    done
}

case_cancellation() {
    export GASNET_EXITTIMEOUT=1ms
    job 2 hello cancel=start
    expect 0
    printed 2 ' of 2'
    job 2 end cancel=end how=gasnet_exit code=5 others=block file="$work/file"
    expect 5
    printed 1 'kept without a newline'
    job 2 end cancel=end how=exit code=6 others=block file="$work/file"
    expect 6
    printed 1 'kept without a newline'
    GASNET_BACKTRACE=1 job 2 end cancel=end how=misuse others=block
    expect 1 'rank 2 is out of range'
    said 'program.*\[0x'
    GASNET_BACKTRACE=1 job 2 end cancel=end how=segv others=block
    expect 139 "rank 1 on $host was killed by SIGSEGV"
    said 'program.*\[0x'
}

case_environment() {
    PLENUM_WORKERS=4 job 2 background environment=unreadable
    expect 0 any
    said '^plenum: rank 0 on .* sent'
    is_ours || return 0
    GASNET_RCV_THREAD=1 GASNET_BACKTRACE=1 job 2 misuse case=reply environment=unreadable
    expect 1 'a second reply'
    said 'program.*\[0x'
}
