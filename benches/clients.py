"""Clients that the benchmarks share: an MCP server on stdio, and HTTP on bare sockets, which cost the client least."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
KIT = ROOT / "tests/guests/prebuilt/kit.wasm"
TOKEN = "the-token-of-the-load-run"
REVISION = "2026-07-28"
Json = dict[str, Any]


def expect(holds: object, answer: object) -> None:
    """Ends the benchmark on a wrong answer."""
    if not holds:
        raise SystemExit(f"wrong answer: {str(answer)[:600]}")


@dataclass
class Child:
    """A running program. Its figures come from Linux."""

    process: subprocess.Popen[bytes]

    def mib(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return round(int(status.split(f"{field}:")[1].split()[0]) / 1024, 1)

    def cpu_seconds(self) -> float:
        # The id that `clock_getcpuclockid` would give.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class Piped(Child):
    """A program that reads lines and writes lines."""

    def __init__(self, command: list[str], env: Mapping[str, str] | None = None) -> None:
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        super().__init__(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=null, env=env, bufsize=1 << 16))

    def write(self, lines: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(lines)
        self.process.stdin.flush()

    def read(self) -> bytes:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        raise SystemExit(f"{self.process.args!r} closed its output")


class Stdio(Piped):
    """An MCP server, after its handshake."""

    def __init__(self, command: list[str], env: Mapping[str, str] | None = None) -> None:
        super().__init__(command, env)
        self.last_id = 0
        client = {"name": "bench", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')

    def line(self, method: str, params: Json) -> bytes:
        self.last_id += 1
        return json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).encode() + b"\n"

    def receive(self) -> Json:
        """The next result, past any notifications."""
        while "result" not in (message := json.loads(self.read())):
            expect("error" not in message, message)
        return dict(message["result"])

    def ask(self, method: str, params: Json) -> Json:
        self.write(self.line(method, params))
        return self.receive()

    def call(self, tool: str, arguments: Json) -> str:
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        expect(not result.get("isError"), result)
        return str(result["content"][0]["text"])


def request(path: str, body: Json | None = None, headers: dict[str, str] | None = None) -> bytes:
    """A POST, or with no body a GET."""
    method, data = ("GET", b"") if body is None else ("POST", json.dumps(body).encode())
    usual = {"host": "localhost", "authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
    fields = {**usual, "content-length": str(len(data)), **(headers or {})}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + data


def mcp_request(method: str, params: Json) -> bytes:
    """A request of the stateless revision, which is the fastest way into a server."""
    meta = {"protocolVersion": REVISION, "clientInfo": {"name": "load", "version": "1"}, "clientCapabilities": {}}
    params = {**params, "_meta": {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}}
    headers = {"accept": "application/json, text/event-stream", "mcp-protocol-version": REVISION, "mcp-method": method}
    if "name" in params:
        headers["mcp-name"] = params["name"]
    return request("/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers)


def read_message(stream: BufferedReader) -> tuple[bytes, bytes]:
    """The first line and the body of a request or a response. Both are empty once the connection has closed."""
    first, length, chunks = stream.readline(), 0, None
    while line := stream.readline().strip().lower():
        if line.startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
        elif line == b"transfer-encoding: chunked":
            chunks = list[bytes]()
    if chunks is None:
        return first, stream.read(length)
    while not chunks or chunks[-1]:
        chunks.append(stream.read(int(stream.readline(), 16) + 2)[:-2])
    return first, b"".join(chunks)


def events(body: bytes) -> list[Json]:
    """The data of server-sent events."""
    return [json.loads(line.removeprefix(b"data:")) for line in body.split(b"\n") if line.startswith(b"data:")]


class Connection:
    def __init__(self, port: int) -> None:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # These keep the socket open for as long as they last.
            self.reader: BufferedReader = connection.makefile("rb")
            self.writer = connection.makefile("wb")

    def send(self, message: bytes) -> None:
        self.writer.write(message)
        self.writer.flush()

    def receive(self) -> bytes:
        return read_message(self.reader)[1]


@dataclass
class Server(Child):
    port: int

    def wait_for(self, message: bytes, expected: bytes) -> bytes:
        """Polls, since a server may listen before its component has loaded."""
        deadline, answer = time.monotonic() + 120, b""
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                connection = Connection(self.port)
                connection.send(message)
                if expected in (answer := connection.receive()):
                    return answer
            except ConnectionError:
                pass
            time.sleep(0.05)
        raise SystemExit(f"{self.process.args!r} does not answer as expected: {answer[:500]!r}")


@contextmanager
def started(command: list[str], home: Path) -> Iterator[Server]:
    """Adds a free address to the command."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {"HOME": str(home), "RUST_LOG": "error", "TOOLCELL_TOKEN": TOKEN}
    server = Server(subprocess.Popen([*command, f"127.0.0.1:{port}"], env=env, stdout=subprocess.DEVNULL), port)
    try:
        yield server
    finally:
        server.close()
