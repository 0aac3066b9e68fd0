import json

import pytest
from helpers.task_factories import TASK_FILE, make_crack_task, run_cli, write_plugin

import rulbench


@pytest.fixture
def regress(tmp_path):
    (tmp_path / "tiny.py").write_text(TASK_FILE)

    def regress(*options, level=20, work=100_000):
        predict = f"return np.full(len(rows), {level} + self.seed / 10)"
        path = write_plugin(tmp_path, "gated", predict, f"self.seed = seed\nsum(range({work}))")
        arguments = ["--method", path, "--task", "tiny.py", "--baseline", "baseline.json"]
        return run_cli(tmp_path, "regress", *arguments, *options)

    return regress


def test_regression_reports_method_with_old_and_new_value(regress, tmp_path):
    assert "--update" in regress().stderr
    assert regress("--update").returncode == 0
    old = {row[2]: row[3] for row in json.loads((tmp_path / "baseline.json").read_text())}
    process = regress(level=35, work=3_000_000)
    assert process.returncode == 1
    assert f"FAILED gated, rmse on tiny: was {old['rmse']:.4g}, now " in process.stdout
    assert "FAILED gated, fit_ratio on tiny" in process.stdout
    assert "FAILED gated, rmse" not in regress().stdout


def test_failing_method_cannot_become_baseline(regress, tmp_path):
    process = regress("--update", level="np.nan")
    assert process.returncode == 1 and not (tmp_path / "baseline.json").exists()


def test_update_writes_only_the_named_methods_file(tmp_path, monkeypatch):
    monkeypatch.setattr("rulbench.commands.regress._measure_time_ratios", lambda *_: ())
    (other := tmp_path / "ridge.json").write_text("not read, and not written")
    (tmp_path / "constant.json").write_text('[["constant", "earlier", "mae", 1, 2]]')
    rulbench.regress(["constant"], [make_crack_task()], baseline=tmp_path, update=True, jobs=1)
    rows = json.loads((tmp_path / "constant.json").read_text())
    assert [row[1:3] for row in rows] == [["earlier", "mae"], ["tiny", "mae"], ["tiny", "rmse"]]
    assert other.read_text() == "not read, and not written" and len([*tmp_path.iterdir()]) == 2
