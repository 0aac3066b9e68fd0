"""A job, and its serialization for a worker that may share no disk with this process."""

import contextlib
import importlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Number
from pathlib import Path

import cloudpickle
import numpy as np

from rulbench.core import Method
from rulbench.execution.import_isolation import ImportScope
from rulbench.execution.plugins import Plugin
from rulbench.load_tracking import record_loads
from rulbench.serialization import serialize_object

SETTING_TYPES = (Number, str, tuple, list, dict, os.PathLike, np.ndarray, np.generic, type(None))
"""The class attributes that are sent to a worker. A class may also hold locks or loggers."""

_worker_scopes: dict[tuple[str, ...], ImportScope] = {}
"""In a worker: each plugin's modules, kept between jobs because helpers cache what they load."""


@dataclass(frozen=True, eq=False)
class Job[T]:
    """A call to make in a worker process."""

    call: Callable[[], T]
    plugins: Sequence[Plugin[Method]] = ()
    """The methods whose code the call runs. They must share one import scope."""

    def run_in_process(self) -> T:
        scope = self.plugins[0].enter_import_scope() if self.plugins else contextlib.nullcontext()
        with scope, record_loads():
            return self.call()

    def to_bytes(self) -> bytes:
        """Pickle a function that makes the call with the plugins' modules and class attributes."""
        if not self.plugins:
            return serialize_object(self.call)
        sources = {k: v for p in self.plugins for k, v in p.dependencies.user_files.items()}
        with self.plugins[0].enter_import_scope(), _pickle_by_value(self.plugins[0]):
            classes = {cls for plugin in self.plugins for cls in type(plugin.value).__mro__}
            # A class that the worker imports would lack any attribute set since its import here.
            settings = [(cls, _get_class_settings(cls)) for cls in classes if _is_imported(cls)]
            payload = serialize_object((settings, self.call))
            scope = ImportScope([str(Path(entry).absolute()) for entry in sys.path], sources)
        names = tuple(plugin.name for plugin in self.plugins)
        return pickle.dumps(partial(_run_in_scope, names, scope, payload))


def _run_in_scope(plugin_names: tuple[str, ...], scope: ImportScope, payload: bytes) -> object:
    # On another machine the sender's directories may not exist, so the worker's own follow them.
    scope.search_path = list(dict.fromkeys(scope.search_path + sys.path))
    with _worker_scopes.setdefault(plugin_names, scope).enter(), record_loads():
        settings, call = pickle.loads(payload)
        for cls, attributes in settings:
            for name, value in attributes.items():
                setattr(cls, name, value)
        return call()


def _get_class_settings(cls: type) -> dict[str, object]:
    return {
        name: value
        for name, value in vars(cls).items()
        if not name.startswith("__") and isinstance(value, SETTING_TYPES)
    }


def _is_imported(cls: type) -> bool:
    """Return whether the worker imports this method class, rather than receiving it by value."""
    by_value = cls.__module__ in {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    return issubclass(cls, Method) and cls is not Method and not by_value


@contextlib.contextmanager
def _pickle_by_value(plugin: Plugin[Method]) -> Iterator[None]:
    """Send a plugin file and the modules beside it by value, with whatever they read on import."""
    modules = []
    if plugin.scope:
        files = plugin.dependencies.user_files
        directory = files[plugin.modules[0]].path.parent
        names = [name for name, file in files.items() if file.path.is_relative_to(directory)]
        for name in sys.lazy_modules.intersection(names):
            with contextlib.suppress(Exception):  # Its first use in the worker raises it again.
                importlib.import_module(name)
        modules = [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
