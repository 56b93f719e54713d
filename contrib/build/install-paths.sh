# shellcheck shell=bash disable=SC2034,SC2154 # shared with the scripts that source this
# Paths within an install. They start from a variable, so that the install can be moved.

# Its lib has only the static archives, so that a plain -lNAME selects one. Caffeine takes the
# parent of that folder for the prefix, so bin and include are beside it.
static_view=$libdir/plenum/static

# A folder's path from the prefix, as "/lib". Fails if it is not under the prefix.
below_prefix() {
    local root folder
    root=$(realpath -ms "${prefix:-/}") folder=$(realpath -ms "$1")
    [[ $folder/ == "${root%/}"/* ]] && echo "${folder#"${root%/}"}"
}

# movable VARIABLE FOLDER: the folder, in terms of the variable that holds the prefix if it can be.
movable() {
    local rest
    if rest=$(below_prefix "$2"); then echo "\${$1}$rest"; else echo "$2"; fi
}

# upwards PATH: a "/.." for each step of a path such as "/lib/cmake".
upwards() {
    local steps=${1//[^\/]/}
    echo "${steps//\//\/..}"
}

put() {
    install -d "$DESTDIR$(dirname "$1")"
    install -m 644 /dev/null "$DESTDIR$1"
    cat >"$DESTDIR$1"
}
