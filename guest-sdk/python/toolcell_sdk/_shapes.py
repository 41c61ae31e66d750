"""From a type hint to its JSON Schema and its converter. All of this runs at build time."""

import base64
import dataclasses
import datetime
import inspect
import types
import typing
from collections import abc
from decimal import Decimal
from enum import Enum, Flag
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required, Union, get_args, get_origin
from uuid import UUID

from . import _docs, _load
from ._failure import DefinitionError
from ._output import plain, to_json

Schema = dict[str, Any]
NO_DEFAULT = inspect.Parameter.empty


class Shape(NamedTuple):
    schema: Schema
    load: _load.Load


class Field(NamedTuple):
    name: str
    hint: Any
    optional: bool
    default: object = NO_DEFAULT


def _string(parse: abc.Callable[[str], object], noun: str, **keywords: str) -> Shape:
    return Shape({"type": "string", **keywords}, _load.parsed(parse, noun))


_SIMPLE: dict[object, Shape] = {
    Any: Shape({}, _load.anything),
    object: Shape({}, _load.anything),
    types.NoneType: Shape({"type": "null"}, _load.exactly(types.NoneType, "null")),
    bool: Shape({"type": "boolean"}, _load.exactly(bool, "true or false")),
    str: Shape({"type": "string"}, _load.exactly(str, "a string")),
    int: Shape({"type": "integer"}, _load.integer),
    float: Shape({"type": "number"}, _load.number),
    bytes: _string(partial(base64.b64decode, validate=True), "base64", contentEncoding="base64"),
    datetime.datetime: _string(datetime.datetime.fromisoformat, "an ISO 8601 date and time", format="date-time"),
    datetime.date: _string(datetime.date.fromisoformat, "a date such as 2030-01-31", format="date"),
    datetime.time: _string(datetime.time.fromisoformat, "a time such as 13:30:00", format="time"),
    UUID: _string(UUID, "a UUID", format="uuid"),
    Decimal: _string(Decimal, "a decimal number"),
    **{path: _string(path, "a path") for path in (Path, PurePath, PurePosixPath)},
}
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_SETS = (set, frozenset, abc.Set, abc.MutableSet)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)
_SUPPORTED = "use str, int, float, bool, a list, dict, tuple, union, Literal, Enum, dataclass or TypedDict"


def hints_of(owner: Any) -> dict[str, Any]:
    """The owner's annotations, with those written as strings looked up."""
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise DefinitionError(
            f"a type hint of `{owner.__name__}` cannot be read: {error}; "
            "define or import the type at the top level of the module, and not under `TYPE_CHECKING`"
        ) from None


class Shapes:
    """Makes the shapes of one schema. Types are written in place, except those that contain themselves."""

    def __init__(self, *, output: bool) -> None:
        self._output = output
        self._open: dict[object, list[_load.Load]] = {}
        self._names: dict[object, str] = {}
        self._definitions: Schema = {}

    def whole(self, schema: Schema) -> Schema:
        """The schema with the definitions that it refers to."""
        return {**schema, "$defs": self._definitions} if self._definitions else schema

    def resolved(self, schema: Schema) -> Schema:
        return self._definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def of(self, hint: Any) -> Shape:
        hint = types.NoneType if hint is None else hint
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin in (Required, NotRequired, typing.Final) or origin is getattr(typing, "ReadOnly", Required):
            return self.of(arguments[0])
        if isinstance(hint, typing.NewType):
            return self.of(hint.__supertype__)
        if isinstance(origin, abc.Hashable) and origin in _SIMPLE:
            return _SIMPLE[origin]
        if origin in (Union, types.UnionType):
            return self._union(arguments)
        if origin is Literal:
            return _choice(arguments)
        if isinstance(hint, type) and issubclass(hint, Enum) and not issubclass(hint, Flag):
            return _choice(list(hint))
        if origin is tuple and arguments and arguments[-1] is not ...:
            return self._row(arguments, tuple)
        if origin is tuple or origin in _LISTS or origin in _SETS:
            return self._collection(origin, arguments[0] if arguments else Any)
        if origin in _DICTS:
            return self._mapping(*(arguments or (str, Any)))
        if not arguments and (define := self._definer(hint)):
            return self._named(hint, define)
        name = hint.__name__ if isinstance(hint, type) else repr(hint)
        raise DefinitionError(f"the type `{name}` has no JSON form; {_SUPPORTED}")

    def record(self, fields: abc.Iterable[Field], descriptions: abc.Mapping[str, str]) -> Shape:
        """An object, which loads as a dict."""
        properties, loads = {}, {}
        required: list[str] = []
        nullable: list[str] = []
        for name, hint, optional, default in fields:
            try:
                schema, loads[name] = self.of(hint)
            except DefinitionError as error:
                raise DefinitionError(f"`{name}`: {error}") from None
            properties[name] = schema = dict(schema)
            if descriptions.get(name):
                schema["description"] = descriptions[name]
            if default is not NO_DEFAULT and default is not None and _is_json(default):
                schema["default"] = plain(default)
            if not optional:
                (nullable if _admits_null(schema) and not self._output else required).append(name)
        schema = {"type": "object", "properties": properties}
        if required:
            schema["required"] = required
        if not self._output:
            schema["additionalProperties"] = False
        return Shape(schema, _load.record(loads, required, nullable))

    def _annotated(self, hint: Any, notes: abc.Iterable[object]) -> Shape:
        schema, load = self.of(hint)
        for note in notes:
            if isinstance(note, str):
                schema = {**schema, "description": note}
            elif isinstance(note, dict):
                schema = {**schema, **note}
            else:
                # It may be a constraint from another library, which nothing would enforce.
                raise DefinitionError(f"`Annotated` takes a description or a dict of schema keywords, not `{note!r}`")
        return Shape(schema, load)

    def _union(self, cases: abc.Sequence[Any]) -> Shape:
        shapes = [self.of(case) for case in cases]
        schemas, loads = [shape.schema for shape in shapes], [shape.load for shape in shapes]
        if int in cases and float in cases:
            # Each would convert the other's numbers.
            loads[:0] = [_load.exactly(int, "a number"), _load.exactly(float, "a number")]
        if all(schema.keys() == {"type"} and isinstance(schema["type"], str) for schema in schemas):
            return Shape({"type": list(dict.fromkeys(schema["type"] for schema in schemas))}, _load.first_fit(loads))
        return Shape({"anyOf": schemas}, _load.first_fit(loads))

    def _collection(self, kind: Any, item_hint: Any) -> Shape:
        item = self.of(item_hint)
        schema: Schema = {"type": "array", "items": item.schema} if item.schema else {"type": "array"}
        collect = kind if kind in (tuple, frozenset) else set if kind in _SETS else list
        return Shape({**schema, "uniqueItems": True} if kind in _SETS else schema, _load.items(item.load, collect))

    def _row(self, hints: abc.Iterable[Any], collect: abc.Callable[[abc.Iterable[Any]], object]) -> Shape:
        columns = [self.of(hint) for hint in hints]
        schema = {"type": "array", "prefixItems": [column.schema for column in columns]}
        size = {"minItems": len(columns), "maxItems": len(columns)}
        return Shape(schema | size, _load.row([column.load for column in columns], collect))

    def _mapping(self, key_hint: Any, item_hint: Any) -> Shape:
        key, item = self.of(key_hint), self.of(item_hint)
        if key_hint is int:
            key = _string(int, "an integer", pattern="^-?[0-9]+$")
        if key.schema.get("type", "string") != "string" or "anyOf" in key.schema:
            raise DefinitionError(f"the keys of a JSON object are text, so they cannot be `{key_hint}`; use str or int")
        schema: Schema = {"type": "object", "additionalProperties": item.schema or True}
        if key.schema.keys() - {"type"}:
            schema["propertyNames"] = key.schema
        return Shape(schema, _load.entries(key.load, item.load))

    def _definer(self, hint: Any) -> abc.Callable[[Any], Shape] | None:
        if type(hint).__name__ == "TypeAliasType":
            return lambda alias: self.of(alias.__value__)
        if not isinstance(hint, type):
            return None
        if dataclasses.is_dataclass(hint):
            return self._dataclass
        if hasattr(hint, "__required_keys__"):
            return self._typed_dict
        if issubclass(hint, tuple) and hasattr(hint, "_fields"):
            return lambda kind: self._row([hints_of(kind).get(name, Any) for name in kind._fields], kind._make)
        return None

    def _named(self, hint: Any, define: abc.Callable[[Any], Shape]) -> Shape:
        if hint in self._open:
            if hint not in self._names:
                taken = hint.__name__ in self._names.values()
                self._names[hint] = f"{hint.__name__}{len(self._names) if taken else ''}"
            later = self._open[hint]
            return Shape({"$ref": f"#/$defs/{self._names[hint]}"}, lambda value: later[0](value))
        self._open[hint] = []
        shape = define(hint)
        if hint not in self._names:
            del self._open[hint]
            return shape
        self._open[hint].append(shape.load)
        self._definitions[self._names[hint]] = shape.schema
        return self._named(hint, define)

    def _dataclass(self, kind: Any) -> Shape:
        hints, fields = hints_of(kind), []
        if not self._output and any(isinstance(hint, dataclasses.InitVar) for hint in hints.values()):
            raise DefinitionError(f"`{kind.__name__}` has an `InitVar`; make it an ordinary field")
        for field in dataclasses.fields(kind):
            has_default = field.default is not dataclasses.MISSING
            if self._output:
                fields.append(Field(field.name, hints[field.name], optional=False))
            elif field.init:
                optional = has_default or field.default_factory is not dataclasses.MISSING
                fields.append(Field(field.name, hints[field.name], optional, field.default if has_default else None))
        schema, load = self._class(kind, fields)
        return Shape(schema, _load.instance(kind, load))

    def _typed_dict(self, kind: Any) -> Shape:
        def optional(name: str, hint: Any) -> bool:
            # The class misses these marks when its annotations are strings.
            mark = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
            return mark is NotRequired or (mark is not Required and name not in kind.__required_keys__)

        return self._class(kind, [Field(name, hint, optional(name, hint)) for name, hint in hints_of(kind).items()])

    def _class(self, kind: type, fields: list[Field]) -> Shape:
        # A dataclass with no docstring is given its signature as one.
        docs = _docs.parse(None if (kind.__doc__ or "").startswith(f"{kind.__name__}(") else kind.__doc__)
        shape = self.record(fields, docs.fields)
        if docs.description:
            shape.schema["description"] = docs.description
        return shape


def _choice(members: abc.Sequence[object]) -> Shape:
    if not members or not _is_json(members):
        raise DefinitionError(f"the choices `{list(members)}` must be one or more strings or numbers")
    values = [plain(member) for member in members]
    kinds = {type(value) for value in values}
    common = _SIMPLE[next(iter(kinds))].schema if len(kinds) == 1 and kinds <= _SIMPLE.keys() else {}
    return Shape({**common, "enum": values}, _load.choice(list(zip(values, members, strict=True))))


def _is_json(value: object) -> bool:
    try:
        to_json(value)
    except (TypeError, ValueError):
        return False
    return True


def _admits_null(schema: Schema) -> bool:
    return "null" in schema.get("type", ()) or any(map(_admits_null, schema.get("anyOf", ())))
