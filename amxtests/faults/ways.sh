# shellcheck shell=bash
# The ways of starting a job, which $way names, and the rig that each needs.
# shellcheck disable=SC2154,SC2034
#
#   plenum-run, amudprun, pshm, spawnfn, alone   on this host, under a parent of ours
#   mpirun                  Open MPI's, on this host
#   hosts                   plenum-run, and so mpirun, over the hosts of with-hosts
#   srun-pmix, srun-pmi2    plain srun over three nodes; with -tree, Slurm's tree has a width of 3
#   allocation              plenum-run inside an allocation of those nodes
#   slurm                   beside that Slurm with no allocation; such cases make their own commands
#   hydra, hydra-port       MPICH's launcher in its two modes; with -hosts, over with-hosts
#   hydra-named             the same on this host, where each rank takes a host name of its own

# Prints whose launcher has the last word on the job's status.
launcher_family() {
    case $way in
    mpirun | hosts) echo mpirun ;;
    srun-* | allocation | slurm) echo srun ;;
    hydra*) echo hydra ;;
    *) echo ours ;;
    esac
}

is_under() {
    [[ $(launcher_family) == "$1" ]]
}

is_ours() {
    is_under ours
}

has_mpirun() {
    [[ $(mpirun --version 2>&1) == *'Open MPI'* ]]
}

# Prints why this machine cannot, if so. A rig gives its own reasons.
missing_launcher() {
    case $(launcher_family) in
    mpirun) has_mpirun || echo "Open MPI's mpirun is not installed" ;;
    hydra) command -v mpiexec.hydra >/dev/null || echo "MPICH's mpiexec.hydra is not installed" ;;
    esac
}

# Sets $rig to the words that go before a script that runs such jobs, $hosts to their number, and
# $host to a pattern for their names.
describe_way() {
    local slurm=$here/../rigs/slurm/with-slurm
    rig=() host='n[1-3]' hosts=3
    case $way in
    *hosts) rig=("$here/../rigs/netns/with-hosts") host='h[1-3]' ;;
    srun-*-tree) rig=("$slurm" --tree-width 3) ;;
    srun-* | slurm) rig=("$slurm") ;;
    allocation) rig=("$slurm" salloc --quiet --nodes 3 --exclusive) ;;
    hydra-named) host='host[0-9]+' ;;
    *) host=$HOSTNAME hosts=1 ;;
    esac
}

# command_for RANKS ARGUMENT... sets $command. The array $wrapper goes before each rank's program.
command_for() {
    local nodes=3 mpi=${way#srun-} hydra=(mpiexec.hydra)
    [[ $1 != [12] ]] || nodes=$1
    [[ $way != hydra-port* ]] || hydra+=(-pmi-port)
    case $way in
    plenum-run) command=("$bin/plenum-run" -n "$1") ;;
    amudprun) command=("$bin/amudprun" -np "$1") ;;
    mpirun) command=(mpirun --oversubscribe --bind-to none -n "$1") ;;
    hosts) command=("$bin/plenum-run" -n "$1" --hosts "$RIG_HOSTS") ;;
    srun-*) command=(srun "--mpi=${mpi%-tree}" --overcommit -N "$nodes" -n "$1") ;;
    allocation) command=("$bin/plenum-run" -n "$1" -N "$nodes") ;;
    hydra*-hosts)
        command=("${hydra[@]}" -launcher ssh -launcher-exec "$here/../rigs/netns/on-host"
            -hosts "$RIG_HOSTS" -n "$1")
        ;;
    hydra*) command=("${hydra[@]}" -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n "$1") ;;
    pshm) command=(env "GASNET_PSHM_NODES=$1") ;;
    spawnfn) command=(env GASNET_SPAWNFN=L) ;;
    alone) command=() ;;
    esac
    [[ $way != hydra-named ]] || command+=("$here/as-host" host%)
    command+=("${wrapper[@]}" "$program")
    [[ $way != spawnfn ]] || command+=("$1")
    command+=("${@:2}")
}

# status_of_lost STATUS: prints the job's status when a rank has ended with that one, unseen by the
# library. The other ranks exit with 1, and the launcher chooses.
status_of_lost() {
    case $(launcher_family) in
    hydra) echo failure ;; # it kills the others, and mixes their statuses
    *) echo $(($1 ? $1 : 1)) ;;
    esac
}
