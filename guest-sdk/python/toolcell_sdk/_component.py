"""Tools, and the set of them that makes a component."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin, overload

from . import _docs
from ._failure import DefinitionError, Failure
from ._load import MismatchError
from ._output import Part, parts
from ._shapes import NO_DEFAULT, Field, Schema, Shapes, hints_of

Effect = Literal["read", "write", "destructive"]
_Function = TypeVar("_Function", bound=Callable[..., object])
_MARK = "__toolcell__"


@overload
def tool(function: _Function, /) -> _Function: ...
@overload
def tool(*, effect: Effect = "write", name: str | None = None) -> Callable[[_Function], _Function]: ...
def tool(function: Any = None, /, *, effect: Effect = "write", name: str | None = None) -> Any:
    """Makes a function a tool. Its docstring is the description, and its parameters are the arguments.

    Args:
        effect: The most that it may do. A `read` tool changes no file and sends no write request,
            and a person is asked before a `destructive` one starts.
        name: Replaces the function's name.
    """

    def mark(function: _Function) -> _Function:
        if not callable(function):
            raise DefinitionError('`tool` takes its options by name, as in `@tool(effect="read")`')
        setattr(function, _MARK, (name or function.__name__, effect))
        return function

    return mark if function is None else mark(function)


@dataclasses.dataclass(frozen=True)
class Secret:
    """A secret that the host adds to the tool's requests. The tool never sees its value.

    Attributes:
        name: What people call it, such as `GITHUB_TOKEN`.
        to: The pattern of the URLs that it is for.
        header: The header in which the API expects it.
        query: The query parameter in which the API expects it.
        prefix: What goes before the value, such as `Bearer `.
        optional: Requests go out without it when the operator has bound none.
    """

    name: str
    to: str
    _: dataclasses.KW_ONLY
    header: str | None = None
    query: str | None = None
    prefix: str | None = None
    optional: bool = False


class Tool:
    """A function with its schemas and the converter of its arguments."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not hasattr(function, _MARK):
            raise DefinitionError(f"`{getattr(function, '__name__', function)}` is listed as a tool; give it `@tool`")
        self.function = function
        self.name, effect = getattr(function, _MARK)
        try:
            _check(function, self.name, effect)
            docs, hints, shapes = _docs.parse(function.__doc__), hints_of(function), Shapes(output=False)
            fields = [_field(parameter, hints) for parameter in inspect.signature(function).parameters.values()]
            schema, self._load = shapes.record(fields, docs.fields)
            self.entry = {"name": self.name, "description": docs.description, "effect": effect}
            self.entry["input_schema"] = shapes.whole(schema)
            if output := _output_schema(hints.get("return", Any)):
                self.entry["output_schema"] = output
        except DefinitionError as error:
            raise DefinitionError(f"in the tool `{self.name}`, {error}") from None

    def run(self, arguments: object) -> object:
        try:
            loaded = self._load(arguments)
        except MismatchError as mismatch:
            raise Failure(f"the arguments are not valid: {mismatch}", kind="invalid_arguments") from None
        return self.function(**loaded)


def _check(function: object, name: str, effect: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise DefinitionError('the name must be ASCII letters, digits, `_` and `-`; set one with `@tool(name="…")`')
    if effect not in get_args(Effect):
        raise DefinitionError(f"the effect `{effect}` is not `read`, `write` or `destructive`")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError("`async` cannot be used, as a cell has no event loop; make it a plain `def`")


def _field(parameter: inspect.Parameter, hints: Mapping[str, Any]) -> Field:
    name = parameter.name
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise DefinitionError(f"`{name}` is {parameter.kind.description}; make it an ordinary, named parameter")
    if name not in hints:
        raise DefinitionError(f"`{name}` has no type hint; add one, as in `{name}: str`")
    return Field(name, hints[name], parameter.default is not NO_DEFAULT, parameter.default)


def _output_schema(hint: Any) -> Schema | None:
    """None unless every result is an object, as MCP requires of a structured one."""
    if get_origin(hint) is tuple and Part in get_args(hint):
        hint = get_args(hint)[0]
    if _mentions_part(hint):
        return None
    shapes = Shapes(output=True)
    try:
        schema = shapes.resolved(shapes.of(hint).schema)
    except DefinitionError as error:
        raise DefinitionError(f"the result: {error}") from None
    if all(shapes.resolved(case).get("type") == "object" for case in schema.get("anyOf", [schema])):
        return shapes.whole({"type": "object", **schema})
    return None


def _mentions_part(hint: object) -> bool:
    return hint is Part or any(map(_mentions_part, get_args(hint)))


class Component:
    """A module's tools as the host sees them. `component` makes one."""

    def __init__(self, functions: Callable[[], Iterable[Any]], capabilities: Mapping[str, object]) -> None:
        self._functions = functions
        self._capabilities = capabilities

    @cached_property
    def _tools(self) -> dict[str, Tool]:
        # Put off until the module has run to its end, so that a hint can name a class further down.
        tools: dict[str, Tool] = {}
        for each in map(Tool, dict.fromkeys(self._functions())):
            if tools.setdefault(each.name, each) is not each:
                raise DefinitionError(f'two tools are named `{each.name}`; rename one with `@tool(name="…")`')
        if not tools:
            raise DefinitionError("there are no tools; put `@tool` on a function")
        return tools

    def manifest(self) -> dict[str, Any]:
        """Every tool with its schemas, and the capabilities."""
        return {"tools": [each.entry for each in self._tools.values()], "capabilities": self._capabilities}

    def run(self, name: str, arguments: Mapping[str, object]) -> object:
        """Converts parsed JSON arguments, and gives what the tool's function returns."""
        if name not in self._tools:
            raise Failure(f"there is no tool named `{name}`", kind="unknown_tool")
        return self._tools[name].run(arguments)

    def call(self, name: str, arguments: Mapping[str, object]) -> list[Part]:
        """As `run`, but gives the parts that the caller would get."""
        return parts(self.run(name, arguments))


def marked(namespace: Mapping[str, object]) -> list[Any]:
    """The tools among a module's names."""
    return [value for value in namespace.values() if isinstance(inspect.getattr_static(value, _MARK, None), tuple)]


def component(
    *,
    tools: Sequence[Callable[..., object]] | None = None,
    read: Sequence[str] = (),
    write: Sequence[str] = (),
    http: Sequence[str] = (),
    env: Sequence[str] = (),
    secrets: Sequence[Secret] = (),
) -> Component:
    """Declares what the tools need. Use it once, in `main.py`.

    Args:
        tools: By default, every `@tool` function that the module defines or imports by name.
        read: Paths in the cell. `.` means whatever is granted.
        write: The same, and includes reading.
        http: Rules such as `GET https://example.com/api/**`.
        env: Names of variables.
        secrets: What the host is to add to requests.
    """
    capabilities: dict[str, object] = {}
    for key, values in {"read": read, "write": write, "http": http, "env": env}.items():
        if isinstance(values, str):
            raise DefinitionError(f'`{key}` takes a list, as in `{key}=["{values}"]`')
        capabilities[key] = list(values)
    capabilities["secrets"] = [{k: v for k, v in vars(secret).items() if v is not None} for secret in secrets]
    namespace = sys._getframe(1).f_globals
    made = Component(lambda: marked(namespace) if tools is None else tools, capabilities)
    # So that the build finds it even if it is given no name.
    namespace["__toolcell_component__"] = made
    return made
