"""Records are validated, and nobody else's file is replaced."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.task_factories import make_fleet, make_single_fold_task, write_plugin

import rulbench
from rulbench import ConfigurationError, DataError, Task
from rulbench.results.records import Attribution
from rulbench.results.store import Store


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    rulbench.run([make_single_fold_task()], ["constant"], out=directory)
    return directory


@pytest.fixture
def out(finished_run, tmp_path):
    return Path(shutil.copytree(finished_run, tmp_path / "out"))


def read_records(out):
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in out.glob("records/*/*")}


@pytest.mark.parametrize("name", ["README.md", "results.csv", "small.md", "figures/small.png"])
def test_foreign_file_is_never_replaced(out, name):
    (out / name).write_text("mine")
    with pytest.raises(ConfigurationError, match="did not write"):
        rulbench.rebuild(out)
    with pytest.raises(ConfigurationError, match="did not write"):
        rulbench.run([make_single_fold_task()], ["age-only"], out=out)
    assert (out / name).read_text() == "mine" and len(Store(out).load_results("small")) == 1


def test_locked_file_error_names_the_file(out, monkeypatch):
    def raise_permission_error(self, target):
        raise PermissionError(13, "Access is denied")

    (out / "results.csv").unlink()
    monkeypatch.setattr(Path, "replace", raise_permission_error)
    with pytest.raises(ConfigurationError, match=r"results\.csv: if it is open in Excel"):
        rulbench.rebuild(out)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields: fields.update(format=99), "upgrade rulbench"),
        (lambda fields: fields.update(status="great"), "damaged .status"),
        (lambda fields: fields.update(seeds="five"), "damaged .seeds"),
        (lambda fields: fields.update(seeds=[0, 1]), "one total per seed"),
        (lambda fields: fields.update(extra=1), "damaged .extra"),
        (lambda fields: fields.pop("data_hash"), "damaged .data_hash"),
        (lambda fields: fields["totals"]["life"].update(rmse=[0.1]), "unit losses give"),
        (lambda fields: fields["totals"]["life"].update(rmse=[float("nan")]), "finite"),
        (lambda fields: fields["totals"]["life"].update(cost=[1]), "have been edited"),
        (lambda fields: fields["unit_losses"]["life"]["mae"].pop(), "one loss per test unit"),
        (lambda fields: fields.update(fold_losses=[[0.1]]), "have been edited"),
        (lambda fields: fields.update(fold_losses=[[1, 2]]), "one loss per seed and fold"),
    ],
)
def test_newer_or_edited_record_is_refused_and_left_unchanged(out, edit, message):
    path = out / "records/small/constant.json"
    fields = json.loads(path.read_text())
    edit(fields)
    path.write_text(content := json.dumps(fields))
    with pytest.raises(DataError, match=message):
        rulbench.rebuild(out, check=True)
    with pytest.raises(DataError, match=message):
        rulbench.run([make_single_fold_task()], ["constant"], out=out, force=True)
    assert path.read_text() == content


def test_adding_a_method_changes_no_shared_record(out):
    before = read_records(out)
    rulbench.run([make_single_fold_task()], ["age-only"], out=out)
    after = read_records(out)
    assert {name for name in after if after[name] != before.get(name)} == {
        "records/small/age-only.json",
        "records/_variants/age-only.csv",
    }


def test_record_holds_fold_losses_attribution_and_parameters(tmp_path):
    lives = [10, 20, 30, 40, 50]
    fleet = make_fleet(lives)
    body = "authors, url = 'Us', 'https://example.org'\n    def __init__(self, k=0): self.k = k"
    path = write_plugin(tmp_path, "flat", "return 0.0 * rows + self.seed", "self.seed = seed", body)
    task = Task("lives", "Lives", lambda: fleet, metric="mae")
    rulbench.run([task], [f"{path}:k=(1, 2)"], seeds=2, jobs=1, out=tmp_path / "out")
    (result,) = Store(tmp_path / "out").load_results("lives")
    # Each fold tests one unit, whose RUL counts down from life - 1 to 1.
    mean_rul = np.array([fleet.by_id[fold.test[0]].life / 2 for fold in fleet.folds])
    assert result.fold_losses == [list(mean_rul), list(mean_rul - 1)]
    assert result.first_fold_totals["life"]["mae"] == [mean_rul[0]]
    assert result.attribution == Attribution("Us", "", "https://example.org")
    assert result.parameters == {"k": "(1,2)"}
    assert result.description.parameter_values == {"k": "(1, 2)"}
