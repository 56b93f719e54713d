"""Collects the results as plain text, a line for each distance, and as Markdown, with the distances side by side."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

NEAR, FAR, ANY = DISTANCES = ("near", "far", "any")
Cell = float | str | None


class Row(NamedTuple):
    cells: Sequence[Cell]
    missed: bool = False


Table = dict[str, dict[str, Row]]  # by workload and distance


def figure(cell: Cell) -> str:
    """A number gets three significant digits, and at most two decimals."""
    if isinstance(cell, str) or not cell:
        return str(cell or "")
    rounded = float(f"{cell:.3g}") if abs(cell) >= 1 else cell
    return f"{rounded:,.{min(2, max(0, 2 - math.floor(math.log10(abs(rounded)))))}f}"


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


@dataclass
class Report:
    text: list[str] = field(default_factory=list)
    markdown: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    def say(self, line: str, missed: str = "") -> None:
        self.text.append(line + "  MISS" * bool(missed))
        if missed and missed not in self.misses:
            self.misses.append(missed)
        show_progress("")
        print(self.text[-1], flush=True)

    def text_table(self, title: str, columns: Sequence[str], table: Table, unit: str = ", ns") -> None:
        """A workload that has no row is a miss."""
        self.say(f"\n{title + unit:<24}" + "".join(f"{column:>12}" for column in columns))
        for workload, rows in table.items():
            if not rows:
                self.say(f"{workload:<24}too few slices at one distance: run more rounds", f"{title}/{workload}")
            for where, row in rows.items():
                label = workload if where == ANY else f"{workload} {where}"
                cells = "".join(f"{figure(cell) or '-':>12}" for cell in row.cells)
                self.say(f"{label:<24}{cells}", f"{title}/{workload}" * row.missed)

    def markdown_table(self, title: str, columns: Sequence[str], table: Table) -> None:
        """Leaves out the columns that are empty."""
        kept: list[list[str]] = [["Workload", "---", *(f"`{workload}`" for workload in table)]]
        for where in DISTANCES:
            prefix = "" if where == ANY else f"{where.capitalize()}: "
            for index, heading in enumerate(columns):
                cells = [figure(rows[where].cells[index]) if where in rows else "" for rows in table.values()]
                if any(cells):
                    kept.append([prefix + heading, "--:", *cells])
                    prefix = ""
        self.markdown += [f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in zip(*kept, strict=True))]

    def table(self, title: str, columns: Sequence[str], table: Table, unit: str = ", ns") -> None:
        self.text_table(title, columns, table, unit)
        self.markdown_table(title, columns, table)
