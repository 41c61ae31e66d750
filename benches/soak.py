#!/usr/bin/env python3
"""A long mix of calls to one `toolcell mcp`, to see that its memory and descriptors stay flat. Linux only.

    soak.py TOOLCELL [--calls 1000000]

Every answer is checked. It prints one JSON line with a sample for each tenth of the calls, taken with no call under
way. It fails if the last sample exceeds the highest of the first half by 10% in memory, or by 16 descriptors, which is
what idle connections can add.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PROBE = Path(__file__).resolve().parent.parent / "tests/guests/prebuilt/probe.wasm"
AT_ONCE = 16
# Of each thousand calls. Commits and write requests wait for the disk, so they are few.
MIX = {"ok": 500, "denied": 50, "refused": 50, "trap": 50, "limit": 20, "timeout": 10, "keyed": 50, "replayed": 50}
MIX |= {"read": 165, "commit": 3, "get": 50, "post": 2}
KINDS = [kind for kind, count in MIX.items() for _ in range(count)]
Json = dict[str, Any]


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\npong")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.do_GET()


def plan(number: int, url: str) -> tuple[str, Json, bytes]:
    """The kind of a call, its parameters, and what its answer must hold."""
    # 387 shares no factor with 1,000, so this shuffles each thousand.
    kind = KINDS[number * 387 % len(KINDS)]
    section, step, expected = {
        "ok": ("probe", ["count"], b"ok 1"),
        "denied": ("off", ["count"], b'"denied"'),
        "refused": ("probe", ["read", f"private/{number}"], b"err "),
        "trap": ("probe", ["trap"], b'"trap"'),
        "limit": ("probe", ["alloc", "1024"], b'"limit"'),
        "timeout": ("hasty", ["spin"] if number // 1000 % 2 else ["sleep", "60000"], b'"timeout"'),
        "keyed": ("probe", ["count"], b"ok 1"),
        "replayed": ("probe", ["count"], b"ok 1"),
        "read": ("probe", ["read", "data/text"], b"ok hello"),
        "commit": ("probe", ["write", f"data/out{number % 1000}", str(number)], b'"ok "'),
        "get": ("probe", ["http", "GET", f"{url}/{number}", ""], b"ok 200 pong"),
        "post": ("probe", ["http", "POST", f"{url}/{number}", "ping"], b"ok 200 pong"),
    }[kind]
    params: Json = {"name": f"{section}_run", "arguments": {"steps": [step]}}
    if key := {"keyed": str(number), "replayed": "again"}.get(kind):
        params["_meta"] = {"toolcell/idempotency-key": key}
    return kind, params, expected


class Host:
    def __init__(self, toolcell: Path, folder: Path, url: str) -> None:
        (folder / "data").mkdir()
        (folder / "data/text").write_text("hello")
        source = f'source = "{PROBE}"'
        (folder / "toolcell.toml").write_text(
            f'[policy]\ndeny = ["off_*"]\napprove = ["probe_*"]\n[tools.off]\n{source}\n'
            f'[tools.hasty]\n{source}\ntimeout = "2ms"\n'
            f'[tools.probe]\n{source}\nwrite = ["data"]\nhttp = ["* {url}/**"]\n'
        )
        command = [str(toolcell), "--config", str(folder / "toolcell.toml"), "mcp"]
        env = {"TOOLCELL_HOME": str(folder / "state")}
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self.input, self.output, self.url = self.process.stdin, self.process.stdout, url
        self.counts = Counter[str]()
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "soak", "version": "1"}}
        self.send({"id": "hello", "method": "initialize", "params": hello})
        self.output.readline()
        self.send({"method": "notifications/initialized"})

    def send(self, message: Json) -> None:
        self.input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.input.flush()

    def run(self, numbers: range) -> None:
        waiting: dict[int, tuple[str, bytes]] = {}

        def receive() -> None:
            line = self.output.readline()
            kind, expected = waiting.pop(json.loads(line)["id"])
            if expected not in line:
                raise SystemExit(f"wrong answer to a call of kind {kind}: {line[:500]!r}")
            self.counts[kind] += 1

        for number in numbers:
            kind, params, expected = plan(number, self.url)
            waiting[number] = kind, expected
            self.send({"id": number, "method": "tools/call", "params": params})
            if len(waiting) == AT_ONCE:
                receive()
        while waiting:
            receive()

    def sample(self) -> dict[str, float]:
        proc = Path(f"/proc/{self.process.pid}")
        status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
        return {
            "mib": round(int(status["VmRSS"].split()[0]) / 1024, 1),
            "descriptors": len(os.listdir(proc / "fd")),
            "threads": int(status["Threads"]),
            "mappings": (proc / "maps").read_text().count("\n"),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("toolcell", type=Path)
    parser.add_argument("--calls", type=int, default=1_000_000)
    options = parser.parse_args()
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as api, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        host = Host(options.toolcell.resolve(), Path(folder), f"http://127.0.0.1:{api.server_port}")
        began, tenth, samples = time.monotonic(), options.calls // 10, []
        with host.process:
            for start in range(0, tenth * 10, tenth):
                host.run(range(start, start + tenth))
                samples.append(host.sample())
                print(start + tenth, samples[-1], file=sys.stderr)
        api.shutdown()
    series = {name: [sample[name] for sample in samples] for name in samples[0]}
    print(json.dumps({"calls": host.counts, "seconds": round(time.monotonic() - began), **series}))
    memory, descriptors = series["mib"], series["descriptors"]
    if memory[-1] > max(memory[:5]) * 1.1 or descriptors[-1] > max(descriptors[:5]) + AT_ONCE:
        raise SystemExit("memory or descriptors grew")


if __name__ == "__main__":
    main()
