import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.record_factories import (
    LeaderboardBuilder,
    get_cell,
    get_installed_version,
    make_fleet,
    read_leaderboards,
    render_page,
)
from helpers.task_factories import run_cli
from matplotlib.figure import Figure
from matplotlib.image import imread

from rulbench import rebuild
from rulbench.errors import DataError
from rulbench.report import index_page, task_page
from rulbench.results.store import Store


def populate_store(store):
    for name, view in {"pumps": "life", "fans": "last"}.items():
        builder = LeaderboardBuilder(
            store, name, make_fleet(30, truncate=view == "last"), {"view": view}
        )
        for index, method in enumerate(["a", "b$", "c", "d"]):
            builder.add_result(method, noise=1 + index, seed_count=2)
    return read_leaderboards(store)


def test_pages_are_identical_in_another_process_and_directory_without_torch(
    store, tmp_path_factory
):
    populate_store(store)
    builder = LeaderboardBuilder(store, "gears")
    for name in ("tcn", "dag", "chronos"):
        builder.add_result(name, installed=True, method_version=get_installed_version(name))
    rebuild(store.directory)
    other = tmp_path_factory.mktemp("other")
    shutil.copytree(store.directory, other / "results")
    (other / "torch.py").write_text("raise ImportError('no torch')")
    environment = {"PYTHONHASHSEED": "7", "OPENBLAS_CORETYPE": "NEHALEM", "PYTHONPATH": str(other)}
    process = run_cli(other, "report", "--check", **environment)
    assert process.returncode == 0, process.stderr


def test_check_fails_on_an_edited_page_and_changes_nothing(store):
    populate_store(store)
    edited = render_page(store) + "More."
    (store.directory / "pumps.md").write_text(edited, "utf-8")
    with pytest.raises(DataError, match=r"^pumps.md does not match"):
        rebuild(store.directory, check=True)
    assert (store.directory / "pumps.md").read_text("utf-8") == edited


def test_format_1_records_render_with_unchanged_values(store):
    records = Path(__file__).parents[1] / "results/released/format-1/results/records"
    shutil.copytree(records / "pumps", store.records_directory / "pumps")
    (result,) = (result for result in store.load_results("pumps") if result.method == "mine")
    text = render_page(store)
    assert get_cell(text, "mine (stale)", "RMSE") == f"{np.mean(result.totals['life']['rmse']):.2f}"
    assert "Units counted" not in text and "a perfect predictor has 1.00" not in text


def test_check_fails_on_a_stale_result(store):
    LeaderboardBuilder(store).add_result("ridge", installed=True, method_version=0)
    assert "**ridge is stale**, and not yet rerun: ridge is now at version" in render_page(store)
    with pytest.raises(DataError, match=r"^ridge on pumps is stale$"):
        rebuild(store.directory, check=True)


def test_task_plots_have_a_panel_per_method_and_unit(store):
    fans, _ = populate_store(store)
    files = task_page.build_files(fans, "")
    figures = {}
    for name in ("fans", "_sorted-fans"):
        files[f"figures/{name}.png"].draw(figures.setdefault(name, Figure()))
    assert [len(panel.lines) for panel in figures["fans"].axes] == [2] * 12
    predicted, true = (line.get_ydata() for line in figures["_sorted-fans"].axes[0].lines)
    assert (np.diff(true) >= 0).all()
    pairs = zip(fans.task.last_true_rul, fans.ranked[0].result.last_predictions, strict=True)
    assert sorted(zip(true, predicted, strict=True)) == sorted(pairs)


def test_index_plots_render(tmp_path):
    files = index_page.build_files(populate_store(Store(tmp_path)), {}, "")
    for path in (index_page.SKILL_PLOT, index_page.RANKS_PLOT):
        assert f"]({path})" in files["README.md"]
        assert imread(io.BytesIO(files[path].render_png())).std() > 0.05
