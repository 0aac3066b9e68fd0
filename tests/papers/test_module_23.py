from dataclasses import asdict, replace

import numpy as np
import pytest
from helpers.record_factories import LeaderboardBuilder, get_cell, get_row_cells
from helpers.study_factories import build_pages, make_study_fleet

from rulbench.evaluation.fold_result import Status
from rulbench.papers.dissertation import module_23
from rulbench.papers.dissertation.forecasts import REPORTED, TRUE_RUL
from rulbench.papers.dissertation.results import (
    Firings,
    ForecastResult,
    MosfetResult,
    UnitPredictions,
)
from rulbench.results.records import StudyRecord
from rulbench.task import cross_validation


@pytest.fixture
def builder(store):
    """A leaderboard with leave-one-out folds."""
    fleet, options = make_study_fleet(), {"metric": "mae", "kept": ("36",)}
    fleet = replace(fleet, folds=cross_validation(fleet.units, len(fleet.units)))
    return LeaderboardBuilder(store, "mosfet-threshold", fleet, options)


def make_result(seed, errors, life=230, firing_ages=(None, None)):
    """Make a result from each method's errors, where NaN is an abstention."""
    answers = {
        name: [None if np.isnan(rul) else rul for rul in (TRUE_RUL + error).tolist()]
        for name, error in ({"constant": 40, "quantile-lstm": 0} | errors).items()
    }
    timed = UnitPredictions(life, TRUE_RUL.tolist(), answers)
    firings = {"36": Firings(life, list(firing_ages), [None] * 2)}
    return ForecastResult(seed, [0.5, 0.25], "constant", timed, firings=firings)


def save_study(store, name, results):
    store.save_study(name, StudyRecord({}, None, "a machine", list(map(asdict, results))))


def build_page(store):
    return build_pages(store).files["module-23.md"]


def test_reported_predictions_give_the_reported_maes():
    maes = [forecast.compute_maes(n)[0] for forecast in REPORTED.values() for n in (10, 6)]
    expected = [13.40, 2.59, np.nan, 12.33, 9.18, 7.89, 8.57, 7.50]
    assert maes == pytest.approx(expected, abs=0.006, nan_ok=True)


def test_each_seed_is_scored_before_averaging(store):
    """The mean of the two seeds' predictions would have an MAE of 2."""
    results = [make_result(0, {"particle-filter": 12}), make_result(1, {"particle-filter": -8})]
    save_study(store, "mosfet-forecasts", results)
    page, mae = build_page(store), "10.0 (8.0 to 12.0)"
    expected = ["threshold, minute 230", mae, "*8.6*", mae, "*7.5*"]
    assert get_row_cells(page, "`particle-filter`") == expected
    assert get_cell(page, "88", "`particle-filter`") == "80.0 to 100.0"
    assert "`particle-filter`: our MAE is **17% above**" in page
    assert "†" not in page


def test_abstention_is_scored_with_the_fallback_and_marked(store):
    save_study(store, "mosfet-forecasts", [make_result(0, {"gpr": [np.nan] * 2 + [5] * 8})])
    page = build_page(store)
    assert get_row_cells(page, "`gpr`")[1:] == ["12.0†", "not available", "5.0", "*12.3*"]
    assert [get_cell(page, rul, "`gpr`") for rul in ("78", "68")] == ["118.0†", "73.0"]
    assert "`gpr` (on the last 6 predictions): our MAE is **59% below**" in page
    assert "`†`: the method abstained" in page


def test_ensemble_is_compared_with_its_reported_row_at_the_end_of_the_recording(store, monkeypatch):
    monkeypatch.setattr("rulbench.papers.pages.PAGES", [module_23])
    results = [
        MosfetResult(**vars(result), parts=[], late={}, validation=[], test=[])
        for result in (
            make_result(0, {"quantile-lstm": 3}, 360, (6, 260)),
            make_result(1, {"quantile-lstm": -7}, 360, (255, None)),
        )
    ]
    save_study(store, "mosfet-modules", results)
    save_study(store, "mosfet-forecasts", [make_result(0, {"quantile-lstm": 50})])
    page = build_page(store)
    expected = ["end of recording, minute 360", "5.0 (3.0 to 7.0)", "*13.4*"]
    assert get_row_cells(page, "`quantile-lstm`")[:3] == expected
    assert get_row_cells(page, "quantile-lstm")[0] == "50.0"
    assert get_row_cells(page, "Correct age") == ["180", "270", ""]
    assert get_row_cells(page, "Seed 1") == ["255", "never", "7.0"]
    assert "2 of the 3 firings come after the device has failed" in page
    assert "by 4 to 9 minutes" in page


def test_leaderboard_result_with_one_seed_is_scored_from_its_trajectory(store, builder):
    result = builder.add_result("ekf", -8)
    trajectory = result.trajectories["36"]
    trajectory = replace(trajectory, answered=[int(age > 42) for age in trajectory.age])
    builder.save_result(replace(result, trajectories=result.trajectories | {"36": trajectory}))
    page = build_page(store)
    assert get_row_cells(page, "ekf")[:2] == ["8.0†", "8.0"]
    assert [get_cell(page, rul, "`ekf`") for rul in ("78", "68")] == ["70.0†", "60.0"]


def test_leaderboard_result_with_several_seeds_is_never_scored_from_its_mean(store, builder):
    result = builder.add_result("mine", 20, noise=5, seed_count=3)
    ten_times, _, whole_life, _ = get_row_cells(build_page(store), "mine")
    expected = result.unit_losses["life"]["mae"][builder.task.test_ids.index("36")]
    assert ten_times == "n/a"
    assert whole_life.startswith(f"{expected:.1f} (")


def test_page_lists_failed_and_stale_results(store, builder):
    builder.add_failure("gpr", Status.FAILED, reason="out of memory")
    builder.add_result("ridge", 1, installed=True, method_version=0)
    builder.add_result("boosting", 1, data_hash="other")
    page = build_page(store)
    assert "gpr, failed: out of memory" in page
    assert get_row_cells(page, "ridge (stale)")[0] == "1.0"
    assert get_row_cells(page, "boosting (stale)") == ["n/a"] * 4
