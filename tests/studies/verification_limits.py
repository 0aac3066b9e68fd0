"""How often the spread test of `verify` rejects honest records, and accepts other methods' figures.

    python tests/studies/verification_limits.py METHOD TASK

The method is fitted on 15 seeds. Ten are the refits, and the other five an honest record from a
machine on which every fit drifts as far as a new seed does.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from rulbench.execution import selection
from rulbench.execution.fits import FitRequest, execute_fits, list_fit_keys
from rulbench.execution.result_comparison import RefitSpread
from rulbench.execution.runner import Runner
from rulbench.results.records import MethodResult
from rulbench.results.store import Store

COMMITTED = Store(Path(__file__).parents[2] / "leaderboards")
SEED_COUNT, REFIT_COUNT, SPLIT_COUNT = 15, 10, 40


def expand_to_five_seeds(result, method):
    """Present a record as a forger would: on five seeds, under another method's name."""
    count = 5 // len(result.seeds)
    totals = {v: {m: x * count for m, x in values.items()} for v, values in result.totals.items()}
    return replace(result, method=method, seeds=list(range(5)), totals=totals, fold_losses=None)


def measure_limits(method, evaluator, fits):
    def score_seeds(seeds):
        return evaluator.score_fits(MethodResult(method, ""), {seed: fits[seed] for seed in seeds})

    refits, goal = [score_seeds([seed]) for seed in fits], evaluator.goal
    spread = RefitSpread(refits[:REFIT_COUNT], goal)
    print(f"{method} on {evaluator.task.name}: margin {spread.compute_margin(5):.1%}")
    results = [r for r in COMMITTED.load_results(evaluator.task.name) if r.status == "ok"]
    accepted = [r for r in results if not spread.compare_result(expand_to_five_seeds(r, method))]
    print(f"  of {len(results)} committed records, accepted: {[r.method for r in accepted]}")
    if len(refits) == SEED_COUNT:
        rng, rejected_count = np.random.default_rng(0), 0
        for _ in range(SPLIT_COUNT):
            seeds = rng.permutation(SEED_COUNT).tolist()
            spread = RefitSpread([refits[seed] for seed in seeds[:REFIT_COUNT]], goal)
            rejected_count += bool(spread.compare_result(score_seeds(seeds[REFIT_COUNT:])))
        print(f"  honest records rejected: {rejected_count} of {SPLIT_COUNT}")


if __name__ == "__main__":
    (plugin,), (task,) = selection.select_methods(sys.argv[1]), selection.select_tasks(sys.argv[2])
    evaluator = selection.load_evaluator(task, COMMITTED.directory)
    keys = list_fit_keys(evaluator.fleet, plugin.value, SEED_COUNT)
    request = FitRequest(plugin, evaluator.fleet, evaluator.goal, keys)
    with Runner() as runner:
        list(execute_fits(runner, [request]))
    measure_limits(plugin.name, evaluator, request.group_fits_by_seed())
