# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# Ways to link, and life beside other software.

# Only the -L and -l words, as Caffeine keeps them.
test_static() {
    need_library a
    local mode package libraries
    for mode in seq parsync; do
        package=gasnet-$conduit-$mode
        libraries=$(variable "$package" GASNET_LIBS | xargs -n1 | grep '^-[Ll]')
        $cc -o ring "$here"/{main,ring}.c $(pkg-config --cflags "$package") $libraries
        ! grep libgasnet <(readelf -d ring) || fail 'it needs a shared library'
        expect_ring launch ./ring
    done
}

# As with conda's compilers, whose linker does not search the system's folders.
test_foreign_linker() {
    $cc -o ring "$here"/{main,ring}.c -Wl,--sysroot="$PWD" $(pkg-config --cflags "$seq") \
        $(variable "$seq" GASNET_LDFLAGS) $(variable "$seq" GASNET_LIBS)
    expect_ring launch ./ring
}

test_shared_from_cxx() {
    need_library so
    $cxx -O2 -xc++ -fdata-sections -Wl,--gc-sections -s -o ring "$here"/{main,ring}.c \
        $(pkg-config --cflags --libs "$par")
    grep -q "lib$par.so" <(readelf -d ring)
    grep -qaF "\$GASNetConduitName: ${conduit^^} \$" ring
    grep -qa 'GASNetConfig: RELEASE=[0-9].*THREADMODEL=PAR' ring
    expect_ring launch ./ring
}

test_plugin() {
    $cc -o loader "$here/loader.c" $(variable "$seq" GASNET_MISC_CFLAGS) -ldl
    local libraries
    for libraries in "$(pkg-config --libs "$seq")" "$(variable "$seq" GASNET_LDFLAGS) $(variable "$seq" GASNET_LIBS)"; do
        $cc -shared -fPIC -o plugin.so "$here/ring.c" $(pkg-config --cflags "$seq") $libraries
        expect_ring launch ./loader ./plugin.so
    done
}

test_beside_mpi() {
    need mpicc
    need_open_mpi
    mpicc -o both "$here"/{beside-mpi,ring}.c $(pkg-config --cflags --libs "$seq")
    export OMPI_MCA_btl=self,vader
    local first
    for first in mpi plenum; do
        expect_ring timeout 120 mpirun --oversubscribe -n 4 ./both $first
    done
}

test_mixing() {
    local name
    $cc -c "$here/main.c" -include gasnetex.h -fdata-sections $(pkg-config --cflags "$seq")
    $cc -c "$here/ring.c" $(pkg-config --cflags "$par")
    refused "pli_needs_libgasnet_${conduit}_seq" $cc -Wl,--gc-sections main.o ring.o $(pkg-config --libs "$par")
    for name in "${conduits[@]}"; do
        [[ $name == "$conduit" ]] ||
            refused "pli_needs_libgasnet_${conduit}_par" $cc main.o ring.o $(pkg-config --libs "gasnet-$name-par")
    done
    need_library a
    refused pli_link_only_one_gasnet_library $cc main.o ring.o $(variable "$seq" GASNET_LIBS) $(variable "$par" GASNET_LIBS)
    need_library so
    $cc -o both main.o ring.o $(pkg-config --libs "$seq" "$par")
    refused 'linked with both .*SEQ.* and .*PAR' ./both
}

# expect_ring_under_each_launcher PROGRAM
expect_ring_under_each_launcher() {
    expect_ring launch "$1"
    expect_ring env GASNET_PSHM_NODES=4 timeout 120 "$1"
    need_open_mpi
    expect_ring timeout 120 mpirun --oversubscribe -n 4 "$1"
}

test_address_sanitizer() {
    echo 'int main(void) { return 0; }' >empty.c
    { $cc -fsanitize=address $(variable "$seq" GASNET_MISC_CFLAGS) empty.c && ./a.out; } ||
        { echo 'AddressSanitizer does not work here' && exit $SKIP; }
    unset ASAN_OPTIONS LSAN_OPTIONS
    local name
    for name in "${conduits[@]}"; do
        can_run "$name" || continue
        $cc -g -fsanitize=address -o "ring-$name" "$here"/{main,ring}.c \
            $(pkg-config --cflags --libs "gasnet-$name-par")
        expect_ring launch "./ring-$name"
    done
    expect_ring_under_each_launcher "./ring-$conduit"
}

test_floating_point_flags() {
    local name
    for name in "${conduits[@]}"; do
        can_run "$name" || continue
        $cc -o "flags-$name" "$here"/{float-flags,ring}.c $(pkg-config --cflags --libs "gasnet-$name-seq") -lm
        timeout 120 "./flags-$name"
        GASNET_MAX_SEGSIZE=0.1/H GASNET_EXITTIMEOUT=0.7 expect_ring launch "./flags-$name"
    done
    expect_ring_under_each_launcher "./flags-$conduit"
}
