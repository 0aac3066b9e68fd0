import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.task_factories import TASK_FILE, make_fleet, make_unit, run_cli, write_plugin

import rulbench
from rulbench import Fleet, RulbenchError, Task, hold_out
from rulbench.datasets.simulated import simulate_crack_fleet
from rulbench.execution.parameter_files import (
    ParameterFile,
    read_parameter_file,
    save_parameter_file,
)
from rulbench.execution.runner import Runner
from rulbench.execution.selection import create_method_variant, select_methods
from rulbench.execution.specs import ByFold
from rulbench.results.store import Store

LEVEL = "def __init__(self, level=0): self.level = level\n    stochastic = False"


@pytest.fixture
def flat_plugin(tmp_path):
    return write_plugin(tmp_path, "flat", "return np.full(len(rows), self.level)", body=LEVEL)


def make_task(fleet, **settings):
    return Task("mine", "Mine", lambda: fleet, **settings)


def test_tuning_scores_are_independent_of_test_units(tmp_path):
    fleet, other = simulate_crack_fleet(15, life=30), simulate_crack_fleet(15, seed=5, life=90)
    swapped = tuple(other.by_id[u.id] if u.id in fleet.folds[0].test else u for u in fleet.units)
    first, second = (
        rulbench.tune("ridge", make_task(f), {"alpha": [1, 1e4]}, folds=2, out=tmp_path, jobs=1)
        for f in (fleet, replace(fleet, units=swapped))
    )
    pd.testing.assert_frame_equal(first.query("fold == 1"), second.query("fold == 1"))
    assert (first.query("fold > 1")["value"] != second.query("fold > 1")["value"]).all()
    assert not (tmp_path / "records").exists()


def test_view_last_is_tuned_on_truncated_histories(tmp_path, flat_plugin):
    train, test = [make_unit(n, 100) for n in range(8)], [make_unit("test", 100, rows=50)]
    fleet = Fleet(make_fleet([5, 5, 5]).facts, (*train, *test), (hold_out(train, test),))
    task = make_task(fleet, view="last", metric="mae")
    table = rulbench.tune(flat_plugin, task, {"level": [0, 40]}, out=tmp_path, jobs=1)
    # The cuts leave 5 to 75 cycles, evenly.
    assert list(table["value"]) == pytest.approx([2 * sum(range(36)) / 71, 40])
    assert table.attrs["final"] == f"{flat_plugin}:level=40"


def test_disagreeing_folds_keep_own_parameters(tmp_path, flat_plugin):
    fleet = make_fleet([20] * 4 + [80] * 4)
    short, long = fleet.units[:4], fleet.units[4:]
    task = make_task(replace(fleet, folds=(hold_out(short, long), hold_out(long, short))))
    final = rulbench.tune(flat_plugin, task, {"level": [10, 40]}, out=tmp_path, jobs=1).attrs[
        "final"
    ]
    assert final == f"{flat_plugin}:level=by_fold(10,40)"
    rulbench.run([task], [final], out=tmp_path, jobs=1)
    (result,) = Store(tmp_path).load_results("mine")
    assert {(len(t.age) > 19, t.rul[0]) for t in result.trajectories.values()} == {
        (True, 10),
        (False, 40),
    }


@pytest.mark.parametrize(
    ("other_tasks", "name"),
    [((), "flat:level=20"), (("--task", "my task.py:cap=30"), "flat:tuned")],
)
def test_printed_final_command_runs(tmp_path, flat_plugin, other_tasks, name):
    (tmp_path / "my task.py").write_text(TASK_FILE)
    options = "--task", "my task.py", *other_tasks, "--grid", "level=20,99", "--folds", 1
    process = run_cli(tmp_path, "tune", flat_plugin, *options, "--jobs", 1)
    _, *arguments = shlex.split(process.stdout.splitlines()[-1])
    assert name in run_cli(tmp_path, *arguments, "--records-only").stdout


def test_tune_without_grid_scores_methods_and_reports_look_ahead(tmp_path):
    leaky = write_plugin(tmp_path, "leaky", "return len(history) - rows")
    task = make_task(simulate_crack_fleet(15, life=30))
    table = rulbench.tune([leaky, "ridge", "constant"], task, folds=1, out=tmp_path, jobs=1)
    assert list(table.query("fold == 1")["method"]) == ["ridge", "constant", "leaky"]
    assert table.query("method == 'leaky'")["status"].str.startswith("disqualified").all()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"alfa": [1]}, "no parameter"),
        ({"alpha": []}, "list of values"),
        ({"alpha": range(9999)}, "coarser"),
    ],
)
def test_invalid_grid_is_refused(tmp_path, grid, message):
    with pytest.raises(RulbenchError, match=message):
        rulbench.tune("ridge", "sim-crack", grid, out=tmp_path)


def make_two_tasks():
    """The best level is 10 on `short`. On `mixed` it is 10 in one fold, and 40 in the other."""
    fleet = make_fleet([20] * 4 + [80] * 4)
    short, long = fleet.units[:4], fleet.units[4:]
    mixed = replace(fleet, folds=(hold_out(short, long), hold_out(long, short)))
    single = replace(fleet, folds=mixed.folds[:1])
    return Task("short", "Short", lambda: single), Task("mixed", "Mixed", lambda: mixed)


def test_several_tasks_give_one_entry_with_per_task_parameters(tmp_path, flat_plugin):
    tasks, out = make_two_tasks(), tmp_path / "out"
    grid = {"level": np.array([10, 40])}
    table = rulbench.tune(flat_plugin, tasks, grid, folds=1, out=out, jobs=1)
    assert list(table["task"]) == ["short"] * 2 + ["mixed"] * 4
    assert table.attrs == {"params": str(out / "flat.params.toml")}
    results = rulbench.run(tasks, params=table.attrs["params"], out=out, debug=True)
    assert set(results["method"]) == {"flat:tuned"} and not results["stale"].any()
    (short,), (mixed,) = map(Store(out).load_results, ("short", "mixed"))
    assert (short.parameters, mixed.parameters) == ({"level": "10"}, {"level": "by_fold(10,40)"})
    assert {trajectory.rul[0] for trajectory in mixed.trajectories.values()} == {10, 40}
    verdicts = rulbench.verify_results(flat_plugin, tasks, out=out, jobs=1)
    assert list(verdicts["result"]) == ["ok", "ok"]


def test_tuning_again_loses_no_table_and_no_edit(tmp_path, flat_plugin, monkeypatch):
    monkeypatch.setattr("rulbench.commands.tune.Runner", lambda *_: Runner(1, debug=True))
    (short, mixed), params = make_two_tasks(), tmp_path / "flat.params.toml"
    tables = []
    for task, levels in ((short, [5, 10]), (mixed, [10, 40]), (short, [9, 30])):
        if len(tables) == 2:
            assert tomllib.loads(params.read_text())["tasks"].keys() == {"short", "mixed"}
            params.write_text(edited := params.read_text().replace("level = 10", "level = 11"))
        table = rulbench.tune(flat_plugin, task, {"level": levels}, folds=1, out=tmp_path)
        tables.append((tmp_path / "tuning.csv").read_text())
    names = "tuning-earlier.csv", "tuning-earlier-2.csv", "tuning.csv"
    assert [(tmp_path / name).read_text() for name in names] == tables and len({*tables}) == 3
    assert params.read_text() == edited
    file = read_parameter_file(Path(table.attrs["params"]))
    assert (file.result_name, file.tasks) == ("flat:tuned-2", {"short": {"level": 9}})


@pytest.mark.parametrize(
    "value", [None, True, 3, 1e-7, "mosfet", "10", "None", (0.5, 0.2), ByFold((None, "a", (1, 2)))]
)
def test_parameter_file_keeps_value_and_type(tmp_path, value):
    file = ParameterFile(tmp_path / "m.params.toml", "m", {"a:cap=1.5": {"x": value}})
    assert repr(read_parameter_file(save_parameter_file(Store(tmp_path), file))) == repr(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method = ", "cannot read the parameter file"),
        ("[sim-crack]\nalpha = 1", "unknown key 'sim-crack'"),
        ("[tasks.sim-crack]\nalpha = 1", "method must be"),
        ("method = 'ridge'\n[tasks]\nalpha = 1", r"expected a table \[tasks.NAME\]"),
        ("method = 'rigde'\n[tasks.sim-crack]", "Did you mean 'ridge'"),
        ("method = 'ridge'\n[tasks.sim-crak]", "Did you mean 'sim-crack'"),
        ("method = 'ridge'\n[tasks.sim-fleet]\nalfa = 1", "'sim-fleet': ridge has no parameter"),
        ("method = 'ridge'\n[tasks.sim-crack]\nalpha = 'by_fold(1,2)'", "each of 5 folds"),
    ],
)
def test_invalid_parameter_file_is_refused_before_any_fit(tmp_path, text, message):
    (path := tmp_path / "ridge.params.toml").write_text(text)
    with pytest.raises(rulbench.ConfigurationError, match=message):
        rulbench.run(["sim-crack"], params=path, out=tmp_path)
    assert list(tmp_path.iterdir()) == [path]


def test_grid_keeps_fixed_by_fold_parameter():
    (plugin,) = select_methods("ridge:alpha=by_fold(1,2)")
    variant = create_method_variant(plugin, {"window": 3})
    assert [(method.alpha, method.window) for method in variant.fold_values] == [(1, 3), (2, 3)]
