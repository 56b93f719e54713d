"""The yardstick's workloads on Plenum, its rivals and the bare machine, against targets.txt."""

import shutil
from pathlib import Path
from typing import NamedTuple

import rig
from report import Cell, Row, Table, figure
from sampling import HERE, LIMIT, MPI, OURS, PEER, UCX, Bench, Command, isolate, ratio

SETTINGS = {
    "smp": rig.Setting("smp", 2),
    "smp-crowded": rig.Setting("smp", 8),
    "udp": rig.Setting("udp", 2),
    "udp-crowded": rig.Setting("udp", 8),
    "udp-lossy": rig.Setting("udp", 2, loss_percent=1),
    "ofi": rig.Setting("ofi", 2),
}
RIVALS = (PEER, MPI, UCX)
NEAR_LIMIT = 1.2
# libfabric's own benchmark, as five slices. Its seventh column is half a round trip, in microseconds.
PINGPONG = """for _ in 1 2 3 4 5; do
    fi_pingpong -e rdm -S 8 -I 2000 >/dev/null &
    until ss -Hltn 'sport = 47592' | grep -q . || ! kill -0 $!; do sleep 0.05; done
    fi_pingpong -e rdm -S 8 -I 2000 127.0.0.1 | awk 'NR == 2 { printf "fi_pingpong %.1f\\n", 2000 * $7 }'
    wait $! || exit
done"""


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


def contestants(bench: Bench, setting: rig.Setting, targets: dict[str, Target]) -> dict[str, Command]:
    local, workloads = setting.conduit == "smp", list(targets)
    found = bench.clients(setting, "yardstick", *workloads)
    if setting.conduit == "ofi":
        pingpong = {LIMIT: (["sh", "-c", PINGPONG], rig.ofi_provider())} if shutil.which("fi_pingpong") else {}
        return isolate(found | pingpong)
    if mpi := bench.plain("mpicc", "rival_mpi"):
        options = (
            f"--allow-run-as-root --oversubscribe -n {setting.ranks} --mca pml ob1 --mca btl "
            f"self,{'vader' if local else 'tcp'} --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
        )
        found[MPI] = ["mpirun", *options.split(), mpi, *workloads], {}
    has_ucx = setting.ranks == 2 and not setting.loss_percent and Path("/usr/include/uct/api/uct.h").exists()
    if has_ucx and (ucx := bench.plain("cc", "rival_ucx", "-luct", "-lucs")):
        found[UCX] = [ucx, *(("posix", "memory") if local else ("tcp", "lo")), *workloads], {}
    found = isolate(found, setting.loss_percent)
    limits = [target.limit for target in targets.values() if target.limit]
    if limits and (program := bench.plain("cc", "limits")):
        found |= isolate({LIMIT: ([program, *limits], {})})
    return found


class Verdict(NamedTuple):
    full: Row
    brief: Row
    speedup: float | None


def judge(target: Target, times: dict[str, float]) -> Verdict:
    ours, floor = times[OURS], times.get(LIMIT)
    best, rival = min(((times[who], who) for who in RIVALS if who in times), default=(None, ""))
    speedup, above = ratio(best, ours), ratio(ours, floor)
    # No speed-up is asked for that would mean outrunning the bare machine.
    least = min(target.min_speedup, best / (NEAR_LIMIT * floor)) if best and floor else target.min_speedup
    slow, high = bool(speedup and speedup < least), bool(above and above > target.max_times_limit)
    full = [ours, *map(times.get, RIVALS), floor, speedup, least, above, target.max_times_limit]
    brief: list[Cell] = [
        ours,
        f"{figure(best)} {rival}".strip(),
        f"**{figure(speedup)}** < {least:.3g}" if slow else speedup,
        f"**{figure(above)}** > {target.max_times_limit:g}" if high else above,
    ]
    return Verdict(Row(full, slow or high), Row(brief), speedup)


def compare(bench: Bench, name: str, workloads: list[str]) -> dict[str, dict[str, float]]:
    """Returns the speed-ups over the best rival, by workload and distance."""
    setting = SETTINGS[name]
    targets = {workload: target for workload, target in read_targets(name).items() if workload in workloads}
    # Under loss a slice must span many time-outs, or the first one decides its figure.
    seconds = 0.5 if setting.loss_percent else 0.01 if setting.ranks == 2 else 0.03
    # fi_pingpong cannot probe the distance between the cores.
    probe = setting.ranks == 2 and not setting.loss_percent and setting.conduit != "ofi"
    samples = bench.sample(name, contestants(bench, setting, targets), seconds, probe)

    full: Table = {}
    brief: Table = {}
    speedups = {}
    for workload, target in targets.items():
        medians = samples.alike(dict.fromkeys((OURS, *RIVALS), workload) | {LIMIT: target.limit})
        verdicts = {where: judge(target, times) for where, times in medians.items()}
        full[workload] = {where: verdict.full for where, verdict in verdicts.items()}
        brief[workload] = {where: verdict.brief for where, verdict in verdicts.items()}
        if known := {where: verdict.speedup for where, verdict in verdicts.items() if verdict.speedup}:
            speedups[workload] = known
    bench.report.text_table(name, [OURS, *RIVALS, LIMIT, "speed-up", "(least)", "x bare", "(most)"], full)
    bench.report.markdown_table(name, [OURS, "best rival", "speed-up", "x bare"], brief)
    return speedups
