"""Turns an exception into what its reader needs: the message, a fix, and the project's own frames."""

import sys
import traceback

from toolcell_sdk import Failure

from .bundle import ROOT, SOURCES

# The host keeps the first 16 KiB, and the traceback has to fit behind the message.
MAX_MESSAGE = 2000
MAX_FRAMES = 30

_KINDS: dict[type, str] = {FileNotFoundError: "not_found", PermissionError: "denied"}


def failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    return Failure(explain(error), kind=_KINDS.get(type(error), "exception"))


def explain(error: BaseException, fix: str = "") -> str:
    report = traceback.TracebackException.from_exception(error)
    _keep_own_frames(report)
    name = type(error).__name__
    headline = next((line for line in report.format_exception_only() if name in line.partition(":")[0]), name)
    lines = [headline.strip()[:MAX_MESSAGE], _import_fix(error) or fix, "".join(report.format()).rstrip()]
    # With no frames, the traceback would only repeat the headline.
    return "\n".join(dict.fromkeys(filter(None, lines))).replace(f"{ROOT}/", "")


def _keep_own_frames(report: traceback.TracebackException) -> None:
    report.stack[:] = [frame for frame in report.stack if frame.filename.startswith(SOURCES)][-MAX_FRAMES:]
    for linked in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if linked:
            _keep_own_frames(linked)


def _import_fix(error: BaseException) -> str:
    if not isinstance(error, ImportError) or not error.name:
        return ""
    package = error.name.partition(".")[0]
    if package in sys.modules:
        return "" if package in sys.stdlib_module_names else "If that is native code, a cell cannot load it."
    if package in ("ssl", "_ssl"):
        return "A cell has no sockets or TLS of its own; make requests with `toolcell_sdk.http`."
    if package in sys.stdlib_module_names:
        return f"`{package}` is not part of Python for WebAssembly; do without it."
    return f"Add the package that has `{package}` to `dependencies` in pyproject.toml, then run `toolcell build`."
