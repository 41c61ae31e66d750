"""The program's own files, kept in memory and shown read-only under `ROOT`.

A cell sees only granted files, but Python expects to find its modules, their source lines and their
data on disk at any time. With these few functions answering for `ROOT`, late imports, tracebacks and
`importlib.resources` all work, and none of them asks the host for a file that it would deny.
"""

import _imp
import _io
import builtins
import errno
import gc
import io
import os
import posix
import stat
import sys
import zlib

# `typing` is not imported yet, and must come from the bundle.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

ROOT = "/.component"
LIBRARY, SOURCES, SDK, PACKAGES = (f"{ROOT}/{name}" for name in ("lib", "src", "sdk", "packages"))
# componentize-py numbers the folders in the order that the build names them.
MOUNTS = {"/python": LIBRARY, "/0": SOURCES, "/1": SDK, "/3": PACKAGES}

# These need a screen, native code or processes, or hold the builder's paths.
_LEFT_OUT = {
    *(f"{LIBRARY}/{name}" for name in ("ctypes", "curses", "ensurepip", "idlelib", "pydoc_data", "tkinter")),
    *(f"{LIBRARY}/{name}" for name in ("turtle.py", "turtledemo", "venv", "config-3.14-wasm32-wasi")),
    f"{PACKAGES}/bin",
}
NATIVE = (".so", ".pyd", ".dylib")
_USELESS = (*NATIVE, ".a", ".pyc", ".pyi", "__pycache__", "direct_url.json")

_files: dict[str, tuple[int, bytes]] = {}
_folders: dict[str, list[str]] = {ROOT: []}


def install() -> None:
    """Reads the mounted folders, and has Python use the copies from now on."""
    for mount, place in MOUNTS.items():
        _add_folder(mount, place)
    _replace("open", _open, builtins, io, _io)
    for name, inside in (("stat", _stat), ("lstat", _stat), ("listdir", _listdir), ("scandir", _Listing)):
        _replace(name, inside, os, posix)
    sys.addaudithook(_screen)
    sys.dont_write_bytecode = True
    sys.path[:] = [*MOUNTS.values(), "/world", "/bundled"]
    for module in sys.modules.values():
        if file := getattr(module, "__file__", None):
            module.__file__ = _moved(file)
        if hasattr(module, "__path__"):
            module.__path__ = [_moved(path) for path in module.__path__]
    for each in gc.get_objects():
        if isinstance(each, type(install)):
            vars(_imp)["_fix_co_filename"](each.__code__, _moved(each.__code__.co_filename))


def _screen(event: str, arguments: "tuple[Any, ...]") -> None:
    """To quote a syntax error, the parser opens its file from C, past the replaced functions."""
    if event == "open" and isinstance(path := arguments[0], str) and _is_inside(path):
        raise _error(errno.ENOENT, path)


def _is_inside(path: str) -> bool:
    # Python also looks for the source of code that has none, under names such as `<string>`.
    return path == ROOT or path.startswith(f"{ROOT}/") or (path.startswith("<") and path.endswith(">"))


def _moved(path: str) -> str:
    top, _, rest = path[1:].partition("/")
    return f"{MOUNTS[f'/{top}']}/{rest}" if f"/{top}" in MOUNTS else path


def _add_folder(folder: str, place: str) -> None:
    _folders[place] = []
    for name in sorted(os.listdir(folder)):
        source, path = f"{folder}/{name}", f"{place}/{name}"
        if name.startswith(".") or name.endswith(_USELESS) or ".so." in name or path in _LEFT_OUT:
            continue
        _folders[place].append(name)
        if os.path.isdir(source):
            _add_folder(source, path)
        else:
            with open(source, "rb") as file:
                data = file.read()
            _files[path] = len(data), zlib.compress(data, 3)


class _Either:
    """Stands in for a built-in function. Unlike a `def`, it does not turn into a method in a class."""

    def __init__(self, outside: "Callable[..., Any]", inside: "Callable[..., Any]") -> None:
        self.__wrapped__, self._inside = outside, inside
        self.__name__, self.__doc__ = outside.__name__, outside.__doc__

    def __call__(self, *arguments: "Any", **options: "Any") -> "Any":
        if arguments and isinstance(arguments[0], str | os.PathLike):
            path = os.fspath(arguments[0])
            if isinstance(path, str) and _is_inside(path):
                return self._inside(os.path.normpath(path), *arguments[1:], **options)
        return self.__wrapped__(*arguments, **options)


def _replace(name: str, inside: "Callable[..., Any]", *modules: object) -> None:
    outside = getattr(modules[0], name)
    either = _Either(outside, inside)
    for module in modules:
        setattr(module, name, either)
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if outside in able:
            able.add(either)


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def _open(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> "io.BytesIO | io.TextIOWrapper":
    if mode.strip("rbt"):
        raise _error(errno.EROFS, path)
    if path not in _files:
        raise _error(errno.EISDIR if path in _folders else errno.ENOENT, path)
    file = io.BytesIO(zlib.decompress(_files[path][1]))
    file.name = path
    return file if "b" in mode else io.TextIOWrapper(file, encoding, errors, newline)


def _stat(path: str, **_: object) -> os.stat_result:
    if path not in _files and path not in _folders:
        raise _error(errno.ENOENT, path)
    mode, size = (stat.S_IFREG | 0o444, _files[path][0]) if path in _files else (stat.S_IFDIR | 0o555, 0)
    times = dict.fromkeys(("st_atime_ns", "st_mtime_ns", "st_ctime_ns"), 0)
    return os.stat_result((mode, hash(path), 0, 1, 0, 0, size, 0, 0, 0), times)


def _listdir(path: str) -> list[str]:
    if path not in _folders:
        raise _error(errno.ENOTDIR if path in _files else errno.ENOENT, path)
    return list(_folders[path])


class _Entry:
    """As `os.DirEntry`."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, f"{folder}/{name}"

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: object) -> bool:
        return self.path in _folders

    def is_file(self, **_: object) -> bool:
        return self.path in _files

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **_: object) -> os.stat_result:
        return _stat(self.path)


class _Listing:
    """As what `os.scandir` returns."""

    def __init__(self, path: str) -> None:
        self._entries = iter([_Entry(path, name) for name in _listdir(path)])

    def __iter__(self) -> "Iterator[_Entry]":
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> "_Listing":
        return self

    def close(self, *_: object) -> None:
        pass

    __exit__ = close
