#!/usr/bin/env python3
"""What each kind of call costs PostgreSQL, and how many one and two replicas make in a second. Linux only.

It starts its own PostgreSQL, from the `initdb`, `postgres` and `psql` on the PATH, with every commit synced.
Counts come from PostgreSQL's statistics. They leave out what a replica does by the clock, however many calls it has:
moving the inbox onto the chain, and looking for cancelled runs. WAL and stored bytes include the chain.
Every answer is checked. It prints the two tables of docs/operations.md.
"""

import argparse
import itertools
import os
import selectors
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clients import KIT, Server, expect, request, started
from mocks import Mock, script
from serve_load import is_whole

STEPS = 20
NOBODY = 65534
SETTINGS = ["shared_preload_libraries=pg_stat_statements", "checkpoint_timeout=1h", "unix_socket_directories="]
SET_UP = "CREATE EXTENSION pg_stat_statements; CREATE USER app; GRANT ALL ON DATABASE postgres TO app"
UNSETTLED = "SELECT (SELECT COUNT(*) FROM toolcell.audit_inbox) + (SELECT COUNT(*) FROM toolcell.locks)"
# Each round of chaining also takes and frees a lock.
COUNTERS = """
SELECT pg_snapshot_xmax(pg_current_snapshot()), pg_current_wal_insert_lsn() - '0/0',
  SUM(calls) FILTER (WHERE query !~ 'FROM audit|run_stops'),
  SUM(calls) FILTER (WHERE query ~ '^(INSERT INTO|DELETE FROM) locks'),
  SUM(calls) FILTER (WHERE query ~ 'MAX.id.* FROM audit_inbox'),
  SUM(rows) FILTER (WHERE query ~ '^WITH place')
FROM pg_stat_statements WHERE userid = 'app'::regrole
"""
SIZE = "SELECT SUM(pg_total_relation_size('toolcell.' || tablename)) FROM pg_tables WHERE schemaname = 'toolcell'"


@dataclass
class Postgres:
    process: subprocess.Popen[bytes]
    port: int

    def ask(self, sql: str) -> list[int]:
        command = ["psql", f"postgres://postgres@127.0.0.1:{self.port}/postgres", "-XqAtc", sql]
        row = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
        return [int(value or 0) for value in row.split("|")]

    def stored(self) -> int:
        self.ask("VACUUM FULL toolcell.audit_inbox, toolcell.locks, toolcell.keys, toolcell.requests")
        return self.ask(SIZE)[0]

    def cpu_seconds(self) -> float:
        """Of all its processes, living or not."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                fields = stat.read_text().rsplit(")", 1)[1].split()
            except OSError:
                continue
            if str(self.process.pid) in (stat.parent.name, fields[1]):
                ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")


@contextmanager
def postgres(folder: Path) -> Iterator[Postgres]:
    owner: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
    if os.geteuid() == 0:
        os.chown(folder, NOBODY, NOBODY)
        owner |= {"user": NOBODY, "group": NOBODY}
    subprocess.run(["initdb", "-D", "data", "-U", "postgres", "-A", "trust", "--no-sync"], check=True, **owner)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), *(f"--{line}" for line in SETTINGS)]
    server = Postgres(subprocess.Popen(command, stderr=subprocess.DEVNULL, **owner), port)
    try:
        while True:
            try:
                server.ask(SET_UP)
                break
            except subprocess.CalledProcessError as error:
                if server.process.poll() is not None or "connection" not in error.stderr:
                    raise SystemExit(f"PostgreSQL did not start: {error.stderr}") from error
                time.sleep(0.1)
        yield server
    finally:
        server.process.send_signal(signal.SIGQUIT)
        server.process.wait()


@dataclass
class Kind:
    name: str
    message: Callable[[], bytes]
    expected: bytes
    units: int = 1
    """How many of what is measured one request holds."""


def kinds(outside: str) -> list[Kind]:
    keys = ({"idempotency-key": str(number)} for number in itertools.count())
    echo = "/v1/tools/kit_echo", {"text": "hello"}
    post = "/v1/tools/probe_run", {"steps": [["http", "POST", outside, "paid"]]}
    return [
        Kind("Read call", lambda: request(*echo), b"hello"),
        Kind("Keyed call", lambda: request(*echo, next(keys)), b"hello"),
        Kind("Keyed effect", lambda: request(*post, next(keys)), b"paid"),
        Kind("Run step", lambda: request("/v1/runs", {"prompt": script(STEPS)}), b'"tool_calls":%d' % STEPS, STEPS),
    ]


def load(replicas: list[Server], kind: Kind, connections: int, goes_on: Callable[[int], bool]) -> int:
    """Keeps one request open on each connection while `goes_on` with the units so far, and gives the units."""
    selector, done, unread = selectors.DefaultSelector(), 0, {}
    for replica in itertools.islice(itertools.cycle(replicas), connections):
        connection = socket.create_connection(("127.0.0.1", replica.port))
        selector.register(connection, selectors.EVENT_READ, connection)
        connection.sendall(kind.message())
        unread[connection] = b""
    while unread:
        for key, _ in selector.select():
            more = key.data.recv(1 << 16)
            answer = unread[key.data] = unread[key.data] + more
            if more and not is_whole(answer):
                continue
            expect(b" 200 " in answer[:13] and kind.expected in answer and b'"ok":false' not in answer, answer)
            done, unread[key.data] = done + kind.units, b""
            if goes_on(done):
                key.data.sendall(kind.message())
            else:
                selector.unregister(key.data)
                key.data.close()
                del unread[key.data]
    return done


def counts(store: Postgres, replica: Server, kind: Kind, units: int) -> list[str]:
    def settled() -> list[int]:
        while store.ask(UNSETTLED)[0]:
            time.sleep(0.1)
        return store.ask(COUNTERS)

    load([replica], kind, 4, lambda done: done < 20)
    settled()
    size, before = store.stored(), settled()
    done = load([replica], kind, 4, lambda done: done < units)
    writes, wal, statements, locks, rounds, chained = (now - then for now, then in zip(settled(), before, strict=True))
    each = [statements - 2 * rounds, writes - locks - chained, locks - 2 * rounds]
    sizes = [wal, store.stored() - size]
    return [f"{count / done:.1f}" for count in each] + [f"{size / done / 1000:.1f} kB" for size in sizes]


def rates(store: Postgres, replicas: list[Server], kind: Kind, options: argparse.Namespace) -> list[str]:
    def timed(some: list[Server], seconds: float) -> tuple[int, float]:
        began = time.monotonic()
        done = load(some, kind, options.connections, lambda _: time.monotonic() - began < seconds)
        return done, done / (time.monotonic() - began)

    def cpu() -> tuple[float, float]:
        return sum(replica.cpu_seconds() for replica in replicas), store.cpu_seconds()

    timed(replicas, options.seconds / 5)
    (_, one), before = timed(replicas[:1], options.seconds), cpu()
    done, two = timed(replicas, options.seconds)
    used = [f"{(now - then) / done * 1000:.2f} ms" for now, then in zip(cpu(), before, strict=True)]
    return [f"{one:,.0f}", f"{two:,.0f}", *used]


def table(columns: list[str], rows: Iterator[list[str]]) -> None:
    print("| | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toolcell", type=Path, help="a release build")
    parser.add_argument("--calls", type=int, default=500, help="of each kind, for the counts")
    parser.add_argument("--seconds", type=float, default=3, help="for each rate")
    parser.add_argument("--connections", type=int, default=32, help="over all replicas")
    options = parser.parse_args()

    outside = Mock()
    url = f"http://{outside.host}/api/pay"
    with ExitStack() as stack:
        store = stack.enter_context(postgres(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        every = kinds(url)

        def replica() -> Server:
            config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "toolcell.toml")
            config.write_text(
                f'[store]\nurl = "postgres://app@127.0.0.1:{store.port}/postgres"\n'
                '[policy]\nallow = ["kit_echo", "probe_run"]\napprove = ["probe_run"]\n'
                f'[tools.kit]\nsource = "{KIT}"\n[agent]\nmodel = "mock/m"\n'
                f'[tools.probe]\nsource = "{KIT.with_name("probe.wasm")}"\nhttp = ["POST {url}"]\n'
                f"{outside.provider}"
            )
            command = [str(options.toolcell.resolve()), "--config", str(config), "serve", "--listen"]
            server = stack.enter_context(started(command, config.parent))
            for kind in every:
                server.wait_for(kind.message(), kind.expected)
            return server

        first = replica()
        table(
            ["Statements", "Synced commits", "Lock writes", "WAL", "Stored"],
            ([kind.name, *counts(store, first, kind, options.calls)] for kind in every),
        )
        both = [first, replica()]
        table(
            ["A second, one replica", "A second, two", "toolcell's CPU", "PostgreSQL's CPU"],
            ([kind.name, *rates(store, both, kind, options)] for kind in every),
        )


if __name__ == "__main__":
    main()
