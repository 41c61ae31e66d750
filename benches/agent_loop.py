#!/usr/bin/env python3
"""What the agent loop costs: CPU per model call, and stored bytes per step.

Each step is a streamed reply from a loopback model and one sandboxed call, journaled and audited.
Start-up is taken out by difference with a run of one step. The model's own CPU is not counted.
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parent.parent / "tests/guests/prebuilt/kit.wasm"
CPU_STEPS = 20
STORAGE_STEPS = (10, 100, 1000)


class Model(BaseHTTPRequestHandler):
    """Calls a tool as many times as the prompt says, then answers."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        steps = int(prompt if isinstance(prompt, str) else prompt[0]["text"])
        done = sum(message["role"] == "tool" for message in messages)
        function = {"name": "kit_echo", "arguments": json.dumps({"text": f"step {done}"})}
        call = {"index": 0, "id": f"call_{done}", "type": "function", "function": function}
        delta, finish = ({"tool_calls": [call]}, "tool_calls") if done < steps else ({"content": "done"}, "stop")
        chunks: list[dict[str, Any]] = [
            {"choices": [{"index": 0, "delta": delta}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
        ]
        body = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Project:
    """A throwaway project and its state."""

    def __init__(self, binary: Path, folder: Path, port: int) -> None:
        self.binary, self.folder = binary, folder
        (folder / "toolcell.toml").write_text(
            f'[policy]\nallow = ["kit_echo"]\n[tools.kit]\nsource = {json.dumps(str(KIT))}\n'
            '[agent]\nmodel = "mock/m"\nbudget = { model_calls = 2000, tool_calls = 2000 }\n'
            f'[providers.mock]\napi = "openai-chat"\nbase_url = "http://127.0.0.1:{port}/v1"\n'
        )

    def run(self, steps: int) -> float:
        """Milliseconds of CPU, user and system, that a whole `ask` took."""
        command = [str(self.binary), "--config", "toolcell.toml", "--json", "ask", str(steps)]
        env = {"HOME": str(self.folder / "user"), "TOOLCELL_HOME": str(self.folder / "state")}
        with tempfile.TemporaryFile() as out:
            process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            report = json.load(out)
        if not report["ok"] or sum(call["ok"] for call in report["calls"]) != steps:
            raise SystemExit(f"the run went wrong: {json.dumps(report)[:500]}")
        return (usage.ru_utime + usage.ru_stime) * 1000

    def stored(self) -> int:
        """Bytes of the whole store: journal, audit chain and indexes."""
        with closing(sqlite3.connect(next(self.folder.glob("state/**/toolcell.db")))) as store:
            pages, size = (store.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
        return int(pages * size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of toolcell")
    parser.add_argument("--rounds", type=int, default=50, help="pairs of runs for the CPU figure")
    options = parser.parse_args()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(options.binary.resolve(), Path(folder), server.server_port)
        project.run(1)  # Compiles the component.
        each = [(project.run(1 + CPU_STEPS) - project.run(1)) / CPU_STEPS for _ in range(options.rounds)]
        low, median, high = statistics.quantiles(each, n=4)
        print(f"CPU per model call over {CPU_STEPS} steps: {median:.3f} ms (quartiles {low:.3f} to {high:.3f})")
        print(f"\n{'steps':>6} {'stored bytes':>13} {'per step':>9} {'CPU per step, start-up included':>32}")
        for steps in STORAGE_STEPS:
            before = project.stored()
            cpu = project.run(steps)
            grown = project.stored() - before
            print(f"{steps:>6} {grown:>13} {grown // steps:>9} {cpu / steps:>29.3f} ms")
    server.shutdown()


if __name__ == "__main__":
    main()
