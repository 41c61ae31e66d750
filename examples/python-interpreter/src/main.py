"""A Python interpreter for a model to use. The cell is the sandbox, so the code needs no vetting."""

import ast
import contextlib
import importlib
import io
import linecache
import os
import sys
import tempfile
import traceback
import types

from toolcell_sdk import Failure, component, tool

tools = component(write=["."])

FILENAME = "<code>"
# In characters, for the output and for the value.
MAX_SHOWN = 50_000
# The host keeps 16 KiB of a failure.
MAX_SHOWN_ON_FAILURE = 4_000

# The rest of the standard library works too, but is compiled in each call that imports it.
READY = (
    *("bisect", "calendar", "collections", "csv", "difflib", "fnmatch", "fractions", "glob", "gzip", "hashlib"),
    *("heapq", "html", "logging", "pprint", "shutil", "sqlite3", "statistics", "string", "textwrap", "tomllib"),
    *("xml.etree.ElementTree", "zipfile", "_strptime"),
)
for ready in READY:
    importlib.import_module(ready)


@tool
def run(code: str) -> str:
    """Run Python 3.14 code, and get what it prints and the value of its last expression.

    It has the standard library and the granted files, but no other packages, network or processes.
    `os.listdir()` shows what is granted. Variables do not last between calls, and changes to files
    are kept only if the code succeeds.

    Args:
        code: A script.
    """
    written = io.BytesIO()
    output = io.TextIOWrapper(written, "utf-8", "backslashreplace", write_through=True)
    value, trace = "", ""
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            value = evaluate(code)
    except SystemExit as stop:
        trace = f"SystemExit: {stop.code}" if stop.code else ""
    except BaseException as error:
        trace = explain(error)
    printed = "" if written.closed else written.getvalue().decode(errors="replace")
    if trace:
        shown = [shorten(text, MAX_SHOWN_ON_FAILURE) for text in (printed, trace)]
        raise Failure(join(*shown), kind="exception")
    return join(shorten(printed, MAX_SHOWN), shorten(value, MAX_SHOWN)) or "(no output)"


def evaluate(code: str) -> str:
    """Runs the code as `__main__`, and gives the `repr` of its last expression."""
    linecache.cache[FILENAME] = (len(code), None, code.splitlines(keepends=True), FILENAME)
    tree = ast.parse(code, FILENAME)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.argv[:] = [FILENAME]
    # There is no /tmp. A temporary file that is deleted again counts as no change.
    tempfile.tempdir = next((os.path.abspath(name) for name in sorted(os.listdir()) if os.path.isdir(name)), None)
    try:
        exec(compile(tree, FILENAME, "exec"), vars(main))
        if not isinstance(last, ast.Expr):
            return ""
        value = eval(compile(ast.Expression(last.value), FILENAME, "eval"), vars(main))
        return "" if value is None else repr(value)
    finally:
        # As at the end of a script, so that a file left open is not left empty.
        for each in list(vars(main).values()):
            if isinstance(each, io.IOBase) and not each.closed:
                each.flush()


def explain(error: BaseException) -> str:
    """The traceback, from the script's first frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != FILENAME:
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    report.stack[:] = [frame for frame in report.stack if "/toolcell_cell/" not in frame.filename]
    return "".join(report.format())


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"


def join(*texts: str) -> str:
    return "\n".join(text.removesuffix("\n") for text in texts if text)
