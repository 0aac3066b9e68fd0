"""Finding methods and tasks."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.task_factories import (
    TASK_FILE,
    get_metric_values,
    get_statuses,
    make_crack_task,
    prepend_text,
    run_cli,
    write_plugin,
)
from sklearn.ensemble import ExtraTreesRegressor

import rulbench
import rulbench.methods
from rulbench import RulbenchError
from rulbench.execution.registry import Registry, load_method_registry
from rulbench.execution.selection import select_methods
from rulbench.methods.ridge import Ridge
from rulbench.results.store import Store


@pytest.fixture
def methods_directory(tmp_path, monkeypatch):
    """A directory that counts as part of methods/."""
    monkeypatch.setattr(rulbench.methods, "__path__", [*rulbench.methods.__path__, str(tmp_path)])
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(vars(sys.modules[name]).get("__file__")):
            del sys.modules[name]


def test_no_built_in_plugin_is_broken():
    assert "broken" not in {*rulbench.list_methods()["suite"], *rulbench.list_tasks()["suite"]}


def test_broken_plugin_is_reported_and_hides_no_other(methods_directory):
    write_plugin(methods_directory, "fresh")
    (methods_directory / "faulty.py").write_text("import no_such_module")
    listed = rulbench.list_methods().set_index("method")
    assert {"fresh", "ridge"} <= set(listed.index)
    assert "no_such_module" in listed["description"]["rulbench.methods.faulty"]
    with pytest.raises(RulbenchError, match=r"broken.*no_such_module"):
        rulbench.check("faulty")


def test_duplicate_name_is_an_error(methods_directory):
    path = write_plugin(methods_directory, "ridge")
    (methods_directory / "ridge.py").rename(methods_directory / "again.py")
    with pytest.raises(RulbenchError, match="both define 'ridge'"):
        rulbench.list_methods()
    (methods_directory / "again.py").rename(path)
    with pytest.raises(RulbenchError, match="both define 'ridge'"):
        rulbench.check(path)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("rigde", "Did you mean 'ridge'"),
        ("ridge:alfa=1", "expected one of: alpha"),
        ("no.py", "not exist"),
    ],
)
def test_invalid_spec_error_suggests_a_fix(spec, message):
    with pytest.raises(RulbenchError, match=message):
        rulbench.check(spec)


@pytest.mark.parametrize("attribute", ["version = '1.0'", "authors = ['A', 'B']"])
def test_attribute_that_records_cannot_store_is_refused(tmp_path, attribute):
    with pytest.raises(rulbench.PluginError, match=f"mine: {attribute.split()[0]} must be"):
        rulbench.check(write_plugin(tmp_path, "mine", body=attribute))


def test_spec_parameters_parse_as_literals_or_strings():
    spec = "quantile-lstm:quantiles=(0.5,0.2),preset=mosfet"
    (plugin,) = select_methods([spec])
    assert (plugin.value.quantiles, plugin.value.preset) == ((0.5, 0.2), "mosfet")


def test_entry_points_add_methods_and_tasks(tmp_path):
    write_plugin(tmp_path, "packaged")
    (tmp_path / "packaged_data.py").write_text(TASK_FILE)
    (info := tmp_path / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[rulbench.methods]\na = packaged:Plugin\n[rulbench.datasets]\nb = packaged_data\n"
    )
    process = run_cli(
        tmp_path, "run", "--task", "tiny", "--method", "packaged", PYTHONPATH=str(tmp_path)
    )
    assert process.returncode == 0 and "| packaged" in process.stdout, process.stderr


def test_python_objects_run_as_methods(tmp_path):
    trees = rulbench.Regressor("my-trees", ExtraTreesRegressor(5))
    results = rulbench.run([make_crack_task()], [trees, Ridge(alpha=1.0)], out=tmp_path)
    assert get_statuses(results) == {"my-trees": "ok", "ridge:alpha=1.0": "ok"}
    stumps = rulbench.run([make_crack_task()], [trees.with_params(max_depth=1)], out=tmp_path)
    key = "tiny", "my-trees", "life", "rmse"
    assert get_metric_values(stumps)[key] > get_metric_values(results)[key]
    assert set(rulbench.check(trees)["result"]) == {"ok"}


def test_new_never_overwrites(tmp_path):
    path = rulbench.new(tmp_path / "my-idea")
    assert set(rulbench.check(path)["result"]) == {"ok"}
    for name, message in (
        ("my-idea", "exists"),
        ("ridge", "already a method"),
        ("a b", "name must be"),
    ):
        with pytest.raises(RulbenchError, match=message):
            rulbench.new(tmp_path / name)


def test_new_torch_template_defines_a_network(tmp_path):
    (plugin,) = select_methods([rulbench.new(tmp_path / "my-net", torch=True)])
    assert isinstance(plugin.value, rulbench.Network)


@pytest.mark.parametrize("torch", [False, True])
def test_new_method_in_methods_passes_check_and_ruff(methods_directory, torch):
    """tests/lint.py runs mypy and the import layer check on the same files."""
    path = rulbench.new(methods_directory / "a-submitted-method-with-a-long-name", torch=torch)
    results = rulbench.check(f"{path.stem}:steps=10,window=4" if torch else path.stem)
    assert set(results["result"]) == {"ok"} and "lazy imports" in set(results["check"])
    pytest.importorskip("ruff")
    config = Path(__file__).parents[2] / "pyproject.toml"
    for command in (["check"], ["format", "--check"]):
        options = "--no-cache", "--config", config, path
        subprocess.run([sys.executable, "-m", "ruff", *command, *options], check=True)


def test_check_rejects_eager_import_in_methods(methods_directory):
    prepend_text(write_plugin(methods_directory, "eager"), "import scipy")
    (row,) = rulbench.check("eager").query("result != 'ok'").itertuples()
    assert row.check == "lazy imports" and "loads scipy" in row.advice


def test_parameter_file_beside_method_applies_to_run_staleness_and_verify(methods_directory):
    out, tasks = methods_directory / "out", ["sim-crack"]
    rulbench.new(methods_directory / "submitted")
    text = "method = 'submitted'\n[tasks.sim-crack]\nalpha = {}"
    (params := methods_directory / "submitted.params.toml").write_text(text.format(1000))
    rulbench.run(tasks, ["submitted"], out=out, debug=True, records_only=True)
    (result,) = Store(out).load_results("sim-crack")
    assert (result.method, result.parameters) == ("submitted", {"alpha": "1000"})
    rulbench.rebuild(out, check=True, records_only=True)
    params.write_text(text.format(10))
    assert "expected {'alpha': '10'}" in rulbench.verify_results("submitted", out=out)["detail"][0]
    with pytest.raises(RulbenchError, match="submitted on sim-crack is stale"):
        rulbench.rebuild(out, check=True, records_only=True)


def test_run_discovers_plugins_once(tmp_path, monkeypatch):
    packages, discover = [], Registry.__post_init__
    monkeypatch.setattr(
        Registry, "__post_init__", lambda r: [packages.append(r.package), discover(r)]
    )
    rulbench.run(["sim-crack"], ["constant"], out=tmp_path, debug=True)
    assert sorted(packages) == ["rulbench.datasets", "rulbench.methods"]


def test_built_in_methods_depend_on_no_harness_code():
    """An edit to the harness or the reports then triggers no replay."""
    harness = "cli", "commands", "execution", "papers", "report", "results", "userdata"
    for plugin in load_method_registry().plugins.values():
        modules = plugin.dependencies.installed_files
        assert plugin.modules[0] in modules
        assert [module for module in modules if module.split(".")[1] in harness] == []


def test_listing_imports_nothing_heavy():
    code = (
        "import sys, rulbench.cli, rulbench.commands.list as c; c.describe_methods()"
        "; c.describe_tasks();"
        "print(*{'torch', 'sklearn', 'pandas', 'scipy', 'lightgbm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", code]).strip() == b""


def test_every_public_name_loads_and_is_documented():
    names = re.findall(r" as (\w+)", inspect.getsource(rulbench))
    assert len(names) > 30
    for name in names:
        assert re.search(
            "Parameters|Returns|Attributes|Error", getattr(rulbench, name).__doc__ + name
        )


def test_importing_a_command_adds_no_library_to_a_plugin(tmp_path):
    path = write_plugin(tmp_path, "script")
    before = select_methods([path])[0].dependencies.libraries
    prepend_text(Path(path), "from rulbench import load_task, run\n")
    assert select_methods([path])[0].dependencies.libraries == before
