#!/usr/bin/env python3
"""Load on `toolcell serve`, on loopback. Linux only, since memory is read from /proc.

    serve_load.py TOOLCELL [calls] [runs] [memory] [--wassette FILE] [--component FILE]

calls   Echo calls per second over REST and over /mcp, beside `wassette serve` on the same component.
runs    Streaming runs that are all under way at once. Every word of every stream is checked.
memory  Resident memory under a steady mix of calls, keyed calls, refusals and streaming runs.

toolcell runs with its defaults: a token, policy, validation, the record and a fresh cell for each call.
Every answer is checked. Each part prints one JSON line.
"""

import argparse
import asyncio
import itertools
import json
import resource
import selectors
import shutil
import socket
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from clients import KIT, Json, Server, events, mcp_request, request, started

TEXT = "hello from the load run"
WORDS = 20


def is_whole(answer: bytes) -> bool:
    head, gap, body = answer.partition(b"\r\n\r\n")
    _, has_length, rest = head.partition(b"content-length: ")
    return bool(gap) and (len(body) >= int(rest.split(b"\r", 1)[0]) if has_length else body.endswith(b"0\r\n\r\n"))


@contextmanager
def toolcell(options: argparse.Namespace, model_port: int = 0) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "toolcell.toml")
        model = f'[providers.mock]\napi = "openai-chat"\nbase_url = "http://127.0.0.1:{model_port}/v1"\n'
        agent = f'[agent]\nmodel = "mock/m"\n{model}' if model_port else ""
        config.write_text(f'[tools.bench]\nsource = "{options.component}"\n{agent}')
        command = [str(options.toolcell), "--config", str(config), "serve", "--listen"]
        with started(command, Path(folder)) as server:
            server.wait_for(rest_call(), TEXT.encode())
            yield server


def rest_call(headers: dict[str, str] | None = None) -> bytes:
    return request("/v1/tools/bench_echo", {"text": TEXT}, headers)


def mcp_call(server: Server) -> bytes:
    listed = server.wait_for(mcp_request("tools/list", {}), b'echo"').decode()
    name = listed[: listed.index('echo"') + len("echo")].rsplit('"', 1)[1]
    return mcp_request("tools/call", {"name": name, "arguments": {"text": TEXT}})


def hammer(server: Server, message: bytes, connections: int, seconds: float) -> Json:
    """Keeps one request open on each connection. Bare sockets leave the server most of the machine."""
    selector, expected, count = selectors.DefaultSelector(), TEXT.encode(), 0
    unread = {socket.create_connection(("127.0.0.1", server.port)): b"" for _ in range(connections)}
    began, cpu = time.monotonic(), server.cpu_seconds()
    for connection in unread:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(connection, selectors.EVENT_READ, connection)
        connection.sendall(message)
    while unread:
        goes_on = time.monotonic() - began < seconds
        for key, _ in selector.select():
            connection = key.data
            more = connection.recv(1 << 16)
            answer = unread[connection] = unread[connection] + more
            if more and not is_whole(answer):
                continue
            if not answer.startswith(b"HTTP/1.1 200") or expected not in answer or b'"isError":true' in answer:
                raise SystemExit(f"wrong answer: {answer[:500]!r}")
            count, unread[connection] = count + 1, b""
            if goes_on:
                connection.sendall(message)
            else:
                selector.unregister(connection)
                connection.close()
                del unread[connection]
    return {"calls_per_s": count / (time.monotonic() - began), "cpu_us": (server.cpu_seconds() - cpu) / count * 1e6}


def calls(options: argparse.Namespace) -> Json:
    def measure(server: Server, message: bytes) -> Json:
        hammer(server, message, options.connections, options.seconds / 5)
        return {**hammer(server, message, options.connections, options.seconds), "peak_mib": server.mib("VmHWM")}

    def one_round() -> dict[str, Json]:
        with toolcell(options) as server:
            figures = {"rest": measure(server, rest_call()), "mcp": measure(server, mcp_call(server))}
        if options.wassette:
            with tempfile.TemporaryDirectory() as folder:
                shutil.copy(options.component, Path(folder, "bench.wasm"))
                command = [str(options.wassette), "serve", "--streamable-http", "--disable-builtin-tools"]
                command += ["--component-dir", folder]
                for name, flags in [("wassette", []), ("wassette_json", ["--json-response", "true"])]:
                    with started([*command, *flags, "--bind-address"], Path(folder)) as peer:
                        figures[name] = measure(peer, mcp_call(peer))
        return figures

    rounds = [one_round() for _ in range(options.rounds)]
    result: Json = {
        name: {key: round(statistics.median(one[name][key] for one in rounds), 1) for key in figures}
        for name, figures in rounds[0].items()
    }
    if options.wassette:
        best = max(result[name]["calls_per_s"] for name in ("wassette", "wassette_json"))
        result["times_wassette"] = {name: round(result[name]["calls_per_s"] / best, 2) for name in ("rest", "mcp")}
    return result


class Model:
    """Has the echo tool called, then streams words that name the run. It holds them until `together` runs wait."""

    def __init__(self, together: int) -> None:
        self.barrier = asyncio.Barrier(together)

    async def deltas(self, messages: list[Json]) -> AsyncIterator[Json]:
        content = messages[0]["content"]
        prompt = content if isinstance(content, str) else content[0]["text"]
        if messages[-1]["role"] != "tool":
            function = {"name": "bench_echo", "arguments": json.dumps({"text": TEXT})}
            call = {"index": 0, "id": "a", "type": "function", "function": function}
            yield {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
            return
        for number in range(WORDS):
            yield {"delta": {"content": f"{prompt}.{number} "}}
            await (self.barrier.wait() if number == 0 else asyncio.sleep(0.01))
        yield {"delta": {}, "finish_reason": "stop"}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
                )
                async for choice in self.deltas(json.loads(body)["messages"]):
                    writer.write(chunk(json.dumps({"choices": [{"index": 0, **choice}]})))
                writer.write(chunk("[DONE]") + b"0\r\n\r\n")
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()

    async def listen(self) -> int:
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=4096)
        return int(self.server.sockets[0].getsockname()[1])


def chunk(data: str) -> bytes:
    return f"{len(data) + 8:x}\r\ndata: {data}\n\n\r\n".encode()


async def exchange(server: Server, message: bytes) -> bytes:
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(message)
    answer = await reader.read()
    writer.close()
    return answer


async def arrives_whole(server: Server, prompt: str) -> bool:
    answer = await exchange(server, request("/v1/runs", {"prompt": prompt, "stream": True}, {"connection": "close"}))
    said = events(answer)
    text = "".join(event["text"] for event in said if event["type"] == "text")
    expected = "".join(f"{prompt}.{number} " for number in range(WORDS))
    return text == expected and said[-1].get("output") == expected and said[-1]["calls"][0]["ok"]


async def runs(options: argparse.Namespace) -> Json:
    with toolcell(options, await Model(options.runs).listen()) as server:
        began = time.monotonic()
        streams = [asyncio.create_task(arrives_whole(server, f"r{number}")) for number in range(options.runs)]
        done, _ = await asyncio.wait(streams, timeout=120)
        whole = sum(not stream.exception() and stream.result() for stream in done)
        seconds = round(time.monotonic() - began, 2)
        return {"runs": options.runs, "lost": options.runs - whole, "seconds": seconds, "peak_mib": server.mib("VmHWM")}


async def memory(options: argparse.Namespace) -> Json:
    samples, numbers, close = [], itertools.count(), {"connection": "close"}
    totals = {"calls": 0, "runs": 0, "lost": 0}
    with toolcell(options, await Model(1).listen()) as server:
        began = time.monotonic()
        while time.monotonic() - began < options.minutes * 60:
            totals["calls"] += round(hammer(server, rest_call(), options.connections, 0.1)["calls_per_s"] / 10)
            whole = await asyncio.gather(*(arrives_whole(server, f"r{next(numbers)}") for _ in range(50)))
            totals["runs"], totals["lost"] = totals["runs"] + len(whole), totals["lost"] + whole.count(False)
            for _ in range(20):
                keyed = await exchange(server, rest_call({**close, "idempotency-key": str(next(numbers))}))
                refused = await exchange(server, rest_call({**close, "authorization": f"Bearer {next(numbers)}"}))
                if not (keyed.startswith(b"HTTP/1.1 200") and refused.startswith(b"HTTP/1.1 401")):
                    raise SystemExit(f"wrong answers: {keyed[:300]!r} {refused[:300]!r}")
            samples.append(server.mib())
    size = max(len(samples) // 10, 1)
    tenths = [round(statistics.median(samples[start : start + size]), 1) for start in range(0, len(samples), size)][:10]
    return {**totals, "minutes": options.minutes, "mib_by_tenth": tenths}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)

    def path(text: str) -> Path:
        return Path(text).resolve()

    parser.add_argument("toolcell", type=path)
    parser.add_argument("parts", nargs="*", help="calls, runs or memory; all three unless given")
    parser.add_argument("--wassette", type=path, help="its binary; it needs a plain component")
    parser.add_argument("--component", type=path, default=KIT, help="has a tool `echo` that takes `text`")
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=5, help="of each round of calls")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    streaming = {"runs": runs, "memory": memory}
    for part in options.parts or ["calls", *streaming]:
        result = calls(options) if part == "calls" else asyncio.run(streaming[part](options))
        print(json.dumps({part: result}), flush=True)
        if result.get("lost"):
            raise SystemExit("runs were lost")


if __name__ == "__main__":
    main()
