"""The yardstick's workloads on Plenum, its rivals and the bare machine, against targets.txt."""

import shutil
from typing import NamedTuple

import rig
from sampling import HERE, LIMIT, MPI, OURS, PEER, UCX, Bench, Command, cell, heading, isolate, ratio

SETTINGS = {
    "smp": rig.Setting("smp", 2),
    "smp-crowded": rig.Setting("smp", 8),
    "udp": rig.Setting("udp", 2),
    "udp-crowded": rig.Setting("udp", 8),
    "udp-lossy": rig.Setting("udp", 2, loss_percent=1),
}
RIVALS = (PEER, MPI, UCX)
NEAR_LIMIT = 1.2


class Target(NamedTuple):
    min_speedup: float
    limit: str = ""
    max_times_limit: float = 0.0


def read_targets(setting: str) -> dict[str, Target]:
    rows = [line.split() for line in (HERE / "targets.txt").read_text().splitlines()]
    return {
        r[1]: Target(float(r[2]), r[3], float(r[4])) if len(r) > 3 else Target(float(r[2]))
        for r in rows
        if r and r[0] == setting
    }


def contestants(bench: Bench, setting: rig.Setting, workloads: list[str]) -> dict[str, Command]:
    local = setting.conduit == "smp"
    found = bench.clients(setting, "yardstick", *workloads)
    if mpi := bench.plain("mpicc", "rival_mpi"):
        options = (
            f"--allow-run-as-root --oversubscribe -n {setting.ranks} --mca pml ob1 --mca btl "
            f"self,{'vader' if local else 'tcp'} --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
        )
        found[MPI] = ["mpirun", *options.split(), mpi, *workloads], {}
    if setting.ranks == 2 and shutil.which("ucx_perftest") and not setting.loss_percent:
        found[UCX] = [str(HERE / "rival_ucx"), "shm" if local else "tcp"], {}
    found = isolate(found, setting.loss_percent)
    if setting.ranks == 2 and (limits := bench.plain("cc", "limits")):
        found |= isolate({LIMIT: ([limits], {})})
    return found


def compare(bench: Bench, name: str) -> dict[str, float]:
    """Returns each workload's speed-up over the best rival."""
    setting, targets = SETTINGS[name], read_targets(name)
    # Under loss a run must span many time-outs, or the first one decides its figure.
    times = bench.sample(name, contestants(bench, setting, list(targets)), 2 if setting.loss_percent else 0.1)

    speedups = {}
    bench.say(heading(f"{name}, ns", OURS, *RIVALS, LIMIT) + " speed-up (least)   x bare (most)")
    for workload, target in targets.items():
        ours, floor = times.get((OURS, workload)), times.get((LIMIT, target.limit))
        rivals = [times.get((who, workload)) for who in RIVALS]
        best = min(filter(None, rivals), default=0)
        speedup, above = ratio(best, ours), ratio(ours, floor)
        # No speed-up is asked for that would mean outrunning the bare machine.
        least = min(target.min_speedup, best / (NEAR_LIMIT * floor)) if best and floor else target.min_speedup
        missed = bool(not ours or (speedup and speedup < least) or (above and above > target.max_times_limit))
        row = f"{workload:<19}" + "".join(map(cell, (ours, *rivals, floor)))
        row += cell(speedup, 9, 2) + cell(least, 8, 2) + cell(above, 9, 2) + cell(target.max_times_limit, 7, 2)
        bench.say(row, f"{name}/{workload}" * missed)
        if speedup:
            speedups[workload] = speedup
    return speedups
