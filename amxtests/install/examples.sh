# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# The installed examples.

test_examples_by_pkg_config() {
    local source name
    for name in "${conduits[@]}"; do
        for source in "$datadir"/plenum/examples/*.c; do
            $cc -O1 -Wall -Wextra -Werror -o example "$source" \
                $(pkg-config --cflags --libs "gasnet-$name-seq") -lm
            ! can_run "$name" || launch ./example
        done
    done
}

test_examples_by_fragment() {
    cp "$datadir"/plenum/examples/{Makefile,hello.c} .
    local name
    for name in "${conduits[@]}"; do
        make -B PREFIX="${includedir%/*}" CONDUIT="$name" MODE=parsync
        ! can_run "$name" || [[ $(launch ./hello | grep -c 'of 4: hello') == 4 ]]
    done
}

# builds_against FOLDER COMMAND...: the command links hello with the libraries in that folder.
builds_against() {
    "${@:2}" hello >output
    grep -qF -- "-L$1 " output || fail "not linked in $1: $(cat output)"
}

test_examples_find_their_install() {
    move_install
    local packages=$PKG_CONFIG_PATH libraries=${PKG_CONFIG_PATH%/*} make="make CONDUIT=$conduit"
    unset PKG_CONFIG_PATH PREFIX
    builds_against "$libraries" $make -C moved/share/plenum/examples
    builds_against "$libraries" $make -f moved/share/plenum/examples/Makefile
    [[ $(launch ./hello | grep -c 'of 4: hello') == 4 ]]

    mkdir -p source/{build,contrib/examples}
    cp "$datadir"/plenum/examples/{Makefile,hello.c} source/contrib/examples
    cd source/contrib/examples || exit
    builds_against "$libraries" env PREFIX="$moved" $make
    builds_against "$libdir" $make PREFIX="$old_prefix"
    builds_against "$libraries" env PKG_CONFIG_PATH="/absent:$packages/" $make
    $make clean
    [[ ! -e hello && ! -e .built-with ]]
    ln -s "$moved" ../../build/prefix
    builds_against "$libraries" $make
    refused 'not installed in /absent. Name its prefix' $make PREFIX=/absent
    refused "CONDUIT= one of:.* $conduit" make CONDUIT=none
}
