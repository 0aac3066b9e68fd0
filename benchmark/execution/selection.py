"""From the names, paths and objects that the user gives to methods and loaded tasks."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulbench import variants
from rulbench.core import Method
from rulbench.errors import ConfigurationError, MissingDataError
from rulbench.execution.parameter_files import ParameterFile
from rulbench.execution.plugins import Plugin, Spec
from rulbench.execution.registry import Registry, load_method_registry, load_task_registry
from rulbench.execution.source_files import is_user_path, locate_module
from rulbench.execution.specs import ByFold, format_parameters, format_spec, split_spec
from rulbench.log import logger
from rulbench.results.scoring import TaskEvaluator
from rulbench.task import Task


def to_list[P: (Method, Task)](specs: Iterable[Spec | P] | Spec | P) -> list[Spec | P]:
    """Wrap a single name, path or object in a list."""
    return [specs] if isinstance(specs, str | Path | Method | Task) else list(specs)


def select_methods(
    specs: Iterable[Spec | Method] | Spec | Method, full_suite: bool = False
) -> list[Plugin[Method]]:
    """Select the given methods or, if there are none, those of the quick or the full suite.

    `NAME:key=value,...` is a variant, which gets a result of its own.
    """
    registry = load_method_registry()
    _log_load_errors(registry)
    selected: dict[str, Plugin[Method]] = {}
    for spec in to_list(specs):
        if isinstance(spec, Method):
            _add_object(selected, _wrap_method(registry, spec))
            continue
        base, parameters = split_spec(spec) if isinstance(spec, str) else (spec, {})
        for plugin in registry.resolve_spec(base):
            variant = create_method_variant(plugin, parameters)
            selected[variant.name] = variant
    return list(selected.values()) or [
        plugin
        for plugin in registry.plugins.values()
        if plugin.value.on_boards and (full_suite or plugin.value.quick)
    ]


def create_method_variant(plugin: Plugin[Method], parameters: dict[str, Any]) -> Plugin[Method]:
    """Change some parameters of a method, and show them in its name."""
    if not parameters:
        return plugin
    base, earlier_parameters = split_spec(plugin.name)
    name = format_spec(base, earlier_parameters | parameters)
    return _apply_parameters(replace(plugin, name=name), parameters)


def apply_task_parameters(plugin: Plugin[Method], task_name: str) -> Plugin[Method]:
    """Set the parameters that a method has on one task. Those in its name take precedence."""
    named = split_spec(plugin.name)[1]
    values = plugin.task_parameters.get(task_name, {})
    parameters = {key: value for key, value in values.items() if key not in named}
    return _apply_parameters(plugin, parameters) if parameters else plugin


def _apply_parameters(plugin: Plugin[Method], parameters: dict[str, Any]) -> Plugin[Method]:
    by_fold = {key: value.values for key, value in parameters.items() if isinstance(value, ByFold)}
    fold_counts = {len(values) for values in (plugin.fold_values, *by_fold.values()) if values}
    if len(fold_counts) > 1:
        raise ConfigurationError(f"in {plugin.name}, each by_fold needs the same number of values")
    methods = []
    with plugin.enter_import_scope():
        for fold in range(max(fold_counts, default=1)):
            changes = parameters | {key: values[fold] for key, values in by_fold.items()}
            methods.append(plugin.get_fold_value(fold).with_params(**changes))
    return replace(
        plugin,
        value=methods[0],
        parameters=plugin.parameters | format_parameters(parameters),
        fold_values=tuple(methods) if fold_counts else (),
    )


def require_fold_count(plugin: Plugin[Method], evaluator: TaskEvaluator) -> None:
    """Refuse a `by_fold` parameter that does not have one value for each of the task's folds."""
    actual, expected = len(plugin.fold_values), len(evaluator.fleet.folds)
    if actual not in (0, expected):
        raise ConfigurationError(
            f"{plugin.name} needs a value for each of {expected} folds of {evaluator.task.name}, "
            f"got {actual} in by_fold"
        )


def add_tuned_method(
    plugins: Sequence[Plugin[Method]], file: ParameterFile
) -> list[Plugin[Method]]:
    """Add the method of a parameter file. It replaces the same method with default parameters."""
    others = [plugin for plugin in plugins if plugin.name != file.method]
    candidates = plugins if len(others) < len(plugins) else select_methods(file.method_spec)
    plugin = next((plugin for plugin in candidates if plugin.name == file.method), None)
    if plugin is None:
        raise ConfigurationError(f"{file.path}: {file.method_spec} has no method {file.method!r}")
    if plugin.task_parameters != file.tasks:
        plugin = replace(plugin, name=file.result_name, task_parameters=file.tasks)
    return [*others, plugin]


def require_valid_task_parameters(plugin: Plugin[Method], user_tasks: Iterable[str] = ()) -> None:
    """Refuse an unknown task or parameter in a method's parameter file, before anything runs."""
    for name in plugin.task_parameters:
        try:
            if name not in user_tasks and (task := select_tasks(name)[0]).name != name:
                raise ConfigurationError(f"write the task's name as {task.name!r}")
            apply_task_parameters(plugin, name)
        except ConfigurationError as error:
            message = f"the parameter file of {plugin.name} is invalid for {name!r}: {error}"
            raise ConfigurationError(message) from error


def select_tasks(specs: Iterable[Spec | Task] | Spec | Task) -> list[Plugin[Task]]:
    """Select the given tasks. `NAME:key=value,...` is a variant, with its own leaderboard."""
    registry = load_task_registry()
    selected: dict[str, Plugin[Task]] = {}
    for spec in to_list(specs):
        if isinstance(spec, Task):
            installed = [plugin for plugin in registry.plugins.values() if plugin.value is spec]
            _add_object(selected, installed[0] if installed else Plugin.from_value(spec))
            continue
        base, parameters = split_spec(spec) if isinstance(spec, str) else (spec, {})
        for plugin in registry.resolve_spec(base):
            variant = _create_task_variant(registry, plugin, parameters) if parameters else plugin
            selected[variant.name] = variant
    return list(selected.values())


def select_suite_tasks(full_suite: bool = False) -> list[Plugin[Task]]:
    """Select the quick suite's tasks, or all the ranked ones."""
    registry = load_task_registry()
    _log_load_errors(registry)
    suites = ("quick", "ranked") if full_suite else ("quick",)
    return [plugin for plugin in registry.plugins.values() if plugin.value.suite in suites]


def load_evaluator(plugin: Plugin[Task], directory: Path) -> TaskEvaluator:
    """Load a task's data. Paths are stored relative to the results `directory`."""
    with plugin.enter_import_scope():
        fleet = plugin.value.load()
    file_hashes = plugin.compute_file_hashes(directory)
    source_path = plugin.get_source_path(directory)
    return TaskEvaluator(plugin.value, fleet, plugin.installed, source_path, file_hashes)


def load_available_evaluators(
    plugins: Iterable[Plugin[Task]], directory: Path
) -> list[TaskEvaluator]:
    """Load each task that has its data, and log how to supply the data of the others."""
    evaluators = []
    names_by_error: dict[str, list[str]] = {}
    for plugin in plugins:
        try:
            evaluators.append(load_evaluator(plugin, directory))
        except MissingDataError as error:
            names_by_error.setdefault(str(error), []).append(plugin.name)
    for message, names in names_by_error.items():
        logger.warning(f"Could not run {', '.join(names)}; stored results are kept. {message}\n")
    return evaluators


def _add_object[P: (Method, Task)](selected: dict[str, Plugin[P]], plugin: Plugin[P]) -> None:
    if selected.setdefault(plugin.name, plugin).value is not plugin.value:
        raise ConfigurationError(f"two objects are named {plugin.name!r}: give each its own name")


def _wrap_method(registry: Registry[Method], method: Method) -> Plugin[Method]:
    """Wrap a Python object. An instance of an installed class is a variant of that method."""
    attributes = _get_attributes(method)
    parameters = format_parameters(attributes)
    if namesake := registry.find_namesake(method):
        defaults = format_parameters(_get_attributes(namesake.value))
        changes = {key: text for key, text in parameters.items() if defaults.get(key, text) != text}
        name = format_spec(namesake.name, changes)
        return replace(namesake, name=name, value=method, parameters=changes)
    plugin = replace(Plugin.from_value(method), parameters=parameters)
    modules = (getattr(inspect.getmodule(value), "__name__", "") for value in attributes.values())
    return replace(plugin, modules=(*plugin.modules, *filter(_is_user_module, modules)))


def _get_attributes(method: Method) -> dict[str, object]:
    """Return an object's instance attributes, including those in slots."""
    state: Any = object.__getstate__(method)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    return dict(attributes or {}) | dict(slots)


def _is_user_module(module: str) -> bool:
    path = locate_module(module)
    return module == "__main__" or bool(path and is_user_path(path))


def _create_task_variant(
    registry: Registry[Task], plugin: Plugin[Task], parameters: dict[str, Any]
) -> Plugin[Task]:
    modules, displayed = plugin.modules, dict(parameters)
    if "train" in parameters:
        source, *others = registry.resolve_spec(str(parameters["train"]))
        if others:
            raise ConfigurationError(f"train takes one task, but {parameters['train']} has several")
        parameters, displayed["train"] = parameters | {"train": source.value}, source.name
        modules += source.modules if source.scope in (None, plugin.scope) else ()
    name = format_spec(plugin.name, displayed)
    task = variants.create_task_variant(plugin.value, name, parameters)
    return replace(plugin, name=name, value=task, modules=modules)


def _log_load_errors(registry: Registry[Method] | Registry[Task]) -> None:
    for module, error in registry.load_errors.items():
        logger.warning(f"Skipping the broken plugin {module}: {error}")
