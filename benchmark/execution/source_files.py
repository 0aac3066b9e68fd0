"""Discovery of the source files and libraries that a plugin imports, without importing them."""

import ast
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import rulbench.datasets
from rulbench.results.hashing import compute_bytes_hash, compute_file_hash, compute_hash

CONTRACT_MODULES = ("rulbench", "rulbench.core", "rulbench.errors", "rulbench.task")
"""Not followed: `FIT_VERSION` stands for their code."""
COMMANDS_PACKAGE = "rulbench.commands."
"""Not followed either. A script that defines a method may import `run`, and with it every layer."""


class SourceFile(NamedTuple):
    path: Path
    content: bytes


@dataclass(frozen=True)
class Dependencies:
    """What some modules import, directly or not, at any level of their code."""

    user_files: dict[str, SourceFile] = field(default_factory=dict)
    """By module name."""
    installed_files: dict[str, SourceFile] = field(default_factory=dict)
    """Those in rulbench, or in the package of an installed plugin."""
    libraries: set[str] = field(default_factory=set)
    modules_without_source: set[str] = field(default_factory=set)
    """As in a notebook."""

    @cached_property
    def installed_hash(self) -> str:
        files = self.installed_files.values()
        return compute_hash(sorted(compute_bytes_hash(file.content) for file in files))


def find_dependencies(modules: Iterable[str]) -> Dependencies:
    """Follow imports into rulbench, the user's files, and each module's own package."""
    dependencies, pending = Dependencies(), list(modules)
    visited = set(CONTRACT_MODULES)
    while pending:
        module = pending.pop()
        if module in visited or module.startswith(COMMANDS_PACKAGE):
            continue
        visited.add(module)
        path = locate_module(module)
        if path is None or not path.is_file():
            dependencies.modules_without_source.add(module)
            continue
        source = SourceFile(path, path.read_bytes())
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        if is_user_path(path) or module == "__main__":
            dependencies.user_files[module] = source
            if package and locate_module(package):
                pending.append(package)
        else:
            dependencies.installed_files[module] = source
        for name in _resolve_imports(source.content, package):
            root, file = name.partition(".")[0], locate_module(name)
            if file and (root in ("rulbench", package.partition(".")[0]) or is_user_path(file)):
                pending.append(name)
            elif root != "rulbench":
                dependencies.libraries.add(name)
    return dependencies


def compute_readers_hash() -> str:
    """Hash the code of all built-in readers, and the tables and checksums that ship with them."""
    directory = Path(rulbench.datasets.__file__).parent
    files = sorted(file for file in directory.rglob("*") if file.suffix in (".py", ".csv"))
    return compute_hash([compute_file_hash(file) for file in files])


def locate_module(module: str) -> Path | None:
    """Find a module's `.py` file without importing it."""
    if module in sys.modules and (file := vars(sys.modules[module]).get("__file__")):
        return Path(file) if file.endswith(".py") else None
    parent, _, leaf = module.rpartition(".")
    for directory in _list_package_directories(parent) if parent else ():
        for path in (directory / leaf / "__init__.py", directory / f"{leaf}.py"):
            if path.is_file():
                return path
    if parent not in ("", "rulbench"):  # An editable install maps rulbench's subpackages by name.
        return None
    try:
        spec = importlib.util.find_spec(module)
    except ImportError, ValueError:
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def is_user_path(path: str | Path) -> bool:
    """Return whether a path is outside Python, its installed libraries and rulbench."""
    text = f"{path}{os.sep}"
    if f"{os.sep}site-packages{os.sep}" in text:
        return False
    return not text.startswith(_list_installed_directories(tuple(sys.path)))


def _list_package_directories(package: str) -> list[Path]:
    """List the directories of a package. A namespace package may have several."""
    if file := locate_module(package):
        return [file.parent] if file.name == "__init__.py" else []
    return [Path(entry, *package.split(".")) for entry in sys.path]


@cache
def _list_installed_directories(search_path: tuple[str, ...]) -> tuple[str, ...]:
    """List the directories of Python and rulbench, and any on `search_path` that pip wrote to."""
    names = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    names += [*site.getsitepackages(), site.getusersitepackages()]
    names += [
        entry for entry in search_path if entry and any(Path(entry).glob("*.dist-info/RECORD"))
    ]
    files = map(locate_module, ("rulbench", "rulbench.methods", "rulbench.datasets"))
    names += [str(file.parent) for file in files if file]
    return tuple(f"{form}{os.sep}" for name in names for form in (name, os.path.realpath(name)))


def _resolve_imports(source: bytes, package: str) -> Iterator[str]:
    for name in _parse_imports(source):
        if name.startswith(".") and not package:
            continue
        name = importlib.util.resolve_name(name, package)
        parent, _, leaf = name.rpartition(".")
        if parent == "rulbench":  # An exported name stands for the module that defines it.
            name = getattr(getattr(rulbench, leaf, None), "__module__", name)
        yield name


@lru_cache(maxsize=512)
def _parse_imports(source: bytes) -> list[str]:
    """List the imported modules, and the imported names, which may be modules too."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            prefix = f"{base}." if node.module else base
            names += [base, *(prefix + alias.name for alias in node.names)]
    return names
