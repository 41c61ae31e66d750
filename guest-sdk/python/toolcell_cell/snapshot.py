"""Loads the project at build time, and keeps out of the snapshot what must differ between calls."""

import ast
import contextlib
import csv
import gc
import importlib
import json
import mimetypes
import os
import random
import sys
import zoneinfo
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from toolcell_sdk import Component, DefinitionError, component
from toolcell_sdk._component import marked

from . import bundle, report

# The build reads the first, and writes the second.
ABOUT_FILE, ERROR_FILE = "/2/about.json", "/2/error.txt"
TOO_EARLY = "Code outside a function runs once, at build time, with no granted files, variables or network."

unseeded: list[random.Random] = []
"""Generators that were made at build time with no seed. Each call seeds them afresh."""


def load() -> tuple[Component, str]:
    """The project's tools and their manifest. Ends the build if there is something wrong with them."""
    try:
        _adapt_library()
        with _noting_generators(), _guarding_environment():
            _check_native_packages()
            namespace = vars(importlib.import_module("main"))
            _import_ahead()
        found = namespace.get("__toolcell_component__") or _imported(namespace) or component(tools=marked(namespace))
        about = json.loads(Path(ABOUT_FILE).read_bytes())
        return found, json.dumps(about | found.manifest(), allow_nan=False)
    except DefinitionError as error:
        _stop(str(error))
    except BaseException as error:
        _stop(report.explain(error, TOO_EARLY if isinstance(error, OSError) else ""))


def seal() -> None:
    """The last step before the snapshot."""
    sys.path[:] = [path for path in sys.path if path not in ("/world", "/bundled")]
    gc.collect()
    # A collection would write to every object, and so make the call copy every page.
    gc.freeze()


def _imported(namespace: dict[str, object]) -> Component | None:
    return next((value for value in namespace.values() if type(value) is Component), None)


def _stop(message: str) -> NoReturn:
    Path(ERROR_FILE).write_text(message, errors="replace")
    os._exit(1)


def _adapt_library() -> None:
    # These would look in /etc and /usr, and be denied.
    mimetypes.knownfiles = []
    zoneinfo.reset_tzpath(())

    # WASI has no modes, yet `shutil.copy` sets them. The host keeps the mode of a file that is changed.
    def chmod(path: Any, mode: int, **options: Any) -> None:
        os.stat(path, **options)

    vars(os).update(chmod=chmod, fchmod=chmod)


@contextlib.contextmanager
def _noting_generators() -> Iterator[None]:
    seed = random.Random.seed

    def noting(self: random.Random, a: Any = None, version: int = 2) -> None:
        unseeded[:] = [other for other in unseeded if other is not self] + ([self] if a is None else [])
        seed(self, a, version)

    with _replaced(random.Random, "seed", noting):
        yield


@contextlib.contextmanager
def _guarding_environment() -> Iterator[None]:
    """A variable read now would be missing in every call, with nothing to say why."""
    os.environ.clear()
    kind = type(os.environ)
    read = kind.__getitem__

    def guarded(self: Any, name: str) -> str:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        if frame.f_code.co_filename.startswith(bundle.SOURCES):
            place = f"{frame.f_code.co_filename.removeprefix(f'{bundle.ROOT}/')}:{frame.f_lineno}"
            _stop(f"{place} reads the variable `{name}` at build time, when there is none; read it inside the tool")
        return read(self, name)

    with _replaced(kind, "__getitem__", guarded):
        yield


@contextlib.contextmanager
def _replaced(owner: type, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    yield
    setattr(owner, name, original)


def _check_native_packages() -> None:
    """The bundle has no native code. Many packages only use it for speed, and importing them tells which."""
    for record in Path(bundle.PACKAGES).glob("*.dist-info/RECORD"):
        paths = [row[0] for row in csv.reader(record.read_text().splitlines()) if row]
        tops = {path.partition("/")[0].partition(".")[0] for path in paths if path.endswith(bundle.NATIVE)}
        for top in sorted(tops):
            try:
                # A hidden module at the top is a helper, which the package may do without.
                if top.isidentifier() and not top.startswith("_"):
                    importlib.import_module(top)
            except Exception:
                name = record.parent.name.partition("-")[0]
                _stop(
                    f"the dependency `{name}` needs native code, which a cell cannot load; in pyproject.toml, "
                    "replace it, or the package that needs it, with one in pure Python"
                )


def _import_ahead() -> None:
    """Imports the libraries that the project's functions import, so that no call has to compile them."""
    own = {name.removesuffix(".py") for name in os.listdir(bundle.SOURCES)}
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__") or ""
        if not path.startswith(bundle.SOURCES):
            continue
        for name, members in _imports(ast.parse(Path(path).read_bytes())):
            # One that fails is reported if a call ever reaches it.
            with contextlib.suppress(Exception):
                if name.partition(".")[0] not in own:
                    __import__(name, fromlist=members)


def _imports(tree: ast.AST) -> Iterator[tuple[str, list[str]]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, []) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module, [alias.name for alias in node.names]
