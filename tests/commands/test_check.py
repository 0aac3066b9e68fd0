import pytest
from helpers.task_factories import write_plugin

import rulbench
from rulbench.execution.registry import load_method_registry

NOISE = "np.random.default_rng({}).random()"
FAULTS = {
    "finite output": {"predict": "return rows / 0.0"},
    "ordered quantiles": {"predict": "return Prediction(rows, np.tile([3, 2, 1], (len(rows), 1)))"},
    "no look-ahead": {"predict": "return len(history) - rows"},
    "any rows": {"predict": "return np.arange(len(rows))"},
    "repeatable by seed": {
        "fit": f"self.x = {NOISE.format('')}",
        "predict": "return rows + 99 * self.x",
    },
    "no state between units": {"fit": "self.n = 0", "predict": "self.n += 1\nreturn rows + self.n"},
    "inputs untouched": {"fit": "data.train[0].history.sensors[0] = 0"},
    "one-row history": {"predict": "return rows + history.time[1]"},
    "constant channel": {
        "fit": "self.x = 1 / data.train[0].history.sensors.std(axis=0)",
        "predict": "return rows + self.x.sum()",
    },
    "small fleet": {"fit": "data.train[5]"},
    "no cap": {"fit": "self.top = 2 * data.facts.cap"},
    "validation held out": {
        "body": "trains_on_validation = False",
        "fit": "self.life = data.lives.mean()",
        "predict": "return self.life - history.time[rows]",
    },
    "pickling": {"fit": "self.f = lambda: 1"},
}


@pytest.mark.parametrize("name", load_method_registry().plugins)
def test_built_in_method_passes_check(name):
    if reason := load_method_registry().plugins[name].value.unavailable():
        pytest.skip(reason)
    results = rulbench.check(name)
    assert list(results[results["result"] == "FAILED"]["advice"]) == []


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FAULTS)
def test_each_check_catches_its_fault(tmp_path, name):
    results = rulbench.check(write_plugin(tmp_path, "faulty", **FAULTS[name])).set_index("check")
    assert set(results.index) == set(FAULTS)
    assert results["result"][name] == "FAILED" and len(results["advice"][name]) > 40


def test_check_rejects_false_determinism_claim(tmp_path):
    fit = f"self.x = {NOISE.format('seed')}"
    path = write_plugin(tmp_path, "seeded", "return rows + self.x", fit, "stochastic = False")
    assert list(rulbench.check(path).query("result != 'ok'")["check"]) == ["repeatable by seed"]


def test_check_accepts_early_stopping_on_validation_units(tmp_path):
    fit = (
        "lives = [unit.life for unit in data.train]\n"
        "self.life = min(lives, key=lambda x: sum(abs(x - u.life) for u in data.validation))"
    )
    predict = "return self.life - history.time[rows]"
    path = write_plugin(tmp_path, "stops", predict, fit, "trains_on_validation = False")
    assert set(rulbench.check(path)["result"]) == {"ok"}
