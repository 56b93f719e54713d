# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# An install that has been moved.

# Copies the install to ./moved. The original stays, so the tests look for its name in their results.
move_install() {
    old_prefix=$(variable "$seq" prefix) moved=$PWD/moved
    [[ $libdir == "$old_prefix"/lib?(64) && $includedir == "$old_prefix/include" &&
        $bindir == "$old_prefix/bin" && $datadir == "$old_prefix/share" ]] ||
        { echo 'the folders are not the usual ones' && exit $SKIP; }
    mkdir "$moved"
    (cd "$old_prefix" && shopt -s nullglob && cp -a --parents bin/{plenum-*,gasnetrun_*,amudprun} share/plenum \
        include/{{gasnet,amx,amudp,plenum}*,*-conduit} "${libdir##*/}"/{libgasnet*,libplenum*,plenum*,cmake/Plenum,pkgconfig/gasnet*} "$moved")
    bindir=$moved/bin PKG_CONFIG_PATH=$moved/${libdir##*/}/pkgconfig
}

# expect_moved TEXT: it leads to the moved headers or libraries, and never to the old ones.
expect_moved() {
    [[ $1 == *"$moved/"* && $1 != *@("$includedir"|"$libdir")@([[:space:]:\]]*|/*-conduit*|/plenum/*|) ]] ||
        fail "this has not moved: $1"
}

test_moved_packages() {
    move_install
    local file package pc='pkg-config --define-prefix'
    for file in "$PKG_CONFIG_PATH"/*.pc; do
        package=$(basename "$file" .pc)
        expect_moved "$($pc --cflags "$package")"
        expect_moved "$($pc --static --libs "$package")"
        [[ $($pc --variable=GASNET_PREFIX "$package") == "$moved" ]]
    done
    [[ $($pc --variable=GASNET_CC "$seq") == "$cc" && $($pc --variable=bindir "$seq") == "$bindir" ]]
    $cc -o usual "$here"/{main,ring}.c $($pc --cflags --libs "$par")
    $cc -o static "$here"/{main,ring}.c $($pc --cflags "$par") \
        $($pc --variable=GASNET_LDFLAGS "$par") $($pc --variable=GASNET_LIBS "$par")
    for file in usual static; do
        expect_moved "$(readelf -d $file)"
        expect_ring launch ./$file
    done
}

test_moved_fragments() {
    move_install
    local file
    for file in moved/include/{,*/}*.mak; do
        expect_moved "$(from_fragment "$file")"
    done
    file=$conduit-conduit/$conduit-seq.mak
    ln -s "$moved/include/$file" link.mak
    expect_moved "$(from_fragment link.mak)"
    cp "$includedir/$file" alone.mak
    diff <(from_fragment alone.mak) <(from_package "$seq")
}

test_moved_commands() {
    move_install
    [[ $(readlink -f "$bindir/amudprun") == "$(readlink -f "$bindir/plenum-run")" ]]
    ! readelf -d "$bindir"/* | grep libgasnet || fail 'a command needs a library of the install'
    "$bindir/plenum-info" >output
    rm "$bindir"/plenum-fabric-*
    refused "no plenum-fabric-CONDUIT lies beside $bindir/" "$bindir/plenum-fabric" --help
}
