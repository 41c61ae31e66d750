#!/usr/bin/env python3
"""Times recall over many memories: by words and hybrid, in a running server and as a one-shot process.

    recall.py TOOLCELL [COUNT ...]

COUNT is 100000 and 1000000 by default; the second needs 3 GB of disk. Memories have 12 to 24 words, drawn by Zipf's law
from 50,000. Vectors have 384 numbers and come from a stand-in provider on loopback, so a hybrid figure includes that
round trip and no model. Every answer is checked. It exits with 1 if a median at 100,000 or fewer is over 20 ms.
"""

import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from files import Call, mcp
from mocks import STRETCHES, Mock

TARGET_MS = 20
QUERIES = 50

TOOL = "[tools.memory]\nsource = 'builtin:memory'\nmemories = ['default']\n"

# A query, and the text that must be among what it recalls, if it has one answer.
Query = tuple[str, str | None]


def corpus(count: int) -> tuple[list[str], dict[str, list[Query]]]:
    rng = random.Random(1)
    letters = "bcdfghklmnprtvz"
    words = sorted({"".join(rng.choices(letters, k=rng.randint(5, 9))) for _ in range(52_000)})[:50_000]
    rng.shuffle(words)
    rank = {word: n for n, word in enumerate(words)}
    weights = list(itertools.accumulate(1 / (n + 1) for n in range(len(words))))
    texts = [" ".join(rng.choices(words, cum_weights=weights, k=rng.randint(12, 24))) for _ in range(count)]

    def like(text: str) -> Query:
        """Its first words, with the three commonest of them replaced."""
        start = text.split()[:STRETCHES]
        replaced = sorted(range(STRETCHES), key=lambda n: rank[start[n]])[:3]
        return " ".join(rng.choice(words) if n in replaced else word for n, word in enumerate(start)), text

    return texts, {
        "12 words, 9 from one memory": [like(text) for text in rng.sample(texts, QUERIES)],
        "5 of the 10 commonest words": [(" ".join(rng.sample(words[:10], 5)), None) for _ in range(QUERIES)],
    }


def measure(recall: Callable[[str], Any], queries: list[Query]) -> tuple[float, float]:
    """The median and the 95th percentile, in milliseconds."""
    recall(queries[0][0])
    times = []
    for query, expected in queries:
        began = time.perf_counter()
        answer = recall(query)
        times.append((time.perf_counter() - began) * 1000)
        found = [memory["text"] for memory in json.loads(answer)["memories"]]
        assert expected in found if expected else len(found) == 5, (query, found)
    return statistics.median(times), statistics.quantiles(times, n=20)[-1]


def command(toolcell: list[str], home: Path, *args: str) -> str:
    env = {**os.environ, "TOOLCELL_HOME": str(home), "TOOLCELL_LOG": "warn"}
    return subprocess.check_output([*toolcell, "--json", "memory", *args], env=env, text=True)


def through_tool(call: Call, query: str) -> str:
    return call("memory_recall", {"query": query})


def bench(program: str, count: int, folder: Path, provider: str) -> bool:
    texts, kinds = corpus(count)
    config, lines, home = folder / "toolcell.toml", folder / "memories.jsonl", folder / "state"
    lines.write_text("".join(f'{{"text": "{text}"}}\n' for text in texts))
    toolcell = [program, "--config", str(config)]
    run = partial(command, toolcell, home)
    met = True
    for ranking, settings in [("words", ""), ("hybrid", f"{provider}[memory]\nembedding = 'mock/vectors'\n")]:
        config.write_text(TOOL + settings)
        began = time.perf_counter()
        if ranking == "words":
            run("import", str(lines))
        assert json.loads(run("index"))["memories"] == count
        size = (home / "toolcell.db").stat().st_size / 1e6
        print(f"\n{count:,} memories, {ranking}: ready in {time.perf_counter() - began:.1f} s, {size:.0f} MB")
        with mcp([*toolcell, "mcp"], home) as call:
            ways = {"server, through the tool": partial(through_tool, call), "whole process": partial(run, "recall")}
            for (way, recall), (kind, queries) in itertools.product(ways.items(), kinds.items()):
                median, slow = measure(recall, queries)
                met &= count > 100_000 or median <= TARGET_MS
                print(f"  {way:26} {kind:29} median {median:6.1f} ms   p95 {slow:6.1f} ms", flush=True)
    return met


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    program, counts = str(Path(sys.argv[1]).resolve()), [int(count) for count in sys.argv[2:]] or [100_000, 1_000_000]
    met, provider = True, Mock().provider
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            met &= bench(program, count, Path(folder), provider)
    if not met:
        sys.exit(f"\na median is over {TARGET_MS} ms")


if __name__ == "__main__":
    main()
