"""A second run, a second table or a repeated option never discards what the user gave."""

import pytest
from helpers.table_factories import make_layout, simulate_life, simulate_table
from helpers.task_factories import make_fleet
from typer.main import get_command
from typer.testing import CliRunner

import rulbench
from rulbench.cli import app
from rulbench.results.editable_outputs import write_editable_output
from rulbench.results.overwrite_protection import PAGE_MARKER, is_generated
from rulbench.results.store import Store

HEADER = b"unit,age,rul,low,high,method\n"


@pytest.mark.parametrize("command", get_command(app).commands.values(), ids=lambda each: each.name)
def test_every_single_valued_option_is_refused_when_repeated(command):
    for option in command.params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            flag = option.opts[0]
            arguments = [flag, "1", f"{flag}=2"]
            with pytest.raises(Exception, match=f"{flag} takes one value, but was given 2 times"):
                command.make_context(command.name, arguments)


def test_repeated_option_is_a_usage_error():
    result = CliRunner().invoke(app, ["run", "--out", "a", "--out", "b"], env={"COLUMNS": "200"})
    assert result.exit_code == 2 and "--out takes one value" in result.output


def test_repeatable_options_and_flags_may_repeat():
    arguments = ["--task", "a", "--task", "b", "--force", "--force"]
    context = get_command(app).commands["run"].make_context("run", arguments)
    assert list(context.params["tasks"]) == ["a", "b"]


def test_each_dataframe_keeps_its_own_results(tmp_path):
    first, second = simulate_table(), simulate_table(simulate_life("extra", 350))
    second.assign(wear=2 * second["wear"]).to_csv(tmp_path / "data.csv", index=False)
    options = {"layout": make_layout(), "methods": ["constant"], "debug": True}
    names = [
        rulbench.run(data=data, out=tmp_path / "out", **options)["task"][0]
        for data in (first, second, first, tmp_path / "data.csv")
    ]
    assert names == ["data", "data-2", "data", "data-3"]
    assert rulbench.rebuild(tmp_path / "out")["stale"].fillna("").eq("").all()


def test_each_unnamed_dataframe_of_predictions_keeps_its_result(tmp_path):
    task = rulbench.Task("linear", "Linear wear", lambda: make_fleet(range(20, 32)))
    points = rulbench.export(task, out=tmp_path / "export")
    for rul in (5, 9, 5):
        rulbench.score(points.assign(rul=rul), task, ["constant"], out=tmp_path)
    assert set(rulbench.rebuild(tmp_path)["method"]) >= {"external", "external-2"}
    assert len(Store(tmp_path).load_results("linear")) == 3


def test_only_edited_outputs_are_copied_before_replacement(tmp_path):
    store, path = Store(tmp_path), tmp_path / "forecast.csv"
    path.write_bytes(HEADER + b"of an earlier release")
    for content, edit in ((b"1", None), (b"2", b"2, inspected"), (b"3", None), (b"4", None)):
        write_editable_output(store, path.name, HEADER + content)
        if edit:
            path.write_bytes(HEADER + edit)
    assert {file.name: file.read_bytes()[len(HEADER) :] for file in tmp_path.glob("*.csv")} == {
        "forecast.csv": b"4",
        "forecast-edited.csv": b"of an earlier release",
        "forecast-edited-2.csv": b"2, inspected",
    }


@pytest.mark.parametrize(("first_line", "expected"), [(PAGE_MARKER, True), ("# Notes", False)])
def test_page_that_starts_with_merge_conflict_is_recognized(tmp_path, first_line, expected):
    path = tmp_path / "crack.md"
    path.write_text(f"<<<<<<< HEAD\n{first_line}\na\n=======\n{first_line}\nb\n>>>>>>> other\n")
    assert is_generated(path) == expected
