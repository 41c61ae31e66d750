"""The real host, behind the SDK's seam."""

from wit_world.imports import host

from toolcell_sdk import Failure
from toolcell_sdk._host import Call, Host, Level, Progress
from toolcell_sdk.http import Request, Response

from . import wasi_http


def valid(text: str) -> str:
    """Python lets a string hold half a surrogate pair, and passing that to the host would trap."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Cell(Host):
    def call(self) -> Call:
        return Call(host.call_id(), host.idempotency_key(), host.attempt(), host.caller())

    def log(self, level: Level, message: str) -> None:
        host.log(host.Level[level.upper()], valid(message))

    def progress(self, report: Progress) -> None:
        done, total, message = report
        host.progress(done, total, message and valid(message))

    def send(self, request: Request) -> Response:
        return wasi_http.send(request)


class Build(Host):
    """There is no call yet, and what is logged is dropped."""

    def call(self) -> Call:
        raise Failure("there is no call at build time; use `context` inside a tool")

    def send(self, request: Request) -> Response:
        raise Failure("there is no network at build time; make the request inside a tool")
