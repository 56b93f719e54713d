# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# Builds with CMake.

test_example_by_cmake() {
    need cmake
    PKG_CONFIG_PATH='' CC=$cc cmake -S "$datadir/plenum/examples" -B . -DCONDUIT="$conduit" \
        -DCMAKE_PREFIX_PATH="${libdir%/*}"
    cmake --build .
    [[ $(launch ./hello | grep -c 'of 4: hello') == 4 ]]
}

test_moved_example_by_cmake() {
    need cmake
    move_install
    PKG_CONFIG_PATH='' CC=$cc cmake -S moved/share/plenum/examples -B . -DCONDUIT="$conduit"
    cmake --build .
    expect_moved "$(cat CMakeFiles/hello.dir/{flags.make,link.txt})"

    cp -R moved/share/plenum/examples copy
    CC=$cc cmake -S copy -B by-pkg-config -DCONDUIT="$conduit"
    grep -q "^Plenum_DIR:PATH=$moved/" by-pkg-config/CMakeCache.txt
}

# configure_project OPTION...: the project in the folder "cmake".
configure_project() {
    PKG_CONFIG_PATH='' CC=$cc cmake -S "$here/cmake" -B . "$@"
}

test_fragments_by_cmake() {
    need cmake
    CFLAGS=$(variable "$seq" GASNET_MISC_CFLAGS) configure_project -DFRAGMENTS="$includedir" \
        -DCMAKE_INSTALL_PREFIX="$PWD/legion"
    make install
    local name
    for name in "${conduits[@]}"; do
        ! can_run "$name" || expect_ring launch "./$name-par"
    done
    expect_ring launch "./$conduit-parsync"
    need_library a
    cmp legion/lib/"libgasnet-$conduit-parsync.a" "$libdir/lib$par.a"
}

test_cmake_package() {
    need cmake
    need_library a
    need_library so
    local name targets=("${conduits[@]/%/-par}" "$conduit"-{seq,parsync,seq-static} tools-{seq,par-static})
    configure_project -DPlenum_DIR="$libdir/cmake/Plenum" -DTARGETS="$(IFS=';' && echo "${targets[*]}")" >output
    [[ $(sed -n "s/^-- Plenum $(variable "$seq" PLENUM_VERSION) has //p" output | tr ';' '\n' | sort | xargs) == "${conduits[*]}" ]]
    [[ $(<launcher) -ef $bindir/plenum-run ]]
    make
    for name in "${targets[@]}"; do
        readelf -d "$name" >dynamic
        case $name in
        *-static) ! grep libgasnet dynamic || fail "$name needs a shared library" ;;
        *) grep -q "libgasnet.${name%sync}.so" dynamic ;;
        esac
        grep -q -e -z,nodelete "CMakeFiles/$name.dir/link.txt"
        case $name in
        tools-*) timeout 120 "./$name" ;;
        *) ! can_run "${name%%-*}" || expect_ring launch "./$name" ;;
        esac
    done
}

test_cmake_package_requests() {
    need cmake
    local version wanted find=(configure_project -DCMAKE_PREFIX_PATH="$libdir/cmake")
    version=$(variable "$seq" PLENUM_VERSION)
    for wanted in "${version%%.*}" "${version%.*}" "$version;EXACT" "0...$version" "COMPONENTS;$conduit"; do
        "${find[@]}" -DWANTED="$wanted"
    done
    for wanted in "$version.1" "$((${version%%.*} + 1))" "0...<$version" '0.0.1;EXACT'; do
        refused "version: $version" "${find[@]}" -DWANTED="$wanted"
    done
    refused 'There is no conduit "owl".  Name one of:' "${find[@]}" -DWANTED='COMPONENTS;owl'
}

test_moved_cmake_package() {
    need cmake
    move_install
    mv moved 'with spaces'
    moved="$PWD/with spaces" bindir="$PWD/with spaces/bin"
    configure_project -DCMAKE_PREFIX_PATH="$moved/${libdir##*/}/cmake" -DTARGETS="$conduit-seq"
    make
    expect_moved "$(cat "CMakeFiles/$conduit-seq.dir"/{flags.make,link.txt})"
    [[ $(<launcher) == "$bindir/plenum-run" ]]
    expect_ring launch "./$conduit-seq"
}
