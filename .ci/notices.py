"""Prints the notices of all third-party code in a release binary for this machine, each distinct text once."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.(rs|c|h|py|toml)$)", re.IGNORECASE)
NOT_LINKED = {"benches", "examples", "testdata", "tests"}
HEADER = """\
toolcell includes the third-party code below, in the program itself or in its bundled tools.
The notices of Rust's standard library are in COPYRIGHT-library.html. SQLite is in the public domain.
"""
# Rust's WASI target links it into every bundled tool, so no manifest names it.
WASI_LIBC = {
    "name": "wasi-libc",
    "license": "(Apache-2.0 WITH LLVM-exception OR Apache-2.0 OR MIT) AND MIT AND BSD-2-Clause",
    "authors": ["the WASI project", "Rich Felker and others (musl)", "Nuxi and others (cloudlibc)"],
}


def run(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked(manifest: str, *selection: str) -> list[dict[str, Any]]:
    """The third-party crates in a build. `cargo metadata` alone would also list those of unused features."""
    common = ["--manifest-path", manifest, "--locked", "--all-features"]
    tree = run("cargo", "tree", *common, *selection, "--edges=normal,no-proc-macro", "--prefix=none")
    names = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(run("cargo", "metadata", *common, "--format-version=1"))["packages"]
    return [each for each in packages if each["source"] and (each["name"], f"v{each['version']}") in names]


def own_texts(package: dict[str, Any]) -> list[Path]:
    folder = Path(package["manifest_path"]).parent
    named = (path for path in folder.rglob("*") if NOTICE.match(path.name) and path.is_file())
    return sorted(path for path in named if NOT_LINKED.isdisjoint(path.relative_to(folder).parts))


def standard_texts(package: dict[str, Any], folder: Path) -> list[Path]:
    """For a package that was published without its licence: the usual texts, which come with Rust."""
    texts = [folder / f"{name}.txt" for name in re.findall(r"[\w.-]+", package["license"] or "")]
    return [text for text in texts if text.is_file()] or sys.exit(f"found no licence text for {package['name']}")


def main() -> None:
    standard = Path(run("rustc", "--print=sysroot").strip(), "share/doc/rust/licenses")
    bundled = [f"--package=toolcell-{path.stem}" for path in ROOT.glob("tools/prebuilt/*.wasm")]
    packages = linked("Cargo.toml", "--package=toolcell")
    packages += linked("tools/Cargo.toml", *bundled, "--target=wasm32-wasip2")

    users: defaultdict[str, set[str]] = defaultdict(set)
    users[(ROOT / "host/models/catalogue/NOTICE").read_text("utf-8").strip()].add("The catalogue of models")
    for package in [*packages, WASI_LIBC]:
        title = f"{package['name']} {package.get('version', '')}".strip()
        texts = own_texts(package) if "manifest_path" in package else []
        if not texts:
            texts = standard_texts(package, standard)
            title += f" [{package['license']}], by {', '.join(package['authors']) or 'its authors'}"
        for text in texts:
            users[text.read_text("utf-8", errors="replace").strip()].add(title)

    sections = sorted("\n".join([*sorted(titles), "-" * 80, text, ""]) for text, titles in users.items())
    sys.stdout.buffer.write(f"\n{'=' * 80}\n".join([HEADER, *sections]).encode())


if __name__ == "__main__":
    main()
