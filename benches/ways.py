"""The four ways into toolcell, behind the same methods. Each gives its answers as `toolcell --json` prints them."""

import json
import resource
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clients import TOKEN, Child, Connection, Json, Piped, Stdio, events, expect, request


@dataclass
class Project:
    """A throwaway folder with its own state. Compiled code is shared through `cache`."""

    binary: Path
    folder: Path
    cache: Path
    library: Path | None = None
    ceilings: list[Path] = field(default_factory=list)
    token: str = TOKEN
    cleanup: ExitStack = field(default_factory=ExitStack)

    @property
    def config(self) -> Path:
        return self.folder / "toolcell.toml"

    @property
    def env(self) -> dict[str, str]:
        home = {"HOME": f"{self.folder}.home", "XDG_CACHE_HOME": str(self.cache)}
        return {**home, "TOOLCELL_TOKEN": TOKEN, "TOOLCELL_LOG": "warn", "COSIGN_PASSWORD": ""}

    @property
    def command(self) -> list[str]:
        flags = [word for ceiling in self.ceilings for word in ("--ceiling", str(ceiling))]
        return [str(self.binary), "--config", str(self.config), *flags]

    def configure(self, *tables: str) -> None:
        self.write("toolcell.toml", "\n".join(tables) + "\n")

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *words: str) -> Json:
        """A command that must succeed."""
        answer = Cli(self).run(*words)
        expect(answer["ok"], answer)
        return answer


class Way:
    """`seconds` adds up the time from each request to its answer, without the client's work on either."""

    name = ""
    child: Child

    def __init__(self, project: Project) -> None:
        self.project, self.seconds, self.cpu_before = project, 0.0, 0.0
        with self.timed():
            self.open()

    def open(self) -> None:
        pass

    def close(self) -> None:
        self.child.close()

    def restart(self) -> None:
        """Starts a new process, on the clock."""
        self.close()
        self.seconds = self.cpu_before = 0.0
        with self.timed():
            self.open()

    def reset(self) -> None:
        """Forgets the time so far."""
        self.seconds, self.cpu_before = 0.0, self.cpu_clock()

    def cpu_clock(self) -> float:
        return self.child.cpu_seconds()

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began

    def calls(self, tool: str, each: list[Json], key: str | None = None) -> list[Json]:
        """Calls that are all under way at once."""
        raise NotImplementedError

    def call(self, tool: str, arguments: Json, key: str | None = None) -> Json:
        return self.calls(tool, [arguments], key)[0]

    def do(self, verb: str, text: str = "", session: str | None = None) -> Json:
        """Anything but a call. A case names only the ways that have its verbs."""
        raise NotImplementedError


class Cli(Way):
    """A whole process for each request."""

    name = "CLI"
    COMMANDS = {
        "failures": ["audit", "list", "--outcome", "failed", "-n", "100"],
        "verify": ["audit", "verify"],
        "approve": ["approvals", "approve"],
        "remember": ["memory", "remember"],
        "recall": ["memory", "recall"],
        "runs": ["runs", "list"],
    }

    def close(self) -> None:
        pass

    def restart(self) -> None:
        pass

    def cpu_clock(self) -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def outputs(self, commands: list[list[str]]) -> list[bytes]:
        pipe, null, project = subprocess.PIPE, subprocess.DEVNULL, self.project
        start, env = project.command, project.env
        with self.timed():
            running = [
                subprocess.Popen([*start, *words], cwd=project.folder, env=env, stdin=null, stdout=pipe, stderr=null)
                for words in commands
            ]
            return [process.communicate()[0] for process in running]

    def run_all(self, commands: list[list[str]]) -> list[Json]:
        return [json.loads(output) for output in self.outputs([["--json", *words] for words in commands])]

    def run(self, *words: str) -> Json:
        return self.run_all([list(words)])[0]

    def calls(self, tool: str, each: list[Json], key: str | None = None) -> list[Json]:
        files = [self.project.write(f".arguments/{n}", json.dumps(arguments)) for n, arguments in enumerate(each)]
        return self.run_all([["call", tool, f"@{file}", *(["--key", key] if key else [])] for file in files])

    def do(self, verb: str, text: str = "", session: str | None = None) -> Json:
        if verb == "report":
            # With --json it would also print each request, with the whole transcript in each.
            return {"text": self.outputs([["runs", "show", text]])[0].decode()}
        words = [*self.COMMANDS.get(verb, [verb]), *([text] if text else [])]
        return self.run(*words, *(["--session", session] if session else []))


class Mcp(Way):
    name = "MCP stdio"
    child: Stdio

    def open(self) -> None:
        self.child = Stdio([*self.project.command, "mcp"], self.project.env)

    def exchange(self, method: str, each: list[Json]) -> list[Json]:
        lines = b"".join(self.child.line(method, params) for params in each)
        with self.timed():
            if len(each) == 1:
                self.child.write(lines)
            else:
                threading.Thread(target=self.child.write, args=[lines]).start()
            answers: list[bytes] = []
            while len(answers) < len(each):
                if b'"method":"notifications/' not in (line := self.child.read())[:60]:
                    answers.append(line)
        messages = sorted(map(json.loads, answers), key=lambda message: message["id"])
        expect(all("result" in message for message in messages), messages)
        return [message["result"] for message in messages]

    def calls(self, tool: str, each: list[Json], key: str | None = None) -> list[Json]:
        meta = {"_meta": {"toolcell/idempotency-key": key}} if key else {}
        results = self.exchange("tools/call", [{"name": tool, "arguments": arguments, **meta} for arguments in each])
        return [self.outcome(result) for result in results]

    @staticmethod
    def outcome(result: Json) -> Json:
        meta = {name.removeprefix("toolcell/").replace("-", "_"): value for name, value in result["_meta"].items()}
        return {"ok": not result.get("isError"), "content": result["content"], **meta}

    def do(self, verb: str, text: str = "", session: str | None = None) -> Json:
        return self.exchange(f"{verb}/list", [{}])[0]


class Http(Way):
    name = "HTTP"
    child: Piped

    def open(self) -> None:
        self.child = Piped([*self.project.command, "--json", "serve", "--listen", "127.0.0.1:0"], self.project.env)
        self.url: str = json.loads(self.child.read())["url"].rstrip("/")
        self.connections: list[Connection] = []

    def exchange(self, messages: list[bytes]) -> list[bytes]:
        """Each has a connection of its own, which is kept for the next time."""
        while len(self.connections) < len(messages):
            self.connections.append(Connection(int(self.url.rpartition(":")[2])))
        with self.timed():
            for connection, message in zip(self.connections, messages, strict=False):
                connection.send(message)
            return [connection.receive() for connection in self.connections[: len(messages)]]

    def fetch(self, path: str, body: Json | None = None) -> Any:
        return json.loads(self.exchange([request(path, body)])[0])

    def calls(self, tool: str, each: list[Json], key: str | None = None) -> list[Json]:
        headers = {"authorization": f"Bearer {self.project.token}", **({"idempotency-key": key} if key else {})}
        messages = [request(f"/v1/tools/{tool}", arguments, headers) for arguments in each]
        return [json.loads(answer) for answer in self.exchange(messages)]

    def do(self, verb: str, text: str = "", session: str | None = None) -> Json:
        if verb == "stream":
            said = events(self.exchange([request("/v1/runs", {"prompt": text, "stream": True})])[0])
            return {"output": "".join(event["text"] for event in said if event["type"] == "text")}
        routes: dict[str, tuple[str, Json | None]] = {
            "ask": ("runs", {"prompt": text, "session": session}),
            "undo": (f"undo/{text}", {}),
            "approve": (f"approvals/{text}/approve", {}),
            "remember": ("memory", {"text": text}),
            "recall": ("memory/recall", {"query": text}),
            "failures": ("audit?outcome=failed&limit=100", None),
            "verify": ("audit/verify", None),
            "report": (f"runs/{text}/timeline", None),
        }
        path, body = routes.get(verb, (verb, None))
        return dict(self.fetch(f"/v1/{path}", body))


class Library(Way):
    """`library.rs`, which times each order itself."""

    name = "Library"
    child: Piped

    def open(self) -> None:
        project = self.project
        self.child = Piped([str(path) for path in (project.library, project.config, *project.ceilings)], project.env)
        self.child.read()

    def order(self, **fields: object) -> Json:
        self.child.write(json.dumps(fields).encode() + b"\n")
        seconds, _, answer = self.child.read().partition(b" ")
        self.seconds += float(seconds)
        return dict(json.loads(answer))

    def calls(self, tool: str, each: list[Json], key: str | None = None) -> list[Json]:
        calls = [{"tool": tool, "arguments": arguments, "key": key} for arguments in each]
        return list(self.order(do="calls", calls=calls)["outcomes"])

    def do(self, verb: str, text: str = "", session: str | None = None) -> Json:
        return self.order(do=verb, text=text, session=session)


WAYS: list[type[Way]] = [Cli, Mcp, Http, Library]


def served(project: Project) -> "closing[Http]":
    """A server for filling a project's store, which is quicker than a process for each request."""
    return closing(Http(project))
