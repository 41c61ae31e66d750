"""Type hints become schemas, and values are converted both ways."""

from __future__ import annotations

import json
import random
import unittest
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, Required, TypedDict

from toolcell_sdk import Component, DefinitionError, Failure, Part, component, tool

UserId = NewType("UserId", int)


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Rank(IntEnum):
    LOW = 1
    HIGH = 2


class Pair(NamedTuple):
    name: str
    score: float


@dataclass
class Circle:
    """A round shape.

    Attributes:
        radius: In metres.
    """

    kind: Literal["circle"]
    radius: float = 1.0

    def __post_init__(self) -> None:
        if self.radius < 0:
            raise ValueError("the radius is negative")


@dataclass
class Square:
    kind: Literal["square"]
    radius: float = 1.0


@dataclass
class Tree:
    label: str
    colour: Colour | None
    children: list[Tree] = field(default_factory=list)


class Filter(TypedDict, total=False):
    since: Required[date]
    inner: Filter


class Page(TypedDict):
    size: int
    cursor: NotRequired[str]


def identity(hint: Any, returns: Any = Any) -> Component:
    def same(value: Any) -> Any:
        return value

    same.__annotations__ = {"value": hint, "return": returns}
    return component(tools=[tool(same)])


def entry(tools: Component) -> Any:
    return tools.manifest()["tools"][0]


def schema(hint: Any) -> Any:
    return entry(identity(hint))["input_schema"]["properties"]["value"]


class SchemaTest(unittest.TestCase):
    def test_each_type_has_a_plain_schema(self) -> None:
        text, integer = {"type": "string"}, {"type": "integer"}
        cases: list[tuple[Any, Any]] = [
            (Any, {}),
            (UserId, integer),
            (int | None, {"type": ["integer", "null"]}),
            (Colour, {**text, "enum": ["red", "blue"]}),
            (Literal["a", 1], {"enum": ["a", 1]}),
            (Sequence[str], {"type": "array", "items": text}),
            (set[int], {"type": "array", "items": integer, "uniqueItems": True}),
            (tuple[str, int], {"type": "array", "prefixItems": [text, integer], "minItems": 2, "maxItems": 2}),
            (dict[str, int], {"type": "object", "additionalProperties": integer}),
            (list[str] | str, {"anyOf": [{"type": "array", "items": text}, text]}),
            (Annotated[int, "How many.", {"minimum": 1}], {**integer, "description": "How many.", "minimum": 1}),
        ]
        for hint, expected in cases:
            with self.subTest(hint):
                self.assertEqual(schema(hint), expected)

    def test_a_dataclass_brings_its_docs_and_defaults(self) -> None:
        circle = schema(Circle)
        self.assertEqual((circle["description"], circle["required"]), ("A round shape.", ["kind"]))
        self.assertEqual(circle["properties"]["radius"], {"type": "number", "description": "In metres.", "default": 1})
        self.assertNotIn("description", schema(Square))

    def test_marks_on_a_typed_dict_count_when_annotations_are_strings(self) -> None:
        self.assertEqual(schema(Page)["required"], ["size"])
        self.assertEqual(entry(identity(Filter))["input_schema"]["$defs"]["Filter"]["required"], ["since"])

    def test_a_type_that_contains_itself_is_defined_once(self) -> None:
        described, reference = entry(identity(Tree, Tree)), {"$ref": "#/$defs/Tree"}
        self.assertEqual(described["input_schema"]["properties"]["value"], reference)
        self.assertEqual(described["input_schema"]["$defs"]["Tree"]["properties"]["children"]["items"], reference)
        self.assertEqual(described["output_schema"]["type"], "object")
        self.assertEqual(described["output_schema"]["required"], ["label", "colour", "children"])

    def test_only_a_result_that_is_always_an_object_has_a_schema(self) -> None:
        for hint in (Circle, Circle | Square, dict[str, int], Page, tuple[Circle, Part]):
            self.assertEqual(entry(identity(Any, hint))["output_schema"]["type"], "object", hint)
        others: list[Any] = [str, None, Any, Circle | None, list[Circle], Part, list[Part], bytes]
        for hint in others:
            self.assertNotIn("output_schema", entry(identity(Any, hint)), hint)

    def test_a_type_with_no_json_form_is_named_with_its_place(self) -> None:
        cases: list[tuple[Any, str]] = [
            (complex, "in the tool `same`, `value`: the type `complex` has no JSON form; use"),
            (list[Callable[[], int]], "Callable"),
            (dict[float, str], "keys"),
            (Annotated[int, object()], "`Annotated` takes"),
            ("Missing", "'Missing' is not defined"),
        ]
        for hint, expected in cases:
            with self.subTest(hint), self.assertRaisesRegex(DefinitionError, expected):
                schema(hint)
        with self.assertRaisesRegex(DefinitionError, "the result: the type `complex`"):
            identity(str, complex).manifest()


class ConversionTest(unittest.TestCase):
    def test_arguments_arrive_as_their_types(self) -> None:
        cases: list[tuple[Any, Any, Any]] = [
            (int, 2.0, 2),
            (float, 2, 2.0),
            (float | int, 2, 2),
            (int | float, 2.0, 2.0),
            (Literal[1, True], True, True),
            (Rank, 2, Rank.HIGH),
            (Path, "a/b", Path("a/b")),
            (bytes, "AAE=", b"\0\1"),
            (Decimal, "1.10", Decimal("1.10")),
            (datetime, "2030-01-31T01:02:03", datetime(2030, 1, 31, 1, 2, 3)),
            (tuple[Colour, ...], ["red"], (Colour.RED,)),
            (frozenset[int], [1], frozenset([1])),
            (Pair, ["a", 1], Pair("a", 1.0)),
            (Mapping[int, Colour], {"-1": "red"}, {-1: Colour.RED}),
            (dict[Colour, int], {"red": 1}, {Colour.RED: 1}),
            (Circle | Square, {"kind": "square"}, Square("square")),
            (Tree, {"label": "a", "children": [{"label": "b"}]}, Tree("a", None, [Tree("b", None)])),
            (Filter, {"since": "2030-01-31"}, {"since": date(2030, 1, 31)}),
        ]
        for hint, given, expected in cases:
            with self.subTest(hint):
                self.assertEqual(repr(identity(hint).run("same", {"value": given})), repr(expected))

    def test_a_value_that_does_not_fit_is_named(self) -> None:
        cases: list[tuple[Any, Any, str]] = [
            (int, True, "`value` must be an integer"),
            (list[date], ["2030-01-31", "soon"], "`value.1` must be a date"),
            (Tree | None, {"label": "a", "children": [{}]}, "`value.children.0` must have `label`"),
            (Page, {"size": 1, "other": 2}, "must not have `other`"),
            (Pair, ["a"], "must have 2 items"),
            (Circle, {"kind": "circle", "radius": -1}, "the radius is negative"),
        ]
        for hint, given, expected in cases:
            with self.subTest(hint):
                with self.assertRaisesRegex(Failure, expected) as caught:
                    identity(hint).run("same", {"value": given})
                self.assertEqual(caught.exception.kind, "invalid_arguments")

    def test_random_trees_come_back_as_they_went_in(self) -> None:
        dice, tools = random.Random(1), identity(Tree, Tree)

        def grow(depth: int) -> dict[str, object]:
            children = [grow(depth - 1) for _ in range(dice.randrange(depth))]
            return {"label": chr(dice.randrange(0x3000)), "colour": dice.choice(["red", None]), "children": children}

        for _ in range(100):
            tree = grow(5)
            [part] = tools.call("same", {"value": tree})
            self.assertEqual((part.kind, json.loads(part.data)), ("json", tree))

    def test_results_become_parts(self) -> None:
        picture = Part.binary("image/png", b"x")
        cases: list[tuple[object, list[Part]]] = [
            (None, []),
            ("", [Part.text("")]),
            (True, [Part.text("true")]),
            (Colour.RED, [Part.text("red")]),
            ([Path("é"), {1}], [Part.text('["é",[1]]')]),
            ({Colour.RED: date(2030, 1, 31)}, [Part("json", '{"red":"2030-01-31"}')]),
            (b"x", [Part.binary("application/octet-stream", b"x")]),
            (({"a": 1}, picture), [Part.json({"a": 1}), picture]),
        ]
        for result, expected in cases:
            self.assertEqual(identity(Any).call("same", {"value": result}), expected)
        for result in (object(), [float("nan")]):
            with self.assertRaisesRegex((TypeError, ValueError), "JSON"):
                identity(Any).call("same", {"value": result})
