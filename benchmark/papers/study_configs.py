"""The studies behind the paper pages: each one's experiment, task and arguments."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from rulbench.core import Method
from rulbench.evaluation.baseline import BASELINES
from rulbench.evaluation.versions import FIT_VERSION
from rulbench.execution.registry import load_task_registry
from rulbench.papers.dag import studies as dag
from rulbench.papers.dissertation import forecast_study, prior_study
from rulbench.papers.dissertation import reported_values as reported
from rulbench.papers.dissertation import studies as dissertation
from rulbench.papers.robustness import settings
from rulbench.papers.robustness.studies import evaluate_robustness
from rulbench.results.records import StudyRecord, get_base_name


@dataclass(frozen=True)
class StudyConfig:
    """An experiment, which runs on each fold of a task with each set of keyword arguments."""

    name: str
    task: str
    experiment: Callable[..., Any]
    """Takes a fold's training data and test units, and returns a dataclass."""
    calls: Sequence[dict[str, object]]
    """The keyword arguments of each call. Their values are hashed in order, without the names."""
    version: int = 1
    """Increment when a change to the experiment's own code changes its results."""
    test_id: str | None = None
    """If set, the experiment runs only on the fold that tests this unit."""

    def collect_versions(self) -> dict[str, int]:
        """Collect the versions of the study, its task, the baselines and the study's methods.

        The methods are the classes that the experiment's module imports. A lazy import is missed.
        """
        members = [*vars(sys.modules[self.experiment.__module__]).values(), *map(type, BASELINES)]
        classes = [cls for cls in members if isinstance(cls, type) and issubclass(cls, Method)]
        methods = {cls.name: cls.version for cls in classes if "name" in vars(cls)}
        task = load_task_registry().plugins.get(get_base_name(self.task))
        return {"study": self.version, "task": task.value.version if task else 1} | methods

    def get_stale_reason(self, stored: StudyRecord) -> str:
        """Return why a stored study is stale, or an empty string if it is up to date."""
        if stored.fit_version != FIT_VERSION:
            return "the protocol has changed"
        for name, version in self.collect_versions().items():
            if stored.versions.get(name, 1) != version:
                return f"{name} is now at version {version}"
        return ""


def build_grid(seed_count: int, **options: Sequence[object]) -> list[dict[str, object]]:
    """Build every combination of `options` with each seed."""
    options["seed"] = range(seed_count)
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


_MODULE, _RULS = reported.MODULE_23, reported.MODULE_23_RUL
_HIDDEN, _EPOCHS = reported.GRID_HIDDEN[::-1], reported.GRID_EPOCHS[::-1]
MODULE_23 = (
    StudyConfig(
        "mosfet-modules",
        "mosfet-dissertation",
        dissertation.evaluate_mosfets,
        build_grid(5, module=[_MODULE], ruls=[_RULS], denominators=[reported.LATE_DENOMINATORS]),
        version=2,
    ),
    StudyConfig(
        "mosfet-forecasts",
        "mosfet-threshold",
        forecast_study.predict_module,
        build_grid(5, module=[_MODULE], ruls=[_RULS]),
        test_id=_MODULE,
    ),
    StudyConfig(
        "mosfet-priors", "mosfet-threshold", prior_study.compare_priors, [{"seed_count": 5}]
    ),
    StudyConfig(
        "mosfet-readings",
        "mosfet-dissertation",
        forecast_study.extract_readings,
        [{"module": _MODULE}],
    ),
)
DEGRADATIONS = [*product(["noise"], settings.NOISE), *product(["missing"], settings.MISSING)]
STUDIES = (  # The slowest come first, so that no worker is still running one at the end.
    StudyConfig(
        "dag-variants",
        "cmapss-fd001",
        dag.evaluate_variants,
        build_grid(10, subnets=[((30, 100, 0), (30, 100, 5), (30, 100, 10), (50, 110, 0))]),
    ),
    StudyConfig(
        settings.BASE_STUDY,
        settings.TASK,
        evaluate_robustness,
        build_grid(1, degradations=[DEGRADATIONS]),
    ),
    *(
        StudyConfig(name, f"{settings.TASK}:{setting}", evaluate_robustness, build_grid(1))
        for setting, name in settings.STUDY_NAMES.items()
    ),
    StudyConfig(
        "dag-ablation",
        "cmapss-fd001",
        dag.run_ablation,
        build_grid(3, method=["dag-atw"], select_on_test=[False, True])
        + build_grid(5, method=["dag"], select_on_test=[False, True]),
    ),
    StudyConfig(
        "mosfet-grid",
        "mosfet-dissertation",
        dissertation.evaluate_grid_cell,
        build_grid(1, hidden=_HIDDEN, epochs=_EPOCHS, stride=[10]),
    ),
    StudyConfig(
        "filter-firings",
        "filter-dissertation",
        dissertation.evaluate_firings,
        build_grid(5, age=[True, False], covariates=[True, False]),
        version=2,
    ),
    StudyConfig(
        "filter-medium",
        "filter-medium",
        dissertation.evaluate_firings,
        build_grid(5, age=[True], covariates=[True]),
        version=2,
    ),
    *(
        StudyConfig(
            f"{preset}-direct",
            f"{preset}-dissertation",
            dissertation.compare_with_regression,
            build_grid(5, preset=[preset], unit_count=[None, 5]),
        )
        for preset in ("filter", "mosfet")
    ),
    *MODULE_23,
)
