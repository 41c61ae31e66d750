"""The seam between the SDK and whatever runs it: a cell, or a stand-in for tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ._failure import Failure

if TYPE_CHECKING:
    from .http import Request, Response

Level = Literal["debug", "info", "warn", "error"]
Progress = tuple[float, float | None, str | None]


@dataclass
class Call:
    """What `context` answers."""

    id: str = "test"
    idempotency_key: str | None = None
    attempt: int = 1
    caller: str = "test"


@dataclass
class Host:
    """The stand-in. A cell overrides its methods."""

    context: Call = field(default_factory=Call)
    logs: list[tuple[Level, str]] = field(default_factory=list)
    reports: list[Progress] = field(default_factory=list)
    server: "Callable[[Request], Response] | None" = None

    def call(self) -> Call:
        return self.context

    def log(self, level: Level, message: str) -> None:
        self.logs.append((level, message))

    def progress(self, report: Progress) -> None:
        self.reports.append(report)

    def send(self, request: "Request") -> "Response":
        if self.server is None:
            raise Failure("there is no network outside a cell; answer requests with `toolcell_sdk.testing.serve`")
        return self.server(request)


current = Host()
