# shellcheck shell=bash disable=SC2154
# Runs amxtests. The build tree's amxtests/run sets source_dir, build_dir, conduits, seq_tests,
# par_tests, refusal_tests, coarray_tests and device_tests, and then sources this file.
# docs/testing.md is the manual.
#
# Each variant is a second copy of this script, inside the variant's wrapper. It reports on its
# standard output alone, since the wrapper may be a guest machine that shares nothing else.
set -uo pipefail

readonly SKIP=77 TIMED_OUT=124 KILLED=137 LOG_LINES=60

usage() {
    cat <<EOF
Usage: $0 [OPTION]... [PROGRAM]...
Runs the test programs on every conduit and variant. A LIST holds names or
patterns, separated by commas or spaces.

  -c, --conduit LIST   only these conduits, of: ${conduits[*]}
  -v, --variant LIST   only these variants or scripts
  -p, --program LIST   only these programs
  -x, --except LIST    not these programs
      --par            only the programs that start threads
  -n, --ranks LIST     these rank counts, in place of each variant's own
      --launcher NAME  plenum-run, mpirun, hydra, hydra-port or fork, in place
                       of each variant's own
      --scale PERCENT  of each variant's work (default 100)
      --seed NUMBER    of the random numbers (default 1)
      --repeat COUNT   run each test that often, with consecutive seeds
      --patience N     multiply every time limit by N
      --list           name the variants and scripts, and run nothing
      --verbose        show the output of tests that pass, too
EOF
}

refuse() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# matches NAME LIST
matches() {
    local patterns pattern
    read -ra patterns <<<"${2//,/ }"
    for pattern in "${patterns[@]}"; do
        # shellcheck disable=SC2053 # it is a pattern
        [[ $1 == $pattern ]] && return 0
    done
    return 1
}

read_options() {
    want_conduits='' want_variants='' want_programs='' unwanted_programs='' want_ranks=''
    want_launcher='' scale=${AMXTEST_SCALE:-100} seed=${AMXTEST_SEED:-1} repeat=1 patience=1
    only_par=false list=false verbose=false inside=''
    while (($#)); do
        case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        -h | --help) usage && exit 0 ;;
        --par) only_par=true ;;
        --list) list=true ;;
        --verbose) verbose=true ;;
        -*)
            case $1 in
            -c | --conduit) want_conduits+=" ${2-}" ;;
            -v | --variant) want_variants+=" ${2-}" ;;
            -p | --program) want_programs+=" ${2-}" ;;
            -x | --except) unwanted_programs+=" ${2-}" ;;
            -n | --ranks) want_ranks+=" ${2-}" ;;
            --launcher) want_launcher=${2-} ;;
            --scale) scale=${2-} ;;
            --seed) seed=${2-} ;;
            --repeat) repeat=${2-} ;;
            --patience) patience=${2-} ;;
            --inside) inside=${2-} ;;
            *) refuse "there is no option $1; try --help" ;;
            esac
            (($# > 1)) || refuse "$1 needs a value; try --help"
            shift
            ;;
        *) want_programs+=" $1" ;;
        esac
        shift
    done
    local numbers number
    read -ra numbers <<<"${want_ranks//,/ }"
    for number in "${numbers[@]}" "$scale" "$seed" "$repeat" "$patience"; do
        [[ $number =~ ^[1-9][0-9]{0,8}$ ]] || refuse "'$number' is not a positive whole number"
    done
}

# Launchers. launcher_NAME RANKS sets the array "launch" to the words before the program, or sets
# "reason" and fails. The array "settings" holds the variant's NAME=VALUE words.

launcher_plenum-run() {
    launch=("$build_dir/contrib/plenum-run" -n "$1")
}

launcher_fork() {
    launch=() settings+=("GASNET_PSHM_NODES=$1")
}

launcher_mpirun() {
    reason="Open MPI's mpirun is not installed"
    [[ $(mpirun --version 2>&1) =~ Open\ MPI|OpenRTE ]] || return
    launch=(env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        mpirun --oversubscribe -n "$1")
}

# launcher_hydra RANKS [OPTION]...
launcher_hydra() {
    reason="MPICH's mpiexec.hydra is not installed"
    command -v mpiexec.hydra >/dev/null || return
    local where=(-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1)
    [[ -z ${RIG_HOSTS-} ]] ||
        where=(-launcher ssh -launcher-exec "$source_dir/amxtests/rigs/netns/on-host" -hosts "$RIG_HOSTS")
    launch=(mpiexec.hydra "${where[@]}" "${@:2}" -n "$1")
}

launcher_hydra-port() {
    launcher_hydra "$1" -pmi-port
}

# One job. The shell does what it can itself: in a guest machine, any command takes 0.1 s to start.

# report RESULT WHAT [REMARK]
report() {
    echo "$1 $conduit $2${3:+: $3}"
}

show_log() {
    local lines
    lines=$(wc -l <"$log")
    if ((lines > 2 * LOG_LINES)) && ! $verbose; then
        head -n "$LOG_LINES" "$log"
        echo "[$((lines - 2 * LOG_LINES)) lines left out]"
        tail -n "$LOG_LINES" "$log"
    else
        cat "$log"
    fi | awk '{ print "    " $0 }'
}

# Sets "now" to the time in microseconds. EPOCHREALTIME came with bash 5.
read_clock() {
    now=${EPOCHREALTIME:-$(date +%s%6N)} now=${now//[!0-9]/}
}

# limited SECONDS COMMAND...: sets "status" and "elapsed", and leaves the output in the log.
limited() {
    local now start centiseconds
    read_clock
    start=$now
    timeout --kill-after=10 "$@" </dev/null >"$log" 2>&1 &
    job=$!
    wait "$job" 2>/dev/null
    status=$? job=''
    read_clock
    centiseconds=$(((now - start) / 10000))
    printf -v elapsed '%d.%02d s' $((centiseconds / 100)) $((centiseconds % 100))
    ((status != KILLED || centiseconds < $1 * 100)) || status=$TIMED_OUT
}

# conclude WHAT FAULT [HOW_TO_REPEAT]
conclude() {
    if ((status == SKIP)); then
        report SKIP "$1" "$(sed -n 's/^SKIPPED: //p' "$log" | grep -m 1 . || tail -n 1 "$log")"
    elif [[ -z $2 ]]; then
        report PASS "$1" "$elapsed"
        ! $verbose || show_log
    else
        report FAIL "$1" "$2, after $elapsed"
        show_log
        [[ -z ${3-} ]] || echo "    To repeat: $3"
    fi
}

# logged PATTERN: some line of the log matches that extended regular expression.
logged() {
    local line
    for line in "${logged_lines[@]}"; do
        [[ $line =~ $1 ]] && return 0
    done
    return 1
}

# Sets "fault" unless the job did what a test must.
judge_test() {
    local count text
    if ((status)); then
        fault="exit status $status"
    elif ! logged '^PASSED$'; then
        fault='it never printed PASSED'
    elif logged '^EXPECT '; then
        while read -r _ count text; do
            (($(grep -cxF -- "$text" "$log") == count)) || fault="not $count lines of '$text'"
        done < <(grep '^EXPECT ' "$log")
    fi
}

# judge_refusal MESSAGE: any failure will do, unless the message starts with "status=N ".
judge_refusal() {
    local message=${1#status=* }
    if [[ $1 == status=* && $1 != "status=$status "* ]]; then
        fault="exit status $status"
    elif [[ $1 != status=* ]] && ((status == 0)); then
        fault='the job succeeded'
    elif ! logged "$message"; then
        fault="no message matches /$message/"
    fi
}

# run_job PROGRAM RANKS SEED [CASE MESSAGE]
run_job() {
    local what="$name $1${4:+ $4} -n $2" launch reason fault='' status elapsed logged_lines
    local settings=("${variant_settings[@]}" "AMXTEST_RANKS=$2" "AMXTEST_SEED=$3"
        "AMXTEST_SCALE=$(((scale * variant_scale + 99) / 100))")
    if ! "launcher_$launcher" "$2"; then
        report SKIP "$what" "$reason"
        return
    fi
    limited $((limit * patience)) env "${settings[@]}" "${launch[@]}" \
        "$build_dir/amxtests/$conduit/$1" ${4:+"$4"}
    ((status == TIMED_OUT)) || mapfile -t logged_lines <"$log"
    if ((status == TIMED_OUT)); then
        fault='out of time'
    elif logged '^FAILED|(ERROR|WARNING): [A-Za-z]+Sanitizer|: runtime error: |received signal SIGQUIT'; then
        fault='a check failed'
        ((status != SKIP)) || status=1
    elif (($# > 3)); then
        judge_refusal "$5"
    else
        judge_test
    fi
    conclude "$what" "$fault" "$runner -c $conduit -v $name -n $2 --seed $3 --scale $scale $1"
}

# One variant.

# chosen PROGRAM...: prints those that both the variant and the command line want.
chosen() {
    local program
    for program; do
        if $only_par && ! matches "$program" "${par_tests[*]}"; then
            continue
        fi
        matches "$program" "${want_programs:-*}" && matches "$program" "$only" &&
            ! matches "$program" "$unwanted_programs $except" && echo "$program"
    done
}

run_programs() {
    local counts program count round cases case message
    read -ra counts <<<"${ranks//,/ }"
    for program in $(chosen "${seq_tests[@]}" "${par_tests[@]}"); do
        for count in "${counts[@]}"; do
            for ((round = 0; round < repeat; round++)); do
                run_job "$program" "$count" $((seed + round))
            done
        done
    done
    $refusals || return 0
    for program in $(chosen "${refusal_tests[@]}"); do
        if ! cases=$(timeout "$limit" "$build_dir/amxtests/$conduit/$program") || [[ ! $cases ]]; then
            report FAIL "$name $program" 'it lists no cases'
            continue
        fi
        while read -r case message; do
            run_job "$program" 2 "$seed" "$case" "$message"
        done <<<"$cases"
    done
}

# Runs the variant inside its wrapper, and passes on what it reports.
enclose() {
    local line finished=false status elapsed reports
    : >"$log"
    exec {reports}< <(exec timeout --kill-after=10 $((total_limit * patience * repeat)) "$@" \
        "$runner" --seed "$seed" --scale "$scale" "${arguments[@]}" --inside "$conduit/$name" \
        </dev/null 2>&1)
    job=$!
    while IFS= read -r line || [[ $line ]]; do
        line=${line%$'\r'}
        case $line in
        "PASS $conduit "* | "FAIL $conduit "* | "SKIP $conduit "* | '    '*) echo "$line" ;;
        "END $conduit $name") finished=true ;;
        *) echo "$line" >>"$log" ;;
        esac
    done <&"$reports"
    exec {reports}<&-
    wait "$job"
    status=$? job='' elapsed="$((SECONDS - started)) s"
    if ((status)) || ! $finished; then
        conclude "$name" "the variant broke off with status $status"
    fi
}

# What a conduit's variants.sh calls.

# all_inside WRAPPER...: one wrapper, too costly to start twice, encloses all of the conduit's tests.
all_inside() {
    $enclosed || common_wrapper=("$@")
}

# Fails if the test is to run here and now, and otherwise notes that the common wrapper is needed.
postponed() {
    ((${#common_wrapper[@]})) && wrapper_needed=true
}

variant() {
    local name=$1 ranks=2 variant_settings=() only='*' except='' launcher=plenum-run
    local variant_scale=100 limit=120 total_limit=3600 refusals=false started=$SECONDS
    shift
    while (($#)) && [[ $1 != -- ]]; do
        case $1 in
        --refusals) refusals=true && shift && continue ;;
        --ranks) ranks=$2 ;;
        --env) variant_settings+=("$2") ;;
        --only) only=$2 ;;
        --except) except=$2 ;;
        --launcher) launcher=$2 ;;
        --scale) variant_scale=$2 ;;
        --time-limit) limit=$2 ;;
        *) refuse "variant $name of $conduit: there is no option $1" ;;
        esac
        shift 2
    done
    ranks=${want_ranks:-$ranks} launcher=${want_launcher:-$launcher}
    declare -F "launcher_$launcher" >/dev/null || refuse "there is no launcher $launcher"

    if [[ $inside ]]; then
        [[ $inside == "$conduit/$name" ]] || return 0
        run_programs
        echo "END $conduit $name"
    elif ! matches "$name" "${want_variants:-*}"; then
        return 0
    elif $list; then
        echo "$conduit $name: ranks $ranks, $launcher ${variant_settings[*]}"
    elif [[ $(chosen "${seq_tests[@]}" "${par_tests[@]}") ]] ||
        { $refusals && [[ $(chosen "${refusal_tests[@]}") ]]; }; then
        postponed || enclose "${@:2}"
    fi
}

# segment_modes OPTION...: the variants "large" and "everything", of the programs that use a segment.
segment_modes() {
    local mode users=(test{messages,immediate,prepared,rma,atomic,vis,signal,ownsegment,team,threads,mix})
    for mode in large everything; do
        variant "$mode" --env "AMXTEST_SEGMENT=$mode" --only "${users[*]}" "$@"
    done
}

# coarrays NAME OPTION...: a variant of the Fortran programs, in place of the others.
coarrays() {
    local seq_tests=("${coarray_tests[@]}") par_tests=() refusal_tests=(cafendings)
    if ((${#seq_tests[@]})); then
        variant "$1" --ranks '1 2 5' "${@:2}"
    elif [[ -z $inside$want_programs ]] && ! $list && ! $only_par && ! $enclosed &&
        matches "$1" "${want_variants:-*}"; then
        report SKIP "$1" 'gfortran 12 to 16 is not installed'
    fi
}

# devices NAME OPTION...: a variant of the programs for device memory, if Plenum has that. They run on
# the driver's double. The variant "gpu" runs again as "gpu-real" where there is a real driver.
devices() {
    ((${#device_tests[@]})) || return 0
    local seq_tests=(testdevice testdeviceerrors) par_tests=(testdevicethreads)
    local refusal_tests=(refusedevice) double=$build_dir/amxtests/rigs/cuda/.libs
    variant "$1" --env "LD_LIBRARY_PATH=$double${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "${@:2}"
    [[ $1 != gpu || ! -e /dev/nvidiactl || ${SOFTROCE_GUEST-} ]] || variant gpu-real "${@:2}"
}

script() {
    local name=$1 limit=300 status elapsed fault=''
    shift
    [[ $1 != --time-limit ]] || { limit=$2 && shift 2; }
    [[ $1 != -- ]] || shift
    # A script runs programs of its own choice, so a choice of programs leaves it out.
    if [[ $inside || $want_programs ]] || $only_par || ! matches "$name" "${want_variants:-*}"; then
        return 0
    elif $list; then
        echo "$conduit $name: script"
        return
    elif postponed; then
        return
    fi
    limited $((limit * patience)) env "source_dir=$source_dir" "build_dir=$build_dir" \
        "conduit=$conduit" "$@"
    ((status == 0)) || fault="exit status $status"
    ((status != TIMED_OUT)) || fault='out of time'
    conclude "$name" "$fault" "$runner -c $conduit -v $name"
}

# The whole run.

visit_conduits() {
    local conduit file common_wrapper wrapper_needed enclosed
    log=$(mktemp) || refuse 'cannot make a temporary file; set TMPDIR'
    job=''
    trap '[[ -z $job ]] || kill "$job" 2>/dev/null; rm -f "$log"' EXIT
    trap 'exit 130' INT TERM HUP
    for conduit in "${conduits[@]}"; do
        matches "$conduit" "${want_conduits:-*}" || continue
        [[ -z $inside || $inside == "$conduit"/* ]] || continue
        file=$source_dir/conduits/$conduit/variants.sh
        [[ -f $file ]] || file=$source_dir/amxtests/rigs/$conduit/variants.sh
        [[ -f $file ]] || file=$source_dir/amxtests/default-variants.sh
        "$BASH" -n "$file" || exit
        common_wrapper=() wrapper_needed=false enclosed=false
        [[ $inside != "$conduit/all" ]] || enclosed=true inside=''
        # shellcheck source=/dev/null
        source "$file"
        if $enclosed; then
            echo "END $conduit all"
            break
        elif $wrapper_needed; then
            name=all total_limit=3600 started=$SECONDS enclose "${common_wrapper[@]}"
        fi
    done
    return 0
}

summarise() {
    local line result conduit name row rows=() failures=()
    local -A counts=()
    while IFS= read -r line; do
        echo "$line"
        [[ $line =~ ^(PASS|FAIL|SKIP)\ ([^ ]+)\ ([^ :]+) ]] || continue
        result=${BASH_REMATCH[1]} row="${BASH_REMATCH[2]} ${BASH_REMATCH[3]}"
        [[ ${rows[*]: -1} == "$row" ]] || rows+=("$row")
        counts[$result $row]=$((${counts[$result $row]:-0} + 1))
        counts[$result]=$((${counts[$result]:-0} + 1))
        [[ $result != FAIL ]] || failures+=("$line")
    done
    ((${#rows[@]})) || refuse 'no test matches; --list names the variants'

    ((${#failures[@]} == 0)) || printf '\n%s' "${failures[@]}" ''
    local format='%-10s %-18s %7s %7s %8s\n'
    # shellcheck disable=SC2059
    printf "\n$format" conduit variant passed failed skipped
    for row in "${rows[@]}"; do
        read -r conduit name <<<"$row"
        # shellcheck disable=SC2059
        printf "$format" "$conduit" "$name" "${counts[PASS $row]:-0}" "${counts[FAIL $row]:-0}" \
            "${counts[SKIP $row]:-0}"
    done
    printf '\n%d passed, %d failed, %d skipped\n' "${counts[PASS]:-0}" "${#failures[@]}" \
        "${counts[SKIP]:-0}"
    ((${#failures[@]} == 0)) || return
    [[ ${counts[PASS]-} ]] || { echo "${0##*/}: every test was skipped" >&2 && false; }
}

arguments=("$@")
runner=$build_dir/amxtests/run
# More ranks than cores, within reason.
# shellcheck disable=SC2034 # variants use it
crowd=$(($(nproc) < 4 ? 5 : $(nproc) < 64 ? $(nproc) + 1 : 65))
read_options "$@"
if [[ $inside ]] || $list; then
    visit_conduits
else
    visit_conduits | summarise
fi
