"""What one figure a workload does not show: sizes, threads, segment modes, large jobs, and a link between hosts."""

import rig
from sampling import HERE, LIMIT, MPI, OURS, PEER, Bench, Command, cell, heading, isolate, ratio

NETNS = "../../amxtests/rigs/netns"

CONDUITS = ("smp", "udp")
MAX_CLIFF, MAX_BEHIND, MAX_PAR_COST, MIN_THREAD_RATE = 1.2, 1.1, 1.3, 0.7
MAX_HEAP_COST = {"smp": 1.3, "udp": 1.1}  # of a 1 MiB put: over the kernel's copy; over a put to a segment


def sizes(bench: Bench) -> None:
    for conduit in CONDUITS:
        title = f"sizes-{conduit}"
        times = bench.sample(title, isolate(bench.clients(rig.Setting(conduit, 2), "sizes")), 0.01)
        ours = {point: time for (who, point), time in times.items() if who == OURS}
        bench.say(heading(f"{title}, ns", OURS, PEER, "speed-up", "x larger"))
        for point, time in ours.items():
            operation, size = point.split("/")
            larger = [t for p, t in ours.items() if p.startswith(f"{operation}/") and int(p.split("/")[1]) > int(size)]
            peer, cliff = times.get((PEER, point)), ratio(time, min(larger, default=None))
            missed = bool((cliff and cliff > MAX_CLIFF) or (peer and time > MAX_BEHIND * peer))
            row = f"{point:<19}{cell(time)}{cell(peer)}{cell(ratio(peer, time), 12, 2)}{cell(cliff, 12, 2)}"
            bench.say(row, f"{title}/{point}" * missed)


def threads(bench: Bench) -> None:
    workloads, par = ("am_round_trip", "am_flood", "put_8_flood", "barriers"), f"{OURS} PAR"
    for conduit in CONDUITS:
        title, setting = f"threads-{conduit}", rig.Setting(conduit, 2)
        commands = {
            OURS: bench.clients(setting, "yardstick", *workloads)[OURS],
            par: bench.clients(setting, "yardstick", *workloads, threading="par")[OURS],
        }
        times = bench.sample(title, isolate(commands))
        bench.say(heading(f"{title}, ns", "SEQ", "PAR", "PAR / SEQ"))
        for workload in workloads:
            seq, one_thread = times.get((OURS, workload)), times.get((par, workload))
            cost = ratio(one_thread, seq)
            row = f"{workload:<19}{cell(seq)}{cell(one_thread)}{cell(cost, 12, 2)}"
            bench.say(row, f"{title}/{workload}" * (not cost or cost > MAX_PAR_COST))

        times = bench.sample(title, isolate(bench.clients(setting, "threads", threading="par")), 0.2)
        bench.say(heading(f"{title}, ns", OURS, PEER, "speed-up", "x 1 thread"))
        for point in (f"threads/{count}" for count in (1, 2, 4, 8)):
            ours, peer = times.get((OURS, point)), times.get((PEER, point))
            speedup, rate = ratio(peer, ours), ratio(times.get((OURS, "threads/1")), ours)
            missed = bool(not rate or rate < MIN_THREAD_RATE or (speedup and speedup < 1))
            row = f"{point:<19}{cell(ours)}{cell(peer)}{cell(speedup, 12, 2)}{cell(rate, 12, 2)}"
            bench.say(row, f"{title}/{point}" * missed)


def heap(bench: Bench) -> None:
    """The same work on an attached segment, and on the heap under GASNET_SEGMENT_EVERYTHING."""
    workloads = ("put_1m", "get_1m", "put_8", "get_8", "put_8_flood", "put_halo_face", "fetch_add")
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
        times = bench.sample(title, isolate(commands), 0.2)
        bench.say(heading(f"{title}, ns", "segment", "heap", "bare copy", "heap, times"))
        for workload in workloads:
            segment, private = times.get((OURS, workload)), times.get((on_heap, workload))
            bare = times.get((LIMIT, "cross_copy_1m")) if workload == "put_1m" else None
            cost = ratio(private, bare or segment)
            missed = workload == "put_1m" and (not cost or cost > MAX_HEAP_COST[conduit])
            row = f"{workload:<19}{cell(segment)}{cell(private)}{cell(bare)}{cell(cost, 12, 2)}"
            bench.say(row, f"{title}/{workload}" * missed)


def scale(bench: Bench) -> None:
    counts = (2, 16, 64, 256)
    for conduit in CONDUITS:
        title, program = f"scale-{conduit}", bench.client(OURS, conduit, "scale")
        commands = {
            f"{OURS} on {count}": rig.launch(bench.prefixes[OURS], rig.Setting(conduit, count), [program])
            for count in counts
        }
        figures = bench.sample(title, isolate(commands))
        bench.say(heading(title, *(f"{count} ranks" for count in counts)))
        for name in ("start_ms", "heap_kib", "resident_kib", "empty_poll_ns"):
            bench.say(f"{name:<19}" + "".join(cell(figures.get((who, name))) for who in commands))


def hosts(bench: Bench) -> None:
    """Two namespace hosts on veth links, and then on links that make a round trip take 1 ms."""
    workloads = ["am_round_trip", "am_flood", "am_flood_512", "put_1m", "get_1m", "broadcast_1m"]
    mpi = bench.plain("mpicc", "rival_mpi")
    delay_line = bench.plain("cc", f"{NETNS}/delay-line", "-D_GNU_SOURCE", f"-I{HERE}/../../core")
    if not mpi or not delay_line:
        bench.say("\nhosts: left out, since it needs Open MPI's mpicc and mpirun")
        return
    for title, options, seconds in (("hosts", "", 0.2), ("hosts-1ms", "--delay h2:500", 0.5)):
        start = [str(HERE / NETNS / "with-hosts"), *f"--hosts 2 {options} mpirun --host h1,h2".split()]
        env = {"DELAY_LINE": delay_line}
        commands: dict[str, Command] = {
            OURS: ([*start, bench.client(OURS, "udp", "yardstick"), *workloads], env),
            MPI: ([*start, *["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"], mpi, *workloads], env),
        }
        times = bench.sample(title, commands, seconds)
        bench.say(heading(f"{title}, ns", OURS, MPI, "speed-up"))
        for workload in workloads:
            ours, theirs = times.get((OURS, workload)), times.get((MPI, workload))
            bench.say(f"{workload:<19}{cell(ours)}{cell(theirs)}{cell(ratio(theirs, ours), 12, 2)}")
