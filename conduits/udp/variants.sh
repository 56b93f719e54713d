# shellcheck shell=bash disable=SC2154,SC2034 # the runner shares its variables
# How amxtests run on udp. docs/testing.md describes this file.

rig=$source_dir/amxtests/rigs/netns/with-hosts
network=$source_dir/amxtests/conduits/udp/network.sh
apart=(--env GASNET_SUPERNODE_MAXSIZE=1)

variant network --ranks '2 3' "${apart[@]}" --refusals
variant bypass --ranks '1 3'
variant mixed --ranks 5 --env GASNET_SUPERNODE_MAXSIZE=2 --scale 50
segment_modes --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 --scale 30
variant lossy --ranks 3 "${apart[@]}" --env PLENUM_UDP_LOSS=5 --env PLENUM_UDP_MTU=1500 --scale 20
variant small-buffer --ranks 4 "${apart[@]}" --env PLENUM_UDP_BUFFER=208KiB --scale 50
variant concurrent --ranks 3 "${apart[@]}" --only 'test*threads testworkers testmix testsignal' \
    --env PLENUM_CONCURRENT_HANDLERS=1 --env PLENUM_WORKERS=5 --scale 30
variant endless-naps --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 --env PLENUM_ENDLESS_NAPS=1 --scale 10
variant crowded-mix --ranks 20 --env GASNET_SUPERNODE_MAXSIZE=17 --only testmix --scale 10
variant many --ranks 64 --env GASNET_SUPERNODE_MAXSIZE=4 --only testsection --scale 10 \
    --time-limit 600
coarrays coarrays "${apart[@]}" --refusals
coarrays coarrays-mixed --ranks 5 --env GASNET_SUPERNODE_MAXSIZE=2 --env PLENUM_UDP_LOSS=2 --scale 20
devices gpu --ranks 3 "${apart[@]}" --env PLENUM_ENDLESS_NAPS=1 --scale 30 --refusals
devices gpu-lossy --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 --env PLENUM_UDP_LOSS=2 \
    --env PLENUM_UDP_MTU=1500 --env PLENUM_BUFFER_BUDGET=300KB --scale 10 --except testdeviceerrors

# Three hosts, by each way of starting a job there. All of them need Open MPI's mpirun.

launcher_hosts-mpirun() {
    launcher_mpirun "$1" && launch+=(--host "$RIG_HOSTS")
}

launcher_hosts-plenum-run() {
    launcher_mpirun "$1" && launch=("$build_dir/contrib/plenum-run" -n "$1" -H "$RIG_HOSTS")
}

launcher_hosts-spawnfn() {
    # shellcheck disable=SC2016 # the inner shell puts the number of ranks after the program
    launcher_mpirun "$1" && launch=(env GASNET_SPAWNFN=S "GASNET_SSH_SERVERS=${RIG_HOSTS//,/ }"
        bash -c 'exec "$1" "$0" "${@:2}"' "$1")
}

variant hosts-mpirun --ranks 4 --launcher hosts-mpirun --scale 30 -- "$rig"
variant hosts-plenum-run --ranks 3 --launcher hosts-plenum-run --scale 10 -- "$rig"
variant hosts-spawnfn --ranks 3 --launcher hosts-spawnfn --scale 10 -- "$rig"
coarrays coarrays-hosts --ranks 4 --launcher hosts-plenum-run --scale 10 -- "$rig"

# Under further launchers, the programs that lean on start-up, output or the job's end.
few=(--scale 5 --only 'conformance testharness testgetput testoutput testteam testthreads')

variant hosts-hydra --ranks 4 --launcher hydra --scale 5 -- "$rig"
variant hosts-hydra-port --ranks 4 --launcher hydra-port "${few[@]}" -- "$rig"

# Three nodes of a real Slurm, whose PMI behaves differently when they are as many as its tree is wide.

slurm=$source_dir/amxtests/rigs/slurm/with-slurm

# Plain srun, with the site's MpiDefault.
launcher_srun() {
    launch=(srun --overcommit -N $(($1 < 3 ? $1 : 3)) -n "$1")
}

for mpi in pmix pmi2; do
    variant "slurm-$mpi" --ranks 6 --launcher srun --scale 5 -- "$slurm" --mpi-default "$mpi"
    variant "slurm-$mpi-tree" --ranks 3 --launcher srun --scale 5 -- \
        "$slurm" --mpi-default "$mpi" --tree-width 3
done
variant slurm-allocation --ranks 6 "${few[@]}" -- "$slurm" salloc --quiet --nodes 3 --exclusive

for case in all-to-all heavy-loss no-offload computing sleeper stopped strangers few-descriptors \
    settings; do
    script "$case" -- "$network" "$case"
done
for case in addresses ipv6 ports unreachable stopped-and-lost firewall black-hole offload-fails; do
    script "$case" -- "$rig" --hosts 2 "$network" "$case"
done
script slow-link -- "$rig" --hosts 2 --rate 200mbit "$network" poor-link
script long-lossy-link -- env "DELAY_LINE=$build_dir/amxtests/rigs/netns/delay-line" \
    "$rig" --hosts 2 --delay h2:500 --loss 2 "$network" poor-link
