"""A method may load other units to pretrain on, and never those on which it is tested."""

from dataclasses import replace

import pytest
from helpers.task_factories import get_statuses, make_fleet, prepend_text, write_plugin

import rulbench
from rulbench import Fleet, History, Method, Task
from rulbench.datasets.simulated import simulate_crack_fleet
from rulbench.execution.leak_guard import check_loaded_units
from rulbench.load_tracking import compute_signature
from rulbench.results.store import Store

LOAD = "rulbench.load_task('sim-crack')"
HEADER = "import functools, threading, rulbench\nfrom rulbench.datasets import simulated"
PREDICT = "return Prediction(rows * 1.0, np.outer(rows, [1, 1, 1]))"
LEAKS = {
    "fit": {"fit": LOAD},
    "predict": {"predict": f"self.x = getattr(self, 'x', 0) or bool({LOAD})\n{PREDICT}"},
    "constructor": {"body": f"def __init__(self): {LOAD}"},
    "declines": {"body": f"def declines(self, facts): {LOAD}"},
    "import": {"body": f"count = len({LOAD}.units)"},
    "variant": {"fit": "rulbench.load_task('sim-crack:noise=1,share=0.5')"},
    "task-object": {"fit": "simulated.TASKS[0].load()"},
    "reader": {"fit": "simulated.simulate_crack_fleet(20)"},
    "reader-of-units": {"fit": "[simulated._simulate_crack(n, 0, 150) for n in range(20)]"},
    "swallowed": {"fit": f"try: {LOAD}\nexcept BaseException: pass"},
    "thread": {"fit": "t = threading.Thread(target=simulated.TASKS[0].load); t.start(); t.join()"},
}
PRETRAINING = {
    "other-task": {"fit": "simulated.simulate_engine_fleet(5)"},
    "other-seed": {"body": "count = len(simulated.simulate_crack_fleet(seed=1).units)"},
    "own-unit": {"predict": f"rulbench.Unit('1', history, history.time[-1] + 1)\n{PREDICT}"},
}


def keep_first_fold(fleet):
    return replace(fleet, folds=fleet.folds[:1])


TASK = Task(
    "cracks", "The first units of sim-crack", lambda: keep_first_fold(simulate_crack_fleet(20))
)


def write_method(directory, name, **parts):
    return prepend_text(write_plugin(directory, name, **{"predict": PREDICT} | parts), HEADER)


def run(out, methods, tasks=(TASK,), **options):
    return rulbench.run(tasks, methods, out=out, jobs=1, records_only=True, **options)


def test_each_way_to_load_test_units_disqualifies_and_pretraining_does_not(tmp_path):
    cases = LEAKS | PRETRAINING
    paths = [write_method(tmp_path, name, **parts) for name, parts in cases.items()]
    run(tmp_path, paths, debug=True)
    results = Store(tmp_path).load_results("cracks")
    assert {r.method for r in results if r.status == "ok"} == PRETRAINING.keys()
    assert all("loads test units" in r.reason for r in results if r.method in LEAKS)


def test_data_cached_during_another_task_is_noticed(tmp_path):
    (tmp_path / "cached_data.py").write_text(
        f"import functools, rulbench\n@functools.cache\ndef load(): return {LOAD}"
    )
    # A dynamic import keeps the module, and its cache, in the worker between jobs.
    fit = "__import__('cached_data').load()\nassert data.facts.cap"
    tasks = Task("other", "Other", lambda: keep_first_fold(make_fleet([9] * 6, cap=5))), TASK
    results = run(tmp_path, [write_method(tmp_path, "mine", fit=fit)], tasks)
    statuses = dict(zip(results["task"], results["status"].str[:12], strict=True))
    assert statuses == {"other": "ok", "cracks": "disqualified"}


def test_object_that_loaded_or_holds_the_fleet_before_the_run_is_disqualified(tmp_path):
    class Mine(Method):
        def __init__(self, name, prepare=None, fleet=None):
            self.name, self.fleet = name, fleet
            if prepare:
                prepare()

        def fit(self, data, seed):
            pass

        def predict(self, history, rows):
            return rulbench.Prediction(rows * 1.0, rows[:, None] * [1, 1, 1])

    inspected = rulbench.load_task("sim-crack")
    methods = [Mine("honest"), Mine("loads", TASK.load), Mine("holds", fleet=inspected)]
    statuses = get_statuses(run(tmp_path, methods, debug=True))
    assert [name for name, status in statuses.items() if status == "ok"] == ["honest"]


def test_file_may_define_both_a_task_and_a_method(tmp_path):
    path = write_plugin(tmp_path, "both", PREDICT)
    prepend_text(path, "task = rulbench.Task('own', 'Own', lambda: fleet)")
    prepend_text(path, f"{HEADER}\nfleet = simulated.simulate_crack_fleet(6, life=9)")
    assert get_statuses(run(tmp_path, [path], [path], debug=True)) == {"both": "ok"}


def check_overlap(loaded, tested):
    return check_loaded_units(set(map(compute_signature, loaded.units)), tested)


def test_resampled_copy_is_matched_by_ids_and_lifetimes():
    fleet = make_fleet([20, 22, 24, 26])
    units = (replace(u, history=History(u.history.time, -u.history.time)) for u in fleet.units)
    resampled = Fleet(fleet.facts, tuple(units), fleet.folds)
    assert check_overlap(resampled, fleet) and check_overlap(fleet, resampled)
    # One lifetime coincides, and the resampled readings are the same in every unit.
    others = (replace(u, life=u.life + (u.id != "0")) for u in resampled.units)
    assert check_overlap(Fleet(fleet.facts, tuple(others), ()), resampled) is None


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("loaded", "tested", "leaks"),
    [
        ("mosfet", "mosfet-threshold", True),
        ("filter-dissertation", "filter", True),
        ("cmapss-fd003", "cmapss-fd001", False),
    ],
)
def test_built_in_tasks_overlap_only_if_they_hold_the_same_units(loaded, tested, leaks):
    assert bool(check_overlap(rulbench.load_task(loaded), rulbench.load_task(tested))) == leaks
