"""The dissertation's Figures 12, 13, 15 and 16, on the MOSFETs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from rulbench.core import Floats
from rulbench.evaluation.baseline import BASELINE_NAMES
from rulbench.papers.dissertation import plots
from rulbench.papers.dissertation import reported_values as reported
from rulbench.papers.dissertation.results import GridCell, MosfetResult, UnitPredictions
from rulbench.papers.study_results import average_seeds, format_reported, format_verdict
from rulbench.report import markdown as md
from rulbench.report.plotting import Files, PlotSpec

CURVES_PLOT, TRAJECTORIES_PLOT = "figures/_classifiers.png", "figures/_validation-modules.png"
ERROR_PLOTS = {"validation": "figures/_validation-errors.png", "test": "figures/_late-errors.png"}
CLAIMS = {"validation": reported.VALIDATION_CLAIMS, "test": reported.TEST_CLAIMS}
SPLITS = ("validation", "test")


def _format_classifier_names(seeds: Sequence[MosfetResult]) -> list[str]:
    return [f"last 1/{1 / level:.0f}" for level in np.array(seeds[0].levels)]


def _average_metric(seeds: Sequence[MosfetResult], split: str, metric: str) -> Floats:
    """Average over seeds: (classifiers, modules) for an area, (classifiers, points) for a curve."""
    return average_seeds([getattr(each, metric) for each in getattr(seed, split)] for seed in seeds)


def format_classifiers(seeds: Sequence[MosfetResult]) -> Iterator[str]:
    aucs, min_auc = _average_metric(seeds, "validation", "auc"), min(reported.AREAS["auc"])[0]
    verdict = "are reached" if (aucs >= min_auc).all() else "are not reached"
    yield (
        "Here and below, life ends when the recording does, which is not the failure: of the "
        "validation modules, three are right-censored and one has a faulty reading. Our public "
        f"extract also lacks the current and voltage channels. **The reported areas {verdict}**: "
        f"{(aucs >= min_auc).sum()} of our {aucs.size} validation AUCs reach the lowest reported "
        f"one, {format_reported(min_auc)}. Each cell is the range over modules of the mean over "
        f"{md.format_count(len(seeds), 'seed')}."
    )
    rows = []
    for metric, ranges in reported.AREAS.items():
        cells = [f"*{low:.2f} to {high:.2f}*" for low, high in ranges]
        rows.append([f"*{metric.upper()}, validation, reported*", *cells])
        for split in SPLITS:
            areas = _average_metric(seeds, split, metric)
            cells = [f"{by_module.min():.2f} to {by_module.max():.2f}" for by_module in areas]
            rows.append([f"{metric.upper()}, {split}", *cells])
    yield md.format_table(["Classifier", *_format_classifier_names(seeds)], rows)
    yield f"![Measured ROC and precision-recall curves, averaged over modules]({CURVES_PLOT})"


def _get_late_predictions(seed: MosfetResult, split: str) -> dict[str, UnitPredictions]:
    return seed.late if split == "test" else seed.validation_late


def _compute_relative_errors(
    seeds: Sequence[MosfetResult], split: str, method: str
) -> dict[str, Floats]:
    """Compute the absolute error as a fraction of RUL, and of life: each is (modules, times).

    Each seed's absolute errors are computed first, and then averaged.
    """

    def normalize_errors(unit: UnitPredictions, fallback: str) -> list[Floats]:
        true_rul = np.array(unit.true, dtype=float)
        errors = np.abs(unit.fill_abstentions(method, fallback)[0] - true_rul)
        return [errors / true_rul, errors / unit.life]

    mean = average_seeds(
        [normalize_errors(u, seed.reference) for u in _get_late_predictions(seed, split).values()]
        for seed in seeds
    )
    return {"RUL": mean[:, 0], "life": mean[:, 1]}


def format_validation_errors(seeds: Sequence[MosfetResult]) -> Iterator[str]:
    yield (
        "The dissertation gives errors as percentages, and does not say of what, so each claim is "
        "checked both ways. A percentage of life is lenient: always predicting 0 has an error "
        "equal to the fraction of life remaining. Absolute errors are computed for each seed, and "
        f"then averaged. Where the ensemble abstains, the fallback is `{seeds[0].reference}`. The "
        "baseline's rows show the sensor-free method with the lowest error on these modules, which "
        "favors the baseline. The validation modules also select each classifier's epoch."
    )
    yield from format_late_errors(seeds, "validation")
    yield f"![Predicted and true RUL of each validation module]({TRAJECTORIES_PLOT})"


def format_late_errors(seeds: Sequence[MosfetResult], split: str) -> Iterator[str]:
    errors = _compute_relative_errors(seeds, split, reported.ENSEMBLE)
    claim_rows = (
        [f"*{claim.text}*", *(_check_claim(claim, seeds[0].parts, e) for e in errors.values())]
        for claim in CLAIMS[split]
    )
    header = ["Reported error", *(f"As a percentage of {normalizer}" for normalizer in errors)]
    yield md.format_table(header, claim_rows, left=3)
    baselines = {name: _compute_relative_errors(seeds, split, name) for name in BASELINE_NAMES}
    rows = []
    for normalizer, fractions in errors.items():
        _, baseline = min((each[normalizer].mean(), name) for name, each in baselines.items())
        for title, values in (
            ("mean", fractions.mean(axis=0)),
            ("worst module", fractions.max(axis=0)),
            (f"`{baseline}`, mean", baselines[baseline][normalizer].mean(axis=0)),
        ):
            rows.append([f"Error / {normalizer}, {title}", *map(md.format_percent, values)])
    units = [unit for seed in seeds for unit in _get_late_predictions(seed, split).values()]
    rul = np.array([unit.answers[reported.ENSEMBLE] for unit in units], dtype=float)
    for title, mask in (("Prediction rate", ~np.isnan(rul)), ("Predictions of 0", rul == 0)):
        rows.append([title, *map(md.format_percent, mask.mean(axis=0))])
    yield md.format_table(["Life remaining", *(f"1/{number}" for number in seeds[0].parts)], rows)
    yield f"![Each {split} module's error]({ERROR_PLOTS[split]})"


def _check_claim(claim: reported.ErrorClaim, denominators: list[int], errors: Floats) -> str:
    """Count the modules that satisfy `claim`. `errors` has shape (modules, denominators).

    Errors are rounded to whole percents. Otherwise, a prediction of 0 with exactly `claim.bound`
    of life remaining would pass or fail by the rounding of its time step.
    """
    claimed_errors = errors[:, np.isin(denominators, claim.denominators)].round(2)
    is_below = (claimed_errors < claim.bound).all(axis=1)
    verdict = format_verdict((~is_below).sum() <= claim.exception_count)
    return f"{verdict}: {is_below.sum()} of {md.format_count(len(errors), 'module')}"


def format_grid(results: Sequence[GridCell]) -> Iterator[str]:
    best = min(results, key=lambda cell: cell.rmse)
    yield (
        "This is `seq2seq-lstm` on the sensors alone, with the dissertation's training and one "
        "seed. Each cell gives the RMSE in minutes and the correlation with the true RUL, on the "
        f"validation modules, at one time step in {best.every}. The lowest RMSE is "
        f"{md.format_number(best.rmse)}, with {best.hidden} hidden units and {best.epochs} epochs. "
        "Each fit keeps its best epoch on those same modules, so the values are optimistic, and a "
        "row is constant if longer training never helps. Reported values are not available."
    )
    cells = {}
    for cell in results:
        correlation = md.format_number(np.nan if cell.correlation is None else cell.correlation, 2)
        cells[cell.hidden, cell.epochs] = f"{md.format_number(cell.rmse)} (r = {correlation})"
    widths, epoch_counts = (sorted(set(values)) for values in zip(*cells, strict=True))
    rows = ([str(width), *(cells[width, count] for count in epoch_counts)] for width in widths)
    yield md.format_table(["Hidden units", *(f"{count} epochs" for count in epoch_counts)], rows)


def build_plots(seeds: Sequence[MosfetResult]) -> Files:
    curves, names = {}, _format_classifier_names(seeds)
    for split in SPLITS:
        pairs = np.stack([_average_metric(seeds, split, name) for name in ("roc", "precision")], 1)
        curves[split] = dict(zip(names, pairs.round(3).tolist(), strict=True))
    files: Files = {
        CURVES_PLOT: PlotSpec(plots.draw_classifier_curves, curves),
        ERROR_PLOTS["test"]: _build_error_plot(seeds, "test"),
    }
    if module_ids := seeds[0].validation_late:
        panels = {
            f"NASA's test {name}": [asdict(seed.firings[name]) for seed in seeds]
            for name in module_ids
        }
        files[ERROR_PLOTS["validation"]] = _build_error_plot(seeds, "validation")
        files[TRAJECTORIES_PLOT] = PlotSpec(plots.draw_trajectories, panels, "min", 4)
    return files


def _build_error_plot(seeds: Sequence[MosfetResult], split: str) -> PlotSpec:
    module_ids = _get_late_predictions(seeds[0], split)
    errors = {
        normalizer: dict(zip(module_ids, values.round(3).tolist(), strict=True))
        for normalizer, values in _compute_relative_errors(seeds, split, reported.ENSEMBLE).items()
    }
    bounds = [(claim.bound, claim.denominators) for claim in CLAIMS[split]]
    return PlotSpec(plots.draw_late_errors, seeds[0].parts, errors, bounds)
