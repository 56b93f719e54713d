"""What one figure a workload does not show: sizes, threads, segment modes, large jobs, and a link between hosts."""

from collections.abc import Callable
from typing import NamedTuple

import rig
import sizes
from report import ANY, Row, Table
from sampling import HERE, LIMIT, MPI, OURS, PEER, Bench, Command, isolate, ratio

NETNS = "../../amxtests/rigs/netns"

CONDUITS = ("smp", "udp")
MAX_PAR_COST, MIN_THREAD_RATE = 1.3, 0.7
MAX_HEAP_COST = {"smp": 1.3, "udp": 1.1}  # of a 1 MiB put: over the kernel's copy; over a put to a segment


def sweep_sizes(bench: Bench, operations: list[str]) -> None:
    for conduit in CONDUITS:
        sizes.sweep(bench, conduit, operations)


def par_against_seq(bench: Bench, conduit: str, workloads: list[str]) -> None:
    title, setting, par = f"threads-{conduit}", rig.Setting(conduit, 2), f"{OURS} PAR"
    commands = {
        OURS: bench.clients(setting, "yardstick", *workloads)[OURS],
        par: bench.clients(setting, "yardstick", *workloads, threading="par")[OURS],
    }
    samples = bench.sample(title, isolate(commands))
    table: Table = {workload: {} for workload in workloads}
    for workload, rows in table.items():
        for where, times in samples.alike(dict.fromkeys(commands, workload)).items():
            cost = times[par] / times[OURS]
            rows[where] = Row([times[OURS], times[par], cost], cost > MAX_PAR_COST)
    bench.report.table(title, ["SEQ", "PAR", "PAR / SEQ"], table)


def many_threads(bench: Bench, conduit: str) -> None:
    title = f"threads-{conduit}"
    samples = bench.sample(title, isolate(bench.clients(rig.Setting(conduit, 2), "threads", threading="par")), 0.05)
    table: Table = {f"threads/{count}": {} for count in (1, 2, 4, 8)}
    for point, rows in table.items():
        for where, times in samples.alike({OURS: point, PEER: point}).items():
            ours, peer = times[OURS], times.get(PEER)
            speedup, rate = ratio(peer, ours), ratio(samples.at(where, OURS, "threads/1"), ours)
            if rate:
                rows[where] = Row([ours, peer, speedup, rate], rate < MIN_THREAD_RATE or bool(speedup and speedup < 1))
    bench.report.table(title, [OURS, PEER, "speed-up", "x 1 thread"], table)


def threads(bench: Bench, workloads: list[str]) -> None:
    for conduit in CONDUITS:
        if of_one_thread := [workload for workload in workloads if workload != "threads"]:
            par_against_seq(bench, conduit, of_one_thread)
        if "threads" in workloads:
            many_threads(bench, conduit)


def heap(bench: Bench, workloads: list[str]) -> None:
    """The same work on an attached segment, and on the heap under GASNET_SEGMENT_EVERYTHING."""
    on_heap = f"{OURS} heap"
    for conduit in CONDUITS:
        title, setting = f"heap-{conduit}", rig.Setting(conduit, 2)
        commands = {
            who: rig.launch(
                bench.prefixes[OURS], setting, [bench.client(OURS, conduit, "yardstick", segment=mode), *workloads]
            )
            for who, mode in ((OURS, "FAST"), (on_heap, "EVERYTHING"))
        }
        if conduit == "smp" and (limits := bench.plain("cc", "limits")):
            commands[LIMIT] = ([limits, "cross_copy_1m"], {})
        samples = bench.sample(title, isolate(commands), 0.02)
        table: Table = {workload: {} for workload in workloads}
        for workload, rows in table.items():
            judged = workload == "put_1m"
            names = {OURS: workload, on_heap: workload} | ({LIMIT: "cross_copy_1m"} if judged else {})
            for where, times in samples.alike(names).items():
                cost = times[on_heap] / times.get(LIMIT, times[OURS])
                cells = [times[OURS], times[on_heap], times.get(LIMIT), cost]
                rows[where] = Row(cells, judged and cost > MAX_HEAP_COST[conduit])
        bench.report.table(title, ["segment", "heap", "bare copy", "heap, times"], table)


def scale(bench: Bench, figures: list[str]) -> None:
    counts = (2, 16, 64, 256)
    for conduit in CONDUITS:
        title, program = f"scale-{conduit}", bench.client(OURS, conduit, "scale")
        commands = {
            f"{OURS} on {count}": rig.launch(bench.prefixes[OURS], rig.Setting(conduit, count), [program])
            for count in counts
        }
        samples = bench.sample(title, isolate(commands), probe=False)
        table = {name: {ANY: Row([samples.overall(who, name) for who in commands])} for name in figures}
        bench.report.table(title, [f"{count} ranks" for count in counts], table, unit="")


def hosts(bench: Bench, workloads: list[str]) -> None:
    """Two namespace hosts on veth links, and then on links that make a round trip take 1 ms."""
    mpi = bench.plain("mpicc", "rival_mpi")
    delay_line = bench.plain("cc", f"{NETNS}/delay-line", "-D_GNU_SOURCE", f"-I{HERE}/../../core")
    if not mpi or not delay_line:
        bench.report.say("\nhosts: left out, since it needs Open MPI's mpicc and mpirun")
        return
    for title, delay, seconds in (("hosts", "", 0.02), ("hosts-1ms", "--delay h2:500", 0.1)):
        start = [str(HERE / NETNS / "with-hosts"), *f"--hosts 2 {delay} mpirun --host h1,h2".split()]
        env = {"DELAY_LINE": delay_line}
        commands: dict[str, Command] = {
            OURS: ([*start, bench.client(OURS, "udp", "yardstick"), *workloads], env),
            MPI: ([*start, *["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"], mpi, *workloads], env),
        }
        samples = bench.sample(title, commands, seconds, probe=False)
        table = {
            workload: {
                where: Row([times[OURS], times.get(MPI), ratio(times.get(MPI), times[OURS])])
                for where, times in samples.alike(dict.fromkeys(commands, workload)).items()
            }
            for workload in workloads
        }
        bench.report.table(title, [OURS, MPI, "speed-up"], table)


class Survey(NamedTuple):
    run: Callable[[Bench, list[str]], None]
    workloads: list[str]


SURVEYS = {
    "sizes": Survey(sweep_sizes, sizes.OPERATIONS),
    "threads": Survey(threads, ["am_round_trip", "am_flood", "put_8_flood", "barriers", "threads"]),
    "heap": Survey(heap, ["put_1m", "get_1m", "put_8", "get_8", "put_8_flood", "put_halo_face", "fetch_add"]),
    "scale": Survey(scale, ["start_ms", "heap_kib", "resident_kib", "empty_poll_ns"]),
    "hosts": Survey(hosts, ["am_round_trip", "am_flood", "am_flood_512", "put_1m", "get_1m", "broadcast_1m"]),
}
