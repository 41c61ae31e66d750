#!/usr/bin/env python3
"""The wall time of a parallel agent with 100 branches, beside that of one, against a model that takes 200 ms.

Each time is of a whole `toolcell ask`, start-up included. The exit status is 1 if the ratio is 2 or more.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

DELAY = 0.2
BRANCHES = 100
CHUNK = {
    "choices": [{"index": 0, "delta": {"content": "done"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 5},
}
BODY = f"data: {json.dumps(CHUNK)}\n\ndata: [DONE]\n\n"
RESPONSE = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(BODY)}\r\n\r\n{BODY}".encode()


async def model(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            await asyncio.sleep(DELAY)
            writer.write(RESPONSE)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def ask(binary: Path, folder: Path, branches: int) -> float:
    """Milliseconds that a run with so many branches took."""
    flags = ["--config", "toolcell.toml", "--json", "ask", "go", "--agent", f"fan{branches}"]
    env = {"HOME": str(folder / "user"), "TOOLCELL_HOME": str(folder / "state")}
    pipe, null = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    began = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        binary, *flags, cwd=folder, env=env, stdin=null, stdout=pipe, stderr=null
    )
    out, _ = await process.communicate()
    elapsed = (time.perf_counter() - began) * 1000
    if process.returncode != 0 or json.loads(out)["model_calls"] != branches:
        raise SystemExit(f"the run went wrong: {out.decode()[:500]}")
    return elapsed


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of toolcell")
    parser.add_argument("--rounds", type=int, default=15, help="pairs of runs")
    options = parser.parse_args()

    server = await asyncio.start_server(model, "127.0.0.1", 0, backlog=2 * BRANCHES)
    port = server.sockets[0].getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        binary, folder = options.binary.resolve(), Path(name)
        fans = (f'[agents.fan{n}]\nkind = "parallel"\nagents = {json.dumps(["branch"] * n)}\n' for n in (1, BRANCHES))
        (folder / "toolcell.toml").write_text(
            '[tools.fs]\nsource = "builtin:fs"\nread = ["."]\n'
            f'[agent]\nmodel = "mock/m"\nbudget = {{ model_calls = {BRANCHES} }}\n[agents.branch]\n{"".join(fans)}'
            f'[providers.mock]\napi = "openai-chat"\nbase_url = "http://127.0.0.1:{port}/v1"\n'
        )
        await ask(binary, folder, 1)  # Compiles the component.
        pairs = [(await ask(binary, folder, 1), await ask(binary, folder, BRANCHES)) for _ in range(options.rounds)]
    server.close()
    one, many = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"1 branch: {one:.0f} ms\n{BRANCHES} branches: {many:.0f} ms\nratio of the medians: {many / one:.2f}")
    raise SystemExit(int(many >= 2 * one))


if __name__ == "__main__":
    asyncio.run(main())
