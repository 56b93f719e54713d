# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# The headers and the exported symbols.

# Each header alone, then all together, with the exported flags and with the bare minimum.
test_headers() {
    local header command strict='-Wall -Wextra -Wpedantic -Wcast-qual -Werror -fsyntax-only'
    for header in "$includedir"/{gasnet,amx,amudp,plenum}*.h; do
        printf '#include <%s>\nint not_empty(void);\n' "${header##*/}" >"${header##*/}.c"
    done
    cat ./*.h.c >all.c
    $cc -std=c99 $strict $(pkg-config --cflags "$seq") ./*.h.c
    for command in {gcc,clang}\ -std={c99,c2x} {g++,clang++}\ -xc++\ -std=c++{11,20}; do
        command -v "${command%% *}" >/dev/null || continue
        $command $strict $(variable "$par" GASNET_CFLAGS) $(pkg-config --cflags "$par") all.c
        $command $strict -DGASNET_SEQ $(variable "$seq" GASNET_INCLUDES) all.c
    done
    $cc -M $(pkg-config --cflags "$par") all.c >included
    ! grep -E 'pmix|infiniband' included || fail 'a client sees the headers of a dependency'
    refused 'exactly one of' $cc -fsyntax-only -DGASNET_PAR $(pkg-config --cflags "$seq") all.c
}

test_exports() {
    need_library so
    local library
    for library in "$libdir"/libgasnet*.so; do
        nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' >symbols
        [[ -s symbols ]]
        ! grep -vE '^(gex_|_?gasnet|AM_|AMX_|AMUDP_|plenum_|pli_).*@@PLENUM_' symbols ||
            fail "$library exports those"
    done
}

# A binary of the first release must find its library, each symbol, and data of the same size.
test_released_symbols() {
    need_library so
    local name mode wanted
    for name in _tools "${conduits[@]/#/-}"; do
        for mode in seq par; do
            wanted=$(grep -v '^#' "$here/released-symbols")" pli_needs_libgasnet_${name#-}_$mode"
            [[ $name != _tools ]] || wanted=$(sed "/^# A conduit/,\$d; /^#/d" "$here/released-symbols")
            nm -DP -td --defined-only --with-symbol-versions "$libdir/libgasnet$name-$mode.so.0" |
                awk 'sub(/@+PLENUM_0$/, "", $1) { print $1; print $1 ":" $4 + 0 }' >symbols
            ! printf '%s\n' $wanted | grep -vxFf symbols || fail "libgasnet$name-$mode lacks those"
        done
    done
}

test_released_client() {
    need_library so
    local name mode
    for name in "${conduits[@]}"; do
        for mode in seq par; do
            $cc -O1 -o released "$here/released.c" $(pkg-config --libs "gasnet-$name-$mode")
            can_run "$name" || continue
            timeout 120 "$bindir/plenum-run" -n 4 ./released >output
            [[ $(grep -c 'is done, in place' output) == 4 ]]
            [[ $name != smp ]] || continue
            launch ./released >output
            [[ $(grep -c 'is done, through the library' output) == 4 ]]
        done
    done
}

test_client_habits() {
    $cc -Wall -Werror -o habits "$here/habits.c" $(pkg-config --cflags --libs "$seq")
    ./habits
}

test_tools_alone() {
    local mode
    for mode in seq par; do
        $cc -o tools "$here/tools.c" $(pkg-config --cflags --libs "gasnet_tools-$mode")
        ./tools
    done
}

test_unspecified_names() {
    local version strict='-Wall -Wextra -Wpedantic -Werror'
    version=$(variable "$seq" PLENUM_VERSION) version=${version%.*}
    $cc -std=c99 $strict -o c "$here/names.c" $(pkg-config --cflags --libs "$seq")
    $cxx -xc++ -std=c++11 $strict -o c++ "$here/names.c" $(pkg-config --cflags --libs "$par")
    local program
    for program in ./c ./c++; do
        refused 'gasnet_AMRequestShort: the count of handler arguments is 3, but 2 follow' timeout 120 $program
        grep -qxF "core $version, extended ${conduit^^} $version" output
    done
}
