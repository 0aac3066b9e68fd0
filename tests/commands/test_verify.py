"""`verify` accepts honest records, and rejects forged ones whose checksum is valid."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.task_factories import TASK_FILE, make_crack_task, prepend_text, run_cli, write_plugin

import rulbench
from rulbench import Fleet, Task, hold_out
from rulbench.datasets.simulated import simulate_crack_fleet
from rulbench.execution import result_comparison
from rulbench.execution.runner import Runner
from rulbench.results.store import Store
from rulbench.results.validation import compute_checksum

COMMITTED = Store(Path(__file__).parents[2] / "leaderboards")
PREDICT = "q = np.outer(np.full(len(rows), self.level), [0.5, 1, 2])\nreturn Prediction(q[:, 1], q)"


def load_fleet():
    fleet = simulate_crack_fleet(16, life=40)
    return Fleet(fleet.facts, fleet.units, (hold_out(fleet.units[:8], fleet.units[8:]),))


TASK = Task("small", "Sixteen cracks", load_fleet)


@pytest.fixture(autouse=True)
def run_jobs_in_process(monkeypatch):
    """Save the start of a worker for each of the many calls."""
    monkeypatch.setattr(
        "rulbench.commands.verify.Runner", lambda *arguments: Runner(*arguments, debug=True)
    )


def run(out, *methods, seeds=3, tasks=(TASK,)):
    rulbench.run(tasks, methods, out=out, seeds=seeds, debug=True, records_only=True)
    return {result.method: result for result in Store(out).load_results(tasks[0].name)}


def save_forgery(out, result, task="small", **changes):
    result = replace(result, **changes)
    Store(out).save_result(task, replace(result, checksum=compute_checksum(result)))


def copy_figures(source):
    names = "totals", "unit_losses", "fold_losses", "first_fold_totals", "trajectories"
    return {name: getattr(source, name) for name in names}


def verify_method(out, method, **options):
    (row,) = rulbench.verify_results(method, [TASK], out=out, **options).itertuples()
    return row


def write_level_plugin(directory, name, level, body=""):
    return write_plugin(directory, name, PREDICT, f"self.level = {level}", body)


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_command_passes_honest_record_fails_forged_one_and_writes_nothing(tmp_path):
    (tmp_path / "tiny.py").write_text(TASK_FILE)
    mine, out = write_level_plugin(tmp_path, "mine", 45), tmp_path / "results"
    better = write_level_plugin(tmp_path, "better", 20)
    rulbench.run([tmp_path / "tiny.py"], [mine, better], out=out, debug=True, records_only=True)
    shutil.rmtree(out / ".cache")
    before = read_files(tmp_path)
    process = run_cli(tmp_path, "verify", "mine.py", "--jobs", 1)
    assert process.returncode == 0 and "1 reproduced" in process.stdout, process.stderr
    assert "0.01%" in process.stdout and read_files(tmp_path) == before
    better, mine = Store(out).load_results("tiny")
    save_forgery(out, mine, "tiny", **copy_figures(better))
    process = run_cli(tmp_path, "verify", "mine", "--jobs", 1)
    assert process.returncode == 1 and "1 not reproduced" in process.stdout


def scale_metric(result, view, metric, factor):
    totals = {name: dict(values) for name, values in result.totals.items()}
    losses = {name: dict(values) for name, values in result.unit_losses.items()}
    for table in (totals, losses):
        if metric in table[view]:
            table[view][metric] = [factor * value for value in table[view][metric]]
    return {"totals": totals, "unit_losses": losses}


def reverse_unit_losses(result):
    life = result.unit_losses["life"] | {"mae": result.unit_losses["life"]["mae"][::-1]}
    return {"unit_losses": result.unit_losses | {"life": life}}


def drop_metric(result):
    life = {name: values for name, values in result.totals["life"].items() if name != "cost"}
    return {"totals": result.totals | {"life": life}}


FORGERIES = {
    "totals.late.mae": lambda result: scale_metric(result, "late", "mae", 0.998),
    "totals.life.coverage90": lambda result: scale_metric(result, "life", "coverage90", 1.01),
    "unit_losses.life.mae": reverse_unit_losses,
    "only the refit has totals.life.cost": drop_metric,
    "only the refit has trajectories": lambda result: {"trajectories": {}},
    "fold_losses": lambda result: {"fold_losses": [[1]] * 3},
    "intervals is calibrated": lambda result: {"intervals": "calibrated"},
    "audited is False": lambda result: {"audited": False},
    "seeds is [0, 1, 7]": lambda result: {"seeds": [0, 1, 7]},
    "parameters is": lambda result: {"parameters": {"level": "20"}},
    "data_hash is": lambda result: {"data_hash": "other"},
    "status is declined": lambda result: {"status": "declined"},
}


def test_repeatable_method_must_match_in_every_field(tmp_path):
    """The spread between its seeds is large, and gives it no tolerance."""
    path = write_level_plugin(tmp_path, "mine", "30 + 5 * seed")
    honest = run(tmp_path, path)["mine"]
    for message, forge in FORGERIES.items():
        save_forgery(tmp_path, honest, **forge(honest))
        row = verify_method(tmp_path, path)
        assert row.result == "FAILED" and message in row.detail
    save_forgery(tmp_path, honest, fold_losses=None, first_fold_totals=None)
    assert verify_method(tmp_path, path).result == "ok"


def test_one_forged_seed_fails_unless_seeds_excludes_it(tmp_path):
    path = write_level_plugin(tmp_path, "mine", "30 + seed")
    other = write_level_plugin(tmp_path, "other", "31 if seed == 2 else 30 + seed")
    results = run(tmp_path, path, other)
    save_forgery(tmp_path, results["mine"], **copy_figures(results["other"]))
    assert "totals.life.rmse[2]" in verify_method(tmp_path, path).detail
    row = verify_method(tmp_path, path, seeds=2)
    assert row.result == "ok" and "2 of 3 seeds" in row.detail and np.isnan(row.margin)


def test_only_the_forged_task_and_variant_fail(tmp_path):
    tasks = TASK, replace(TASK, name="second")
    results = run(tmp_path, "ridge", "ridge:alpha=100000.0", tasks=tasks)
    save_forgery(tmp_path, results["ridge:alpha=100000.0"], **copy_figures(results["ridge"]))
    rows = rulbench.verify_results("ridge", tasks, out=tmp_path)
    failed = rows.query("result != 'ok'")[["method", "task"]]
    assert len(rows) == 4 and failed.to_numpy().tolist() == [["ridge:alpha=100000.0", "small"]]


def test_method_that_rounding_changes_is_judged_by_that_spread(tmp_path, monkeypatch):
    """The last bits of the lifetimes decide a tie, and so does the machine."""
    tie = "(data.lives[0].view('i8') + int(os.environ['MACHINE'])) % 2"
    path = write_level_plugin(tmp_path, "mine", f"40 + {tie} / 2", "stochastic = False")
    better = write_level_plugin(tmp_path, "better", 35, "stochastic = False")
    monkeypatch.setenv("MACHINE", "1")
    results = run(tmp_path, path, better)
    monkeypatch.setenv("MACHINE", "0")
    row = verify_method(tmp_path, path)
    assert row.result == "ok" and row.stored != row.refit and 0.005 < row.margin < 0.08
    save_forgery(tmp_path, results["mine"], **copy_figures(results["better"]))
    assert verify_method(tmp_path, path).result == "FAILED"


def test_network_is_judged_by_the_spread_of_its_refits(tmp_path, monkeypatch):
    """Another machine is simulated by its worst case, in which every seed draws anew."""
    path = rulbench.new(tmp_path / "net", torch=True)
    shift = (
        "    def fit(self, data, seed):\n"
        "        super().fit(data, seed + int(__import__('os').environ['MACHINE']))\n\n"
    )
    path.write_text(path.read_text().replace("    version = 1", f"{shift}    version = 1"))
    spec, name = f"{path}:steps=10,window=4", "net:steps=10,window=4"
    monkeypatch.setenv("MACHINE", "100")
    results = run(tmp_path, spec, "particle-filter")
    assert "equal to rounding" in verify_method(tmp_path, spec).detail
    monkeypatch.setenv("MACHINE", "0")
    row = verify_method(tmp_path, spec)
    assert row.result == "ok" and "10 refits with different seeds" in row.detail
    save_forgery(tmp_path, results[name], **copy_figures(results["particle-filter"]))
    assert verify_method(tmp_path, spec).result == "FAILED"


def test_spread_in_the_record_gives_no_tolerance(tmp_path):
    path = write_level_plugin(tmp_path, "mine", "40 + seed % 3 / 10")
    prepend_text(path, "lazy import torch")
    wide = write_level_plugin(tmp_path, "wide", "(20, 40, 50)[seed]")
    results = run(tmp_path, path, wide)
    save_forgery(tmp_path, results["mine"], **copy_figures(results["wide"]))
    row = verify_method(tmp_path, path)
    assert row.result == "FAILED" and row.margin < 0.02


def test_spread_limit_matches_hand_computed_value(tmp_path):
    result = run(tmp_path, "constant")["constant"]
    refits = [replace(result, totals={"life": {"rmse": [value]}}) for value in (9, 10, 11)]
    spread = result_comparison.RefitSpread(refits, load_fleet().get_evaluation_config())
    assert spread.compute_margin(6) == pytest.approx(5 * 1 * (1 / 6 + 1 / 3) ** 0.5 / 10 + 0.005)


def test_committed_record_is_reproduced():
    (row,) = rulbench.verify_results("ridge", ["sim-crack"], out=COMMITTED.directory).itertuples()
    assert (row.result, row.margin) == ("ok", 1e-4)


def test_missing_result_is_an_error_and_missing_task_is_skipped(tmp_path):
    run(tmp_path, "constant")
    with pytest.raises(rulbench.ConfigurationError, match="has no result of ridge on small"):
        verify_method(tmp_path, "ridge")
    with pytest.raises(rulbench.ConfigurationError, match="no result of constant on tiny"):
        rulbench.verify_results("constant", [TASK, make_crack_task()], out=tmp_path)
    (row,) = rulbench.verify_results("constant", out=tmp_path).itertuples()
    assert row.result == "skipped" and "--task" in row.detail
