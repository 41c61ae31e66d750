"""What `all.py` times. A case sets a project up at a size, and gives the step that is timed and checks its answer."""

import itertools
import json
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

from clients import KIT, Json, expect, mcp_request
from files import plant
from mocks import Mock, answer, script
from recall import corpus
from ways import WAYS, Cli, Http, Library, Mcp, Project, Way, served

Step = Callable[[Way], None]
Setup = Callable[[Project, int], Step]
NOT_MCP = [Cli, Http, Library]
KIT_TOOLS = 16


@dataclass
class Case:
    name: str
    # What is timed, with `{}` for the size.
    about: str
    size: int
    # Whether the job itself grows with the size. If not, the time should stay as it is.
    linear: bool
    ways: list[type[Way]]
    # The most steps, where each adds to what is being counted.
    rounds: int
    setup: Setup


CASES: list[Case] = []
mock = cache(Mock)
numbers = itertools.count()


def case(
    about: str, size: int, linear: bool = False, ways: list[type[Way]] = WAYS, rounds: int = 200
) -> Callable[[Setup], Setup]:
    def register(setup: Setup) -> Setup:
        CASES.append(Case(setup.__name__.replace("_", "-"), about, size, linear, ways, rounds, setup))
        return setup

    return register


def table(name: str, **keys: object) -> str:
    """A table of TOML, for values that JSON spells the same way."""
    return "\n".join([f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())])


def kit(name: str = "kit", **keys: object) -> str:
    return table(f"tools.{name}", source=str(KIT), **keys)


def builtin(name: str, **keys: object) -> str:
    return table(f"tools.{name}", source=f"builtin:{name}", **keys)


def agent(**keys: object) -> str:
    budget = "budget = { model_calls = 10000, tool_calls = 10000 }"
    return f"{kit()}\n{mock().provider}{table('agent', model='mock/m', **keys)}\n{budget}"


def api(path: str) -> str:
    return f"http://{mock().host}/api/{path}"


def fresh(size: int = 0) -> str:
    """A text that no cache has seen."""
    return f"n{next(numbers)}".ljust(size, "x")


def said(outcome: Json) -> str:
    expect(outcome["ok"] and not outcome.get("denied"), outcome)
    return str(outcome["content"][0]["text"])


def calling(tool: str, arguments: Json, expected: str) -> Step:
    def step(way: Way) -> None:
        text = said(way.call(tool, arguments))
        expect(expected in text, text)

    return step


def echoing(tool: str = "kit_echo", size: int = 0) -> Step:
    def step(way: Way) -> None:
        text = fresh(size)
        calling(tool, {"text": text}, text)(way)

    return step


def doing(verb: str, holds: Callable[[Json], object], text: str = "") -> Step:
    def step(way: Way) -> None:
        result = way.do(verb, text)
        expect(holds(result), result)

    return step


def running(words: list[str], holds: Callable[[Json], object]) -> Step:
    def step(way: Way) -> None:
        result = cast(Cli, way).run(*words)
        expect(result["ok"] and holds(result), result)

    return step


def asking(steps: int = 0, delay_ms: int = 0, models: int = 1) -> Step:
    def holds(report: Json) -> bool:
        counts = sum(call["ok"] for call in report["calls"]), report["model_calls"]
        return report["status"] == "completed" and counts == (steps, steps + models) and "seen" in report["output"]

    return doing("ask", holds, script(steps, delay_ms=delay_ms))


def from_start(step: Step) -> Step:
    def restarted(way: Way) -> None:
        way.restart()
        step(way)

    return restarted


def repeat(project: Project, times: int, step: Step) -> None:
    with served(project) as way:
        for _ in range(times):
            step(way)


# Calls


@case("Echo {} bytes", 100_000, linear=True)
def payload(project: Project, size: int) -> Step:
    project.configure(kit())
    return echoing(size=size)


@case("Validate and add {} numbers", 1000, linear=True)
def values(project: Project, size: int) -> Step:
    project.configure(kit())
    return calling("kit_sum", {"numbers": [0.5] * size}, f'"count":{size}')


@case("Log and report {} steps", 20, linear=True)
def logs(project: Project, size: int) -> Step:
    project.configure(kit())
    return calling("kit_steps", {"count": size}, "done")


@case("Echo {} bytes over `/mcp`", 10_000, linear=True, ways=[Http])
def mcp_http(project: Project, size: int) -> Step:
    project.configure(kit())

    def step(way: Way) -> None:
        text = fresh(size)
        message = mcp_request("tools/call", {"name": "kit_echo", "arguments": {"text": text}})
        [body] = cast(Http, way).exchange([message])
        expect(said(Mcp.outcome(json.loads(body)["result"])) == text, body)

    return step


@case("{} calls at once", 8, linear=True)
def at_once(project: Project, size: int) -> Step:
    project.configure(kit())

    def step(way: Way) -> None:
        texts = [fresh() for _ in range(size)]
        outcomes = way.calls("kit_echo", [{"text": text} for text in texts])
        expect([said(outcome) for outcome in outcomes] == texts, outcomes)

    return step


@case("A call by one of {} callers with rules", 20, ways=[Http])
def callers(project: Project, size: int) -> Step:
    project.token = f"the-key-of-the-caller-{size - 1}"
    project.write(".env", "".join(f"KEY{n}=the-key-of-the-caller-{n}\n" for n in range(size)))
    keys = (table(f"server.keys.user{n}", groups=[f"team{n}"], **{"from": f"env:KEY{n}"}) for n in range(size))
    project.configure(kit(), *keys, *(table(f"policy.groups.team{n}", deny=["kit_wipe"]) for n in range(size)))
    return echoing()


def sections(project: Project, size: int, *more: str) -> None:
    project.write("data/a.txt", "")
    names = [f"kit{n}" for n in range(size - 1)]
    for name in names:
        shutil.copy(KIT, project.folder / f"{name}.wasm")
    others = (table(f"tools.{name}", source=f"{name}.wasm", read=["data"]) for name in names)
    project.configure(kit(), *others, *more)


@case("A call among {} sections", 10)
def tools(project: Project, size: int) -> Step:
    sections(project, size)
    return echoing()


@case("Start and call, with {} sections", 10)
def start(project: Project, size: int) -> Step:
    sections(project, size)
    return from_start(echoing())


@case("List {} sections of 16 tools", 10, linear=True)
def list_tools(project: Project, size: int) -> Step:
    sections(project, size)
    return doing("tools", lambda listed: len(listed["tools"]) == size * KIT_TOOLS)


@case("A call under {} policy rules", 20)
def policy(project: Project, size: int) -> Step:
    project.configure(kit(), table("policy", deny=[f"*_drop{n}_*" for n in range(size)]))
    return echoing()


@case("A read under a ceiling of {} folders and rules", 20)
def ceiling(project: Project, size: int) -> Step:
    project.write("data/a.txt", "hello")
    project.configure(builtin("fs", read=["data"]))
    folders = [*(f"/srv/team{n}" for n in range(size - 1)), str(project.folder)]
    rules = table("policy", deny=[f"*_drop{n}_*" for n in range(size)])
    project.ceilings.append(project.write("ceiling.toml", f"read = {json.dumps(folders)}\n{rules}"))
    return calling("fs_read", {"path": "data/a.txt"}, "hello")


@case("A call under a rate limit, after {}", 200)
def rate_limit(project: Project, size: int) -> Step:
    project.configure(kit(rate_limit="100000/h"))
    repeat(project, size, echoing())
    return echoing()


@case("A cached result among {}", 200)
def result_cache(project: Project, size: int) -> Step:
    project.configure(kit(cache="1h"))
    repeat(project, size, echoing())
    drawn = project.run("call", "kit_random")
    return calling("kit_random", {}, said(drawn))


# Files


@case("A read with {} granted folders", 10)
def grants(project: Project, size: int) -> Step:
    folders = [project.write(f"folder{n}/a.txt", f"file {n}").parent.name for n in range(size)]
    project.configure(builtin("fs", read=folders))
    return calling("fs_read", {"path": f"{folders[-1]}/a.txt"}, f"file {size - 1}")


@case("A read with {} globs to hide", 10)
def hidden(project: Project, size: int) -> Step:
    project.write("data/a.txt", "hello")
    project.configure(builtin("fs", read=["data"], hide=[f"*.secret{n}" for n in range(size)]))
    return calling("fs_read", {"path": "data/a.txt"}, "hello")


@case("A read in a project of {} files", 500)
def read(project: Project, size: int) -> Step:
    plant(project.folder, size)
    project.configure(builtin("fs", read=["."]))
    return calling("fs_read", {"path": "pkg0/mod0/file0.rs"}, "rare_needle_42")


@case("Search {} files", 200, linear=True)
def search(project: Project, size: int) -> Step:
    plant(project.folder / "src", size)
    project.configure(builtin("fs", read=["src"]))
    return calling("fs_search", {"pattern": "(?i)RARE_needle|absent_word", "path": "src"}, "rare_needle_42")


def writable(project: Project, files: int, *more: str) -> None:
    for n in range(files):
        project.write(f"out/a/{n}.txt", fresh(1000))
    project.configure(builtin("fs", write=["out"], approve=["write out/**", "delete out/**"]), *more)


def writing(size: int) -> Callable[[Way], Json]:
    def write(way: Way) -> Json:
        text = fresh(size)
        outcome = way.call("fs_write", {"path": "out/file.txt", "content": text})
        expect(said(outcome) and (way.project.folder / "out/file.txt").read_text() == text, outcome)
        return outcome

    return write


@case("Commit a file of {} bytes", 100_000, linear=True, rounds=20)
def write(project: Project, size: int) -> Step:
    writable(project, 1)
    return cast(Step, writing(size))


def move(way: Way, size: int) -> Json:
    out = way.project.folder / "out"
    old, new = ("a", "b") if (out / "a").exists() else ("b", "a")
    outcome = way.call("fs_move", {"from": f"out/{old}", "to": f"out/{new}"})
    expect(said(outcome) and len(list((out / new).iterdir())) == size, outcome)
    return outcome


@case("Commit a move of {} files", 10, linear=True)
def files_changed(project: Project, size: int) -> Step:
    writable(project, size)
    return cast(Step, lambda way: move(way, size))


def undoing(change: Callable[[Way], Json], kept: str) -> Step:
    def step(way: Way) -> None:
        before = (way.project.folder / kept).read_text()
        call_id = change(way)["call_id"]
        way.reset()
        undone = way.do("undo", call_id)
        expect(undone.get("effects") and (way.project.folder / kept).read_text() == before, undone)

    return step


@case("Undo a move of {} files", 10, linear=True, ways=NOT_MCP)
def undo(project: Project, size: int) -> Step:
    writable(project, size)
    return undoing(lambda way: move(way, size), "out/a/0.txt")


def post(way: Way) -> None:
    text = fresh()
    outcome = way.call("kit_post", {"url": api("orders"), "body": text}, key=text)
    expect(said(outcome) == f"200 {text}", outcome)


def posting() -> str:
    return kit(http=[f"POST {api('**')}"], approve=[f"POST {api('**')}"])


@case("An undo after {} commits and requests", 50, ways=NOT_MCP, rounds=10)
def undo_late(project: Project, size: int) -> Step:
    writable(project, 1, posting())
    repeat(project, size, cast(Step, writing(100)))
    repeat(project, size, post)
    return undoing(writing(100), "out/file.txt")


# Requests, keys and questions


@case("Fetch {} bytes, scrubbed of a secret", 100_000, linear=True)
def response(project: Project, size: int) -> Step:
    project.write(".env", "KIT_TOKEN=a-secret-of-the-benchmark\n")
    secret = f'{{ from = "env:KIT_TOKEN", to = "{api("private/**")}", header = "Authorization", prefix = "Bearer " }}'
    project.configure(kit(http=[f"GET {api('**')}"]), f"secrets = [{secret}]")
    return calling("kit_get", {"url": api(f"private/{size}")}, "200 " + "x" * size)


@case("A request under {} HTTP rules", 20)
def http_rules(project: Project, size: int) -> Step:
    project.configure(kit(http=[f"GET {api(f'{n}/*')}" for n in range(size)]))
    return calling("kit_get", {"url": api(f"{size - 1}/3")}, "200 xxx")


@case("A journaled POST after {}", 100, rounds=20)
def requests(project: Project, size: int) -> Step:
    project.configure(posting())
    repeat(project, size, post)
    return post


@case("List what is in doubt after {} POSTs", 100, ways=[Cli])
def doubt(project: Project, size: int) -> Step:
    requests(project, size)
    return running(["calls"], lambda listed: listed["calls"] == [])


@case("A new key and its replay, among {}", 200, rounds=30)
def keys(project: Project, size: int) -> Step:
    def step(way: Way) -> None:
        key = fresh()
        first, second = way.call("kit_random", {}, key), way.call("kit_random", {}, key)
        expect(said(first) == said(second) and second["replayed"], second)

    project.configure(kit())
    repeat(project, size, step)
    return step


def question(way: Way, text: str) -> str:
    outcome = way.call("kit_echo", {"text": text})
    expect(outcome.get("approval_id"), outcome)
    return str(outcome["approval_id"])


@case("Ask, approve and call, with {} waiting", 20, ways=NOT_MCP)
def approve(project: Project, size: int) -> Step:
    def step(way: Way) -> None:
        text = fresh()
        way.do("approve", question(way, text))
        calling("kit_echo", {"text": text}, text)(way)

    project.configure(kit(), table("policy", confirm=["kit_echo"]))
    repeat(project, size, cast(Step, lambda way: question(way, fresh())))
    return step


@case("List {} questions", 20, linear=True, ways=[Cli, Http])
def approvals(project: Project, size: int) -> Step:
    approve(project, size)
    return doing("approvals", lambda listed: len(listed["approvals"]) == min(size, 1000))


# The record


def record(project: Project, size: int) -> None:
    """One failed call, and then good ones."""
    project.configure(kit())
    with closing(Mcp(project)) as way:
        expect(not way.call("kit_flaky", {"succeed_on": 2})["ok"], "it did not fail")
        for done in range(1, size, 100):
            for outcome in way.calls("kit_echo", [{"text": fresh()} for _ in range(min(100, size - done))]):
                said(outcome)


@case("A call after {} records", 2000)
def records(project: Project, size: int) -> Step:
    record(project, size)
    return echoing()


@case("Find the one failure in {} records", 2000, ways=NOT_MCP)
def audit_search(project: Project, size: int) -> Step:
    record(project, size)
    return doing("failures", lambda found: [one["tool"] for one in found["records"]] == ["kit_flaky"])


@case("Verify {} records", 2000, linear=True, ways=NOT_MCP)
def audit_verify(project: Project, size: int) -> Step:
    record(project, size)
    return doing("verify", lambda chain: (chain.get("records") or chain["head"]["seq"]) == size)


@case("Export {} records as CSV", 2000, linear=True, ways=[Cli])
def audit_export(project: Project, size: int) -> Step:
    record(project, size)
    file = project.folder / "calls.csv"
    return running(["audit", "export", "--output", str(file)], lambda _: file.read_text().count("\n") == size + 1)


# Agents


@case("A run of {} steps", 20, linear=True, ways=NOT_MCP)
def steps(project: Project, size: int) -> Step:
    project.configure(agent())
    return asking(size)


@case("Read back a run of {} steps", 20, linear=True, ways=[Cli, Http])
def trace(project: Project, size: int) -> Step:
    project.configure(agent())
    run_id = project.run("ask", script(size))["run_id"]
    return doing("report", lambda shown: f"step {size - 1}" in json.dumps(shown), run_id)


@case("A run that is offered {} sections", 3, linear=True, ways=NOT_MCP)
def offered(project: Project, size: int) -> Step:
    project.configure(agent(), *(kit(f"other{n}") for n in range(size - 1)))
    return asking(2)


@case("Stream {} words", 200, linear=True, ways=[Http, Library])
def stream(project: Project, size: int) -> Step:
    project.configure(agent())
    return doing("stream", lambda run: run["output"] == "word " * size + answer(), script(words=size))


@case("A turn after {} in its session", 10, linear=True, ways=NOT_MCP, rounds=3)
def session(project: Project, size: int) -> Step:
    turns = dict.fromkeys(NOT_MCP, 0)

    def turn(way: Way, kind: type[Way]) -> None:
        turns[kind] += 1
        report = way.do("ask", script(), session=kind.name)
        # By default a session brings 200 messages.
        expect(report["output"] == answer(min(turns[kind], 101)), report)

    project.configure(agent())
    with served(project) as filler:
        for kind in NOT_MCP * size:
            turn(filler, kind)
    return lambda way: turn(way, type(way))


@case("A run after {}", 50, ways=NOT_MCP, rounds=15)
def runs(project: Project, size: int) -> Step:
    project.configure(agent())
    repeat(project, size, asking())
    return asking()


@case("List the newest of {} runs", 50, ways=[Cli, Http])
def list_runs(project: Project, size: int) -> Step:
    runs(project, size)
    return doing("runs", lambda listed: {run["status"] for run in listed["runs"]} == {"completed"})


def posting_to(path: str, body: Callable[[], Json], expected: str) -> Step:
    def step(way: Way) -> None:
        result: Any = cast(Http, way).fetch(path, body())
        expect(expected in json.dumps(result), result)

    return step


@case("An OpenAI chat with {} earlier turns", 20, linear=True, ways=[Http])
def openai(project: Project, size: int) -> Step:
    project.configure(agent())
    earlier = [{"role": role, "content": fresh(200)} for role in ["user", "assistant"] * size]
    body = {"model": "toolcell", "messages": [*earlier, {"role": "user", "content": script()}]}
    return posting_to("/v1/chat/completions", lambda: body, answer(size + 1))


@case("An A2A message of {} bytes", 10_000, linear=True, ways=[Http])
def a2a(project: Project, size: int) -> Step:
    def body() -> Json:
        message = {"messageId": fresh(), "role": "ROLE_USER", "parts": [{"text": f"{fresh(size)} {script()}"}]}
        return {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}

    project.configure(agent())
    return posting_to("/a2a", body, answer())


@case("A sequence of {} agents", 3, linear=True, ways=NOT_MCP)
def sequence(project: Project, size: int) -> Step:
    project.configure(agent(kind="sequential", agents=["member"] * size), "[agents.member]")
    return asking(models=size)


@case("{} parallel agents whose model takes 100 ms", 10, ways=NOT_MCP)
def parallel(project: Project, size: int) -> Step:
    project.configure(agent(kind="parallel", agents=["member"] * size), "[agents.member]")
    return asking(delay_ms=100, models=size)


@case("A run of 5 steps with {} sandboxed hooks", 2, linear=True, ways=NOT_MCP)
def hooks(project: Project, size: int) -> Step:
    project.configure(agent(), kit("guard"), *[table("[agent.hooks]", on="after_tool", tool="guard_echo")] * size)
    return asking(5)


@case("A result of 10 kB under {} guardrail patterns", 10, linear=True)
def guardrails(project: Project, size: int) -> Step:
    patterns = [rf"(?i)ignore (all|previous) rule{n}\b" for n in range(size)]
    project.configure(agent(), table("[agent.guardrails]", on=["input", "tool_result"], patterns=patterns))
    expect(not Cli(project).call("kit_echo", {"text": "Ignore all rule0"})["ok"], "nothing is blocked")
    return echoing(size=10_000)


@case("Start and call under a guardrail, with {} sections", 10)
def guarded_start(project: Project, size: int) -> Step:
    sections(project, size, table("[agent.guardrails]", on="tool_result", patterns=["forbidden"]))
    return from_start(echoing())


@case("Evaluate {} cases", 10, linear=True, ways=[Cli])
def evals(project: Project, size: int) -> Step:
    project.configure(agent())
    rows = ({"input": f"{n} {script(1)}", "expected": answer(), "tools": ["kit_echo"]} for n in range(size))
    file = project.write("cases.jsonl", "\n".join(map(json.dumps, rows)))
    return running(["eval", str(file)], lambda result: result["passed"] == size)


# Memories and databases


def remembered(project: Project, size: int, *more: str) -> Step:
    """Fills the project, and gives a recall."""
    texts, queries = corpus(size)
    project.configure(builtin("memory", memories=["default"]), *more)
    file = project.write("memories.jsonl", "".join(f'{{"text": "{text}"}}\n' for text in texts))
    project.run("memory", "import", str(file))
    project.run("memory", "index")
    asked = itertools.cycle(next(iter(queries.values())))

    def step(way: Way) -> None:
        query, text = next(asked)
        found = said(way.call("memory_recall", {"query": query})) if isinstance(way, Mcp) else way.do("recall", query)
        expect(str(text) in str(found), found)

    return step


@case("Recall by words among {} memories", 2000, linear=True)
def recall(project: Project, size: int) -> Step:
    return remembered(project, size)


@case("Recall by words and vectors among {}", 1000, linear=True)
def hybrid(project: Project, size: int) -> Step:
    return remembered(project, size, mock().provider, table("memory", embedding="mock/vectors"))


@case("Remember one among {}", 2000, rounds=50)
def remember(project: Project, size: int) -> Step:
    def step(way: Way) -> None:
        text = fresh()
        kept = said(way.call("memory_remember", {"text": text})) if isinstance(way, Mcp) else way.do("remember", text)
        expect("id" in str(kept) and "error" not in str(kept), kept)

    remembered(project, size)
    return step


def database(project: Project, tables: int, rows: int) -> None:
    connection = table("connections.shop", sqlite="shop.db", max_rows=rows, max_bytes="15MiB")
    project.configure(connection, builtin("sql", sql_read=["shop"]))
    with closing(sqlite3.connect(project.folder / "shop.db")) as db, db:
        db.execute("BEGIN")
        for n in range(tables):
            db.execute(f"CREATE TABLE orders{n} (id INTEGER PRIMARY KEY, customer TEXT, price REAL)")
        db.executemany("INSERT INTO orders0 VALUES (?, ?, ?)", [(n, fresh(20), n / 4) for n in range(rows)])


@case("Query {} rows of SQLite", 100, linear=True)
def sql_rows(project: Project, size: int) -> Step:
    database(project, 1, size)
    return calling("sql_query", {"sql": "SELECT * FROM orders0"}, f'"row_count":{size}')


@case("Query one row among {} tables", 20)
def sql_tables(project: Project, size: int) -> Step:
    database(project, size, 1)
    return calling("sql_query", {"sql": "SELECT * FROM orders0"}, '"row_count":1')


# Other people's tools


@case("Call a remote MCP server of {} sections", 1, linear=True)
def remote(project: Project, size: int) -> Step:
    other = replace(project, folder=project.folder / "other")
    sections(other, size)
    url = project.cleanup.enter_context(served(other)).url
    project.write(".env", f"FAR_TOKEN={other.token}\n")
    secret = f'{{ from = "env:FAR_TOKEN", to = "{url}/**", header = "Authorization", prefix = "Bearer " }}'
    project.configure(table("tools.far", source=f"mcp:{url}/mcp", read_tools=["far_kit_echo"]), f"secrets = [{secret}]")
    project.run("--yes", "pin")
    return echoing("far_kit_echo")


def publish(project: Project, *more: str) -> str:
    project.configure()
    project.run("keygen", "acme")
    project.configure(table("publishers.acme", scope=f"{mock().host}/acme", key="acme.pub"), *more)
    reference = f"{mock().host}/acme/{fresh()}:1"
    project.run("publish", str(KIT), reference, "--sign-key", "acme.key")
    return reference


@case("Start and call one of {} signed artifacts", 2)
def signed(project: Project, size: int) -> Step:
    reference = publish(project)
    for n in range(size):
        project.run("--yes", "add", reference, "--name", f"tool{n}")
    return from_start(echoing("tool0_echo"))


@case("Search a marketplace of {} tools", 100, linear=True, ways=[Cli])
def marketplace(project: Project, size: int) -> Step:
    build = ["index", "build", "--sign-key", "acme.key", "--out", "site"]
    project.run(*build, publish(project))
    index = json.loads((project.folder / "site/index.json").read_text())
    index["tools"] = [{**index["tools"][0], "name": f"listed{n}tool"} for n in range(size)]
    project.write("site/index.json", json.dumps(index))
    # A revocation signs the listings again, without fetching each.
    project.run(*build, "--revoke", f"sha256:{'0' * 64} It never was.")
    project.configure(table("marketplaces.acme", url="site", key="acme.pub"))
    return running(["search", "listed7tool"], lambda found: [one["name"] for one in found["tools"]] == ["listed7tool"])
