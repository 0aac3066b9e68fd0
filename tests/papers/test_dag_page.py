from dataclasses import asdict

import numpy as np
import pytest
from helpers.record_factories import LeaderboardBuilder, get_row_cells, make_fleet
from helpers.study_factories import build_pages

from rulbench.evaluation.metrics import compute_phm08_score
from rulbench.papers.dag.claims import compute_gaussian_score
from rulbench.papers.dag.results import NetworkMetrics, SubnetMetrics, VariantsResult
from rulbench.results.records import StudyRecord


def build_page(store, final_rmse=12.2, atw11_rmse=11.5):
    """Build the page of one seed, on which ATW beats DAG in every metric but `final_rmse`."""
    methods = {
        "dag": NetworkMetrics(13, 12.5, 300, 280, 0.8, 13),
        "dag-atw": NetworkMetrics(11.09, final_rmse, 250, 270, 1, 12),
        "dag-atw11": NetworkMetrics(atw11_rmse, final_rmse, 250, 270, 1, 12),
        "dag-atw14": NetworkMetrics(11.09, final_rmse, 250, 270, 1, 12),
    }
    staged = SubnetMetrics(13, 13, 300, 300, 0.8, [1] * 3, [1] * 3, [[1] * 3] * 3)
    result = VariantsResult(0, methods, [(30, 100, 0)], [staged])
    store.save_study("dag-variants", StudyRecord({}, None, "a machine", [asdict(result)]))
    return build_pages(store).files["dag.md"]


def test_gaussian_score_matches_numerical_integration():
    errors = np.linspace(-150, 150, 30_001)
    density = np.exp(-0.5 * (errors / 11.09) ** 2)
    expected = 100 * np.average(compute_phm08_score(errors), weights=density)
    assert compute_gaussian_score(11.09, 100) == pytest.approx(expected, rel=1e-4)


def test_both_readings_are_given_and_neither_is_called_reproduced(store):
    page = build_page(store)
    assert get_row_cells(page, "Each engine's last cycle")[1] == "10% above *11.09*"
    assert get_row_cells(page, "All cycles, pooled")[1] == "within 1% of *11.09*"
    assert "reproduced" not in page


@pytest.mark.parametrize(
    ("final_rmse", "atw11_rmse", "verdict"),
    [(12.2, 11, "**Confirmed**"), (12.8, 11.2, "**Not confirmed**")],
)
def test_claims_follow_the_records(store, final_rmse, atw11_rmse, verdict):
    page = build_page(store, final_rmse, atw11_rmse)
    assert get_row_cells(page, "*ATW improves all four metrics*")[0] == verdict
    assert get_row_cells(page, "*ATW 11 improves on ATW*")[0] == verdict
    assert get_row_cells(page, "*ATW 14 improves on ATW*")[0] == "**Not confirmed**"


def test_comparison_takes_other_methods_from_the_leaderboard(store):
    builder = LeaderboardBuilder(store, "cmapss-fd001", make_fleet(truncate=True), {"view": "last"})
    for method, bias in (("dcnn", 3), ("ridge", 2), ("constant", 9), ("age-only", 7)):
        builder.add_result(method, bias)
    page = build_page(store)
    assert get_row_cells(page, "DCNN (Li, Ding and Sun 2018)") == ["dcnn", "3.00", "*12.61*"]
    assert get_row_cells(page, "First on the leaderboard")[:2] == ["ridge", "2.00"]
    assert get_row_cells(page, "Best sensor-free")[:2] == ["age-only", "7.00"]
