"""Runs contestants in turn, so that the machine's noise hits them alike, and takes medians at like distance."""

import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import rig
from report import ANY, DISTANCES, FAR, NEAR, Report, show_progress

HERE = Path(__file__).resolve().parent
OURS, PEER, MPI, UCX, LIMIT = "Plenum", "peer", "MPI", "UCX", "bare"
FAR_NS = 300  # a cache line's round trip, between the two distances
LEAST_SLICES = 4
SLICE = re.compile(r"^(\S+) (\d+\.\d+)(?: (\d+) (\d+))?$", re.MULTILINE)
Command = tuple[list[str], dict[str, str]]


def distance(before: int, after: int) -> str | None:
    """From the probes around a slice. None if the cores moved during it."""
    if not before and not after:
        return ANY
    if before and after and (before < FAR_NS) == (after < FAR_NS):
        return NEAR if before < FAR_NS else FAR
    return None


class Samples:
    """The times of slices."""

    def __init__(self) -> None:
        self.times: dict[tuple[str, str], dict[str | None, list[float]]] = {}  # by contestant, workload and distance

    def read(self, who: str, output: str) -> None:
        for workload, time_ns, before, after in SLICE.findall(output):
            where = distance(int(before or 0), int(after or 0))
            self.times.setdefault((who, workload), defaultdict(list))[where].append(float(time_ns))

    def workloads(self, who: str) -> list[str]:
        return [workload for contestant, workload in self.times if contestant == who]

    def overall(self, who: str, workload: str) -> float | None:
        """The median of what does not depend on the distance."""
        values = [value for values in self.times.get((who, workload), {}).values() for value in values]
        return median(values) if values else None

    def at(self, where: str, who: str, workload: str) -> float | None:
        values = self.times.get((who, workload), {}).get(where, [])
        return median(values) if len(values) >= LEAST_SLICES else None

    def alike(self, workloads: dict[str, str]) -> dict[str, dict[str, float]]:
        """Takes each contestant's workload. Returns their medians at each distance at which all have enough slices.
        A rival that has no such workload is left out."""
        entrants = {who: name for who, name in workloads.items() if who.startswith(OURS) or (who, name) in self.times}
        medians = {
            where: {who: time_ns for who, name in entrants.items() if (time_ns := self.at(where, who, name))}
            for where in DISTANCES
        }
        return {where: times for where, times in medians.items() if len(times) == len(entrants)}


@dataclass
class Bench:
    prefixes: dict[str, Path]
    rounds: int
    scratch: Path
    report: Report = field(default_factory=Report)

    def client(self, who: str, conduit: str, name: str, threading: str = "seq", segment: str = "FAST") -> str:
        program = self.scratch / f"{who}-{name}-{conduit}-{threading}-{segment}"
        flags = [f"-DGASNET_SEGMENT_{segment}"] * (who == OURS)  # a peer's mode is fixed when it is built
        if not program.exists():
            rig.build(self.prefixes[who], conduit, HERE / f"{name}.c", program, threading, *flags)
        return str(program)

    def clients(self, setting: rig.Setting, name: str, *words: str, threading: str = "seq") -> dict[str, Command]:
        """One program's command for each implementation of GASNet-EX."""
        return {
            who: rig.launch(prefix, setting, [self.client(who, setting.conduit, name, threading), *words])
            for who, prefix in self.prefixes.items()
        }

    def plain(self, compiler: str, name: str, *flags: str) -> str | None:
        if not shutil.which(compiler):
            return None
        program = self.scratch / Path(name).name
        if not program.exists():
            subprocess.run([compiler, "-O2", HERE / f"{name}.c", *flags, "-o", program], check=True)
        return str(program)

    def sample(self, title: str, commands: dict[str, Command], seconds: float = 0.01, probe: bool = True) -> Samples:
        """The probe suits two ranks that have a core each, and lose no packets."""
        samples, page = Samples(), self.scratch / "probe"
        settings = {"YARDSTICK_SECONDS": str(seconds)}
        if probe and len(os.sched_getaffinity(0)) > 1:
            settings["YARDSTICK_PROBE"] = str(page)
        for done in range(self.rounds):
            for who, (command, env) in commands.items():
                show_progress(f"{title}: round {done + 1} of {self.rounds}, {who}")
                page.write_bytes(bytes(4096))
                settings["BENCH_LAUNCHED_NS"] = str(time.monotonic_ns())
                status, out, err = rig.run(command, {**os.environ, **env, **settings}, 120)
                samples.read(who, out)
                if status != 0:
                    end = "ran out of time" if status is None else f"ended with status {status}"
                    cause = " ".join((err or out).split())[-200:]
                    self.report.say(f"{title}: {who} {end}: {cause}", f"{title}/failed" * who.startswith(OURS))
        return samples


def isolate(commands: dict[str, Command], loss_percent: int = 0) -> dict[str, Command]:
    return {who: (rig.isolated(command, loss_percent), env) for who, (command, env) in commands.items()}


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None
