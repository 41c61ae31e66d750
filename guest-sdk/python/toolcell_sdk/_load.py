"""Converters from parsed JSON to the types that a tool asks for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

Load = Callable[[Any], Any]


class MismatchError(Exception):
    """A value does not fit its type. `path` leads to it, innermost step first."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path: list[object] = []

    def __str__(self) -> str:
        place = f"`{'.'.join(map(str, reversed(self.path)))}`" if self.path else "the value"
        return f"{place} {self.problem}"


def _at(step: object, load: Load, value: object) -> Any:
    try:
        return load(value)
    except MismatchError as mismatch:
        mismatch.path.append(step)
        raise


def anything(value: object) -> object:
    return value


def exactly(kind: type, noun: str) -> Load:
    def load(value: object) -> object:
        if type(value) is not kind:
            raise MismatchError(f"must be {noun}")
        return value

    return load


_text, _array, _object = exactly(str, "a string"), exactly(list, "an array"), exactly(dict, "an object")


def integer(value: object) -> int:
    # To JSON Schema, 2.0 is an integer.
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    raise MismatchError("must be an integer")


def number(value: object) -> float:
    if type(value) is float or type(value) is int:
        return float(value)
    raise MismatchError("must be a number")


def parsed(parse: Callable[[str], object], noun: str) -> Load:
    def load(value: object) -> object:
        try:
            return parse(_text(value))
        except (ValueError, ArithmeticError):
            raise MismatchError(f"must be {noun}") from None

    return load


def choice(choices: Sequence[tuple[object, object]]) -> Load:
    """Each choice is its JSON value and what the tool gets for it."""

    def load(value: object) -> object:
        for written, meant in choices:
            if written == value and isinstance(written, bool) == isinstance(value, bool):
                return meant
        raise MismatchError(f"must be one of {[written for written, _ in choices]}")

    return load


def first_fit(cases: Sequence[Load]) -> Load:
    def load(value: object) -> object:
        mismatches = []
        for case in cases:
            try:
                return case(value)
            except MismatchError as mismatch:
                mismatches.append(mismatch)
        # The case that got furthest is most likely the one that was meant.
        raise max(mismatches, key=lambda mismatch: len(mismatch.path))

    return load


def items(item: Load, collect: Callable[[Iterable[Any]], object]) -> Load:
    return lambda value: collect(_at(index, item, each) for index, each in enumerate(_array(value)))


def row(columns: Sequence[Load], collect: Callable[[Iterable[Any]], object]) -> Load:
    def load(value: Any) -> object:
        if len(_array(value)) != len(columns):
            raise MismatchError(f"must have {len(columns)} items")
        return collect(_at(index, column, value[index]) for index, column in enumerate(columns))

    return load


def entries(key: Load, item: Load) -> Load:
    return lambda value: {_at(name, key, name): _at(name, item, each) for name, each in _object(value).items()}


def record(fields: Mapping[str, Load], required: Sequence[str], nullable: Sequence[str]) -> Load:
    """Gives a dict. A `nullable` field that is left out becomes None."""

    def load(value: Any) -> object:
        _object(value)
        for name in required:
            if name not in value:
                raise MismatchError(f"must have `{name}`")
        loaded: dict[str, object] = dict.fromkeys(nullable) if nullable else {}
        for name in value:
            if name not in fields:
                raise MismatchError(f"must not have `{name}`")
            loaded[name] = _at(name, fields[name], value[name])
        return loaded

    return load


def instance(kind: type, fields: Load) -> Load:
    def load(value: object) -> object:
        try:
            return kind(**fields(value))
        except ValueError as error:
            # The class checks itself in `__post_init__`.
            raise MismatchError(f"is refused: {error}") from None

    return load
