"""Skill and the test against the baseline use the best sensor-free method on the scored units."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.record_factories import (
    LeaderboardBuilder,
    get_cell,
    make_fleet,
    read_leaderboards,
    render_page,
)

import rulbench
from rulbench import Facts, Fleet, History, Unit
from rulbench.evaluation.baseline import BASELINE_NAMES, BASELINES
from rulbench.evaluation.fold_result import concatenate_predictions
from rulbench.report.ranking_table import format_ranking_text
from rulbench.report.task_ranking import LeaderboardEntry
from rulbench.results.records import MethodResult
from rulbench.results.store import Store
from rulbench.results.task_summary import build_task_record
from rulbench.task import hold_out

COMMITTED = Path(__file__).parents[2] / "leaderboards"


def make_shifted_fleet():
    """Make a fleet whose covariate gives the life of training units, and misleads on test units."""
    units = []
    for index, life in enumerate([20, 30, 40, 50] * 6):
        time = np.arange(1.0, life + 1)
        covariates = np.array([life if index < 12 else 70.0 - life])
        units.append(Unit(f"u{index}", History(time, time / life, covariates=covariates), life))
    facts = Facts("day", 1.0, ("wear",), covariates=("load",))
    return Fleet(facts, tuple(units), (hold_out(units[:12], units[12:]),))


def get_rmse(result):
    return result.totals["life"]["rmse"][0]


def save_task_of_earlier_release(builder):
    """Store the fallback as the task's baseline, as formats 1 and 2 did."""
    fits = [fit for _, fit in builder.evaluator.baseline_fits]
    result = MethodResult("reference", builder.task.data_hash)
    task = replace(builder.task, baseline=builder.evaluator.score_fits(result, {0: fits}))
    builder.store.save_task(task)
    return task


@pytest.fixture
def builder(store):
    """A task with one method, whose RMSE of 17 is between the fallback's and the baseline's."""
    builder = LeaderboardBuilder(store, fleet=make_shifted_fleet())
    builder.add_result("mine", 17)
    return builder


def test_single_method_is_compared_with_the_best_baseline_in_every_output(store, builder):
    text, name = render_page(store), builder.task.baseline.method
    row = rulbench.table(out=store.directory).iloc[0]
    skill = rulbench.rebuild(store.directory).query("metric == 'skill'")["value"].item()
    comparison = rulbench.compare("mine", "reference", out=store.directory).iloc[0]
    latex = rulbench.table(out=store.directory, format="latex")
    terminal = format_ranking_text(read_leaderboards(store)[0])
    errors = {method.name: get_rmse(builder.add_baseline(method)) for method in BASELINES}

    assert builder.task.fallback_methods == ["covariates-only"]
    assert errors[name] == min(errors.values()) < 17 < errors["covariates-only"]
    assert (row["reference"], row["beats_reference"]) == (name, False)
    assert skill == pytest.approx(1 - 17 / errors[name])
    assert (comparison["b"], comparison["value_b"]) == ("reference", errors[name])
    assert comparison["notes"] == f"reference is {name}"
    assert f"baseline is **{name}**" in text and f"baseline, {name}" in terminal
    assert f"The baseline is {name} on pumps" in latex
    assert name in get_cell(render_page(store, "README"), "[pumps](pumps.md)", "Baseline")


def test_abstentions_are_filled_by_the_method_selected_on_training_units(builder):
    fit = builder.evaluator.baseline_fits[0][1]
    predictions = concatenate_predictions([fit])
    abstentions = replace(predictions, answered=np.zeros(len(predictions), bool))
    result = MethodResult("silent", builder.task.data_hash)
    result = builder.evaluator.score_fits(result, {0: [replace(fit, predictions=abstentions)]})
    assert get_rmse(result) == get_rmse(builder.add_baseline(BASELINES[2]))
    assert get_rmse(result) > get_rmse(builder.task.baseline)


def test_earlier_record_uses_stored_baselines_and_is_updated_by_a_run(store, builder):
    earlier = save_task_of_earlier_release(builder)
    text = render_page(store)
    assert "baseline is **covariates-only**" in text and "skill may be overstated" in text
    for method in BASELINES[:2]:
        builder.add_baseline(method)
    text = render_page(store)
    assert f"baseline is **{builder.task.baseline.method}**" in text and "overstated" not in text
    assert not rulbench.table(methods="mine", out=store.directory)["beats_reference"].item()
    assert build_task_record(builder.evaluator, earlier) == builder.task


def test_compare_selects_the_baseline_by_the_compared_metric(store, builder):
    builder.add_result("constant", bias=-100)  # It predicts 0, so its M% is 100.
    options = {"view": "late", "metric": "m_percent", "out": store.directory}
    row = rulbench.compare("mine", "reference", **options).iloc[0]
    assert (row["value_b"], row["notes"]) == (100, "reference is constant")
    assert rulbench.compare("mine", "reference", out=store.directory)["notes"].item() == (
        "reference is age-only"
    )


@pytest.mark.parametrize(
    "options", [{}, {"cap": 15}, {"censor_before": 40}, {"truncate": True}, {"replicates": 2}]
)
def test_task_record_holds_the_lowest_sensor_free_error(store, options):
    builder = LeaderboardBuilder(store, fleet=make_fleet(14, **options))
    task, results = builder.task, [builder.add_baseline(method) for method in BASELINES]
    best = min(results, key=lambda result: result.totals[task.view][task.metric])
    assert (task.baseline.method, task.baseline.unit_losses) == (best.method, best.unit_losses)


def test_significant_p_value_without_positive_skill_does_not_beat_the_baseline():
    entry = LeaderboardEntry(MethodResult("mine", ""), p_baseline=0.001, skill=-1e-6)
    assert entry.beats_baseline is False


def test_committed_verdicts_agree_with_the_sensor_free_errors_and_the_gap_intervals():
    for leaderboard in read_leaderboards(Store(COMMITTED)):
        leaderboard.compute_statistics()
        lowest = min(leaderboard.entries[name].loss for name in BASELINE_NAMES)
        assert leaderboard.baseline.loss == lowest
        for entry in (entry for entry in leaderboard.ranked if entry.gap_interval):
            assert entry.ties_leader == (entry.gap_interval[0] <= 0)
        assert all(entry.loss < lowest for entry in leaderboard.ranked if entry.beats_baseline)


def test_committed_task_records_hold_the_best_baseline():
    """Otherwise the next run would rewrite `_task.json`, which a submission must not change."""
    assert {task.baseline.method for task in Store(COMMITTED).load_tasks()} <= set(BASELINE_NAMES)
