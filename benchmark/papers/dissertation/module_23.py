"""The page of the dissertation's comparison on one MOSFET, under two definitions of end of life."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from rulbench.core import Floats
from rulbench.datasets import mosfet
from rulbench.datasets.parts import mosfet_common
from rulbench.evaluation.baseline import BASELINE_NAMES
from rulbench.evaluation.fold_result import Status
from rulbench.papers.dissertation import reported_values as reported
from rulbench.papers.dissertation.forecasts import (
    LATE_COUNT,
    REPORTED,
    TRUE_RUL,
    Forecast,
    collect_forecasts,
    extract_forecast,
    get_life_maes,
)
from rulbench.papers.dissertation.module_23_plot import ForecastPanel, draw_module
from rulbench.papers.dissertation.reported_values import ENSEMBLE, MODULE_23
from rulbench.papers.dissertation.results import (
    ForecastResult,
    MosfetResult,
    PriorResult,
    PriorTrial,
    Readings,
)
from rulbench.papers.study_results import (
    LEGEND,
    NOT_RUN,
    UNAVAILABLE,
    StudyResults,
    describe_difference,
    format_mean_and_range,
    format_references,
    format_seed_range,
)
from rulbench.report import markdown as md
from rulbench.report.plotting import Files, PlotSpec
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry

PATH, PLOT_PATH = "module-23.md", "figures/_module-23.png"
TITLE = "Module 23: one MOSFET, ten predictions"
TASK = "mosfet-threshold"
EXTENSION = "quantile-lstm-soft"
MAE_COUNTS = {"all ten": len(TRUE_RUL), "last six": LATE_COUNT}
"""The number of predictions that each MAE covers, by its name in a column title."""
FALLBACK_NOTE = "`†`: the method abstained at some of the ten times, where the fallback is scored."
REFERENCES = reported.REFERENCE, mosfet.THRESHOLD_CITATION, mosfet_common.CITATION


@dataclass(frozen=True, eq=False)
class Setting:
    """One definition of the end of life, with the results under it."""

    end_of_life: str
    seeds: Sequence[ForecastResult]
    """Empty if the study has not been run."""
    forecasts: dict[str, Forecast]

    @property
    def label(self) -> str:
        minute = f", minute {self.seeds[0].timed.life:.0f}" if self.seeds else ""
        return self.end_of_life + minute


def build_files(studies: StudyResults) -> Files:
    leaderboard = studies.leaderboards.get(TASK)
    if leaderboard and MODULE_23 not in leaderboard.task.test_ids:  # Another task has this name.
        leaderboard = None
    recording_seeds = studies.load_results("mosfet-modules", MosfetResult)
    threshold_seeds = studies.load_results("mosfet-forecasts", ForecastResult)
    trials = [t for fold in studies.load_results("mosfet-priors", PriorResult) for t in fold.trials]
    readings = studies.load_results("mosfet-readings", Readings)
    if not (recording_seeds or threshold_seeds or trials or (leaderboard and leaderboard.entries)):
        return {}
    recording = Setting("end of recording", recording_seeds, collect_forecasts(recording_seeds))
    forecasts = _extract_forecasts(leaderboard) | collect_forecasts(threshold_seeds)
    threshold = Setting("threshold", threshold_seeds, forecasts)
    settings = {name: recording if name == ENSEMBLE else threshold for name in REPORTED}
    plots = _build_plots(readings[0], settings) if readings else {}
    introduction = (
        "Saadon 2021 compares its quantile LSTM with three methods of Celaya et al. 2011 on one "
        f"power MOSFET: its module 23, which is NASA's test {MODULE_23}. Each method predicts the "
        f"RUL ten times, from {TRUE_RUL[0]:g} to {TRUE_RUL[-1]:g} minutes before the end of life, "
        f"without having trained on this device.\n\n{LEGEND} Each seed is scored separately: a "
        "cell has the mean absolute error (MAE) in minutes, as the mean over seeds and their range."
    )
    body = [
        "## The dissertation's four methods",
        _summarize_differences(settings),
        *_format_four_methods(settings),
        *(
            f"![The indicator, the threshold, and each method's forecasts]({path})"
            for path in plots
        ),
        md.format_list(_describe_limits(leaderboard)),
        md.format_details("The ten predictions", *_format_predictions(settings)),
        "## When each classifier fires",
        *_format_firings(recording, threshold),
        "## The other methods",
        *_format_other_methods(threshold, leaderboard),
        "## A vague prior",
        *(_format_priors(trials, threshold) if trials else [NOT_RUN]),
        *format_references(*REFERENCES),
    ]
    return {PATH: studies.format_page(TITLE, introduction, body, "tox -e bench"), **plots}


def _extract_forecasts(leaderboard: Leaderboard | None) -> dict[str, Forecast]:
    if leaderboard is None:
        return {}
    forecasts = {e.result.method: extract_forecast(leaderboard, e) for e in leaderboard.ranked}
    return {name: forecast for name, forecast in forecasts.items() if forecast}


def _get_failure_minute() -> float:
    return float(mosfet_common.read_labels()[MODULE_23]["failure_minute"])


def _format_mae(forecast: Forecast | None, last_count: int = len(TRUE_RUL)) -> str:
    if forecast is None:
        return md.MISSING_VALUE
    mark = "" if forecast.is_answered[:, -last_count:].all() else "†"
    return format_mean_and_range(forecast.compute_maes(last_count)) + mark


def _format_marked_table(header: list[str], rows: list[list[str]], left: int = 1) -> Iterator[str]:
    """Format a table, and explain the fallback's mark if a cell has it."""
    yield md.format_table(header, rows, left)
    if any(cell.endswith("†") for row in rows for cell in row[left:]):
        yield FALLBACK_NOTE


def _summarize_differences(settings: dict[str, Setting]) -> str:
    """Compare each method with its reported MAE, over the predictions that the paper has."""
    sentences = []
    for name, setting in settings.items():
        if forecast := setting.forecasts.get(name):
            count = int(REPORTED[name].is_answered.sum())
            maes = (float(each.compute_maes(count).mean()) for each in (forecast, REPORTED[name]))
            span = "" if count == len(TRUE_RUL) else f" (on the last {count} predictions)"
            sentences.append(
                f"`{name}`{span}: our MAE is **{describe_difference(*maes)}** the reported one."
            )
    return md.format_list(sentences)


def _format_four_methods(settings: dict[str, Setting]) -> Iterator[str]:
    rows = []
    for name, setting in settings.items():
        rows.append([f"`{name}`", setting.label])
        for count in MAE_COUNTS.values():
            (mae,) = REPORTED[name].compute_maes(count)
            reported_cell = UNAVAILABLE if np.isnan(mae) else f"*{mae:.1f}*"
            rows[-1] += [_format_mae(setting.forecasts.get(name), count), reported_cell]
    header = ["Method", "End of life"]
    for span in MAE_COUNTS:
        header += [f"MAE, {span}", f"*Reported, {span}*"]
    yield from _format_marked_table(header, rows, left=2)


def _describe_limits(leaderboard: Leaderboard | None) -> list[str]:
    link = md.format_link(leaderboard.task) if leaderboard else f"`{TASK}`"
    start, end = mosfet.BASELINE_START_MINUTE, mosfet.BASELINE_END_MINUTE
    return [
        "**The first row is not comparable with the others.** As in the dissertation's Table 10, "
        "it counts down to the end of the recording, long after the device has failed. It uses "
        "`preset=mosfet` and the dissertation's split.",
        f"**The indicator's baseline, minutes {start:g} to {end:g}, was chosen after looking at "
        "this device**, which Celaya et al. have crossing the threshold at minute *228*. No "
        "parameter of these four methods was tuned on it.",
        "**One device cannot rank methods**: its ten errors mostly repeat one estimate of one "
        f"lifetime. {link} tests every device that reaches the threshold.",
        "The reported MAEs are computed from the predictions in Table 10, which prints no MAE. Its "
        f"`{ENSEMBLE}` row is an exact exponential in RUL, so it looks like a fitted curve: the "
        "method's own predictions are piecewise linear.",
        "Our data is a public extract, with a reconstructed time axis and no current or voltage "
        "channels. The settings of `gpr`, `ekf` and `particle-filter` are our own.",
    ]


def _format_predictions(settings: dict[str, Setting]) -> Iterator[str]:
    yield "Predicted RUL in minutes, as the range over seeds."
    header, columns = ["True RUL"], [[f"{rul:g}" for rul in TRUE_RUL]]
    for name, setting in settings.items():
        if forecast := setting.forecasts.get(name):
            marks = np.where(forecast.is_answered.all(axis=0), "", "†")
            cells = zip(map(format_seed_range, forecast.rul.T), marks, strict=True)
            header.append(f"`{name}`")
            columns.append([f"{cell}{mark}" for cell, mark in cells])
        header.append(f"*{name}, reported*")
        columns.append(["*none*" if np.isnan(x) else f"*{x:.1f}*" for x in REPORTED[name].rul[0]])
    yield from _format_marked_table(header, [list(row) for row in zip(*columns, strict=True)])


def _format_firings(recording: Setting, threshold: Setting) -> Iterator[str]:
    if not any(_get_firing_ages(setting).size for setting in (recording, threshold)):
        yield NOT_RUN
        return
    yield (
        f"`{ENSEMBLE}` has one classifier for each last fraction q of life. When one fires at age "
        "t, the predicted life becomes t / (1 - q). The tables give those ages, in minutes."
    )
    if (ages := _get_firing_ages(recording)).size:
        failure, fired = _get_failure_minute(), ages[~np.isnan(ages)]
        text = (
            f"**In the first row's setting, {np.sum(fired >= failure)} of the {len(fired)} "
            f"firings come after the device has failed**, at minute {failure:g}."
        )
        if len(delays := fired[fired >= failure] - failure):
            text += (
                f" They follow it by {delays.min():g} to {delays.max():g} minutes, so they detect "
                "the failure and do not predict it."
            )
        yield text
        yield _format_firing_table(recording, ages)
    if (ages := _get_firing_ages(threshold)).size:
        yield "With the threshold as the end of life, and the default parameters:"
        yield _format_firing_table(threshold, ages)


def _get_firing_ages(setting: Setting) -> Floats:
    """Return the ages by seed and classifier. NaN is a classifier that never fires."""
    return np.array([s.firings[MODULE_23].ages for s in setting.seeds if s.firings], dtype=float)


def _format_firing_table(setting: Setting, ages: Floats) -> str:
    levels = np.array(setting.seeds[0].levels, dtype=float)
    rows = [["Correct age", *(f"{age:.0f}" for age in setting.seeds[0].timed.life * (1 - levels))]]
    rows[0].append("")
    maes = setting.forecasts[ENSEMBLE].compute_maes()
    for seed, seed_ages, mae in zip(setting.seeds, ages, maes, strict=True):
        cells = ("never" if np.isnan(age) else f"{age:.0f}" for age in seed_ages)
        rows.append([f"Seed {seed.seed}", *cells, md.format_number(mae, 1)])
    titles = (f"Last {md.format_percent(level)}" for level in levels)
    return md.format_table(["Classifier", *titles, "MAE, all ten"], rows)


def _format_other_methods(threshold: Setting, leaderboard: Leaderboard | None) -> Iterator[str]:
    entries = leaderboard.entries if leaderboard else {}
    names = [name for name in threshold.forecasts if ":prior=" not in name or name in entries]
    names.sort(key=lambda name: threshold.forecasts[name].compute_maes().mean())
    names += [name for name in entries if name not in names]
    if not names:
        yield NOT_RUN
        return
    rows = []
    problems: list[str] = []
    for name in names:
        entry, forecast = entries.get(name), threshold.forecasts.get(name)
        label = entry.format_label() if entry else md.escape_text(name)
        rows.append([label + _describe_role(name)])
        rows[-1] += [_format_mae(forecast, count) for count in MAE_COUNTS.values()]
        if leaderboard and entry:
            rows[-1] += [format_mean_and_range(get_life_maes(leaderboard, entry))]
            rows[-1] += [md.format_number(entry.loss if entry.rank else np.nan, 1)]
            problems += _describe_problems(entry)
        else:
            rows[-1] += [md.MISSING_VALUE] * 2
    yield (
        "Here every method counts down to the threshold with its default parameters, so all rows "
        "are comparable. The four methods above are included. The last two columns come from the "
        f"leaderboard of `{TASK}`, and cover every minute of life. Our own methods, such as "
        "`auto`, were developed partly on that task's folds, which favors them."
    )
    header = ["Method", *(f"MAE, {span}" for span in (*MAE_COUNTS, "whole life", "all devices"))]
    yield from _format_marked_table(header, rows)
    if leaderboard and any(e.result.method not in threshold.forecasts for e in leaderboard.ranked):
        problems.append(
            "A result with several seeds stores only their mean prediction, so it has no MAE at "
            "the ten times unless the study `mosfet-forecasts` fits that method."
        )
    yield md.format_list(problems)


def _describe_role(method: str) -> str:
    if method == EXTENSION:
        return ", our extension"
    return ", sensor-free" if method in BASELINE_NAMES else ""


def _describe_problems(entry: LeaderboardEntry) -> Iterator[str]:
    name = md.escape_text(entry.result.method)
    if entry.result.status != Status.OK:
        yield f"{name}, {entry.result.status}: {md.escape_text(entry.result.reason)}"
    if entry.stale:
        yield f"{name} is stale: {md.escape_text(entry.stale)}."


def _format_priors(trials: Sequence[PriorTrial], threshold: Setting) -> Iterator[str]:
    """Show both priors on module 23, and compare them on the devices that did not suggest one."""
    maes: dict[str, dict[str, list[float]]] = {}
    for trial in trials:
        if trial.device != MODULE_23:
            maes.setdefault(trial.method, {}).setdefault(trial.prior, []).append(trial.mae)
    rows = []
    for method, by_prior in maes.items():
        fleet, vague = np.array(by_prior["fleet"]), np.array(by_prior["vague"])
        forecasts = map(threshold.forecasts.get, (method, f"{method}:prior=vague"))
        means = (md.format_number(values.mean(), 1) for values in (fleet, vague))
        improved = f"{np.count_nonzero(vague < fleet)} of {len(fleet)}"
        rows.append([f"`{method}`", *map(_format_mae, forecasts), *means, improved])
    yield (
        "By default, the filters' prior comes from the lives of the other devices. With "
        "`prior=vague`, a device's own curve determines the fit. Module 23 suggested that option, "
        "so the other devices are its test: each is held out in turn, and scored over its life."
    )
    header = [
        "MAE of",
        "Module 23, default",
        "Module 23, vague",
        "Others, default",
        "Others, vague",
    ]
    yield from _format_marked_table([*header, "Others improved"], rows)


def _build_plots(readings: Readings, settings: dict[str, Setting]) -> Files:
    panels, events = [], {"failure": _get_failure_minute()}
    for name, setting in settings.items():
        if setting.seeds:
            life = events[setting.end_of_life] = setting.seeds[0].timed.life
            panels.append(ForecastPanel(name, life, setting.forecasts[name].rul.tolist()))
    if not panels:
        return {}
    firing_ages = [s.firings[MODULE_23].ages for s in settings[ENSEMBLE].seeds if s.firings]
    return {PLOT_PATH: PlotSpec(draw_module, astuple(readings), events, firing_ages, panels)}
