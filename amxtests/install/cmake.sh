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
    sed -i "s|^prefix=.*|prefix=/absent|" "$PKG_CONFIG_PATH"/*.pc
    PKG_CONFIG_PATH='' CC=$cc cmake -S moved/share/plenum/examples -B . -DCONDUIT="$conduit"
    cmake --build .
    expect_moved "$(readelf -d hello)"
}
