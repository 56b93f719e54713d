"""Draws speed-ups as bars on a logarithmic axis, in SVG."""

import math
from xml.sax.saxutils import escape

from report import FAR

WIDTH, LABELS, MARGIN, TOP, ROW = 760, 190, 90, 56, 16
BAR = 12
AHEAD, BEHIND = "#2a6f97", "#c2452d"


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def speedup_chart(speedups: dict[str, dict[str, dict[str, float]]]) -> str:
    """Takes the speed-ups by setting, workload and distance."""
    values = [value for workloads in speedups.values() for row in workloads.values() for value in row.values()]
    low, high = math.floor(math.log2(min([*values, 0.5]))), math.ceil(math.log2(max([*values, 2])))
    height = TOP + ROW * sum(len(workloads) + 2 for workloads in speedups.values())

    def x_of(value: float) -> float:
        return LABELS + (math.log2(value) - low) / (high - low) * (WIDTH - LABELS - MARGIN)

    parts = [
        text(10, 20, "Plenum's speed-up over the best rival (right of 1 is faster; pale: the cores far)", weight="bold")
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = "#000" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP - 8}V{height - ROW}" stroke="{colour}"/>')
        parts.append(text(x_of(tick), TOP - 14, f"{tick:g}", "middle"))
    y = TOP + ROW // 2
    for setting, workloads in speedups.items():
        parts.append(text(10, y, setting, weight="bold"))
        for workload, row in workloads.items():
            y += ROW
            parts.append(text(24, y, workload))
            thickness = BAR // len(row)
            for index, (where, value) in enumerate(row.items()):
                left, right = sorted((x_of(1), x_of(value)))
                parts.append(
                    f'<rect x="{left:.0f}" y="{y - 10 + index * thickness}" width="{right - left:.0f}" '
                    f'height="{thickness}" fill="{AHEAD if value >= 1 else BEHIND}" '
                    f'opacity="{0.5 if where == FAR else 1}"/>'
                )
            label = ", ".join(f"{value:.{2 if value < 10 else 0}f}" for value in row.values())
            parts.append(text(x_of(max(1, *row.values())) + 5, y, label))
        y += 2 * ROW
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
