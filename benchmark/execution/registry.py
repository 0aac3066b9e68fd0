"""Discovery of methods and tasks: built-in modules, entry points, and paths that the user gives."""

import copy
import difflib
import importlib
import importlib.metadata
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rulbench.core import Method
from rulbench.errors import ConfigurationError, PluginError
from rulbench.evaluation.fold_result import describe_error
from rulbench.execution.import_isolation import ImportScope
from rulbench.execution.parameter_files import attach_parameter_file
from rulbench.execution.plugins import Plugin, Spec
from rulbench.execution.source_files import SourceFile
from rulbench.execution.specs import format_parameters
from rulbench.results.hashing import compute_bytes_hash
from rulbench.results.staleness import InstalledVersions
from rulbench.task import Task

_shared_registries: ContextVar[dict[str, Registry[Any]]] = ContextVar("shared_registries")


@dataclass
class Registry[P: (Method, Task)]:
    """The installed plugins of one type. A broken module is recorded, and hides no other."""

    plugin_type: type[P]
    package: str
    """The package of the built-in plugins, which is also the entry point group."""
    plugins: dict[str, Plugin[P]] = field(default_factory=dict)
    """By lowercase name."""
    load_errors: dict[str, str] = field(default_factory=dict)
    """By module."""

    def __post_init__(self) -> None:
        importlib.invalidate_caches()
        for file in pkgutil.iter_modules(importlib.import_module(self.package).__path__):
            if not file.ispkg:
                module = f"{self.package}.{file.name}"
                self._register_module(module, partial(importlib.import_module, module))
        for entry_point in importlib.metadata.entry_points(group=self.package):
            self._register_module(entry_point.module, entry_point.load)

    def resolve_spec(self, spec: Spec) -> list[Plugin[P]]:
        """Return the plugins that a name or a `.py` path refers to."""
        text = str(spec)
        if text.endswith(".py"):
            return self._load_file(Path(text).resolve())
        if text.lower() in self.plugins:
            return [self.plugins[text.lower()]]
        for module, error in self.load_errors.items():
            if module.rpartition(".")[2] == text.replace("-", "_"):
                raise PluginError(f"{module} is broken: {error}")
        matches = difflib.get_close_matches(text.lower(), self.plugins, n=1)
        if Path(f"{text}.py").is_file():
            matches = [f"{text}.py"]
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        noun, options = self.plugin_type.__name__.lower(), ", ".join(self.plugins)
        raise ConfigurationError(f"unknown {noun} {text!r}.{hint} Options: {options}")

    def find_namesake(self, value: P) -> Plugin[P] | None:
        """Find the plugin with an object's name, and refuse an object of another class."""
        plugin = self.plugins.get(str(getattr(value, "name", "")).lower())
        if plugin and type(plugin.value) is not type(value):
            raise ConfigurationError(f"the name {value.name!r} is taken: choose another")
        return plugin

    def _register_module(self, module: str, load: Callable[[], object]) -> None:
        try:
            plugins = self._collect_plugins(load(), module)
            plugins = [attach_parameter_file(plugin) for plugin in plugins]
        except (Exception, SystemExit) as error:
            self.load_errors[module] = describe_error(error)
            return
        for plugin in plugins:
            self._register_plugin(replace(plugin, installed=True))

    def _register_plugin(self, plugin: Plugin[P]) -> None:
        other = self.plugins.setdefault(plugin.name.lower(), plugin)
        if (other.modules, other.name) != (plugin.modules, plugin.name):
            raise PluginError(
                f"{other.locate_file()} and {plugin.locate_file()} both define {plugin.name!r}: "
                "rename one"
            )

    def _collect_plugins(self, source: object, module: str) -> list[Plugin[P]]:
        """Collect a module's own named classes, and its instances, alone or in tuples."""
        values: dict[int, P] = {}
        registered = {id(plugin.value) for plugin in self.plugins.values()}
        for member in list(vars(source).values()) if isinstance(source, ModuleType) else [source]:
            for item in member if isinstance(member, tuple) else [member]:
                if isinstance(item, self.plugin_type) and id(item) not in registered:
                    values[id(item)] = item
                elif (
                    inspect.isclass(item)
                    and issubclass(item, self.plugin_type)
                    and "name" in vars(item)
                    and (item is source or item.__module__ == module)
                ):
                    values[id(item)] = item()  # type: ignore[call-arg]
        plugins = [Plugin.from_value(value, module) for value in values.values()]
        names = [plugin.name.lower() for plugin in plugins]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise PluginError(f"two plugins have the name {duplicates[0]!r}: rename one")
        return plugins

    def _load_file(self, path: Path) -> list[Plugin[P]]:
        if not path.is_file():
            raise ConfigurationError(f"{path} does not exist")
        if known := [plugin for plugin in self.plugins.values() if plugin.locate_file() == path]:
            return known
        module = f"rulbench_plugin_{compute_bytes_hash(bytes(path))}"
        scope = ImportScope.from_file(path)
        scope.sources[module] = SourceFile(path, path.read_bytes())
        try:
            with scope.enter():
                plugins = self._collect_plugins(importlib.import_module(module), module)
        except (Exception, SystemExit) as error:
            raise PluginError(f"{path} is broken: {describe_error(error)}") from error
        if not plugins:
            raise PluginError(f"{path} defines no {self.plugin_type.__name__.lower()} with a name")
        plugins = [replace(plugin, scope=scope) for plugin in plugins]
        for plugin in plugins:
            self._register_plugin(plugin)
        return plugins


@contextmanager
def share_registries() -> Iterator[None]:
    """Discover the installed plugins once for a whole command. The next one sees any new file."""
    with _shared_registries.set({}):
        yield


def _load_registry[P: (Method, Task)](plugin_type: type[P], package: str) -> Registry[P]:
    shared = _shared_registries.get({})
    if package not in shared:
        shared[package] = Registry(plugin_type, package)
    registry = copy.copy(shared[package])
    registry.plugins = dict(registry.plugins)  # `resolve_spec` adds the plugins of a path.
    return registry


def load_method_registry() -> Registry[Method]:
    return _load_registry(Method, "rulbench.methods")


def load_task_registry() -> Registry[Task]:
    return _load_registry(Task, "rulbench.datasets")


def load_installed_versions() -> InstalledVersions:
    methods = load_method_registry().plugins.values()
    return InstalledVersions(
        {plugin.name: plugin.value.version for plugin in methods},
        {plugin.name: plugin.value.version for plugin in load_task_registry().plugins.values()},
        {
            (plugin.name, task): format_parameters(values)
            for plugin in methods
            for task, values in plugin.task_parameters.items()
        },
    )
