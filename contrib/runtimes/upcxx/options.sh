# shellcheck shell=bash disable=SC2034,SC2154 # shared with configure
# Reads the options of GASNet's configure. Each is obeyed, refused, or known to change nothing.

prefix=/usr/local/gasnet optimise=-O3 checking=yes
declare -A given=([perl]=$(command -v perl || true)) wanted=()

usage() {
    cat <<END
This stands in for GASNet's configure, and uses the Plenum in $includedir. It obeys:
  --prefix=DIR                    where "make install" puts the fragments and launchers
  --with-NAME=TEXT                cc, cxx, cflags, cxxflags, cppflags, ldflags, libs or perl
  --enable-debug                  compile clients with -O0 -g
  --(en|dis)able-CONDUIT          $conduits; also --disable-auto-conduit-detect
  --(en|dis)able-MODE             seq, par or parsync; also --disable-pthreads
  --(en|dis)able-segment-MODE     fast, large or everything
  --enable-kind-cuda-uva          show clients CUDA device memory; also --enable-memory-kinds
It accepts an option that asks for what Plenum does anyway, and refuses the others. After
--disable-option-checking, one that it does not know only gets a warning.
END
}

refuse() {
    fail "$option: $*"
}

only_off() {
    [[ $value == @(no|probe) ]] || refuse "$* Leave this option out."
}

only_on() {
    [[ $value != no ]] || refuse "$*"
}

at_run_time() {
    [[ $value == no ]] || refuse "Plenum has no default to configure. Set $1 when a job starts."
}

at_most() {
    [[ $value =~ ^[0-9]{1,10}$ && $((10#$value)) -le $1 ]] ||
        refuse "Plenum's limit is $1. Give a number up to that."
}

unknown() {
    [[ $checking == no ]] ||
        refuse "Plenum cannot obey this. Leave it out, or add --disable-option-checking to ignore it."
    echo "configure: warning: $option is ignored" >&2
}

# Takes --enable-NAME=VALUE or --with-NAME=VALUE, which GASNet treats alike.
take() {
    local name=$1 value=$2
    case $name in
    cc | cxx | cflags | cxxflags | cppflags | ldflags | libs | cxxldflags | cxxlibs | perl)
        [[ $option == *=* ]] || refuse "give a value, as in --with-$name=TEXT"
        given[$name]=$value
        ;;
    debug) if [[ $value == no ]]; then optimise=-O3; else optimise='-O0 -g'; fi ;;
    seq | par | parsync | pthreads | auto-conduit-detect | segment-@(fast|large|everything) | \
        memory-kinds | kind-cuda-uva)
        [[ $value == @(yes|no|probe) ]] || refuse "give yes or no"
        wanted[$name]=$value
        ;;
    smp | udp | ibv | mpi | ofi | ucx | aries | gemini | pami | psm | mxm | portals4 | @(${conduits// /|}))
        [[ $value == @(no|probe) || " $conduits " == *" $name "* ]] ||
            refuse "this Plenum has only these conduits: $conduits"
        [[ $value == @(no|probe) ]] || value=yes
        wanted[$name]=$value
        ;;

    pshm) only_on "Plenum always can share memory. To stop it, set GASNET_SUPERNODE_MAXSIZE=1 when a job starts." ;;
    ibv-atomics | fork | mmap | tls | pdeathsig | backtrace)
        only_on "Plenum cannot be built without that. Leave this option out."
        ;;
    kind-*) only_off "Plenum has no device memory but CUDA's." ;;
    trace | stats | srclines | gasnet-verbose | debug-malloc | system-debug-malloc | valgrind)
        only_off "Plenum has no such build."
        ;;
    pshm-@(sysv|xpmem|file|hugetlbfs) | hugetlbfs | aligned-segments)
        only_off "Plenum maps its segments from a memfd, wherever there is room."
        ;;
    ibv-@(snd-thread|xrc) | cross-compile | force-* | conservative-local-copy | loopback-memsync | throttle-poll)
        only_off "Plenum has no such mode."
        ;;
    max-segsize) at_run_time GASNET_MAX_SEGSIZE ;;
    ssh-cmd | ssh-options | ssh-nodefile | ibv-ports | gasnet-cspawn-cmd)
        name=${name#gasnet-} name=${name//-/_}
        at_run_time "GASNET_${name^^}"
        ;;
    @(smp|ibv)-spawner | mpirun-cmd | pmirun-cmd)
        [[ $value == no ]] ||
            refuse "Plenum finds its launcher when a job starts. Leave this option out, and see plenum-run --help."
        ;;
    maxeps) at_most 256 ;;
    ibv-max-medium) at_most 65536 ;;
    max-pthreads-per-node) at_most 2147483647 ;;

    # These say how to build GASNet's own library, or concern a conduit or device that is absent.
    option-checking | dev-warnings | rpath | *-rpath | full-path-expansion | allow-* | cpp | cxxcpp) ;;
    @(mpi|ofi|ucx|aries|cuda|hip|ze|hwloc|hugetlbfs|pmi|pmi2|backtrace)-* | hwloc | plpa | pmi) ;;
    ibv-@(home|cflags|libs|ldflags|rcv-thread|conn-thread) | fh-cflags) ;;
    pshm-posix | large-pshm | rwlock | threadinfo-opt) ;;
    *) unknown ;;
    esac
}

read_options() {
    local option word name value
    for option; do
        [[ $option != -?(-)@(disable|without)-option-checking ]] || checking=no
    done
    while (($#)); do
        option=$1 word=${1%%=*} value=yes
        shift
        [[ $option != *=* ]] || value=${option#*=}
        word=${word/#--/-} word=${word//_/-} name=${word#-*-}
        case $word in
        -h | -help) usage && exit 0 ;;
        -prefix)
            [[ $option == *=* ]] || { value=${1-} && shift $(($# > 0)); }
            [[ $value == /* ]] || fail "--prefix=$value: give a folder's full path"
            prefix=$value
            ;;
        -enable-* | -with-*) take "$name" "$value" ;;
        -disable-* | -without-*) take "$name" no ;;
        CC | CXX | CFLAGS | CXXFLAGS | CPPFLAGS | LDFLAGS | LIBS | PERL) take "${word,,}" "$value" ;;
        -q | -quiet | -silent | -C | -config-cache | -cache-file | -srcdir) ;;
        *) unknown ;;
        esac
    done
}

# Sets shows_cuda and hides_cuda. As in GASNet, the kind is off unless an option asks for it.
choose_kinds() {
    local name=kind-cuda-uva has_cuda='' macros
    [[ ${wanted[$name]-} ]] || name=memory-kinds
    macros=$(macros_of "${given[cc]:-cc}" "$includedir/gasnet_config.h")
    [[ $macros != *GASNET_HAVE_MK_CLASS_CUDA_UVA* ]] || has_cuda=yes
    [[ $has_cuda || ${wanted[$name]-} != yes ]] ||
        fail "--enable-$name: this Plenum has no device memory." \
            'Configure Plenum with --enable-kind-cuda-uva and install it again, or leave this option out.'
    shows_cuda=$has_cuda hides_cuda=''
    [[ ${wanted[$name]:-no} != no ]] || shows_cuda='' hides_cuda=$has_cuda
}

# Sets chosen_conduits, thread_modes and segment_mode.
choose() {
    local name enabled=() left=() usual
    chosen_conduits=() thread_modes=()
    for name in $conduits; do
        [[ ${wanted[$name]:-${wanted[auto-conduit-detect]-}} == no ]] || chosen_conduits+=("$name")
    done
    ((${#chosen_conduits[@]})) || fail "every conduit is disabled. Enable one of: $conduits"

    for name in seq par parsync; do
        if [[ $name != seq && ${wanted[pthreads]-} == no ]]; then
            [[ ${wanted[$name]-} != yes ]] || fail "--enable-$name needs threads. Leave out --disable-pthreads."
        elif [[ ${wanted[$name]-} != no ]]; then
            thread_modes+=("$name")
        fi
    done
    ((${#thread_modes[@]})) || fail 'every thread mode is disabled. Enable seq, par or parsync.'

    usual=$(sed -n 's/^#define GASNET_SEGMENT_\([A-Z]*\) .*/\1/p' "$includedir/gasnet_config.h")
    for name in fast large everything; do
        [[ ${wanted[segment-$name]-} != yes ]] || enabled+=("$name")
    done
    for name in ${usual,,} fast large everything; do
        [[ ${wanted[segment-$name]-} == no ]] || left+=("$name")
    done
    ((${#enabled[@]} < 2)) || fail "these segment modes are enabled: ${enabled[*]}. Choose one."
    ((${#left[@]})) || fail 'every segment mode is disabled. Enable fast, large or everything.'
    segment_mode=${enabled[0]-${left[0]}}
}
