"""Descriptions from docstrings in the Google, NumPy and Sphinx styles."""

import inspect
import re
from typing import NamedTuple

_FIELDS = {"args", "arguments", "parameters", "params", "keyword args", "keyword arguments", "attributes"}
# These are written for programmers, and tell a model nothing.
_LEFT_OUT = {"example", "examples", "raises"}
_SECTIONS = _FIELDS | _LEFT_OUT | {"returns", "yields", "note", "notes", "warning", "warnings", "see also"}
_SPHINX = re.compile(r":(\w+)(?: [^:]*?(\w+))?:(?: |$)(.*)")
_ENTRY = re.compile(r"(?:[-*] )?`?(\w+)`?\s*(?:\(.*?\))?\s*(?::(.*))?")


class Docs(NamedTuple):
    description: str
    fields: dict[str, str]


def parse(docstring: str | None) -> Docs:
    """Splits a docstring into its description and what it says about each parameter or attribute."""
    lines = inspect.cleandoc(docstring or "").splitlines()
    description: list[str] = []
    fields: dict[str, list[str]] = {}
    entry: list[str] = []
    section, underlined, entry_indent = "", False, None
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        text, indent = line.strip(), len(line) - len(line.lstrip())
        title, has_rule = text.removesuffix(":").lower(), following.startswith("---")
        if indent == 0 and title in _SECTIONS and (text.endswith(":") or has_rule):
            section, underlined, entry_indent = title, has_rule, None
        elif indent == 0 and (tag := _SPHINX.fullmatch(text)):
            section, underlined, entry_indent, entry = "args", False, 0, [tag[3]]
            if tag[1] in ("param", "arg", "ivar", "var") and tag[2]:
                fields[tag[2]] = entry
            continue
        elif text and indent == 0 and not underlined and entry_indent is not None:
            section = ""
        elif section in _FIELDS | _LEFT_OUT and text.strip("-"):
            entry_indent = indent if entry_indent is None else entry_indent
            if section in _FIELDS and indent == entry_indent and (start := _ENTRY.fullmatch(text)):
                # In the NumPy style, what follows the colon is a type.
                entry = fields[start[1]] = [] if underlined else [start[2] or ""]
            elif section in _FIELDS:
                entry.append(text)
        if section not in _FIELDS | _LEFT_OUT:
            description.append(line)
    return Docs("\n".join(description).strip(), {name: " ".join(text).strip() for name, text in fields.items()})
