# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# Segment modes, and the limit on segments.

# build_modes PROGRAM [FLAG]...
build_modes() {
    $cc -o "$1" "$here/modes.c" "${@:2}" $(pkg-config --cflags --libs "$seq")
}

test_segment_modes() {
    local mode usual
    for mode in FAST LARGE EVERYTHING; do
        build_modes $mode -DGASNET_SEGMENT_$mode
        timeout 120 ./$mode >output
        grep -q "^$mode " output
        grep -q ",SEGMENT=$mode," output
        grep -qaF "\$GASNetSegment: GASNET_SEGMENT_$mode \$" $mode
    done
    launch ./EVERYTHING
    timeout 120 "$bindir/plenum-run" -n 4 ./EVERYTHING
    refused 'outside the segment.*SEGMENT_EVERYTHING.*SEGMENT_LARGE' launch ./FAST
    refused 'outside the segment' launch ./LARGE

    usual=$("$bindir/plenum-info" | sed -n 's/.*default segment mode: //p')
    build_modes usual
    timeout 120 ./usual >output
    grep -qi "^${usual:?} " output
}

test_mixed_segment_modes() {
    refused 'at most one of GASNET_SEGMENT' build_modes both -DGASNET_SEGMENT_{FAST,LARGE}

    $cc -c "$here/ring.c" -fPIC -DGASNET_SEGMENT_LARGE $(pkg-config --cflags "$seq")
    build_modes program -DGASNET_SEGMENT_EVERYTHING ring.o -Wl,--gc-sections
    refused 'ring.c[^.]* for GASNET_SEGMENT_LARGE' launch ./program
    grep -q 'modes.c[^.]* for GASNET_SEGMENT_EVERYTHING' output

    build_modes one -DGASNET_SEGMENT_LARGE
    build_modes others -DGASNET_SEGMENT_EVERYTHING
    refused 'rank 0 was compiled for GASNET_SEGMENT_[A-Z]+, but rank [1-3] for GASNET_SEGMENT_' \
        launch sh -c 'if mkdir taken 2>/dev/null; then exec ./one; else exec ./others; fi'

    need_library so
    $cc -shared -o plugin.so ring.o $(pkg-config --libs "$seq")
    build_modes loader -DGASNET_SEGMENT_FAST -include dlfcn.h -ldl \
        -DASSIGN='gasnet_init(0, 0), dlopen("./plugin.so", RTLD_NOW), gasnet_exit(0)'
    refused 'ring.c was compiled for GASNET_SEGMENT_LARGE, but .*modes.c for' launch ./loader
}

# expect_limit BYTES FLAG
expect_limit() {
    build_modes limited -DGASNET_SEGMENT_FAST "$2"
    timeout 120 ./limited >output
    grep -qx "FAST $1" output || fail "with $2, not $1 but: $(cat output)"
}

test_segment_limit_variables() {
    unset GASNET_MAX_SEGSIZE
    expect_limit $((2 << 20)) -DASSIGN='gasnet_max_segsize = 2 << 20'
    expect_limit $((3 << 20)) -DDEFINE='uint64_t gasnet_max_segsize = 3 << 20'
    expect_limit $((4 << 20)) -DDEFINE='const char *gasnet_max_segsize_str = "4 MB"'
    expect_limit $((5 << 20)) -DASSIGN='gasnet_max_segsize = 1, gasnet_max_segsize_str = "5M/H"'
    GASNET_MAX_SEGSIZE=6M expect_limit $((6 << 20)) -DASSIGN='gasnet_max_segsize_str = "5M"'
    build_modes limited -DASSIGN='gasnet_max_segsize_str = "plenty"'
    refused "gasnet_max_segsize_str='plenty' is not understood. Give " timeout 120 ./limited
}
