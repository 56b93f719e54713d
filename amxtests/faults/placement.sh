# shellcheck shell=bash
# Where ranks run and where their memory lies, in the manner of cases.sh.
# shellcheck disable=SC2154,SC2034,SC2016

# A command for ranks that print "RANK@PROCESSORS".
whereabouts=(sh -c 'echo "${PMI_RANK:-$PMIX_RANK}@$(sed -n "s/^Cpus_allowed_list:\t//p" /proc/$$/status)"')
huge_page_folder=/sys/kernel/mm/transparent_hugepage

can_bind() {
    [[ $("$bin/plenum-info") == *'binding of ranks: with hwloc'* ]]
}

# Confines the case to two processors, $one and $other, or $both. Sets $two_nodes and $one_node to
# layouts in which each is a core.
use_two_processors() {
    needs 'hwloc is not installed' can_bind
    local range
    read -r one other _ < <(for range in $("${whereabouts[@]}" | cut -d@ -f2 | tr , ' '); do
        seq "${range%-*}" "${range#*-}"
    done | xargs)
    [[ $other ]] || skip 'there is only one processor'
    taskset -pc "$one,$other" $BASHPID >/dev/null
    both=$("${whereabouts[@]}" | cut -d@ -f2)
    two_nodes="pack:2 [numa] core:1 pu:1(indexes=$one,$other)"
    one_node="pack:1 [numa] core:2 pu:1(indexes=$one,$other)"
}

case_binding() {
    use_two_processors
    local run=("$bin/plenum-run")
    run "${run[@]}" -n 2 "${whereabouts[@]}"
    ran_on "$both" "$both"
    run taskset -c "$other" "${run[@]}" -v -n 2 --bind-to core "${whereabouts[@]}"
    ran_on "$other" "$other"
    said "local rank 1 of 2 on $host is bound to processors $other\$"
    export HWLOC_THISSYSTEM=1
    HWLOC_SYNTHETIC=$two_nodes run "${run[@]}" -n 4 --bind-to=NUMA "${whereabouts[@]}"
    ran_on "$one" "$one" "$other" "$other"

    export HWLOC_SYNTHETIC=$one_node
    run "${run[@]}" -n 2 --bind-to core "${whereabouts[@]}"
    ran_on "$one" "$other"
    run "${run[@]}" -n 2 --bind-to numa "${whereabouts[@]}"
    ran_on "$both" "$both"
    run "${run[@]}" --bind-to core --as-rank 1/2 "${whereabouts[@]}"
    ran_on "$other"
    run "${run[@]}" -n 2 --bind-to core "$programs/placement" 64
    expect 0
    printed 2 'cores enough'
    run "${run[@]}" -n 3 --bind-to core "$programs/placement" 64
    expect 0
    printed 3 oversubscribed

    run env -u HWLOC_THISSYSTEM "${run[@]}" -n 2 --bind-to core true
    expect 1 'hwloc describes another machine'
    run "${run[@]}" -n 2 --bind-to core "$work/absent"
    expect 127 'cannot run'
    run "${run[@]}" --bind-to core --as-rank 0/1 "$work/absent"
    expect 127 'cannot run'
    run "${run[@]}" -n 2 --bind-to core -spawn C true
    expect 2
    said 'cannot know where GASNET_CSPAWN_CMD puts the ranks'
    stand_in prterun
    hand_over -n 2 -H a,b --bind-to numa
    printed 1 '^prterun -n 2 --bind-to numa:overload-allowed '
    printed 0 as-rank
}

# Each host counts its own ranks.
binding_on_hosts() {
    use_two_processors
    local run=("$bin/plenum-run" -n 5 -H 'h1:1,h2:2,h3:2')
    fake_ssh
    run taskset -c "$other" "${run[@]}" --bind-to core "${whereabouts[@]}"
    ran_on "$other" "$other" "$other" "$other" "$other"
    [[ $(lscpu -p=cpu,core | grep -E "^($one|$other)," | cut -d, -f2 | uniq | wc -l) == 2 ]] ||
        skip 'the first two processors are one core'
    run "${run[@]}" --bind-to core "${whereabouts[@]}"
    ran_on "$one" "$one" "$other" "$one" "$other"
    run "${run[@]}" --bind-to numa "$program" hello
    expect 0
    printed 5 ' of 5, .* 3 hosts'
}

case_binding_by_open_mpi() {
    binding_on_hosts
}

case_binding_by_hydra() {
    use_only_hydra
    binding_on_hosts
}

case_binding_by_srun() {
    needs 'hwloc is not installed' can_bind
    local run=(salloc --quiet --nodes 3 --ntasks 3 "$bin/plenum-run" -n 3)
    run "${run[@]}" -t --bind-to numa true
    printed 1 "srun .* --cpu-bind=ldoms .*exec .*true"
    printed 0 as-rank
    run "${run[@]}" -v --bind-to core "$program" hello
    expect 0
    said 'srun .* --cpu-bind=verbose,cores '
    printed 3 ' of 3, 1 sharing, 3 hosts'
}

# Of 5 MiB each, rank 0's starts on a huge page and rank 1's ends on one.
case_huge_pages() {
    [[ $(<$huge_page_folder/hpage_pmd_size) == 2097152 ]] || skip 'there are no huge pages of 2 MiB'
    run "$bin/plenum-run" -n 2 "$programs/placement" 5120
    expect 0
    printed 4 '(attached|created) asks for 4096 KiB'
    run "$bin/plenum-run" -n 2 "$programs/placement" 1024
    printed 4 'asks for 0 KiB'
    PLENUM_HUGE_PAGES=no run "$bin/plenum-run" -n 2 "$programs/placement" 5120
    printed 2 'attached asks for 0 KiB of huge pages, has 0,'
    printed 2 'created asks for 0 KiB'
    PLENUM_HUGE_PAGES=no run "$bin/plenum-info"
    printed 1 'huge pages for segments: none \(PLENUM_HUGE_PAGES is off\)'
}

case_two_nodes() {
    needs 'hwloc is not installed' can_bind
    cd "$work" || return
    local node options=
    for node in 0 1; do
        options+=" -object memory-backend-ram,id=m$node,size=256M -numa node,memdev=m$node,cpus=$node"
    done
    SOFTROCE_CPUS=2 SOFTROCE_MEM=512M SOFTROCE_QEMU=$options PLACEMENT_GUEST=1 \
        "$here/../rigs/softroce/with-softroce" "$here/check" "$build" in_guest_of_two_nodes
    exit
}

# It changes the kernel's settings, so it runs only in the guest that case_two_nodes boots.
case_in_guest_of_two_nodes() {
    local run=("$bin/plenum-run" -n 2) placement=("$programs/placement" 5120)
    echo advise >$huge_page_folder/shmem_enabled
    echo madvise >$huge_page_folder/enabled
    run "$bin/plenum-info"
    printed 1 'huge pages for segments: 2.*MiB .*is advise'
    run "${run[@]}" --bind-to numa "${placement[@]}"
    expect 0
    printed 4 '^([01]): (attached|created) asks for 4096 KiB of huge pages, has 4096, homes: \1$'
    printed 6 'shared homes: 0 1$' # each rank sees the queues, the boards and the segments
    printed 0 misplaced

    echo never >$huge_page_folder/shmem_enabled
    run "$bin/plenum-info"
    printed 1 'huge pages for segments: none .*is never'
    GASNET_PSHM_NODES=2 run "${placement[@]}"
    printed 2 'attached .* has 0, homes: none$'
    printed 0 'homes:.* [01]'
    PLENUM_NUMA_PLACEMENT=no GASNET_PSHM_NODES=2 run taskset -c 1 "${placement[@]}"
    expect 0
    printed 0 'homes:.* [01]'
    # A policy of the user's own comes before the rank's node.
    GASNET_PSHM_NODES=2 run taskset -c 0 "${placement[@]}" 1
    printed 4 '(attached|created) .* homes: 1$'
    printed 6 'shared homes: 1$'
}
