#!/usr/bin/env python3
"""Draws docs/performance.svg again from the tables in docs/performance.md: that of the peers, and that of `all.py`."""

import itertools
import math
import re
from collections.abc import Iterator
from html import escape

from clients import ROOT

PAGE = ROOT / "docs/performance.md"
WIDTH, MARGIN, LINE = 960, 20, 19
WAYS = ["CLI", "MCP stdio", "HTTP", "Library"]
Row = dict[str, str]

# It paints its own ground, so it can be read on a page of either colour, whichever scheme the reader prefers.
STYLE = """<style>
svg { font: 12px system-ui, sans-serif; fill: #1f2328 }
.ground { fill: #fff } .band { fill: #f3f5f7 } .quiet { fill: #59636e } .grid { fill: #d1d9e0 }
.peer { fill: #9aa4af } .ours, .way1 { fill: #0969da } .way0 { fill: #c2570c } .way2 { fill: #0f8a6a }
.way3 { fill: #a03fc2 } .title { font-size: 15px; font-weight: 600 } .end { text-anchor: end }
.middle { text-anchor: middle }
@media (prefers-color-scheme: dark) {
  svg { fill: #e6edf3 } .ground { fill: #0d1117 } .band { fill: #161b22 } .quiet { fill: #9aa4af }
  .grid { fill: #3d444d } .peer { fill: #656c76 } .ours, .way1 { fill: #58a6ff } .way0 { fill: #f0883e }
  .way2 { fill: #3fd0a0 } .way3 { fill: #d98cf5 }
}
</style>"""


def find_table(markdown: str, *columns: str) -> list[Row]:
    """The first table that has these columns, without its emphasis."""
    for is_table, lines in itertools.groupby(markdown.splitlines(), lambda line: line.startswith("|")):
        head, *rows = ([cell.strip(" *") for cell in line.replace("`", "").split("|")[1:-1]] for line in lines)
        if is_table and set(columns) <= set(head):
            return [dict(zip(head, row, strict=True)) for row in rows[1:]]
    raise SystemExit(f"no table has the columns {', '.join(columns)}")


def figures(cell: str) -> list[float]:
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\.?\d*", cell)]


def amount(cell: str) -> float:
    """A column may mix microseconds and milliseconds."""
    return figures(cell)[0] / (1000 if "µs" in cell else 1)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, style: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" class="{style}"/>'


def peers(rows: list[Row], top: int) -> Iterator[str]:
    """A panel for each column of figures. Bars are to scale within a guest's language."""
    columns = [name for name in rows[0] if name != "Host" and all(figures(row[name]) for row in rows)]
    guests: list[str] = []
    for row in rows:
        guests.append(row["Guest"] or guests[-1])
    left, order = 200, list(dict.fromkeys(guests))
    panel = (WIDTH - MARGIN - left) / len(columns)
    yield text(MARGIN, top, "An echo call over MCP stdio, beside other hosts", "title")
    yield from (text(left + panel * n, top + 24, name, "quiet") for n, name in enumerate(columns))
    for place, (guest, row) in enumerate(zip(guests, rows, strict=True)):
        y = top + 44 + place * LINE + order.index(guest) * 8
        yield text(MARGIN, y, row["Guest"], "quiet") + text(left - 10, y, row["Host"], "end")
        for n, name in enumerate(columns):
            most = max(amount(other[name]) for own, other in zip(guests, rows, strict=True) if own == guest)
            x, width = left + panel * n, amount(row[name]) / most * (panel - 75)
            yield box(x, y - 11, width, 13, "ours" if row["Host"] == "toolcell" else "peer")
            yield text(x + width + 5, y, row[name])


def cases(rows: list[Row], top: int) -> Iterator[str]:
    """A line for each way, on a logarithmic axis, from its time at the usual size to that at ten times the size."""
    left, right, first = 345, WIDTH - 110, top + 54
    times = [time for row in rows for way in WAYS for time in figures(row.get(way, ""))]
    low, high = math.floor(math.log10(min(times))), math.floor(math.log10(max(times))) + 1

    def at(time: float) -> float:
        return left + (math.log10(time) - low) / (high - low) * (right - left)

    yield text(MARGIN, top, "Every feature, at a usual size and ten times that", "title")
    yield text(MARGIN, top + 22, "Each line runs from the first time to a dot at the second.", "quiet")
    for n, way in enumerate(WAYS):
        yield box(480 + n * 100, top + 16, 18, 3, f"way{n}") + text(503 + n * 100, top + 22, way)
    yield text(WIDTH - MARGIN, first - 8, "Growth", "quiet end")
    height = LINE + 3
    yield from (box(0, first + n * height, WIDTH, height, "band") for n in range(0, len(rows), 2))
    for power in range(low, high + 1):
        x = at(10**power)
        yield box(x, first, 1, len(rows) * height, "grid") + text(x, first - 8, f"{10**power:,g} ms", "quiet middle")
    for place, row in enumerate(rows):
        y = first + place * height
        yield text(MARGIN, y + 15, row["What is timed"]) + text(WIDTH - MARGIN, y + 15, f"× {row['Growth']}", "end")
        for n, way in enumerate(WAYS):
            if ends := [at(time) for time in figures(row.get(way, ""))]:
                middle = y + 4.5 + n * 4.4
                yield box(min(ends), middle - 1, max(ends) - min(ends), 2, f"way{n}")
                yield f'<circle cx="{ends[1]:.1f}" cy="{middle:.1f}" r="2.8" class="way{n}"/>'


def draw(peer_page: str, case_page: str) -> str:
    hosts, rows = find_table(peer_page, "Guest", "Host"), find_table(case_page, "Case", "Growth")
    split = 130 + len(hosts) * LINE
    height = split + 54 + len(rows) * (LINE + 3) + MARGIN
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img">'
    title = "<title>The times of toolcell, beside other hosts and for each feature</title>"
    parts = [opening, title, STYLE, box(0, 0, WIDTH, height, "ground"), *peers(hosts, 32), *cases(rows, split)]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(draw(PAGE.read_text(), PAGE.read_text()))
