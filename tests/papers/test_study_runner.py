"""When a stored study is reused, replayed or recomputed."""

from dataclasses import replace

import pytest
from helpers.study_factories import compute_ratio, make_study_fleet, mock_tasks

from rulbench.commands import papers
from rulbench.errors import RulbenchError
from rulbench.execution.runner import Runner
from rulbench.papers import study_configs
from rulbench.papers.study_configs import StudyConfig
from rulbench.papers.study_runner import update_studies
from rulbench.results.prediction_cache import save_source_hash
from rulbench.results.records import StudyRecord
from rulbench.task import Fold


@pytest.fixture
def fleets(monkeypatch):
    fleets = {"task": make_study_fleet()}
    mock_tasks(monkeypatch, fleets)
    return fleets


def make_config(seeds, name="s", **fields):
    config = StudyConfig(name, "task", compute_ratio, [{"seed": seed} for seed in seeds])
    return replace(config, **fields)


def update_study(store, seeds, force=False, **fields):
    """Update the study `s`. Return its status, and the seed of each call that was made."""
    called_seeds = []

    def record_call(data, test_units, seed):
        called_seeds.append(seed)
        return compute_ratio(data, test_units, seed)

    config = make_config(seeds, experiment=record_call, **fields)
    with Runner(debug=True) as runner:
        statuses, failures = update_studies(store, runner, [config], force)
    assert failures == []
    return statuses["s"], called_seeds


def test_study_is_recomputed_when_forced_or_its_arguments_or_data_change(store, fleets):
    assert update_study(store, [1, 2]) == ("computed", [1, 2])
    assert update_study(store, [1, 2]) == ("kept", [])
    assert update_study(store, [1, 2], force=True) == ("computed", [1, 2])
    assert update_study(store, [4]) == ("computed", [4])
    assert store.load_study("s").results == [{"seed": 4, "value": 0.5}]
    fleets["task"] = make_study_fleet(noise=0.03)
    assert update_study(store, [4]) == ("computed", [4])


def test_study_is_recomputed_once_when_its_version_changes(store, fleets):
    update_study(store, [1, 2])
    assert update_study(store, [1, 2], version=2) == ("computed", [1, 2])
    assert store.load_study("s").versions["study"] == 2
    assert update_study(store, [1, 2], version=2) == ("kept", [])


def test_matching_replay_keeps_the_study_and_is_not_repeated(store, fleets):
    update_study(store, [1, 2])
    record = replace(store.load_study("s"), machine="another machine")
    store.save_study("s", record)
    save_source_hash(store, "s", "older source")
    assert update_study(store, [1, 2]) == ("kept", [1])
    assert store.load_study("s") == record
    assert update_study(store, [1, 2]) == ("kept", [])


def test_differing_replay_recomputes_the_study_and_logs_why(store, fleets, capsys):
    update_study(store, [1, 2])
    record = store.load_study("s")
    store.save_study("s", replace(record, results=[{"seed": 1, "value": 9}] * 2))
    save_source_hash(store, "s", "older source")
    assert update_study(store, [1, 2]) == ("computed", [1, 1, 2])
    assert store.load_study("s") == record
    assert "study s: recomputing, since a replay differs" in capsys.readouterr().out
    assert update_study(store, [1, 2]) == ("kept", [])


def test_study_is_not_replayed_without_a_local_cache(store, fleets):
    update_study(store, [1, 2])
    store.cache_directory.rename(store.directory / "old-cache")
    assert update_study(store, [1, 2]) == ("kept", [])


def test_study_with_a_test_id_runs_only_on_the_fold_that_tests_it(store, fleets):
    folds = Fold(("1",), ("2",), ("7",)), Fold(("1",), ("2",), ("3", "4", "36"))
    fleets["task"] = replace(fleets["task"], folds=folds)
    assert update_study(store, [1], test_id="36") == ("computed", [1])
    assert store.load_study("s").results == [{"seed": 1, "value": 3}]


def test_missing_data_keeps_the_stored_study(store, fleets, capsys):
    fleets.clear()
    record = StudyRecord({}, "old", "", [{"seed": 0}])
    store.save_study("s", record)
    assert update_study(store, [1], force=True) == ("no data", [])
    assert store.load_study("s") == record
    assert "Download the data set first." in capsys.readouterr().out


def test_failed_study_raises_after_the_others_finish(store, fleets, monkeypatch):
    configs = [make_config([1, 0], "bad"), make_config([1, 2], "good")]
    monkeypatch.setattr(study_configs, "STUDIES", configs)
    with pytest.raises(RulbenchError, match="study bad failed: ZeroDivisionError"):
        papers.build_papers(out=store.directory, jobs=1)
    assert store.load_study("bad") is None
    assert [result["value"] for result in store.load_study("good").results] == [2, 1]
    assert (store.directory / "README.md").exists()


def test_module_23_is_updated_only_with_its_task(store, fleets, monkeypatch):
    monkeypatch.setattr(study_configs, "MODULE_23", [make_config([1], "mosfet-modules")])
    with Runner(debug=True) as runner:
        papers.update_module_23(store, runner, ["mosfet", "filter"], False)
        assert store.load_study("mosfet-modules") is None
        papers.update_module_23(store, runner, ["mosfet-threshold"], False)
    assert store.load_study("mosfet-modules").results == [{"seed": 1, "value": 2}]
