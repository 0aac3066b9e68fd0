"""The dissertation's Tables 17 and 18, and its Figures 20 to 24, on the filter runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from rulbench.core import Floats
from rulbench.evaluation.metrics import compute_mean
from rulbench.papers.dissertation import plots
from rulbench.papers.dissertation.reported_values import TABLE_17, TABLE_18
from rulbench.papers.dissertation.results import FiringResult
from rulbench.papers.study_results import average_seeds, describe_difference, format_reported
from rulbench.report import markdown as md
from rulbench.report.plotting import Files, PlotSpec

RUNS_PLOT, LIVES_PLOT = "figures/_filter-runs.png", "figures/_filter-lives.png"
INPUT_TITLES = {
    (True, True): "all",
    (True, False): "no covariates",
    (False, True): "no age",
    (False, False): "sensors only",
}
"""By whether the ensemble reads the age, and the covariates."""
type Seeds = Sequence[FiringResult]
type ReportedTable = Mapping[str, Sequence[float]]


def format_table_17(results: Sequence[FiringResult]) -> Iterator[str]:
    variants = {
        title: seeds
        for inputs, title in INPUT_TITLES.items()
        if (seeds := [result for result in results if (result.age, result.covariates) == inputs])
    }
    seeds = variants["all"]
    unit_count, test_count = seeds[0].all.units, seeds[0].test.units
    yield (
        f"Means over {md.format_count(len(seeds), 'seed')}. Table 17 scores all {unit_count} runs, "
        "including the training runs, so this table does too. `covariates-only` reads no sensor, "
        f"and is scored at the same time steps. {_compare_with_reported(seeds, 'all', TABLE_17)}"
    )
    yield _format_firing_table(seeds, "all", TABLE_17)
    yield (
        "The reported M, the mean absolute percentage error, cannot follow from the reported MAE "
        "under the dissertation's own formula: at the last classifier, "
        f"{format_reported(TABLE_17['mae'][-1])} s is about 8% of the RUL. The next table covers "
        f"only the {test_count} held-out runs, for which reported values are not available."
    )
    yield _format_firing_table(seeds, "test")
    yield "### Without age or covariates"
    rows, findings = [], []
    for title, variant in variants.items():
        mae, test_mae = (_average_metric(variant, split, "mae")[-1] for split in ("all", "test"))
        fired = md.format_percent(_compute_fired_fractions(variant, "all")[-1])
        rows.append([title, md.format_number(mae), md.format_number(test_mae), fired])
        if title != "all" and not np.isnan(mae):
            ratio = mae / _average_metric(seeds, "all", "mae")[-1]
            relation = "still no higher" if mae <= compute_mean(TABLE_17["mae"]) else "higher"
            findings.append(
                f"With {title}, the error is {ratio:.1f} times that with all inputs, and "
                f"{relation} than in Table 17."
            )
    header = ["Inputs", f"MAE (s), all {unit_count}", f"MAE (s), {test_count} held out", "Fired"]
    yield md.format_table(header, rows)
    yield md.format_list(findings)


def format_table_18(seeds: Seeds) -> Iterator[str]:
    if seeds:
        yield (
            f"Means over {md.format_count(len(seeds), 'seed')}, on your {seeds[0].test.units} "
            f"runs. {_compare_with_reported(seeds, 'test', TABLE_18)}"
        )
        yield _format_firing_table(seeds, "test", TABLE_18)
    else:
        maes, percents = (", ".join(map(format_reported, values)) for values in TABLE_18.values())
        yield (
            "Not measured: these runs are not public. Supply your copy as the task "
            f"`filter-medium`. Reported, from the last 50% to the last 10% of life: MAE {maes} s; "
            f"M {percents}%."
        )


def format_runs(seeds: Seeds) -> Iterator[str]:
    """Describe the plots of `build_plots`. Each of `seeds` has its `firings`."""
    ages = np.array([[unit.ages for unit in seed.firings.values()] for seed in seeds], dtype=float)
    lives = np.array([[unit.life] for unit in seeds[0].firings.values()])
    is_early = ages < lives * (1 - np.array(seeds[0].levels, dtype=float))
    early_fraction = compute_mean(is_early[~np.isnan(ages)].astype(float))
    training_count = seeds[0].all.units - seeds[0].test.units
    yield (
        f"The runs are in the dissertation's order: {training_count} training runs, and then its "
        f"{seeds[0].test.units} validation runs, which are held out. Each line is one seed. It "
        "starts when the first classifier fires, and jumps when another does. The dissertation "
        "finds that most predictions are too short. Here, "
        f"{md.format_percent(early_fraction)} of the firings are early."
    )
    yield f"![Predicted and true RUL of each filter run]({RUNS_PLOT})"
    yield (
        "The classifier for the last fraction q of life, firing at age t, implies a life of "
        "t / (1 - q). Each dot is one seed."
    )
    yield f"![The life that each classifier implies for each run]({LIVES_PLOT})"


def build_plots(seeds: Seeds) -> Files:
    training_count, panels = seeds[0].all.units - seeds[0].test.units, {}
    for number, name in enumerate(seeds[0].firings, 1):
        title = f"run {number}" if number <= training_count else f"run {number}, held out"
        panels[title] = [asdict(seed.firings[name]) for seed in seeds]
    runs = list(panels.values())
    return {
        RUNS_PLOT: PlotSpec(plots.draw_trajectories, panels, "s", 8),
        LIVES_PLOT: PlotSpec(plots.draw_implied_lives, runs, seeds[0].levels, training_count),
    }


def _average_metric(seeds: Seeds, split: str, metric: str) -> Floats:
    """Average a field of `FiringErrors` over seeds: a value per classifier, and then their mean."""
    values = average_seeds(getattr(getattr(seed, split), metric) for seed in seeds)
    return np.append(values, compute_mean(values))


def _compute_fired_fractions(seeds: Seeds, split: str) -> Floats:
    return _average_metric(seeds, split, "fired") / int(getattr(seeds[0], split).units)


def _compare_with_reported(seeds: Seeds, split: str, table: ReportedTable) -> str:
    mae, baseline_mae = (_average_metric(seeds, split, name)[-1] for name in ("mae", "baseline"))
    target = compute_mean(table["mae"])
    text = (
        f"**The mean MAE is {md.format_number(mae)} s, {describe_difference(mae, target)} the "
        f"reported *{md.format_number(target)}* s.** `covariates-only` has "
        f"{md.format_number(baseline_mae)} s."
    )
    if (fired := _compute_fired_fractions(seeds, split)[-1]) < 1:
        text += f" The classifiers fired in only {fired:.1%} of cases; the rest are not scored."
    return text


def _format_firing_table(seeds: Seeds, split: str, table: ReportedTable | None = None) -> str:
    rows = []
    titles = {"mae": "MAE (s)", "m_percent": "M (%)", "baseline": "MAE (s), `covariates-only`"}
    for metric, title in titles.items():
        rows.append([title, *map(md.format_number, _average_metric(seeds, split, metric))])
        if table and metric in table:
            values = *table[metric], round(compute_mean(table[metric]), 2)
            rows.append([f"*{title}, reported*", *map(format_reported, values)])
    fractions = _compute_fired_fractions(seeds, split)
    rows.append(["Runs on which it fired", *map(md.format_percent, fractions)])
    levels = map(md.format_percent, np.array(seeds[0].levels, dtype=float))
    return md.format_table(["Classifier", *levels, "Mean"], rows)
