"""The versions that identify a study, and the source files that trigger its replay."""

from dataclasses import replace

import pytest

from rulbench.evaluation.baseline import BASELINE_NAMES
from rulbench.execution.registry import load_method_registry
from rulbench.execution.source_files import find_dependencies
from rulbench.methods.constant import Constant
from rulbench.methods.dag_subnet import DagSubnet
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.papers.dissertation.forecast_study import OTHER_METHODS
from rulbench.papers.dissertation.reported_values import MODULE_23_PREDICTIONS
from rulbench.papers.robustness.studies import METHODS
from rulbench.papers.study_configs import STUDIES
from rulbench.results.records import StudyRecord

CONFIGS = {config.name: config for config in STUDIES}
METHODS_BY_MODULE = {
    "dag.studies": {"dag", "dag-atw", "dag-atw11", "dag-atw14", "dag-subnet"},
    "dissertation.studies": {"quantile-lstm", "seq2seq-lstm"},
    "dissertation.prior_study": {"ekf", "gpr", "particle-filter"},
    "dissertation.forecast_study": {*MODULE_23_PREDICTIONS, *(m.name for m in OTHER_METHODS)},
    "robustness.studies": {method.name for method in METHODS},
}


def make_record(config):
    return StudyRecord(config.collect_versions(), None, "", [])


@pytest.mark.parametrize("config", STUDIES, ids=CONFIGS)
def test_versions_cover_the_study_its_task_its_methods_and_the_baselines(config):
    """This fails if an experiment imports a method lazily, which would hide its version."""
    methods = METHODS_BY_MODULE[config.experiment.__module__.removeprefix("rulbench.papers.")]
    versions = config.collect_versions()
    assert versions.keys() == {"study", "task", *BASELINE_NAMES, *methods}
    plugins = load_method_registry().plugins
    assert all(versions[name] == plugins[name].value.version for name in methods)


@pytest.mark.parametrize(
    ("method", "is_used"), [(DagSubnet, True), (Constant, True), (QuantileLSTM, False)]
)
def test_new_method_version_makes_only_its_studies_stale(monkeypatch, method, is_used):
    config = CONFIGS["dag-variants"]
    record = make_record(config)
    assert config.get_stale_reason(record) == ""
    monkeypatch.setattr(method, "version", 99)
    expected = f"{method.name} is now at version 99" if is_used else ""
    assert config.get_stale_reason(record) == expected


def test_new_study_version_makes_the_study_stale():
    config = CONFIGS["dag-variants"]
    reason = replace(config, version=99).get_stale_reason(make_record(config))
    assert reason == "study is now at version 99"


@pytest.mark.parametrize("name", ["robustness-readings", "robustness-share-0.5"])
def test_new_task_version_makes_studies_of_the_task_and_its_variants_stale(name):
    record = make_record(CONFIGS[name])
    older = replace(record, versions=record.versions | {"task": 0})
    assert CONFIGS[name].get_stale_reason(older).startswith("task is now at version")


def test_study_source_includes_its_methods_and_excludes_the_pages():
    modules = find_dependencies([CONFIGS["dag-variants"].experiment.__module__]).installed_files
    assert {"rulbench.papers.dag.studies", "rulbench.methods.dag"} <= modules.keys()
    assert any(name.startswith("rulbench.methods.parts.networks.") for name in modules)
    assert not [name for name in modules if "page" in name or "report" in name or "lstm." in name]
