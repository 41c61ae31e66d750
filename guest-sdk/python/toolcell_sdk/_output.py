"""What a tool returns."""

import base64
import dataclasses
import datetime
import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Literal
from uuid import UUID

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


@dataclasses.dataclass(frozen=True, slots=True)
class Part:
    """One piece of a result. Make one with `text`, `json`, `binary` or `resource`."""

    kind: Literal["text", "json", "binary", "resource"]
    data: str | bytes
    mime_type: str = ""
    uri: str = ""

    @staticmethod
    def text(text: str) -> "Part":
        """Text for the model."""
        return Part("text", str(text))

    @staticmethod
    def json(value: object) -> "Part":
        """A JSON part. Only an object can be a structured result, so any other value becomes text."""
        text = to_json(value)
        return Part("json" if text.startswith("{") else "text", text)

    @staticmethod
    def binary(mime_type: str, data: bytes | bytearray | memoryview) -> "Part":
        """An image, a sound or other bytes, not encoded."""
        return Part("binary", bytes(data), str(mime_type))

    @staticmethod
    def resource(uri: str, mime_type: str, contents: str | bytes) -> "Part":
        """A document that has an address of its own."""
        return Part("resource", contents if isinstance(contents, str) else bytes(contents), str(mime_type), str(uri))


def to_json(value: object) -> str:
    return _encode(plain(value))


def plain(value: object) -> object:
    """The value with nothing left in it but what JSON has."""
    if isinstance(value, Enum):
        return plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, PurePath | Decimal | UUID):
        return str(value)
    if isinstance(value, Iterable):
        return [plain(item) for item in value]
    raise TypeError(f"the type `{type(value).__name__}` cannot become JSON; use a dataclass, a dict or text")


def parts(result: object) -> list[Part]:
    """What the caller gets for a tool's return value."""
    if result is None:
        return []
    if isinstance(result, Part):
        return [result]
    if isinstance(result, bytes | bytearray):
        return [Part.binary("application/octet-stream", result)]
    if isinstance(result, list | tuple) and any(isinstance(item, Part) for item in result):
        return [part for item in result for part in parts(item)]
    value = plain(result)
    if isinstance(value, str):
        return [Part("text", value)]
    return [Part("json" if isinstance(value, dict) else "text", _encode(value))]
