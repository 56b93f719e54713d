# shellcheck shell=bash disable=SC2034,SC2046,SC2086,SC2154 # "installed" shares its variables
# The pkg-config files and Makefile fragments.

# The value of each variable that a Makefile fragment sets.
from_fragment() {
    # shellcheck disable=SC2016
    make -s -f "$1" -f - <<<'$(foreach v,$(sort $(filter GASNET%,$(.VARIABLES))),$(info $v=$(strip $($v))))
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
    [[ $(variable "$seq" GASNET_LIBS) == "-L$libdir "* ]]
    grep -q '^#define GASNET_RELEASE_VERSION_MAJOR [0-9]' "$includedir/gasnet_config.h"
}
