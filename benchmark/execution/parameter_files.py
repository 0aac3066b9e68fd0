"""Parameter files: one method's parameter values for each of several tasks, in TOML."""

import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
lazy import tomllib

lazy import tomli_w

from rulbench.core import Method
from rulbench.errors import ConfigurationError
from rulbench.execution.plugins import NAME_PATTERN, Plugin, TaskParameters
from rulbench.execution.specs import ByFold, parse_value
from rulbench.log import logger
from rulbench.results.hashing import compute_bytes_hash, to_record_path
from rulbench.results.store import Store
from rulbench.task import Task

SUFFIX = ".params.toml"
DEFAULT_LABEL = "tuned"
KEY_TYPES = {"method": str, "source": str, "user_tasks": list, "tasks": dict}


@dataclass(frozen=True)
class ParameterFile:
    """The contents of a parameter file. docs/tuning.md describes the format."""

    path: Path
    method: str
    tasks: TaskParameters
    source: Path | None = None
    """The plugin file of a method that is not installed."""
    user_tasks: list[str] = field(default_factory=list)
    """The keys of `tasks` that are not installed, so that any other can be checked for a typo."""

    @property
    def method_spec(self) -> str:
        return str(self.source or self.method)

    @property
    def result_name(self) -> str:
        """`ridge:tuned` for `ridge.params.toml`, and `ridge:wide` for `ridge-wide.params.toml`."""
        stem = self.path.name.removesuffix(".toml").removesuffix(".params")
        label = DEFAULT_LABEL if stem == self.method else stem.removeprefix(f"{self.method}-")
        return f"{self.method}:{'-'.join(NAME_PATTERN.findall(label)) or DEFAULT_LABEL}"


def read_parameter_file(path: Path) -> ParameterFile:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        _validate_document(document)
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"cannot read the parameter file {path}: {error}") from error
    tasks = {
        task: {key: _parse_toml_value(value) for key, value in values.items()}
        for task, values in document["tasks"].items()
    }
    source = (path.parent / document["source"]).resolve() if "source" in document else None
    return ParameterFile(path, document["method"], tasks, source, document.get("user_tasks", []))


def attach_parameter_file[P: (Method, Task)](plugin: Plugin[P]) -> Plugin[P]:
    """Give an installed method the parameters in `NAME.params.toml` beside its module, if any."""
    module_path = plugin.locate_file() if isinstance(plugin.value, Method) else None
    if module_path and (path := module_path.with_name(plugin.name + SUFFIX)).exists():
        return replace(plugin, task_parameters=read_parameter_file(path).tasks)
    return plugin


def save_parameter_file(store: Store, new: ParameterFile) -> Path:
    """Add `new` to the generated file at its path. If that was edited, use the next free name."""
    names = (f"{new.method}-{DEFAULT_LABEL}-{number}{SUFFIX}" for number in itertools.count(2))
    paths = itertools.chain([new.path], map(new.path.with_name, names))
    path = next(path for path in paths if not path.exists() or _is_replaceable(path, new))
    if path != new.path:
        logger.warning(f"{new.path} was edited or is for another plugin file, so it is kept.")
    earlier = read_parameter_file(path) if path.exists() else new
    document: dict[str, Any] = {"method": new.method}
    if new.source:
        document["source"] = to_record_path(new.source, store.directory)
    if user_tasks := sorted({*earlier.user_tasks, *new.user_tasks}):
        document["user_tasks"] = user_tasks
    document["tasks"] = {
        task: {key: _format_toml_value(value) for key, value in values.items()}
        for task, values in sorted((earlier.tasks | new.tasks).items())
    }
    store.write_atomically(path, _add_checksum(tomli_w.dumps(document).encode()))
    return path


def is_storable(value: object) -> bool:
    """Return whether a parameter's value is a literal, which a parameter file can hold."""
    return repr(_parse_toml_value(_format_toml_value(value))) == repr(value)


def _validate_document(document: dict[str, Any]) -> None:
    for key, value in document.items():
        if key not in KEY_TYPES:
            raise ValueError(f"unknown key {key!r}; expected one of: {', '.join(KEY_TYPES)}")
        if not isinstance(value, KEY_TYPES[key]):
            raise ValueError(f"{key} must be a {KEY_TYPES[key].__name__}, got {value!r}")
    if not NAME_PATTERN.fullmatch(method := document.get("method", "")):
        raise ValueError(f"method must be a method's name with no parameters, got {method!r}")
    tables = document.get("tasks", {}).values()
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise ValueError("expected a table [tasks.NAME] of parameters for each task")


def _parse_toml_value(value: object) -> object:
    """Read a string as the command line does, since TOML has no None, tuple or `by_fold`."""
    return parse_value(value) if isinstance(value, str) else value


def _format_toml_value(value: object) -> object:
    if isinstance(value, ByFold):
        return str(value)
    is_plain_text = isinstance(value, str) and parse_value(value) == value
    return value if is_plain_text or isinstance(value, int | float) else repr(value)


def _add_checksum(body: bytes) -> bytes:
    checksum = compute_bytes_hash(body)
    header = f"# Written by rulbench tune, which never replaces an edited file. {checksum}\n"
    return header.encode() + body


def _is_replaceable(path: Path, new: ParameterFile) -> bool:
    """Return whether the file is as `tune` wrote it, for the same method."""
    content = path.read_bytes()
    if content != _add_checksum(content.partition(b"\n")[2]):
        return False
    return read_parameter_file(path).method_spec == new.method_spec
