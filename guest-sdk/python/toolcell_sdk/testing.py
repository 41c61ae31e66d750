"""A stand-in for the host, so that tools run under `unittest` or `pytest`.

There is no sandbox here: files are the real ones, and no capability is checked.
"""

from collections.abc import Callable

from . import _host
from ._host import Call, Level, Progress
from .http import Request, Response

__all__ = ["Call", "Progress", "reset", "serve", "set_call", "take_logs", "take_progress"]


def set_call(call: Call) -> None:
    """Sets the context that tools see from now on."""
    _host.current.context = call


def serve(server: Callable[[Request], Response]) -> None:
    """Answers HTTP requests from now on. Each hop of a redirect is a request."""
    _host.current.server = server


def take_logs() -> list[tuple[Level, str]]:
    """The lines logged since they were last taken."""
    logs, _host.current.logs = _host.current.logs, []
    return logs


def take_progress() -> list[Progress]:
    """The progress reported since it was last taken: done, total and message."""
    reports, _host.current.reports = _host.current.reports, []
    return reports


def reset() -> None:
    """Forgets the context, the server, and all that was reported."""
    _host.current = _host.Host()
