"""Draws speed-ups as bars on a logarithmic axis, in SVG."""

import math
from xml.sax.saxutils import escape

WIDTH, LABELS, MARGIN, TOP, ROW = 760, 190, 50, 56, 16
AHEAD, BEHIND = "#2a6f97", "#c2452d"


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def speedup_chart(speedups: dict[str, dict[str, float]]) -> str:
    """Takes the speed-ups by setting and workload."""
    values = [value for workloads in speedups.values() for value in workloads.values()]
    low, high = math.floor(math.log2(min([*values, 0.5]))), math.ceil(math.log2(max([*values, 2])))
    height = TOP + ROW * (len(values) + 2 * len(speedups))

    def x_of(value: float) -> float:
        return LABELS + (math.log2(value) - low) / (high - low) * (WIDTH - LABELS - MARGIN)

    parts = [text(10, 20, "Plenum's speed-up over the best rival (right of 1 is faster)", weight="bold")]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = "#000" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP - 8}V{height - ROW}" stroke="{colour}"/>')
        parts.append(text(x_of(tick), TOP - 14, f"{tick:g}", "middle"))
    y = TOP + ROW // 2
    for setting, workloads in speedups.items():
        parts.append(text(10, y, setting, weight="bold"))
        for workload, value in workloads.items():
            y += ROW
            left, right = sorted((x_of(1), x_of(value)))
            colour = AHEAD if value >= 1 else BEHIND
            parts.append(text(24, y, workload))
            parts.append(f'<rect x="{left:.0f}" y="{y - 10}" width="{right - left:.0f}" height="11" fill="{colour}"/>')
            parts.append(text(right + 5, y, f"{value:.{2 if value < 10 else 0}f}"))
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
