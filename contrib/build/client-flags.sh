# shellcheck shell=bash disable=SC2034,SC2154 # shared with the scripts that source this
# The libraries, and what a client needs to compile and link with each.

# The full path of the compiler in a command such as "ccache gcc -m64". Clients compare it with
# their own compiler, so it must be neither a cache nor a cache's symbolic link.
plain_compiler() {
    local word path
    for word in $1; do
        while read -r path; do
            case $(basename "$(readlink -f "$path")") in
            ccache | sccache | distcc | icecc) ;;
            *) echo "$path" && return ;;
            esac
        done < <(type -aP -- "$word")
    done
    echo "$1"
}

# Those of the flags that every object in a program must share.
binding_flags() {
    local word kept=()
    for word in $1; do
        case $word in
        -m32 | -m64 | -mabi=* | -fsanitize=* | --coverage | --sysroot=* | --target=*)
            kept+=("$word")
            ;;
        esac
    done
    echo "${kept[*]}"
}

archive_field() {
    sed -n "s/^$2='\(.*\)'\$/\1/p" "$1"
}

# Sets needed and search to what a libtool archive links with, and where that is at run time.
read_dependencies() {
    local word name
    needed='' search=''
    for word in $(archive_field "$1" dependency_libs) -lpthread; do
        case $word in
        *.la)
            name=$(basename "$word" .la)
            word="-L$(dirname "$word") -l${name#lib}"
            ;;
        -L* | -l*) ;;
        *) continue ;;
        esac
        [[ "$needed " != *" $word "* ]] || continue
        needed+=" $word"
        [[ $word != -L* ]] || { name=${word%% *} && search+=" -Wl,-rpath,${name#-L}"; }
    done
}

# Runs a command for each library, with these set:
#   kind      the conduit, or "tools"
#   mode      seq, par or parsync
#   package   the name that a client asks for
#   library   the library that serves it
#   archive   that library's libtool archive
#   defines   the client's macros
#   folder    the conduit's folder of headers, if any
each_library() {
    local kind mode package library archive defines folder
    for kind in $CONDUITS; do
        for mode in seq par parsync; do
            package=gasnet-$kind-$mode library=gasnet-$kind-${mode%sync} folder=$kind-conduit
            archive=$top_builddir/conduits/$kind/lib$library.la
            defines="-D_GNU_SOURCE=1 -DGASNET_${mode^^}"
            "$@"
        done
    done
    kind=tools folder=''
    for mode in seq par; do
        package=gasnet_tools-$mode library=gasnet_tools-$mode
        archive=$top_builddir/core/lib$library.la
        defines='-D_GNU_SOURCE=1 -DGASNETT_THREAD_SAFE'
        [[ $mode == par ]] || defines=${defines/SAFE/SINGLE}
        "$@"
    done
}

binding=$(binding_flags "$CC $CFLAGS")

# The library has threads and an exit handler, so a plug-in that holds it must stay loaded. A linker
# with a system root of its own, such as conda's, cannot find what PMIx itself needs.
linker_options='-Wl,-z,nodelete -Wl,--allow-shlib-undefined'
