#!/usr/bin/env python3
"""Times Plenum beside its rivals and the bare machine, and writes tables and a plot.

Rivals: Open MPI and UCX where installed (Debian: libopenmpi-dev, openmpi-bin, libucx-dev), and the
GASNet-EX implementation that --peer names. A speed-up is the best rival's median time over Plenum's,
among the slices that saw the same distance between the cores: near and far are judged apart.
Exits with 1 if a workload fails, misses a target, or could be judged at neither distance."""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import plot
import rig
import surveys
import workloads
from sampling import OURS, PEER, Bench
from surveys import SURVEYS

PARTS = {name: list(workloads.read_targets(name)) for name in workloads.SETTINGS} | {
    name: survey.workloads for name, survey in SURVEYS.items()
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefix", type=Path, help="where Plenum is installed")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"of {', '.join(PARTS)} (default: the first five)")
    parser.add_argument("--peer", type=Path, help="where another GASNet-EX implementation is installed")
    parser.add_argument(
        "--only", type=lambda text: text.split(","), default=[], metavar="WORKLOAD,...", help="leave out the others"
    )
    parser.add_argument("--rounds", type=int, default=10, help="runs behind each median (default: 10)")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for bench.txt, bench.md and bench.svg")
    args = parser.parse_intermixed_args()
    args.parts = args.parts or list(workloads.SETTINGS)[:5]

    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    known = dict.fromkeys(workload for part in args.parts for workload in PARTS[part])
    if unknown := [workload for workload in args.only if workload not in known]:
        parser.error(f"--only names {unknown[0]!r}, which these parts lack; choose from {', '.join(known)}")
    if args.rounds < 1:
        parser.error(f"--rounds is {args.rounds}; it must be at least 1")
    if not args.out.is_dir():
        parser.error(f"--out names {args.out}, which is no folder")
    for prefix in (args.prefix, args.peer or args.prefix):
        for conduit in dict.fromkeys(
            c for part in args.parts for c in (("ofi",) if part == "ofi" else surveys.CONDUITS)
        ):
            if not (prefix / f"lib/pkgconfig/gasnet-{conduit}-seq.pc").exists():
                parser.error(
                    f"{prefix} has no lib/pkgconfig/gasnet-{conduit}-seq.pc; name an install with that conduit"
                )
    trial = rig.isolated(["true"], int("udp-lossy" in args.parts))
    status, _, why = rig.run(trial, None, 30) if shutil.which(trial[0]) else (1, "", "no unshare")
    if status != 0:
        parser.error(f"cannot make a private network ({why.strip()}); install iproute2 and nftables, or run as root")
    return args


def main() -> int:
    args = parse_arguments()
    prefixes = {OURS: args.prefix.resolve()} | ({PEER: args.peer.resolve()} if args.peer else {})
    speedups = {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(prefixes, args.rounds, Path(scratch))
        for part in args.parts:
            chosen = [workload for workload in PARTS[part] if workload in args.only or not args.only]
            if chosen and part in SURVEYS:
                SURVEYS[part].run(bench, chosen)
            elif chosen:
                speedups[part] = workloads.compare(bench, part, chosen)
    report = bench.report
    report.say(f"\n{len(report.misses)} missed{'' if args.peer else ' (no peer given)'}: {' '.join(report.misses)}")
    for name, lines in (("bench.txt", report.text), ("bench.md", report.markdown)):
        (args.out / name).write_text("\n".join(lines).lstrip() + "\n")
    print(f"The tables are in {args.out / 'bench.txt'}, and shorter in {args.out / 'bench.md'}")
    if any(speedups.values()):
        (args.out / "bench.svg").write_text(plot.speedup_chart(speedups))
        print(f"The plot is in {args.out / 'bench.svg'}")
    return bool(report.misses)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it, too, ends the job under way
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"compare.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
