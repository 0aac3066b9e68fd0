"""`compare`, `table` and `predictions`."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers.record_factories import LeaderboardBuilder, disable_plots, get_cell, make_fleet
from typer.testing import CliRunner

import rulbench
from rulbench import Method, Prediction, RulbenchError, Task
from rulbench.cli import app
from rulbench.evaluation.fold_result import Status
from rulbench.results.store import Store

SPECIAL_NAME = "a_b:k=50%&{x}"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("stored") / "results")
    pumps = LeaderboardBuilder(store, fleet=make_fleet(10))
    fans = LeaderboardBuilder(store, "fans:cap=9,noise=1", make_fleet(20))
    pumps.add_result("best", 1, source_path="../mine.py")
    pumps.add_result("worse", 3)
    pumps.add_result(SPECIAL_NAME, 50, noise=5, seed_count=3)
    pumps.add_failure("broken", Status.FAILED, reason="no memory")
    fans.add_result("best", noise=1)
    fans.add_result("worse", noise=1.3, published=True)
    return store.directory


def capture_cli_output(*arguments):
    invocation = CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )
    assert invocation.exit_code == 0, invocation.output
    return invocation.output


def test_compare_matches_a_known_case(out):
    (row,) = rulbench.compare("best", "worse", "pumps", out=out).to_dict("records")
    assert [row[name] for name in ("difference", "low", "high")] == pytest.approx([-2] * 3)
    assert (row["p"], row["p_two_sided"], row["a_lower"]) == (2**-10, 2**-9, 10)
    text = capture_cli_output("compare", "worse", "best", "--task", "pumps", "--out", out)
    assert (
        "difference: +2 (95% interval +2 to +2)" in text and "best is significantly lower" in text
    )


def test_compare_gives_the_leaderboard_p_values(out):
    task = "fans:noise=1,cap=9"
    table = rulbench.table(task, out=out).set_index("method")
    leader, runner_up = table["value"].sort_values().index
    assert (
        rulbench.compare(leader, runner_up, task, out=out)["p"][0] == table["p_leader"][runner_up]
    )
    comparison = rulbench.compare(runner_up, "reference", task, out=out)
    assert comparison["p"][0] == table["p_reference"][runner_up]


def test_compare_accepts_paths_and_defaults_to_common_tasks(out):
    assert rulbench.compare(out.parent / "mine.py", SPECIAL_NAME, out=out)["task"].tolist() == [
        "pumps"
    ]
    assert len(rulbench.compare("best", "worse", out=out, metric="mae", view="late")) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda out: rulbench.compare("best", "nobody", "pumps", out=out), "expected one of: a_b"),
        (lambda out: rulbench.compare("best", "broken", "pumps", out=out), "failed: no memory"),
        (
            lambda out: rulbench.compare("best", "worse", metric="cost", out=out),
            "no per-unit values of metric 'cost'",
        ),
        (lambda out: rulbench.table("nothing", out=out), "has no task 'nothing'"),
        (
            lambda out: rulbench.table(metrics="rsme", out=out),
            "metric must be one of .*; got 'rsme'",
        ),
        (lambda out: rulbench.table(metrics="brier", out=out), "no result has brier"),
        (lambda out: rulbench.table(format="html", out=out), "markdown, latex, csv"),
        (lambda out: rulbench.table(spread="sd", out=out), "spread must be one of seeds, interval"),
        (lambda out: rulbench.compare("best", "worse", view="x", out=out), "view must be one of"),
        (lambda out: rulbench.table(out=out / "empty"), "holds no records"),
        (lambda out: rulbench.predictions("fans:cap=9,noise=1", "worse", out), "ship without"),
    ],
)
def test_invalid_arguments_raise_specific_errors(out, call, message):
    with pytest.raises(RulbenchError, match=message):
        call(out)


def test_latex_table_escapes_names_and_shows_deviations_and_marks(out):
    text = capture_cli_output("table", "--task", "pumps", "--format", "latex", "--out", out)
    rows = {line.split(" & ")[0].strip(): line for line in text.splitlines() if " & " in line}
    (result,) = (
        result for result in Store(out).load_results("pumps") if result.method == SPECIAL_NAME
    )
    by_seed = result.totals["life"]["rmse"]
    cell = rf"{np.mean(by_seed):.2f} $\pm$ {np.std(by_seed, ddof=1):.2f}$^{{\dagger}}$ \\"
    assert rows[r"a\_b:k=50\%\&\{x\}"].endswith(cell)
    assert rows["best"].endswith(r"& \textbf{1.00} \\")
    assert rows["broken"].endswith(r"& failed \\")
    assert text.isascii()


def test_markdown_and_csv_tables_have_the_same_values(out):
    options = {"methods": ["worse", SPECIAL_NAME], "metrics": ["rmse", "mae"], "out": out}
    text = rulbench.table(format="markdown", spread="interval", **options)
    assert get_cell(text, "worse (precomputed)", "pumps MAE (life)") == "3.00 (3.00 to 3.00)"
    assert get_cell(text, r"a\_b:k=50%\&{x}", "fans:cap=9,noise=1 RMSE (life)") == "n/a"
    frame = pd.read_csv(io.StringIO(rulbench.table(format="csv", **options)))
    assert frame["method"].tolist() == ["worse"] * 4 + [SPECIAL_NAME] * 2
    assert frame["value"].tolist() == pytest.approx(rulbench.table(**options)["value"], rel=1e-5)


class Countdown(Method):
    name = "countdown"

    def fit(self, data, seed):
        self.life = 35 + seed

    def predict(self, history, rows):
        rul = self.life - history.time[rows] / 2
        return Prediction(rul, rul[:, None] + [-5, 0, 5], abstain=rows == 0)


def test_predictions_match_the_method_and_require_the_cache(tmp_path, monkeypatch):
    disable_plots(monkeypatch)
    fleet = make_fleet(12, censor_before=40, cap=30)
    task = Task("pumps", "Pumps", lambda: fleet)
    rulbench.run([task], [Countdown()], seeds=2, out=tmp_path, debug=True)
    raw = rulbench.predictions(task, Countdown(), out=tmp_path, cap=False)
    assert list(raw) == ["unit", "time", "seed", "true", "rul", "low", "high"]
    lives = raw["unit"].map({unit.id: unit.life for unit in fleet.units}).astype(float)
    np.testing.assert_array_equal(raw["true"], lives - raw["time"])
    expected = (35 + raw["seed"] - raw["time"] / 2).where(raw["time"] > 1)
    np.testing.assert_array_equal(raw[["rul", "low"]].T, [expected, expected - 5])
    assert raw["true"].isna().any() and set(raw["seed"]) == {0, 1}
    text = capture_cli_output("predictions", "countdown", "--task", "pumps", "--out", tmp_path)
    columns = ["true", "rul", "low", "high"]
    np.testing.assert_array_equal(
        pd.read_csv(io.StringIO(text))[columns], raw[columns].clip(upper=30)
    )
    shutil.rmtree(tmp_path / ".cache")
    with pytest.raises(RulbenchError, match=r"which git ignores.*--force"):
        rulbench.predictions("pumps", "countdown", out=tmp_path)
