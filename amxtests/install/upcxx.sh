# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# The stand-in for GASNet's sources that UPC++ builds.

# The steps that UPC++'s build takes with the folder.
test_upcxx_folder() {
    local folder=$datadir/plenum/upcxx
    [[ -r $folder/gasnetex.h && -r $folder/gasnet_config.h.in ]]
    grep -qE 'EX_SPEC_VERSION_MINOR [0-9]+' "$folder/docs/GASNet-EX.txt"
    refused 'only these conduits' "$folder/configure" --enable-ofi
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
