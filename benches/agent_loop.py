#!/usr/bin/env python3
"""What the agent loop costs: CPU per model call, and stored bytes per step.

Each step is a streamed reply from a loopback model and one sandboxed call, journaled and audited.
Start-up is taken out by difference with a run of one step. The model's own CPU is not counted.
"""

import argparse
import sqlite3
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from cases import agent, asking, table
from ways import Cli, Project

CPU_STEPS = 20
STORAGE_STEPS = (10, 100, 1000)


def run(project: Project, steps: int) -> float:
    """Milliseconds of CPU, user and system, that a whole `ask` took."""
    way = Cli(project)
    way.reset()
    asking(steps)(way)
    return (way.cpu_clock() - way.cpu_before) * 1000


def stored(folder: Path) -> int:
    """Bytes of the whole store: journal, audit chain and indexes."""
    with closing(sqlite3.connect(next(folder.glob("**/toolcell.db")))) as store:
        pages, size = (store.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    return int(pages * size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of toolcell")
    parser.add_argument("--rounds", type=int, default=50, help="pairs of runs for the CPU figure")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        project = Project(options.binary.resolve(), folder / "project", folder)
        project.configure(agent(), table("policy", allow=["kit_echo"]))
        run(project, 1)  # Compiles the component.
        each = [(run(project, 1 + CPU_STEPS) - run(project, 1)) / CPU_STEPS for _ in range(options.rounds)]
        low, median, high = statistics.quantiles(each, n=4)
        print(f"CPU per model call over {CPU_STEPS} steps: {median:.3f} ms (quartiles {low:.3f} to {high:.3f})")
        print(f"\n{'steps':>6} {'stored bytes':>13} {'per step':>9} {'CPU per step, start-up included':>32}")
        for steps in STORAGE_STEPS:
            before = stored(folder)
            cpu = run(project, steps)
            grown = stored(folder) - before
            print(f"{steps:>6} {grown:>13} {grown // steps:>9} {cpu / steps:>29.3f} ms")


if __name__ == "__main__":
    main()
