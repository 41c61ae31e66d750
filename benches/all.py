#!/usr/bin/env python3
"""Times every feature through the CLI, MCP stdio, HTTP and the library, at a usual size and at ten times that.

    cargo build --release --bin toolcell --example library
    benches/all.py target/release/toolcell [CASE ...] [--chart docs/performance.svg]

Every answer is checked. It prints a Markdown table of medians in milliseconds. A case's growth is that of its worst
way; its job grows ten times or not at all. Models, web APIs and the registry are mocks on loopback, whose time counts
unless --cpu is given. Linux only.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import chart
from cases import CASES, Case, Step
from ways import WAYS, Library, Project, Way

FACTOR = 10
FEWEST_ROUNDS = 3


def median_ms(way: Way, step: Step, rounds: int, options: argparse.Namespace) -> float:
    step(way)  # Loads what the step needs.
    times: list[float] = []
    end = time.monotonic() + options.seconds
    while len(times) < FEWEST_ROUNDS or (len(times) < rounds and time.monotonic() < end):
        way.reset()
        step(way)
        times.append(way.cpu_clock() - way.cpu_before if options.cpu else way.seconds)
    return statistics.median(times) * 1000


def measure(case: Case, size: int, scratch: Path, options: argparse.Namespace) -> dict[type[Way], float]:
    figures = {}
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        project = Project(options.binary, Path(folder, "project"), options.cache or scratch, options.library)
        with project.cleanup:
            step = case.setup(project, size)
            for kind in case.ways:
                if kind in options.ways:
                    with closing(kind(project)) as way:
                        figures[kind] = median_ms(way, step, case.rounds, options)
    return figures


def row(case: Case, scratch: Path, options: argparse.Namespace) -> list[str]:
    def ms(value: float) -> str:
        return f"{value:,.{2 if value < 1 else 1 if value < 20 else 0}f}"

    size = max(round(case.size * options.scale), 1)
    usual, large = (measure(case, each, scratch, options) for each in (size, size * FACTOR))
    times = [f"{ms(usual[kind])} → {ms(large[kind])}" if kind in usual else "" for kind in options.ways]
    growth = max(large[kind] / usual[kind] for kind in usual)
    about = case.about.format(f"{size:,} → {size * FACTOR:,}")
    return [f"`{case.name}`", about, *times, f"{growth:.1f}", str(FACTOR if case.linear else 1)]


def arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    ways, names = {kind.__name__.lower(): kind for kind in WAYS}, [case.name for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=path, help="a release build of toolcell")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"all unless given: {', '.join(names)}")
    parser.add_argument("--way", action="append", choices=ways, help="only this one; may be repeated")
    parser.add_argument("--library", type=path, help="the build of library.rs; by default beside the binary")
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    parser.add_argument("--cpu", action="store_true", help="toolcell's CPU time, which a busy machine disturbs less")
    parser.add_argument("--seconds", type=float, default=0.15, help="spent on each figure")
    parser.add_argument("--cache", type=path, help="a folder that keeps compiled code between runs")
    parser.add_argument("--chart", type=path, help="writes an SVG of the table, and of the peers in performance.md")
    options = parser.parse_intermixed_args()
    options.ways = [kind for name, kind in ways.items() if name in (options.way or ways)]
    options.library = options.library or options.binary.parent / "examples/library"
    if unknown := set(options.cases) - set(names):
        parser.error(f"there is no case {', '.join(sorted(unknown))}; --help lists them")
    if Library in options.ways and not options.library.exists():
        parser.error(f"{options.library} is missing; run `cargo build --release --example library`, or pass --way")
    return options


def main() -> None:
    options, began, lines = arguments(), time.monotonic(), []

    def show(cells: list[str]) -> None:
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)

    head = ["Case", "What is timed", *(kind.name for kind in options.ways), "Growth", "Of the job"]
    show(head)
    show(["---"] * len(head))
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            if case.name in (options.cases or [case.name]) and set(case.ways) & set(options.ways):
                try:
                    show(row(case, Path(scratch).resolve(), options))
                except SystemExit as failure:
                    print(f"{case.name}: {failure}", file=sys.stderr)
                    failed.append(case.name)
    if failed:
        sys.exit(f"these cases failed: {', '.join(failed)}")
    if options.chart:
        options.chart.write_text(chart.draw(chart.PAGE.read_text(), "\n".join(lines)))
    print(f"\nIt took {time.monotonic() - began:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
