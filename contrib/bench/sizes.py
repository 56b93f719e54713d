"""The sweep of sizes, and its cliffs."""

from statistics import median

import rig
from report import DISTANCES, Row, Table
from sampling import OURS, PEER, Bench, Samples, isolate, ratio

OPERATIONS = ["medium", "long", "put", "get", "strided", "broadcast", "allreduce"]
MAX_STEP, MAX_BEHIND = 1.2, 1.1
COLUMNS = [OURS, PEER, "speed-up", "x half size", "x larger", "cliff"]


def judge(samples: Samples, where: str, operation: str, size: int, times: dict[str, float]) -> Row:
    """A cliff is a "jump" from half the size, a "peak" above a larger size, or a point "behind" the peer."""

    def ours_at(other_size: int) -> float | None:
        return samples.at(where, OURS, f"{operation}/{other_size}")

    ours, peer = times[OURS], times.get(PEER)
    growth = ratio(ours, ours_at(size // 2))
    peak = ratio(ours, min(filter(None, (ours_at(size << shift) for shift in range(1, 32))), default=None))
    # Twice the size may take twice the time, or more where a plain copy does, because it has outgrown a cache.
    copy_growth = ratio(samples.overall(OURS, f"copy/{size}"), samples.overall(OURS, f"copy/{size // 2}"))
    cliffs = {
        "jump": growth and growth > MAX_STEP * max(2, copy_growth or 0),
        "peak": peak and peak > MAX_STEP,
        "behind": peer and ours > MAX_BEHIND * peer,
    }
    cliff = ",".join(kind for kind, found in cliffs.items() if found)
    return Row([ours, peer, ratio(peer, ours), growth, peak, cliff and f" {cliff}"], bool(cliff))


def summary(points: dict[int, dict[str, float]], cliffs: list[int]) -> Row:
    speedups = [times[PEER] / times[OURS] for times in points.values() if PEER in times]
    middle, least = (median(speedups), min(speedups)) if speedups else (None, None)
    return Row([middle, least, ", ".join(map(str, cliffs)) or "none"])


def sweep(bench: Bench, conduit: str, operations: list[str]) -> None:
    title = f"sizes-{conduit}"
    samples = bench.sample(title, isolate(bench.clients(rig.Setting(conduit, 2), "sizes", "copy", *operations)), 0.003)
    full: Table = {}
    brief: Table = {}
    for operation in operations:
        names = {int(name.split("/")[1]): name for name in samples.workloads(OURS) if name.startswith(f"{operation}/")}
        medians = {size: samples.alike({OURS: name, PEER: name}) for size, name in names.items()}
        for size, name in names.items():
            full[name] = {
                where: judge(samples, where, operation, size, times) for where, times in medians[size].items()
            }
        brief[operation] = {
            where: summary(points, [size for size in points if full[names[size]][where].missed])
            for where in DISTANCES
            if (points := {size: alike[where] for size, alike in medians.items() if where in alike})
        }
    bench.report.text_table(title, COLUMNS, full)
    bench.report.markdown_table(title, ["median speed-up", "least", "cliffs, bytes"], brief)
