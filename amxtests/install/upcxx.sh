# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# The stand-in for GASNet's sources that UPC++ builds.

# The steps that UPC++'s build takes with the folder.
test_upcxx_folder() {
    local folder=$datadir/plenum/upcxx
    [[ -r $folder/gasnetex.h && -r $folder/gasnet_config.h.in ]]
    grep -qE 'EX_SPEC_VERSION_MINOR [0-9]+' "$folder/docs/GASNet-EX.txt"
    refused 'only these conduits' "$folder/configure" --enable-ucx
    "$folder/configure" --disable-parsync --enable-"$conduit" --enable-debug --with-cc="$cc -DMINE" --with-cxx="$cxx"
    make -C "$conduit-conduit" "$conduit-par.mak" seq par
    make -C other/amudp amudprun
    make all install prefix="$PWD/installed"
    echo '@CONDUITS@/@EXESUFFIX@/@CC_FAMILY@' >template
    CONFIG_FILES=filled:template ./config.status
    grep -qxE "(.* )?$conduit( .*)?//(GNU|CLANG)" filled
    from_fragment "installed/include/$conduit-conduit/$conduit-par.mak" >variables
    grep -qxF "GASNET_CC=$cc -DMINE" variables
    grep -qxF "GASNET_LIBS=$(variable "$par" GASNET_LIBS)" variables
    [[ -x installed/bin/amudprun ]]
}

test_moved_upcxx_folder() {
    move_install
    moved/share/plenum/upcxx/configure
    expect_moved "$(from_fragment "$conduit-conduit/$conduit-par.mak")"
    [[ $(readlink bin/amudprun) == "$bindir/amudprun" ]]
    $cc -M -DGASNET_SEQ -Imoved/include{,/"$conduit-conduit"} moved/share/plenum/upcxx/gasnetex.h >included
    ! grep -F "$includedir/gasnet" included || fail 'the stand-in header leads to the old one'
}

# stand_in OPTION...: configures in a fresh ./tree, and lists the PAR fragment in ./variables.
stand_in() {
    rm -rf tree variables
    mkdir tree
    (cd tree && "$datadir/plenum/upcxx/configure" "$@") || return
    local fragment=tree/$conduit-conduit/$conduit-par.mak
    [[ ! -e $fragment ]] || from_fragment "$fragment" >variables
}

test_upcxx_prefix() {
    local odd="$PWD/a b'\$c#d" installed
    stand_in
    make -C tree install DESTDIR="$PWD/usual"
    [[ -x usual/usr/local/gasnet/bin/amudprun ]]
    stand_in --prefix /opt/other
    make -C tree install DESTDIR="$PWD/staged"
    [[ $(echo staged/* staged/opt/other/*) == 'staged/opt staged/opt/other/bin staged/opt/other/include' ]]
    stand_in --prefix="$odd"
    make -C tree install
    make -C tree install
    make -C tree install prefix="$PWD/later"
    for installed in "$odd" later; do
        [[ -x $installed/bin/amudprun && -f $installed/include/$conduit-conduit/$conduit-seq.mak ]]
    done
    refused "prefix=: give a folder's full path" make -C tree install prefix= DESTDIR="$PWD/none"
    refused "prefix=here: give a folder's full path" stand_in --prefix=here
    refused "prefix=: give a folder's full path" stand_in --prefix
}

test_upcxx_spares_plenum() {
    move_install
    datadir=$moved/share stand_in --prefix="$moved"
    refused 'Plenum itself is installed there' make -C tree install
    diff -r "$moved/include/$conduit-conduit" "$includedir/$conduit-conduit"
}

test_upcxx_obeys() {
    local mode name
    stand_in --with-cflags=-DC --enable-cxxflags=-DCXX CPPFLAGS=-DCPP -with-ldflags=-Lthere --with-libs=-lmine
    grep -qx 'GASNET_CFLAGS=-O3 .*-DC' variables
    grep -qx 'GASNET_CXXFLAGS=-O3 .*-DCXX' variables
    [[ $(grep -cE '^GASNET_(CXX)?CPPFLAGS=-DCPP ' variables) == 2 ]]
    grep -qx 'GASNET_LDFLAGS=.* -Lthere' variables
    grep -qx 'GASNET_LIBS=.* -lmine' variables
    stand_in --enable-debug
    grep -q '^GASNET_CXXFLAGS=-O0 -g' variables
    stand_in --enable-debug --enable-debug=no
    grep -q '^GASNET_CXXFLAGS=-O3' variables

    stand_in --disable-auto-conduit-detect --disable-"$conduit" --with-"$conduit" --without-parsync --enable-ucx=probe
    [[ $(cd tree && echo ./*/*.mak) == "./$conduit-conduit/$conduit-par.mak ./$conduit-conduit/$conduit-seq.mak" ]]
    stand_in --disable-pthreads
    for name in "${conduits[@]}"; do
        [[ $(echo "tree/$name-conduit"/*.mak) == "tree/$name-conduit/$name-seq.mak" ]]
    done

    for mode in --enable-segment-{fast:FAST,large:LARGE,everything:EVERYTHING} \
        '--disable-segment-fast --disable-segment-everything:LARGE'; do
        stand_in ${mode%:*}
        $cc -E -dM $(sed -n 's/^GASNET_CPPFLAGS=//p' variables) "$includedir/gasnetex.h" >macros
        [[ $(grep '^#define GASNET_SEGMENT_' macros) == "#define GASNET_SEGMENT_${mode#*:} 1" ]]
    done

    stand_in
    mv variables usual
    stand_in --enable-pshm --disable-{aligned-segments,kind-cuda-uva,trace,mpi,mpi-compat} \
        --enable-kind-hip=probe --with-{maxeps=33,ibv-max-medium=65536,ofi-provider=cxi}
    diff usual variables
}

# kinds_after COUNT OPTION...: the fragment, and the copied header as text, show so many macros.
kinds_after() {
    local flags macro='define GASNET_HAVE_MK_CLASS_(CUDA_UVA|MULTIPLE) '
    stand_in "${@:2}"
    for flags in CPPFLAGS CXXCPPFLAGS; do
        $cc -E -dM $(sed -n "s/^GASNET_$flags=//p" variables) "$includedir/gasnet_mk.h" >macros
        [[ $(grep -cE "$macro" macros) == "$1" ]] || fail "not $1 kinds in $flags after: ${*:2}"
    done
    [[ $(grep -cE "$macro" tree/gasnet_config.h) == "$1" ]] || fail "the copy differs after: ${*:2}"
}

test_upcxx_kinds() {
    local option installed=0
    $cc -E -dM "$includedir/gasnet_config.h" >macros
    ! grep -q GASNET_HAVE_MK_CLASS_CUDA_UVA macros || installed=2
    kinds_after 0
    kinds_after 0 --disable-kind-cuda-uva --enable-memory-kinds
    for option in --enable-{kind-cuda-uva,memory-kinds}; do
        kinds_after $installed "$option=probe"
        if ((installed)); then
            kinds_after 2 --disable-memory-kinds "$option"
        else
            refused "error: $option: .*Configure Plenum with --enable-kind-cuda-uva" stand_in "$option"
            [[ ! -e tree/gasnet_config.h ]]
        fi
    done
}

test_upcxx_refuses() {
    local options reason
    while IFS=: read -r options reason; do
        refused "^configure: error: .*$reason" stand_in $options
        [[ ! -e tree/gasnet_config.h ]]
    done <<END
--enable-ucx:--enable-ucx: .* only these conduits: .*$conduit
--disable-auto-conduit-detect:every conduit is disabled
--disable-seq --disable-pthreads:every thread mode is disabled
--enable-par --disable-pthreads:--enable-par needs threads
--enable-seq=maybe:give yes or no
--enable-segment-fast --enable-segment-large:enabled: fast large. Choose one
--disable-segment-fast --disable-segment-large --disable-segment-everything:every segment mode
--disable-pshm:GASNET_SUPERNODE_MAXSIZE=1
--enable-pshm=no:GASNET_SUPERNODE_MAXSIZE=1
--enable-pshm-xpmem:memfd
--with-max-segsize=2GB:--with-max-segsize=2GB: .*GASNET_MAX_SEGSIZE
--with-gasnet-cspawn-cmd=srun: GASNET_CSPAWN_CMD
--with-ibv-ports=mlx5_0: GASNET_IBV_PORTS
--with-ibv-spawner=mpi:finds its launcher
--enable-kind-hip:no device memory but CUDA's
--enable-kind-ze:no device memory but CUDA's
--enable-kind-cuda-uva=maybe:give yes or no
--enable-trace:no such build
--with-maxeps=257:limit is 256
--with-ibv-max-medium=much:limit is 65536
--with-cc:give a value
--host=aarch64-linux-gnu:cannot obey
--enable-pigeons:--enable-pigeons: .*--disable-option-checking
END
    stand_in --enable-pigeons --disable-option-checking 2>warnings
    grep -q 'enable-pigeons is ignored' warnings
}
