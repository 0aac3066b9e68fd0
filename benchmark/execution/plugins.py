"""A method or task, together with where it came from."""

import contextlib
import re
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rulbench.core import Method
from rulbench.errors import PluginError
from rulbench.execution import source_files
from rulbench.execution.import_isolation import ImportScope
from rulbench.results.hashing import NO_SOURCE_PREFIX, compute_bytes_hash, to_record_path
from rulbench.results.overwrite_protection import RESERVED_PAGE_NAMES
from rulbench.results.records import FileHashes
from rulbench.task import Task

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
STORED_ATTRIBUTE_TYPES = {"version": int, "authors": str, "citation": str, "url": str, "note": str}
type Spec = str | Path
"""A name or a `.py` path, with any parameters: `NAME:key=value,...`."""
type TaskParameters = dict[str, dict[str, Any]]
"""A method's parameter values, by task name."""


@dataclass(frozen=True)
class Plugin[P: (Method, Task)]:
    """A method or task under the name that its results have."""

    name: str
    value: P
    modules: tuple[str, ...]
    """The modules that define it, its own first."""
    installed: bool = False
    """Whether it is built in or comes from an entry point."""
    scope: ImportScope | None = None
    """For a plugin that was given as a path."""
    parameters: dict[str, str] = field(default_factory=dict)
    """As `MethodResult.parameters` stores them."""
    fold_values: tuple[P, ...] = ()
    """For a method with `by_fold` parameters: the one that runs on each fold."""
    task_parameters: TaskParameters = field(default_factory=dict)
    """For a method with a parameter file. `apply_task_parameters` sets those of one task."""

    @classmethod
    def from_value(cls, value: P, *modules: str) -> Plugin[P]:
        name = getattr(value, "name", None)
        if not isinstance(name, str) or not NAME_PATTERN.fullmatch(name):
            raise PluginError(f"name must consist of letters, digits, - and _, got {name!r}")
        if isinstance(value, Task) and name.lower() in RESERVED_PAGE_NAMES:
            raise PluginError(f"the task name {name!r} is reserved for another page: rename it")
        for attribute, expected in STORED_ATTRIBUTE_TYPES.items():
            if not isinstance(actual := getattr(value, attribute, ""), expected):
                raise PluginError(
                    f"{name}: {attribute} must be {expected.__name__}, got {actual!r}"
                )
        base_modules: list[str] = [base.__module__ for base in type(value).__mro__[:-1]]
        return cls(name, value, tuple(dict.fromkeys([*modules, *base_modules])))

    @property
    def is_built_in(self) -> bool:
        return self.installed and self.modules[0].startswith("rulbench.")

    @cached_property
    def dependencies(self) -> source_files.Dependencies:
        imported: dict[str, source_files.SourceFile] = self.scope.sources if self.scope else {}
        with self.enter_import_scope():
            dependencies = source_files.find_dependencies([*self.modules, *imported])
        dependencies.user_files.update(imported)  # The bytes that ran, even if since edited.
        return dependencies

    @property
    def uses_torch(self) -> bool:
        return any(name.partition(".")[0] == "torch" for name in self.dependencies.libraries)

    def get_fold_value(self, fold: int) -> P:
        return self.fold_values[fold] if self.fold_values else self.value

    def enter_import_scope(self) -> contextlib.AbstractContextManager[None]:
        """Return the context in which to call or pickle the plugin in this process."""
        return self.scope.enter() if self.scope else contextlib.nullcontext()

    def locate_file(self) -> Path | None:
        with self.enter_import_scope():
            path = source_files.locate_module(self.modules[0])
        return path.resolve() if path else None

    def get_source_path(self, directory: Path) -> str:
        """Return the user's file that defines the plugin, if any, as records store it."""
        path = self.locate_file()
        return to_record_path(path, directory) if path and source_files.is_user_path(path) else ""

    def compute_file_hashes(self, directory: Path) -> FileHashes:
        """Hash the user's files. Code without a file gets a random hash, so it is never reused."""
        hashes: FileHashes = {
            to_record_path(file.path, directory): compute_bytes_hash(file.content)
            for file in self.dependencies.user_files.values()
        }
        for module in self.dependencies.modules_without_source:
            hashes[module] = NO_SOURCE_PREFIX + uuid.uuid4().hex
        return dict(sorted(hashes.items()))
