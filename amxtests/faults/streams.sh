# shellcheck shell=bash
# Fault tests of what ranks read and print.
# shellcheck disable=SC2154,SC2034

# answer COMMAND...: types a name once the command has asked for it.
answer() {
    local keyboard
    described=$*
    mkfifo "$work/keyboard"
    exec {keyboard}<>"$work/keyboard"
    input=$work/keyboard begin "$@"
    await grep -q 'name? ' "$out" || fail 'the prompt does not show'
    echo Ada >&"$keyboard"
    conclude
    expect 0
}

case_prompt() {
    command_for 2 prompt
    answer "${command[@]}"
    printed 1 'rank 0 read Ada$'
    printed 1 'rank 1 read nothing$'
}

# On a terminal, C shows a prompt before it reads, although the program does not flush.
case_terminal_prompt() {
    needs "util-linux's script cannot make a terminal" script -qec true /dev/null
    command_for 2 prompt flush=0
    answer env SHELL="$BASH" script -qec "${command[*]@Q}" /dev/null
    printed 1 'rank 0 read Ada'
}

case_languages() {
    local language
    for language in C c++ fortran; do
        if [[ $language != C ]]; then
            [[ -e $programs/in-$language ]] || skip "the compiler for $language is not installed"
            ln -sf "$programs/in-$language" "$program"
        fi
        job 3 end speak=1 how=segv others=spin
        expect 139 "rank 2 on $host was killed by SIGSEGV"
        printed 2 "^line of rank [01] in ${language//+/.}$"
        job 3 end speak=1 how=gasnet_exit code=5 victim=0
        expect 5
        printed 3 "^line of rank . in ${language//+/.}$"
    done
}

case_reader() {
    local keyboard
    mkfifo "$work/keyboard"
    # shellcheck disable=SC2034 # it only keeps the input open
    exec {keyboard}<>"$work/keyboard"
    input=$work/keyboard job 1 reader
    expect 0
    printed 1 joined
}
