"""`rulbench check`: quick checks, on simulated units, that a method satisfies the contract."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import rulbench.methods
from rulbench.core import Method
from rulbench.datasets.simulated import simulate_crack_fleet, simulate_engine_fleet
from rulbench.evaluation import contract_checks as checks
from rulbench.evaluation.fold_result import describe_error
from rulbench.evaluation.predictions import QuantileOrderError
from rulbench.execution.plugins import Plugin, Spec
from rulbench.execution.selection import require_valid_task_parameters, select_methods
from rulbench.execution.workers import build_worker_environment
from rulbench.task import Fleet

SLOW_LIBRARIES = ("lightgbm", "pandas", "scipy", "sklearn", "torch")


def check(method: Spec | Method) -> pd.DataFrame:
    """Check that a method satisfies the plugin contract, on small simulated fleets.

    A method in the checkout's ``methods/`` must also import slow libraries lazily.

    Parameters
    ----------
    method : str, Path or Method
        A name, a ``.py`` path or an object.

    Returns
    -------
    DataFrame
        One row per ``method`` and ``check``. ``result`` is ``ok``, ``FAILED`` or ``skipped``, and
        ``advice`` says what to change.

    Examples
    --------
    >>> set(rulbench.check("ridge")["result"])
    {'ok'}
    """
    rows = []
    for plugin in select_methods([method]):
        require_valid_task_parameters(plugin)
        with plugin.enter_import_scope():
            rows += [(plugin.name, *row) for row in _run_checks(plugin.value)]
        if plugin.is_built_in:
            rows.append((plugin.name, "lazy imports", *_check_lazy_imports(plugin)))
    return pd.DataFrame(rows, columns=["method", "check", "result", "advice"])


def _run_checks(method: Method) -> Iterator[tuple[str, str, str]]:
    """Run every check. A method with no usable prediction fails one, and the rest are skipped."""
    fleets = [_simulate_engines(), simulate_crack_fleet(checks.UNIT_COUNT, life=checks.MEDIAN_LIFE)]
    fleets = [fleet for fleet in fleets if not method.declines(fleet.facts)]
    reason = method.unavailable() or ("" if fleets else "the method declines the simulated fleets")
    if reason:
        yield from ((name, "skipped", reason) for name in checks.CHECKS)
        return
    context, blocking_check = checks.CheckContext(method, fleets[0]), ""
    try:
        checks.check_finite_output(context)
    except QuantileOrderError:
        blocking_check = "ordered quantiles"
    except Exception as error:
        blocking_check = "inputs untouched" if "read-only" in str(error) else "finite output"
    for name, run_check in checks.CHECKS.items():
        if blocking_check not in ("", name):
            yield name, "skipped", f"fix {blocking_check!r} first"
            continue
        try:
            run_check(context)
        except Exception as error:
            yield name, "FAILED", f"{describe_error(error)}. {run_check.__doc__}"
        else:
            yield name, "ok", ""


def _check_lazy_imports(plugin: Plugin[Method]) -> tuple[str, str]:
    """Import a built-in method in a new process, as every command does, and return the result."""
    code = (
        f"import importlib, sys, rulbench.methods as m; m.__path__ = {rulbench.methods.__path__}; "
        f"importlib.import_module({plugin.modules[0]!r}); "
        f"print(); print(*sorted(sys.modules.keys() & {SLOW_LIBRARIES}))"
    )
    command, environment = [sys.executable, "-P", "-c", code], build_worker_environment()
    libraries = subprocess.check_output(command, env=environment, text=True).splitlines()[-1]
    if not libraries:
        return "ok", ""
    return "FAILED", (
        f"importing the file loads {libraries.replace(' ', ', ')}, which slows every command. Use "
        "`lazy import`, and use these libraries only inside functions, also to define a subclass."
    )


def _simulate_engines() -> Fleet:
    """Simulate engines without their constant sensor, which has a check of its own."""
    fleet = simulate_engine_fleet(checks.UNIT_COUNT, life=checks.MEDIAN_LIFE)
    varying = np.ptp(fleet.units[0].history.sensors, axis=0) > 0
    sensors = tuple(np.array(fleet.facts.sensors)[varying].tolist())
    units = (
        replace(unit, history=replace(unit.history, sensors=unit.history.sensors[:, varying]))
        for unit in fleet.units
    )
    return Fleet(replace(fleet.facts, sensors=sensors), tuple(units), fleet.folds)
