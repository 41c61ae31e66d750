"""What the host tells a running call, and what the call can tell the host."""

from typing import get_args

from . import _host
from ._host import Level

__all__ = ["Level", "attempt", "call_id", "caller", "idempotency_key", "log", "progress"]


def call_id() -> str:
    """The id of this call in the audit record."""
    return _host.current.call().id


def idempotency_key() -> str | None:
    """The key that the caller gave, if any. It is the same on every attempt."""
    return _host.current.call().idempotency_key


def attempt() -> int:
    """1 on the first run, counting up when the call is retried under its key."""
    return _host.current.call().attempt


def caller() -> str:
    """Who made the call."""
    return _host.current.call().caller


def log(level: Level, message: str) -> None:
    """Writes a line to the operator's log. The model does not see it."""
    if level not in get_args(Level):
        raise ValueError(f"the level `{level}` is not `debug`, `info`, `warn` or `error`")
    _host.current.log(level, str(message))


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Says how far the call has come. `done` must grow from one report to the next."""
    text = None if message is None else str(message)
    _host.current.progress((float(done), None if total is None else float(total), text))
