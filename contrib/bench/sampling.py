"""Runs contestants in turn, so that the machine's noise hits them alike, and takes medians."""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import rig

HERE = Path(__file__).resolve().parent
OURS, PEER, MPI, UCX, LIMIT = "Plenum", "peer", "MPI", "UCX", "bare"
Command = tuple[list[str], dict[str, str]]
Figures = dict[tuple[str, str], float]  # by contestant and workload


@dataclass
class Bench:
    prefixes: dict[str, Path]
    rounds: int
    scratch: Path
    lines: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    def say(self, line: str = "", missed: str = "") -> None:
        self.lines.append(line + "  MISS" * bool(missed))
        self.misses += [missed] * bool(missed)
        show_progress("")
        print(self.lines[-1], flush=True)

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
            subprocess.run([compiler, "-O2", *flags, HERE / f"{name}.c", "-o", program], check=True)
        return str(program)

    def sample(self, title: str, commands: dict[str, Command], seconds: float = 0.1) -> Figures:
        samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        for done in range(self.rounds):
            for who, (command, env) in commands.items():
                show_progress(f"{title}: round {done + 1} of {self.rounds}, {who}")
                extra = {"YARDSTICK_SECONDS": str(seconds), "BENCH_LAUNCHED_NS": str(time.monotonic_ns())}
                status, out, err = rig.run(command, {**os.environ, **env, **extra}, 120)
                for words in map(str.split, out.splitlines()):
                    if len(words) == 2 and words[1].replace(".", "").isdigit():
                        samples[who, words[0]].append(float(words[1]))
                if status != 0:
                    end = "ran out of time" if status is None else f"ended with status {status}"
                    cause = " ".join((err or out).split())[-200:]
                    self.say(f"{title}: {who} {end}: {cause}", f"{title}/failed" * who.startswith(OURS))
        return {key: median(values) for key, values in samples.items()}


def isolate(commands: dict[str, Command], loss_percent: int = 0) -> dict[str, Command]:
    return {who: (rig.isolated(command, loss_percent), env) for who, (command, env) in commands.items()}


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


def cell(value: float | None, width: int = 12, digits: int = 1) -> str:
    return f"{value:>{width}.{digits}f}" if value else f"{'-':>{width}}"


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def heading(title: str, *columns: str) -> str:
    return f"\n{title:<19}" + "".join(f"{column:>12}" for column in columns)
