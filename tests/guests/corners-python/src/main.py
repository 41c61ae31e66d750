"""What a snapshot of the interpreter could get wrong, and types that only Python 3.12 and later can write."""

from __future__ import annotations

import importlib
import json
import random
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from pathlib import Path
from zoneinfo import ZoneInfo

from toolcell_sdk import component, tool

component(env=["REGION"])

DICE = random.Random()
LOADED_DICE = random.Random(1)

type Expression = float | Operation


class Operator(Enum):
    ADD = "+"
    MULTIPLY = "*"


@dataclass
class Operation:
    operator: Operator
    operands: tuple[Expression, Expression]


@tool(effect="read")
def mirror(operation: Operation) -> Operation:
    """Swap the operands at every level."""
    left, right = (mirror(each) if isinstance(each, Operation) else each for each in operation.operands)
    return Operation(operation.operator, (right, left))


@tool(effect="read")
def roll() -> dict[str, float]:
    """Use generators that were made at build time."""
    return {"fair": DICE.random(), "loaded": LOADED_DICE.random()}


@tool(effect="read")
def late() -> list[str]:
    """Use modules, codecs and data that nothing has loaded yet."""
    import extras

    return [
        extras.REGION,
        (Path(__file__).resolve().parent / "extras/note.txt").read_text().strip(),
        importlib.import_module("markupsafe").escape("<"),
        importlib.import_module("email.utils").parseaddr("Ada <ada@example.com>")[1],
        "日本".encode("shift_jis").hex(),
        datetime(2030, 7, 1, tzinfo=ZoneInfo("Europe/Paris")).isoformat(),
    ]


@tool(effect="read")
def load(module: str) -> None:
    """Import a module."""
    importlib.import_module(module)


@tool(effect="read")
def crash() -> None:
    """Fail inside the standard library."""
    parse("{")


def parse(text: str) -> object:
    return json.loads(text)
