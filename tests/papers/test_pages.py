"""The paper pages, from shortened runs of every study on tiny generated fleets."""

import subprocess
import sys
from dataclasses import replace
from functools import partial, partialmethod

import numpy as np
import pytest
from helpers.record_factories import get_cell, get_row_cells
from helpers.study_factories import build_pages, make_study_fleet, mock_tasks

from rulbench.commands import papers
from rulbench.errors import DataError
from rulbench.execution.runner import Runner
from rulbench.methods.dag import Dag
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.methods.ridge import Ridge
from rulbench.papers import pages, study_configs
from rulbench.papers.dissertation import forecast_study
from rulbench.papers.dissertation.reported_values import MODULE_23_RUL, VALIDATION_CLAIMS
from rulbench.papers.robustness import studies as robustness
from rulbench.papers.study_results import describe_difference
from rulbench.report.leaderboards import PaperPages
from rulbench.results.records import StudyRecord
from rulbench.results.store import Store

FAST_ARGUMENTS = {
    "rulbench.papers.dag.studies": {"steps": 10},
    "rulbench.papers.dissertation.studies": {"epochs": 1},
    "rulbench.papers.dissertation.prior_study": {"seed_count": 1},
}


def shorten_study(config):
    overrides = FAST_ARGUMENTS.get(config.experiment.__module__, {})
    calls = [c | overrides for c in config.calls if not c.get("seed") and c.get("hidden", 0) < 100]
    return replace(config, calls=calls)


@pytest.fixture(scope="module")
def full_store(tmp_path_factory):
    """A store with every study and page."""
    directory = tmp_path_factory.mktemp("papers")
    fleets = {config.task: make_study_fleet() for config in study_configs.STUDIES}
    with pytest.MonkeyPatch.context() as patch:
        mock_tasks(patch, fleets | {"cmapss-fd003": make_study_fleet(noise=0.03)})
        patch.setattr(study_configs, "STUDIES", list(map(shorten_study, study_configs.STUDIES)))
        patch.setattr(robustness, "METHODS", [Ridge(), Dag(steps=2)])
        patch.setattr(forecast_study, "OTHER_METHODS", [Ridge()])
        patch.setattr(QuantileLSTM, "__init__", partialmethod(QuantileLSTM.__init__, epochs=1))
        patch.setattr(papers, "Runner", partial(Runner, debug=True))
        statuses = [set(papers.build_papers(out=directory)["status"]) for _ in range(2)]
    assert statuses == [{"computed"}, {"kept"}]
    return Store(directory)


def read_file(store, name):
    return (store.directory / name).read_text("utf-8")


def test_empty_store_has_no_pages(store):
    assert build_pages(store) == PaperPages()


def test_study_with_invalid_fields_is_rejected(store):
    store.save_study("filter-direct", StudyRecord({}, None, "", [{"seed": "none"}]))
    with pytest.raises(DataError, match=r"filter-direct .* is damaged \(seed: "):
        build_pages(store)


@pytest.mark.parametrize(
    ("measured", "expected"),
    [(5.54, "30% below"), (9.47, "20% above"), (7.9, "within 1% of"), (np.nan, "not comparable")],
)
def test_difference_from_a_reported_value_is_given_in_both_directions(measured, expected):
    assert describe_difference(measured, 7.89).startswith(expected)


def test_every_page_is_written_with_its_plots(full_store):
    built = build_pages(full_store)
    assert (tuple(built.titles), built.stale_studies) == (pages.PATHS, set())
    text = "".join(read_file(full_store, path) for path in built.titles)
    assert "has not been run" not in text
    assert "nan" not in text
    for path in built.files.keys() - built.titles.keys():
        assert f"]({path})" in text
        assert (full_store.directory / path).read_bytes().startswith(b"\x89PNG")
    assert all(f"({path})" in read_file(full_store, "README.md") for path in built.titles)


def test_robustness_page_has_a_column_per_setting(full_store):
    text = read_file(full_store, "robustness.md")
    (base,) = full_store.load_study("robustness-readings").results
    (half,) = full_store.load_study("robustness-share-0.5").results
    degraded_rmse = base["degraded"]["missing=0.8"]["ridge"]["rmse"]
    assert get_cell(text, "ridge", "0.8") == f"{degraded_rmse:.2f}"
    assert get_cell(text, "ridge", "3") == f"{half['errors']['ridge']['rmse']:.2f}"
    assert get_cell(text, "ridge", "6") == get_cell(text, "ridge", "cmapss-fd001")


def test_module_23_page_shows_the_vague_prior_beside_the_default(full_store):
    text = read_file(full_store, "module-23.md")
    default, vague = (get_cell(text, "`ekf`", f"Module 23, {x}") for x in ("default", "vague"))
    assert vague != default == get_cell(text, "`ekf`", "MAE, all ten")
    assert get_cell(text, "`ekf`", "Others improved").endswith(" of 1")


def test_module_23_is_predicted_at_the_reported_times(full_store):
    (result,) = full_store.load_study("mosfet-modules").results
    assert result["timed"]["answers"]["covariates-only"] == pytest.approx(MODULE_23_RUL, abs=0.5)


def test_studies_without_the_fields_of_newer_plots_are_rendered(full_store, store):
    for name in ("mosfet-modules", "filter-firings"):
        study = full_store.load_study(name)
        for result in study.results:
            del result["firings"]
            result.pop("validation_late", None)
        store.save_study(name, study)
    files = build_pages(store).files
    assert "(Figure 15)\n\nThis study has not been run" in files["dissertation.md"]
    assert "(Figure 16)\n\n| Reported error" in files["dissertation.md"]
    assert "fires\n\nThis study has not been run" in files["module-23.md"]


def test_validation_claims_count_modules_and_use_the_best_baseline(full_store, store):
    """In lives of 400, an error of 39.9 rounds to the bound of 10%. `age-only` is exact."""
    study = full_store.load_study("mosfet-modules")
    (result,) = study.results
    true_rul = 400 / np.array(result["parts"])
    result["reference"], result["validation_late"] = "constant", {}
    for name, error in (("a", 39.9), ("b", 10), ("c", -10)):
        errors = {"quantile-lstm": error, "constant": 9, "age-only": 0, "covariates-only": 5}
        answers = {method: (true_rul + offset).tolist() for method, offset in errors.items()}
        result["validation_late"][name] = {"life": 400, "true": list(true_rul), "answers": answers}
        result["firings"][name] = result["firings"]["36"]
    store.save_study("mosfet-modules", study)
    page = build_pages(store).files["dissertation.md"]
    half, last_tenth = (get_row_cells(page, f"*{claim.text}*") for claim in VALIDATION_CLAIMS)
    assert half == [f"**Confirmed**: {count} of 3 modules" for count in (2, 3)]
    assert last_tenth == [f"**Not confirmed**: {count} of 3 modules" for count in (0, 2)]
    assert get_cell(page, "Error / RUL, worst module", "1/10") == "100%"
    assert get_row_cells(page, "Error / life, `age-only`, mean") == ["0%"] * 7


def test_ablation_is_labeled_and_enters_no_ranking(full_store):
    assert "violates the protocol" in read_file(full_store, "dag.md")
    assert len(read_file(full_store, "results.csv").splitlines()) == 1


def test_routes_count_each_predicted_cycle_once_by_true_stage(full_store):
    (result,) = full_store.load_study("dag-variants").results
    counts = np.sum(result["staged"][0]["routes"], axis=1)
    assert counts.tolist() == [2 * 29, 2 * 70, 10 + 15]  # The window fills at RUL 109 and 114.


def test_checking_pages_imports_no_heavy_library(full_store):
    script = (
        "import sys, rulbench; rulbench.rebuild(sys.argv[1], check=True);"
        "assert not {'torch', 'sklearn', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, full_store.directory], check=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"versions": {"dag": 0}}, "dag is now at version"), ({"fit_version": 1}, "the protocol")],
)
def test_stale_study_is_flagged_only_on_its_page(full_store, store, change, reason):
    store.save_study("dag-variants", replace(full_store.load_study("dag-variants"), **change))
    store.save_study("filter-firings", full_store.load_study("filter-firings"))
    built = build_pages(store)
    assert built.stale_studies == {"dag-variants"}
    assert (
        f"**Stale:** study `dag-variants` must be rerun, because {reason}" in built.files["dag.md"]
    )
    assert "**Stale:**" not in built.files["dissertation.md"]
