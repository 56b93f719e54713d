# shellcheck shell=bash disable=SC2016,SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# plenum-caf and the coarray libraries. PLENUM_FC may name the gfortran to use.

need_gfortran() {
    fc=${PLENUM_FC:-gfortran} caf=$bindir/plenum-caf
    need "$fc"
    version=$("$fc" -dumpfullversion | cut -d. -f1)
    ((version >= 12 && version <= 16)) || { echo 'gfortran 12 to 16 is not installed' && exit $SKIP; }
    cp "$datadir/plenum/examples/heat.f90" .
}

# expect_heat COMMAND...: the figure is cos(pi / 201) to the power of 500.
expect_heat() {
    "$@" >result
    diff result - <<<'4 images: 0.9408 of the heat is left'
}

on_one_host() {
    timeout 120 "$bindir/plenum-run" -n 4 "$@"
}

test_coarrays_by_wrapper() {
    need_gfortran
    "$caf" -O2 -Wall -Werror heat.f90 -o heat
    expect_heat on_one_host ./heat
    [[ $(timeout 120 ./heat) == '1 images: '* ]]

    local name
    mv heat.f90 'my $heat; file.f90'
    "$caf" -O2 -flto -c 'my $heat; file.f90' -o --show
    mv -- --show 'my heat.o'
    for name in "${conduits[@]}"; do
        "$caf" -O2 -flto 'my heat.o' --conduit "${name^^}" -o "heat-$name"
        ! can_run "$name" || expect_heat launch "./heat-$name"
    done
    "$caf" --show 'my $heat; file.f90' -o shown >line
    [[ ! -e shown ]]
    bash line
    expect_heat on_one_host ./shown
    "$caf" -v 2>/dev/null
    [[ $("$caf" --version) == "$("$fc" --version)" ]]
}

test_coarrays_with_options() {
    need_gfortran
    printf '%s\n' 'integer, allocatable :: list(:)' 'if (this_image() > 2) stop' \
        'do while (size(stopped_images()) < 2)' 'end do' 'list = stopped_images()' \
        'sync images (int(3 - this_image(), 4))' 'if (any(list /= [3, 4])) error stop' 'end' >wide.f90
    "$caf" -fdefault-integer-8 wide.f90 -o wide
    on_one_host ./wide
    need_library a
    "$caf" -static-libgfortran heat.f90 -o heat
    expect_heat on_one_host ./heat
}

test_coarrays_name_a_deadlock() {
    need_gfortran
    printf '%s\n' 'use iso_fortran_env' 'type(event_type) :: e[*]' 'if (this_image() == 1) event wait (e)' \
        'sync all' 'end' >stuck.f90
    "$caf" stuck.f90 -o stuck
    PLENUM_TIME_LIMIT=5s refused 'rank 0 waits in EVENT WAIT' on_one_host ./stuck
    grep -q 'rank 3 waits in SYNC ALL' output
}

test_coarrays_keep_files() {
    need_gfortran
    printf '%s\n' 'if (this_image() == 2) then' 'open (10, file="kept")' 'write (10, "(a)") "text"' \
        'stop' 'end if' 'do while (image_status(2) == 0)' 'end do' 'error stop' 'end' >files.f90
    "$caf" files.f90 -o files
    refused 'ERROR STOP' on_one_host ./files
    [[ $(<kept) == text ]]
}

test_coarrays_on_two_hosts() {
    need_gfortran
    need_open_mpi
    [[ " ${conduits[*]} " == *' udp '* ]] || { echo 'there is no udp conduit' && exit $SKIP; }
    local rig=("$here/../rigs/netns/with-hosts" --hosts 2)
    "${rig[@]}" true || exit
    "$caf" --conduit=udp -O2 heat.f90 -o heat
    expect_heat "${rig[@]}" timeout 120 "$bindir/plenum-run" -n 4 -H h1,h2 ./heat
}

test_coarrays_by_pkg_config() {
    need_gfortran
    "$fc" heat.f90 -o heat $(pkg-config --cflags --libs "plenum-caf-$conduit-$version")
    expect_heat on_one_host ./heat
    [[ ${PLENUM_FC-} ]] ||
        diff <(pkg-config --libs "plenum-caf-$conduit") <(pkg-config --libs "plenum-caf-$conduit-$version")
}

test_coarrays_by_make_and_cmake() {
    need_gfortran
    printf 'heat: heat.f90\n\t$(FC) -o $@ $<\n' >Makefile
    make FC="$caf"
    expect_heat on_one_host ./heat

    # A shared library and its program must see one runtime.
    need cmake
    sed -i 's/^program heat/subroutine heat/; s/^end program/end subroutine/' heat.f90
    printf 'call heat()\nsync all\nend\n' >main.f90
    printf '%s\n' 'cmake_minimum_required(VERSION 3.13)' 'project(heat Fortran)' \
        'add_library(plate SHARED heat.f90)' 'add_executable(main main.f90)' \
        'target_link_libraries(main plate)' >CMakeLists.txt
    FC=$caf cmake -B build
    cmake --build build
    expect_heat on_one_host build/main
}

test_coarrays_by_fpm() {
    need_gfortran
    need fpm
    mkdir app
    mv heat.f90 app/main.f90
    echo 'name = "heat"' >fpm.toml
    fpm run --compiler "$caf" --runner "timeout 120 $bindir/plenum-run -n 4" >output
    expect_heat grep images output
}

test_coarrays_moved() {
    need_gfortran
    move_install
    ln -s "$bindir/plenum-caf" link
    expect_moved "$(./link --show heat.f90) "
    ./link heat.f90 -o heat
    expect_heat on_one_host ./heat
}

test_coarray_wrapper_refuses() {
    need_gfortran
    refused "no conduit \"pigeon\". This Plenum has:.* $conduit" "$caf" --conduit=pigeon heat.f90
    refused 'no conduit "a b"' env PLENUM_CONDUIT='a b' "$caf" heat.f90
    refused '--fc needs a value' "$caf" heat.f90 --fc
    refused 'no compiler "absent".*PLENUM_FC' "$caf" --fc=absent heat.f90
    refused 'leads back to plenum-caf' env PLENUM_FC="$caf" timeout 60 "$caf" heat.f90
    refused 'Leave it out' "$caf" -fcoarray=single heat.f90
    printf '#!/bin/sh\necho "$VERSION"\n' >'other fc'
    chmod +x 'other fc'
    refused 'is version 11.4.0.* 12 to 16' env VERSION=11.4.0 "$caf" --fc='./other fc' heat.f90
    "$caf" -c heat.f90
    refused "heat.o\" was compiled by gfortran $version" \
        env VERSION=$((version == 16 ? 15 : 16)).1.0 "$caf" --fc='./other fc' heat.o
}

# The second program uses only names that every version has, and so links.
test_coarrays_with_another_library() {
    need_gfortran
    local other flags
    printf 'sync all\nprint *, "it ran"\nend\n' >plain.f90
    for other in 12 15 16; do
        ((other != version && (other != 12 || version > 14))) || continue
        flags=$(pkg-config --cflags --libs "plenum-caf-$conduit-$other")
        ((other != 12 && version > 14)) || refused 'undefined reference' "$fc" heat.f90 $flags
        "$fc" plain.f90 -o plain $flags
        refused "compiled by gfortran $version, but is linked with libplenum-caf$other" on_one_host ./plain
        ! grep 'it ran' output || fail 'the program had started'
    done
}

test_coarray_heap_limit() {
    need_gfortran
    printf '%s\n' 'type box' 'integer(1), allocatable :: v(:)' 'end type' 'type(box) :: b[*]' \
        'integer(1), allocatable :: a(:)[:]' 'allocate (b%v(2**26))' 'b%v(2**26) = 7' 'sync all' \
        'if (b[1]%v(2**26) /= 7) error stop' 'allocate (a(2**26)[*])' 'end' >limit.f90
    "$caf" limit.f90 -o limit
    on_one_host ./limit
    (ulimit -v 4000000 && on_one_host ./limit)
    # The component goes beyond the limit, and the coarray cannot.
    GASNET_MAX_SEGSIZE=32MB refused '67108864 bytes for a coarray. The limit is 33554432' on_one_host ./limit
}

# Each library has all 45 entry points of its gfortran, and nothing else but what it wraps.
test_coarray_entry_points() {
    need_gfortran
    need_library so
    nm -DP --defined-only "$libdir/libplenum-caf$((version < 15 ? 12 : version)).so" |
        awk '$2 == "T" && $1 !~ /^(__wrap_|_init$|_fini$)/ { print $1 }' | sort >defined
    grep -aoE '_gfortran_caf_[a-z_]+' "$("$fc" -print-prog-name=f951)" | sort -u >called
    diff called defined
    [[ $(wc -l <defined) == 45 ]]
}
