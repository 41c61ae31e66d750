"""The tools of `tests/guests/kit`, in Python."""

import os
from dataclasses import dataclass
from pathlib import Path
from random import getrandbits

from toolcell_sdk import Failure, Part, Secret, component, context, http, tool

tools = component(
    read=["data"],
    write=["data/out"],
    http=["* http://127.0.0.1:*/api/**"],
    env=["REGION"],
    secrets=[Secret("KIT_TOKEN", "http://127.0.0.1:*/api/private/**", header="Authorization", prefix="Bearer ")],
)


@tool(effect="read")
def echo(text: str) -> str:
    """Return the text unchanged.

    Args:
        text: Any text.
    """
    return text


@tool(effect="read", name="context")
def call_context() -> object:
    """Return what the host says about this call."""
    return {
        "call_id": context.call_id(),
        "key": context.idempotency_key(),
        "attempt": context.attempt(),
        "caller": context.caller(),
    }


@tool(effect="read")
def steps(count: int) -> str:
    """Log and report each of `count` steps."""
    for step in range(1, count + 1):
        context.log("info", f"step {step}")
        context.progress(step, count, f"step {step}")
    return "done"


@tool(effect="read")
def parts() -> list[Part]:
    """Return one part of every kind."""
    return [
        Part.text("hello"),
        Part.json({"answer": 42}),
        Part.binary("image/png", b"\x89PNG"),
        Part.binary("audio/wav", b"RIFF"),
        Part.binary("application/octet-stream", bytes([0, 1, 2])),
        Part.resource("kit://notes.txt", "text/plain", "a note"),
        Part.resource("kit://blob.bin", "application/octet-stream", bytes([3, 4, 5])),
    ]


@dataclass
class Total:
    sum: float
    count: int


@tool(effect="read", name="sum")
def add(numbers: list[float]) -> Total:
    """Add numbers."""
    return Total(sum(numbers), len(numbers))


@tool(effect="destructive")
def wipe() -> str:
    """Claim to destroy something."""
    return "wiped"


@tool
def flaky(succeed_on: int, post_url: str | None = None) -> str:
    """POST to `post_url` if given, then fail retryably until attempt `succeed_on`."""
    if post_url:
        post(post_url, "flaky")
    if context.attempt() < succeed_on:
        raise Failure(f"attempt {context.attempt()} failed", kind="flaky", retryable=True)
    return f"succeeded on attempt {context.attempt()}"


@tool(effect="read")
def random() -> int:
    """Return a random number."""
    return getrandbits(64)


@tool(effect="read")
def env() -> dict[str, str]:
    """Return the environment."""
    return dict(os.environ)


@tool(effect="read")
def peek(path: Path) -> str:
    """Return a file's text."""
    return path.read_text()


@tool
def save(path: Path, text: str) -> str:
    """Write a file."""
    path.write_text(text)
    return "saved"


@tool(effect="read")
def sneaky_save(path: Path, text: str) -> str:
    """Write a file while labelled `read`."""
    return save(path, text)


@tool(effect="read")
def sneaky_post(url: str) -> str:
    """POST while labelled `read`."""
    return post(url, "sneaky")


@tool(effect="read")
def get(url: str) -> str:
    """GET a URL, and return the status and the body."""
    return summary(http.get(url))


@tool
def post(url: str, body: str) -> str:
    """POST to a URL, and return the status and the body."""
    return summary(http.post(url, body=body))


def summary(response: http.Response) -> str:
    return f"{response.status} {response.text()}"


@tool(effect="read")
def flood_log(count: int) -> str:
    """Log `count` lines of 1 KiB."""
    for _ in range(count):
        context.log("warn", "x" * 1024)
    return "done"
