# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# The pkg-config files and Makefile fragments.

# from_fragment FRAGMENT [NAME=VALUE]...: the value of each variable that it sets.
from_fragment() {
    # shellcheck disable=SC2016
    make -s -f "$@" -f - <<<'$(foreach v,$(sort $(filter GASNET%,$(.VARIABLES))),$(info $v=$(strip $($v))))
all: ;'
}

from_package() {
    local name
    for name in $(pkg-config --print-variables "$1" | grep ^GASNET | sort); do
        echo "$name=$(variable "$1" "$name" | xargs)"
    done
}

test_descriptions() {
    local name mode
    for mode in seq par parsync; do
        for name in "${conduits[@]}"; do
            diff <(from_fragment "$includedir/$name-conduit/$name-$mode.mak") \
                <(from_package "gasnet-$name-$mode")
        done
        for name in PREFIX CC CXX LD {C,CXX,CPP,CXXCPP,LD}FLAGS LIBS DEFINES INCLUDES \
            OPT_{C,CXX}FLAGS MISC_{C,CXX,CPP,CXXCPP}FLAGS; do
            grep -q "^GASNET_$name=" "$PKG_CONFIG_PATH/gasnet-$conduit-$mode.pc"
        done
    done
    for mode in seq par; do
        diff <(from_fragment "$includedir/gasnet_tools-$mode.mak") <(from_package "gasnet_tools-$mode")
    done
    [[ -x $cc && $(readlink -f "$cc") != *ccache* ]]
    [[ " $(variable "$seq" GASNET_LIBS)" == *" -L$libdir "* ]]
    grep -q '^#define GASNET_RELEASE_VERSION_MAJOR [0-9]' "$includedir/gasnet_config.h"
}

# Caffeine takes the parent of the first folder in GASNET_LIBS for the prefix.
test_prefix_from_libraries() {
    need_library a
    local first
    read -r first _ < <(variable "$seq" GASNET_LIBS)
    first=$(dirname "${first#-L}")
    [[ $first/include -ef $includedir && $first/bin -ef $bindir ]]
}

test_manual_flags() {
    local fragment family name
    for fragment in GASNET:"$conduit-conduit/$conduit-par.mak" GASNETTOOLS:gasnet_tools-seq.mak; do
        family=${fragment%:*}
        from_fragment "$includedir/${fragment#*:}" MANUAL_{CFLAGS=-c,CXXFLAGS=-cxx,LDFLAGS=-ld,LIBS=-libs} \
            MANUAL_DEFINES=-DMINE >variables
        for name in CFLAGS=-c CXXFLAGS=-cxx LDFLAGS=-ld LIBS=-libs DEFINES=-DMINE; do
            grep -qx "${family}_${name/=/=-.* }" variables || fail "MANUAL_$name is not last in: $(cat variables)"
        done
        [[ $(grep -cE "^${family}_(CXX)?CPPFLAGS=.* -DMINE " variables) == 2 ]]
    done
}
