"""Complete runs: failures, published results, and the pages."""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers.task_factories import (
    TASK_FILE,
    get_metric_values,
    get_statuses,
    make_crack_task,
    make_single_fold_task,
    run_cli,
    write_plugin,
)

import rulbench
from rulbench import RulbenchError
from rulbench.errors import MissingDataError
from rulbench.execution.registry import load_task_registry
from rulbench.results.store import Store

ROOT = Path(__file__).parents[2]
LOOK_AHEAD_CODE = {
    "length": "return len(history) - 1.0 - rows",
    "normalised": "x = history.sensors[:, 0]\nreturn 40 * (1 - x / x.max())[rows]",
    "centred": "return np.convolve(history.sensors[:, 0], [1, 1, 1])[1:-1][rows]",
}


def test_look_ahead_is_disqualified_with_unit_and_row(tmp_path):
    paths = [write_plugin(tmp_path, name, code) for name, code in LOOK_AHEAD_CODE.items()]
    results = rulbench.run([make_crack_task()], [*paths, "constant"], out=tmp_path / "out")
    page = (tmp_path / "out/tiny.md").read_text()
    for name in LOOK_AHEAD_CODE:
        assert get_statuses(results)[name].startswith("disqualified: look-ahead at unit")
        assert f"(methods/{name}.md): disqualified.** look-ahead at unit" in page
    assert results[results["method"] != "constant"]["value"].isna().all()


def test_failures_are_recorded_and_other_methods_continue(tmp_path):
    (tmp_path / "tiny.py").write_text(TASK_FILE)
    paths = [
        write_plugin(tmp_path, "raises", fit="raise ValueError('a | <b>')"),
        write_plugin(tmp_path, "hangs", fit="time.sleep(600)"),
        write_plugin(tmp_path, "dies", fit="os._exit(7)"),
        write_plugin(tmp_path, "void", "return rows * np.nan"),
        write_plugin(tmp_path, "short", "return np.ones(1)"),
        write_plugin(tmp_path, "declines", body="def declines(self, facts): return 'no thanks'"),
        write_plugin(tmp_path, "talks", fit="print('noise')"),
    ]
    options = [word for path in paths for word in ("--method", path)]
    process = run_cli(tmp_path, "run", "--task", "tiny.py", *options, "--timeout", 8, "--jobs", 4)
    statuses = get_statuses(pd.read_csv(tmp_path / "results/results.csv"))
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert statuses["talks"] == "ok" and statuses["declines"] == "declined: no thanks"
    assert statuses["raises"] == "failed: ValueError: a | <b> (in fit, line 9 of raises.py)"
    assert statuses["hangs"] == "failed: timed out after 8 s"
    assert statuses["dies"] == "failed: the worker died with exit code 7"
    assert "non-finite" in statuses["void"] and "shape" in statuses["short"]
    assert r"a \| \<b\>" in (tmp_path / "results/tiny.md").read_text()


def test_results_are_independent_of_worker_count(tmp_path):
    one, two = (
        rulbench.run(
            [make_crack_task(units=10)], ["boosting"], seeds=2, jobs=n, out=tmp_path / str(n)
        )
        for n in (1, 2)
    )
    pd.testing.assert_series_equal(get_metric_values(one), get_metric_values(two), check_exact=True)
    assert (one.query("metric == 'rmse'")["seed_sd"] > 0).all()


def test_report_check_detects_edited_page(tmp_path):
    rulbench.run([make_crack_task()], ["constant"], out=tmp_path)
    for name in ("tiny.md", "results.csv", "figures/tiny.png"):
        (tmp_path / name).write_text("edited")
        with pytest.raises(RulbenchError, match=f"{name} does not match"):
            rulbench.rebuild(tmp_path, check=True)
        (tmp_path / name).unlink()
        rulbench.rebuild(tmp_path)


def test_abstentions_fall_back_to_baseline(tmp_path):
    silent = write_plugin(tmp_path, "silent", "return Prediction(rows * np.nan, abstain=rows >= 0)")
    half = write_plugin(tmp_path, "half", "return Prediction(rows * 0.0, abstain=rows % 2 == 0)")
    values = get_metric_values(
        rulbench.run([make_crack_task()], [silent, half], out=tmp_path / "out")
    )["tiny"]
    assert values["silent", "life", "answered"] == values["silent", "life", "skill"] == 0
    assert values["half", "life", "answered"] == pytest.approx(0.5, abs=0.02)


def test_method_note_appears_on_leaderboard(tmp_path):
    rulbench.run(
        [make_crack_task()],
        [write_plugin(tmp_path, "noted", body="note = 'Tuned here.'")],
        out=tmp_path / "o",
    )
    assert "- noted: Tuned here." in (tmp_path / "o/tiny.md").read_text()


def test_variant_gets_own_result_with_interval_and_tests(tmp_path):
    methods = ["ridge", "ridge:window=3, alpha=1e9", "constant"]
    results = rulbench.run([make_crack_task(units=40)], methods, out=tmp_path)
    rows = results.query("metric == 'rmse' and view == 'life'").set_index("method")
    assert list(rows.index[:1]) == ["ridge"] and "ridge:alpha=1000000000.0,window=3" in rows.index
    assert ((rows["low"] < rows["value"]) & (rows["value"] < rows["high"])).all()
    assert list(rows["ties_leader"]) == [True, False, False]
    assert not rows["beats_reference"]["constant"]


def test_missing_data_skips_suite_tasks_and_fails_named_task(tmp_path):
    empty = {"RULBENCH_DATA": str(tmp_path / "none")}
    process = run_cli(tmp_path, "run", "--method", "constant", **empty)
    assert process.returncode == 0 and "sim-crack (simulated): ranked by RMSE" in process.stdout
    for name in ("cmapss-fd001", "filter", "mosfet-threshold"):
        assert f"Could not run {name}" in process.stdout
    assert str(tmp_path / "none") in process.stdout
    process = run_cli(tmp_path, "run", "--task", "filter", **empty)
    assert process.returncode == 1 and "Traceback" not in process.stderr


def test_missing_data_keeps_stored_leaderboard(tmp_path):
    def raise_missing_data():
        raise MissingDataError("gone")

    rulbench.run([make_crack_task()], ["constant"], out=tmp_path)
    before = (tmp_path / "tiny.md").read_text()
    with pytest.raises(MissingDataError):
        rulbench.run(
            [replace(make_crack_task(), load=raise_missing_data)], ["constant"], out=tmp_path
        )
    rulbench.run([make_crack_task("other")], ["constant"], out=tmp_path)
    assert (tmp_path / "tiny.md").read_text() == before
    assert "[tiny]" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(("device", "message"), [("cdua", "cannot use"), ("mps", "lacks kernels")])
def test_unusable_device_is_refused_before_any_write(tmp_path, device, message):
    with pytest.raises(RulbenchError, match=message):
        rulbench.run([make_crack_task()], ["dag"], out=tmp_path, device=device)
    assert not list(tmp_path.iterdir())


def test_failure_records_plugin_traceback(tmp_path):
    (tmp_path / "deep.py").write_text(
        "import numpy as np\n\ndef solve():\n    np.ones(2).dot([1])\n"
    )
    path = write_plugin(tmp_path, "faulty", fit="import deep\ndeep.solve()")
    rulbench.run([make_single_fold_task()], [path], out=tmp_path / "out")
    (result,) = Store(tmp_path / "out").load_results("small")
    assert result.reason.endswith("(in solve, line 4 of deep.py)")
    assert result.traceback.splitlines()[:2] == [
        'File "faulty.py", line 10, in fit',
        "  deep.solve()",
    ]
    with pytest.raises(ValueError, match="not aligned"):
        rulbench.run([make_single_fold_task()], [path], out=tmp_path / "out", debug=True)


def test_debug_runs_in_process_and_stops_at_breakpoint(tmp_path, monkeypatch):
    stops = []
    path = write_plugin(tmp_path, "paused", fit="if not os.getenv('RULBENCH_WORKER'): breakpoint()")
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(1))
    for debug in (False, True):
        assert get_statuses(
            rulbench.run([make_single_fold_task()], [path], out=tmp_path / "out", debug=debug)
        ) == {"paused": "ok"}
        assert len(stops) == debug


def test_unavailable_method_keeps_result_and_logs_reason(tmp_path, capsys):
    body = f"def unavailable(self): return os.path.exists({str(tmp_path / 'gone')!r}) and 'No.'"
    path = write_plugin(tmp_path, "optional", body=body)
    rulbench.run([make_single_fold_task()], [path], out=tmp_path / "out")
    (tmp_path / "gone").touch()
    assert get_statuses(
        rulbench.run([make_single_fold_task()], [path], out=tmp_path / "out", force=True)
    ) == {"optional": "ok"}
    assert "stored results are kept. No." in capsys.readouterr().out


def test_published_results_require_equal_data(tmp_path, capsys):
    published = {result.method for result in Store(ROOT / "leaderboards").load_results("sim-crack")}
    mine = write_plugin(tmp_path, "mine")
    results = rulbench.run(["sim-crack"], [mine, "ekf"], out=tmp_path / "out", published=True)
    stored = Store(tmp_path / "out").load_results("sim-crack")
    assert set(results["method"]) == published | {"mine"}
    assert {result.method for result in stored if result.published} == published
    other = replace(
        load_task_registry().plugins["sim-crack"].value, load=make_single_fold_task().load
    )
    assert rulbench.run([other], out=tmp_path / "other", published=True).empty
    assert "they are for other data" in capsys.readouterr().out


def test_version_matches_citation_file(tmp_path):
    name, version = run_cli(tmp_path, "--version").stdout.split()
    assert name == "rulbench" and f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
