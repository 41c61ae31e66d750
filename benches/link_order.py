#!/usr/bin/env python3
"""Writes host/toolcell/hot.ld: the functions that `toolcell mcp` runs to serve calls, which are then linked together.

    link_order.py [ECHO.wasm ...]

Each file is a further component with a tool `echo`. It needs Linux on x86-64, since it sets a breakpoint on every
function. A stale list costs memory and start-up time, and nothing else.
"""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = ROOT / "target/release/toolcell"
HEADER = "/* Written by benches/link_order.py: the functions that serving a call runs. */"
TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, SET_OPTIONS = 0, 3, 6, 7, 0x4200
TRACE_THREADS, ALL_THREADS, RIP = 0x8, 0x40000000, 16 * 8

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


def start(folder: Path, traced: bool) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [BINARY, "--config", folder / "toolcell.toml", "mcp"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"HOME": str(folder / "home")},
        text=True,
        preexec_fn=(lambda: ptrace(TRACE_ME, 0, 0, 0)) if traced else None,
    )


def converse(server: "subprocess.Popen[str]", calls: list[dict[str, Any]]) -> None:
    assert server.stdin and server.stdout
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "profile", "version": "1"}}
    numbers = iter(range(1 << 30))

    def ask(method: str, batch: list[dict[str, Any]]) -> None:
        assert server.stdin and server.stdout
        messages = ({"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params} for params in batch)
        print("\n".join(map(json.dumps, messages)), file=server.stdin, flush=True)
        for _ in batch:
            answer = json.loads(server.stdout.readline())
            if "result" not in answer or answer["result"].get("isError"):
                print(f"wrong answer: {answer}", file=sys.stderr)
                os._exit(1)

    ask("initialize", [hello])
    print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=server.stdin, flush=True)
    ask("tools/list", [{}])
    # One at a time and many at once, enough for the store to make a checkpoint, and long enough to look for a reload.
    for batch in [[call] for call in calls] * 500 + [calls * 8] * 100:
        ask("tools/call", batch)
    time.sleep(2.5)
    server.kill()


def functions() -> dict[int, str]:
    table = subprocess.run(["readelf", "-sW", BINARY], capture_output=True, text=True, check=True).stdout
    rows = (line.split() for line in table.splitlines())
    return {int(row[1], 16): row[7] for row in rows if len(row) == 8 and row[3] == "FUNC" and row[6] != "UND"}


def trace(server: "subprocess.Popen[str]", talk: threading.Thread) -> set[str]:
    """Each breakpoint is taken out when it is first hit."""
    os.waitpid(server.pid, 0)
    base = int(Path(f"/proc/{server.pid}/maps").read_text().split("-", 1)[0], 16)
    names = {base + offset: name for offset, name in functions().items()}
    ran: set[str] = set()
    memory = os.open(f"/proc/{server.pid}/mem", os.O_RDWR)
    saved = {address: os.pread(memory, 1, address) for address in names}
    for address in names:
        os.pwrite(memory, b"\xcc", address)
    ptrace(SET_OPTIONS, server.pid, 0, TRACE_THREADS)
    ptrace(CONTINUE, server.pid, 0, 0)
    talk.start()
    while True:
        try:
            thread, status = os.waitpid(-1, ALL_THREADS)
        except ChildProcessError:
            return ran
        cause = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else 0
        if cause == signal.SIGTRAP and not status >> 16 and (at := ptrace(PEEK_USER, thread, RIP, 0) - 1) in names:
            ran.add(names[at])
            os.pwrite(memory, saved[at], at)
            ptrace(POKE_USER, thread, RIP, at)
        ptrace(CONTINUE, thread, 0, 0 if cause in (signal.SIGTRAP, signal.SIGSTOP) else cause)


def pattern(symbol: str) -> str:
    """A function's section, less the hashes that change from one build to the next."""
    name = re.sub(r"(\.llvm)?\.\d+$", "", symbol)
    return ".text." + re.sub(r"Cs\w{9,11}?_(?=\d)", "Cs*_", re.sub(r"(?<=17h)[0-9a-f]{16}E$", "*", name))


def main() -> None:
    subprocess.run(["cargo", "rustc", "--release", "--bin", "toolcell", "--", "-Cstrip=none"], cwd=ROOT, check=True)
    guests = [ROOT / "tests/guests/prebuilt/kit.wasm", *(Path(name).resolve() for name in sys.argv[1:])]
    calls: list[dict[str, Any]] = [{"name": f"g{n}_echo", "arguments": {"text": "hi"}} for n in range(len(guests))]
    calls.append({"name": "fs_read", "arguments": {"path": "data/a.txt"}})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sections = "".join(f"[tools.g{number}]\nsource = '{guest}'\n" for number, guest in enumerate(guests))
        (folder / "toolcell.toml").write_text(f"{sections}[tools.fs]\nsource = 'builtin:fs'\nread = ['data']\n")
        (folder / "data").mkdir()
        (folder / "data/a.txt").write_text("hello")
        # The first start compiles, which later ones do not.
        with start(folder, traced=False) as server:
            converse(server, calls)
        server = start(folder, traced=True)
        ran = trace(server, threading.Thread(target=converse, args=(server, calls)))
    lines = [HEADER, "*(", *sorted(set(map(pattern, ran))), ")"]
    (ROOT / "host/toolcell/hot.ld").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
