#!/usr/bin/env python3
"""Times the bundled `fs` tool over MCP beside its peers, and a commit in small and large folders.

    files.py TOOLCELL SERVER_FILESYSTEM

SERVER_FILESYSTEM is the `mcp-server-filesystem` program of npm's @modelcontextprotocol/server-filesystem.
`rg` must be on PATH. Every answer is checked, and each figure is a median.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from clients import Json, Stdio

Call = Callable[[str, Json], str]


@contextmanager
def mcp(command: list[str], home: Path) -> Iterator[Call]:
    """Starts a stdio server, and gives a function that calls a tool and returns its text."""
    with closing(Stdio(command, {**os.environ, "TOOLCELL_HOME": str(home)})) as server:
        yield server.call


def median_ms(work: Callable[[], str], expected: str, rounds: int) -> float:
    times = []
    for _ in range(rounds + rounds // 4 + 1):
        began = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - began)
        assert expected in answer, answer[:300]
    return statistics.median(times[-rounds:]) * 1e3


def source_text(rng: random.Random, size: int) -> str:
    words = "let mut fn return self value index match Some None if else for in while struct impl pub use".split()
    lines = (f"    {' '.join(rng.choices(words, k=8))}({rng.randrange(10**6)});\n" for _ in range(size // 54))
    return "".join(lines)


def plant(folder: Path, files: int) -> None:
    rng = random.Random(files)
    for n in range(files):
        path = folder / f"pkg{n % 50}" / f"mod{n % 7}" / f"file{n}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        needle = "fn rare_needle_42() {}\n" if n % 500 == 0 else ""
        path.write_text(source_text(rng, int(rng.lognormvariate(8.5, 1))) + needle)


def serve(toolcell: str, folder: Path) -> list[str]:
    config = folder / "toolcell.toml"
    config.write_text('[tools.fs]\nsource = "builtin:fs"\nwrite = ["."]\n')
    return [toolcell, "--config", str(config), "--yes", "mcp"]


def reads(toolcell: str, peer: str, folder: Path, home: Path) -> None:
    with mcp(serve(toolcell, folder), home) as ours, mcp([peer, str(folder)], home) as theirs:
        for size in (1 << 10, 8 << 10, 40 << 10):
            path, text = folder / f"read{size}.rs", source_text(random.Random(size), size)
            path.write_text(text)
            a = median_ms(partial(ours, "fs_read", {"path": path.name}), text, 1500)
            b = median_ms(partial(theirs, "read_text_file", {"path": str(path)}), text, 1500)
            print(
                f"fs_read, {size >> 10} KiB: {a * 1e3:.0f} µs; server-filesystem {b * 1e3:.0f} µs; {b / a:.1f}x as fast"
            )


def searches(toolcell: str, folder: Path, home: Path) -> None:
    with mcp(serve(toolcell, folder), home) as ours:
        for pattern in ("rare_needle", r"fn \w+_\d+\(", "(?i)RARE_needle|absent_word"):
            a = median_ms(partial(ours, "fs_search", {"pattern": pattern}), "rare_needle_42", 9)
            command = ["rg", "-j1", "-n", pattern, "."]
            b = median_ms(partial(subprocess.check_output, command, cwd=folder, text=True), "rare_needle_42", 9)
            print(f"fs_search {pattern}: {a:.0f} ms; rg -j1 {b:.0f} ms; {a / b:.1f}x its time")


def commits(toolcell: str, folder: Path, home: Path, files: int) -> None:
    with mcp(serve(toolcell, folder), home) as ours:
        for size in (1 << 10, 100 << 10, 1 << 20):

            def write(size: int = size) -> str:
                return ours("fs_write", {"path": "pkg0/changed.txt", "content": f"{time.time_ns()}".ljust(size)})

            print(f"commit of {size >> 10} KiB among {files} files: {median_ms(write, 'changed.txt', 40):.2f} ms")


def main() -> None:
    toolcell, peer = (str(Path(argument).absolute()) for argument in sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        home = root / "home"
        for files in (50, 5000, 50000):
            folder = root / str(files)
            plant(folder, files)
            os.sync()
            if files == 5000:
                searches(toolcell, folder, home)
                reads(toolcell, peer, folder, home)
            commits(toolcell, folder, home, files)


if __name__ == "__main__":
    main()
