# shellcheck shell=bash disable=SC2034,SC2154 # "installed" shares its variables
# plenum-chapel, on a mock of Chapel's tree, which reads, builds on and deletes the folder for GASNet
# in the ways that Chapel does.

# Narrows the conduits to those that Chapel knows, and makes ./chapel.
start_chapel() {
    mapfile -t conduits < <(printf '%s\n' smp udp ibv ofi | grep -xFf <(printf '%s\n' "${conduits[@]}"))
    conduit=${conduits[0]} command=$bindir/plenum-chapel
    unset "${!CHPL_@}"
    export CHPL_COMM=gasnet CHPL_COMM_SUBSTRATE=$conduit CHPL_GASNET_SEGMENT=fast
    mock_tree "$PWD/chapel"
}

# refused_literally TEXT COMMAND...
refused_literally() {
    refused . timeout 60 "${@:2}"
    grep -qF -- "$1" output || fail "no \"$1\" in: $(cat output)"
}

point_chapel() {
    timeout 60 "$command" "$@"
}

build_chapel() {
    timeout 120 make -s -C chapel "$@"
}

chapel_folder() {
    echo "${1:-$PWD/chapel}/third-party/gasnet/install/mock/substrate-$CHPL_COMM_SUBSTRATE/seg-$CHPL_GASNET_SEGMENT"
}

# mock_tree FOLDER
mock_tree() {
    mkdir -p "$1"/{util,third-party/gasnet}
    touch "$1"/third-party/gasnet/{Makefile,README}
    cat >"$1/util/printchplenv" <<'END'
#!/bin/sh
[ "$*" = '--all --internal --simple' ] && [ "$CHPL_HOME/util/printchplenv" = "$0" ] || exit 1
env | grep ^CHPL_
echo "CHPL_GASNET_UNIQ_CFG_PATH=${MOCK_PATH-mock/substrate-$CHPL_COMM_SUBSTRATE/seg-$CHPL_GASNET_SEGMENT}"
exit "${MOCK_STATUS:-0}"
END
    chmod +x "$1/util/printchplenv"
    sed 's/^    /\t/' >"$1/Makefile" <<'END'
GASNET_INSTALL_DIR = $(CURDIR)/third-party/gasnet/install/mock/substrate-$(CHPL_COMM_SUBSTRATE)/seg-$(CHPL_GASNET_SEGMENT)
program: runtime.o
    $(GASNET_CC) $(GASNET_LDFLAGS) -o $@ $< $(GASNET_LIBS)
runtime.o: runtime.c
    $(GASNET_CC) -MMD -MP $(GASNET_MISC_CFLAGS) $(GASNET_DEFINES) $(GASNET_INCLUDES) -c $<
bundled: $(GASNET_INSTALL_DIR)
$(GASNET_INSTALL_DIR): third-party/gasnet/Makefile third-party/gasnet/README
    rm -rf $@ && touch built-its-own
-include $(GASNET_INSTALL_DIR)/include/$(CHPL_COMM_SUBSTRATE)-conduit/$(CHPL_COMM_SUBSTRATE)-par.mak runtime.d
END
    cat >"$1/runtime.c" <<'END'
#include "gasnet.h"
#include <stdio.h>
static const char modes[] = ""
#ifdef GASNET_SEGMENT_FAST
    "fast"
#endif
#ifdef GASNET_SEGMENT_LARGE
    "large"
#endif
#ifdef GASNET_SEGMENT_EVERYTHING
    "everything"
#endif
    ;
int main(int argc, char **argv)
{
    if (argc > 1)
        return puts(modes) < 0;
    gasnet_init(&argc, &argv);
    gasnet_attach(NULL, 0, GASNET_PAGESIZE, 0);
    printf("%d of %d, %s\n", (int)gasnet_mynode(), (int)gasnet_nodes(), modes);
    fflush(stdout);
    gasnet_barrier_notify(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_barrier_wait(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_exit(0);
}
END
}

# Enough of an install for the command, which finds it from its own place.
copy_plenum() {
    local headers
    headers=$1/bin/$(realpath -ms --relative-to="$bindir" "$includedir")
    mkdir -p "$1/bin" "$headers"
    cp "$command" "$1/bin"
    cp -R "$includedir/plenum.h" "$includedir/$conduit-conduit" "$headers"
}

# expect_job LAUNCHER...
expect_job() {
    timeout 120 "$@" chapel/program >output
    diff <(sort output) <(printf '%s\n' {0,1}" of 2, $CHPL_GASNET_SEGMENT")
}

# With Chapel's own command lines. ibv needs an adapter, so its launcher starts another program.
test_chapel_every_configuration() {
    start_chapel
    for CHPL_COMM_SUBSTRATE in "${conduits[@]}"; do
        for CHPL_GASNET_SEGMENT in fast large everything; do
            CHPL_HOME=$PWD/chapel point_chapel
            rm -f chapel/runtime.[od]
            build_chapel bundled program
            [[ ! -e chapel/built-its-own && $(chapel/program mode) == "$CHPL_GASNET_SEGMENT" ]]
            case $CHPL_COMM_SUBSTRATE in
            smp) expect_job env GASNET_PSHM_NODES=2 ;;
            udp) expect_job env GASNET_SPAWNFN=L "$(chapel_folder)/bin/amudprun" -np 2 ;;
            ofi) expect_job "$(chapel_folder)/bin/gasnetrun_ofi" -n 2 -N 2 -c 0 -E HOME ;;
            ibv) [[ $(timeout 120 "$(chapel_folder)/bin/gasnetrun_ibv" -n 2 -N 2 -c 0 -E HOME echo a) == $'a\na' ]] ;;
            esac
        done
    done
}

# Chapel 2 takes the words of Cflags and Libs as they stand, less the linker's options.
test_chapel_package() {
    start_chapel
    local package flags libraries cc
    CHPL_GASNET_SEGMENT=large
    point_chapel chapel
    package=$(chapel_folder)/lib/pkgconfig/gasnet-$conduit-par.pc
    pkg-config --exists "$package"
    [[ $(<"$package") != *@(\$|Requires)* ]]
    cc=$(sed -n 's/^GASNET_CC=//p' "$package")
    grep -qxF "GASNET_LD=$cc" "$package"
    grep -q '^GASNET_CXX=.' "$package"
    read -ra flags < <(sed -n 's/^Cflags://p' "$package")
    read -ra libraries < <(sed -n 's/^Libs://p' "$package" | sed 's/ -W[^ ]*//g')
    "$cc" -o program chapel/runtime.c "${flags[@]}" "${libraries[@]}"
    [[ -f $(pkg-config --variable=libdir "gasnet-$conduit-par")/libgasnet-$conduit-par.a ]] ||
        export LD_LIBRARY_PATH=$PKG_CONFIG_PATH/..
    [[ $(./program mode) == large ]]
}

test_chapel_deletion_spares_plenum() {
    start_chapel
    copy_plenum copy
    find copy -printf '%p %s %T@\n' >before
    mkdir -p "$(dirname "$(chapel_folder)")"
    ln -s "$PWD/copy" "$(chapel_folder)"
    command=copy/bin/plenum-chapel point_chapel chapel
    command=copy/bin/plenum-chapel point_chapel --check chapel
    grep -qF "$PWD/copy/" "$(chapel_folder)/include/gasnet.h"
    [[ $(readlink "$(chapel_folder)/bin/amudprun") == "$PWD/copy/bin/amudprun" ]]
    refused_literally 'does not lead to' "$command" --check chapel
    touch -d '1 hour ago' "$(chapel_folder)"
    refused_literally 'will build its own GASNet' copy/bin/plenum-chapel --check chapel
    build_chapel bundled
    [[ -e chapel/built-its-own && ! -e $(chapel_folder) ]]
    diff before <(find copy -printf '%p %s %T@\n')

    copy_plenum "$(chapel_folder)"
    refused_literally 'which Chapel deletes' "$(chapel_folder)/bin/plenum-chapel" chapel
    [[ -x $(chapel_folder)/bin/plenum-chapel ]]
}

test_chapel_replaces_and_rebuilds() {
    start_chapel
    mkdir -p "$(chapel_folder)/lib"
    touch "$(chapel_folder)/lib/libgasnet-$conduit-par.a"
    refused_literally 'does not lead to' "$command" --check chapel
    point_chapel chapel
    [[ ! -e $(chapel_folder)/lib/libgasnet-$conduit-par.a ]]
    build_chapel runtime.o
    build_chapel --question runtime.o
    sleep 1 # for file systems that keep whole seconds
    point_chapel chapel
    ! build_chapel --question runtime.o || fail 'the runtime would not be compiled again'
}

test_chapel_tree_from_the_future() {
    start_chapel
    touch -d tomorrow chapel/third-party/gasnet/README
    point_chapel chapel
    point_chapel --check chapel
    build_chapel bundled
    [[ ! -e chapel/built-its-own ]]
}

test_chapel_odd_paths() {
    start_chapel
    # shellcheck disable=SC2016
    local tree='-my $(touch oops) * tree'
    mock_tree "./$tree"
    ln -s "$command" linked
    command=./linked point_chapel -- "$tree"
    point_chapel --check "./$tree"
    [[ -x $(chapel_folder "./$tree")/bin/amudprun && ! -e oops ]]
    copy_plenum 'my plenum'
    refused_literally "cannot name \"$PWD/my plenum/" 'my plenum/bin/plenum-chapel' chapel
}

test_chapel_refusals() {
    start_chapel
    local other=udp path
    [[ $conduit != udp ]] || other=ibv
    [[ $(point_chapel --help) == Usage:*--check* ]]
    refused_literally 'set CHPL_HOME' "$command"
    refused_literally '"nowhere" is not a Chapel source tree' "$command" nowhere
    refused_literally 'unknown option "--bogus"' "$command" --bogus
    refused_literally '"two", is not expected' "$command" chapel two
    refused_literally 'printchplenv" failed' env MOCK_STATUS=1 "$command" chapel
    refused_literally 'CHPL_COMM is "none"' env CHPL_COMM=none "$command" chapel
    refused_literally "\"ucx\", which Plenum lacks; set it to one of: ${conduits[*]}" \
        env CHPL_COMM_SUBSTRATE=ucx "$command" chapel
    refused_literally 'CHPL_GASNET_SEGMENT is "huge"' env CHPL_GASNET_SEGMENT=huge "$command" chapel
    for path in '' mock "../../substrate-$conduit/seg-fast"; do
        refused_literally "CHPL_GASNET_UNIQ_CFG_PATH is \"$path\"" env MOCK_PATH="$path" "$command" chapel
    done
    copy_plenum copy
    refused_literally "--enable-$other" env CHPL_COMM_SUBSTRATE=$other copy/bin/plenum-chapel chapel
    [[ ! -e chapel/third-party/gasnet/install ]]
    touch chapel/third-party/gasnet/install
    refused_literally 'cannot write in' "$command" chapel
}
