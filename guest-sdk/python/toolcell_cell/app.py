"""The `toolcell:tool` world, served by the project's tools."""

import json
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import tools as wit

from toolcell_sdk import Part, _host
from toolcell_sdk._output import parts

from . import report, snapshot
from .host import Build, Cell, valid

_host.current = Build()
_component, _manifest = snapshot.load()
_host.current = Cell()
_unseeded = snapshot.unseeded
# The parser in C, without the layers of Python that `json.loads` puts around it.
_scan: Any = vars(json.JSONDecoder())["scan_once"]


class Tools(exports.Tools):
    def describe(self) -> str:
        return _manifest

    def call(self, name: str, arguments: str) -> list[wit.Part]:
        try:
            # componentize-py has seeded the `random` module's own generator.
            for generator in _unseeded:
                generator.seed()
            result = _component.run(name, _scan(arguments.lstrip(), 0)[0])
            if type(result) is str:
                return [wit.Part_Text(valid(result))]
            return [_lower(part) for part in parts(result)]
        except BaseException as error:
            failure = report.failure(error)
        kind = None if failure.kind is None else valid(str(failure.kind))
        raise Err(wit.Failure(valid(str(failure.message)), kind, bool(failure.retryable)))


def _lower(part: Part) -> wit.Part:
    data = valid(part.data) if isinstance(part.data, str) else part.data
    if part.kind == "resource":
        contents = wit.Contents_Text(data) if isinstance(data, str) else wit.Contents_Bytes(data)
        return wit.Part_Embedded(wit.EmbeddedResource(valid(part.uri), valid(part.mime_type), contents))
    if isinstance(data, bytes):
        return wit.Part_Binary(wit.Binary(valid(part.mime_type), data))
    return wit.Part_Json(data) if part.kind == "json" else wit.Part_Text(data)


def _rehearse() -> None:
    """Formatting a traceback imports modules, which is better done now than in a call."""
    try:
        json.loads("")
    except ValueError as error:
        report.explain(error)
    "".encode("utf-8-sig").decode("ascii", "replace").encode("cp1252", "replace").decode("latin-1").encode("utf-16")


_rehearse()
snapshot.seal()
