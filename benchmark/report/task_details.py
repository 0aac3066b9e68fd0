"""The collapsed sections of a task's page, which hold the metrics that do not rank it."""

from collections import Counter
from collections.abc import Iterator

from rulbench.evaluation import metrics
from rulbench.evaluation.metrics import METRICS
from rulbench.evaluation.views import VIEWS
from rulbench.report import markdown as md
from rulbench.report.columns import FIT_TIME, LATENCY, Column, format_metric_table
from rulbench.report.footnotes import group_by_remark
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.records import TaskRecord

ERROR_METRICS = ("rmse", "mae", "score", "m_percent", "answered")
RISK_METRICS = ("brier", "mean_risk", "observed_risk", "coverage90", "width90", "pinball")
SAXENA_2010 = "https://doi.org/10.36001/ijphm.2010.v1i1.1336"
RISK_TITLE = "Risk of failure within the horizon"


def format_sections(leaderboard: Leaderboard) -> Iterator[str]:
    yield md.format_details("Errors in every view", *_format_errors(leaderboard))
    if "within" in leaderboard.task.counts and leaderboard.task.view != "within":
        yield md.format_details(RISK_TITLE, *format_risks(leaderboard))
    yield md.format_details("Skill, seeds and speed", *_format_skill_and_speed(leaderboard))
    yield md.format_details("90% prediction intervals", *_format_intervals(leaderboard))
    yield md.format_details("Prognostic metrics and cost", *_format_prognostics(leaderboard))


def describe_view(task: TaskRecord, view: str) -> str:
    """Describe the points that `view` scores on this task."""
    unit_count, point_count = task.counts[view]
    details = [f"{md.format_count(unit_count, 'unit')}, {md.format_count(point_count, 'point')}"]
    if view == "within":
        min_age, max_age = task.age_range
        details.append(f"horizon {task.horizon:g}, and only ages {min_age:g} to {max_age:g}")
    elif view != "last_raw":
        details.append(f"true and predicted RUL capped at {task.cap:g}" if task.cap else "no cap")
    if unscored_count := task.sizes.test_count - unit_count:
        details.append(f"{md.format_count(unscored_count, 'test unit')} with no scored point")
    return f"{VIEWS[view].label} ({'; '.join(details)})"


def format_horizon(task: TaskRecord) -> str:
    """Format the horizon of view `within` with its unit, as unescaped text."""
    return md.format_time_span(task.horizon or 0, task.time_unit)


def format_risks(leaderboard: Leaderboard) -> Iterator[str]:
    task = leaderboard.task
    observed = md.format_risk(leaderboard.baseline.compute_value("within", "observed_risk"))
    yield (
        f"The observed rate of failure within {md.escape_text(format_horizon(task))} is "
        f"{observed}, over the points of view `within`. A method's risk is its predicted "
        "probability of that event, so its mean risk should match the rate. The Brier score is the "
        "mean squared error of the risks: lower is better. Coverage and width refer to the 90% "
        "prediction intervals, capped at the horizon. All are weighted for censoring (IPCW)."
    )
    yield format_metric_table(leaderboard, "within", RISK_METRICS, show_baseline=True)


def _format_errors(leaderboard: Leaderboard) -> Iterator[str]:
    for view in dict.fromkeys([leaderboard.task.view, *leaderboard.task.counts]):
        yield f"View `{view}`: {describe_view(leaderboard.task, view)}."
        yield format_metric_table(leaderboard, view, ERROR_METRICS)
        scores = {md.format_score(e.compute_value(view, "score")) for e in leaderboard.scored}
        if scores - {md.MISSING_VALUE} == {md.SCORE_OVERFLOW}:
            yield "Every score here is above a million. They are in [results.csv](results.csv)."
    yield (
        "The prediction rate is the fraction of points on which the method did not abstain. At the "
        "other points, a fallback's prediction is scored: that of the sensor-free method with the "
        f"lowest error on the training units ({_describe_fallbacks(leaderboard.task)})."
    )


def _describe_fallbacks(task: TaskRecord) -> str:
    fold_counts = Counter(task.fallback_methods).most_common()
    if len(fold_counts) == 1:
        return f"`{task.fallback_methods[0]}`"
    return ", ".join(f"`{name}` in {md.format_count(count, 'fold')}" for name, count in fold_counts)


def _format_skill_and_speed(leaderboard: Leaderboard) -> Iterator[str]:
    view, metric = leaderboard.task.view, leaderboard.task.metric
    yield "Skill is the fraction of the sensor-free baseline's error that a method removes."
    columns = [
        Column("Skill", lambda entry: md.format_percent(entry.skill)),
        Column("Seeds", lambda entry: str(len(entry.result.seeds))),
        Column("SD over seeds", lambda e: md.format_number(e.compute_seed_sd(view, metric))),
    ]
    yield format_metric_table(leaderboard, view, [metric], after=[*columns, FIT_TIME, LATENCY])
    if machines := sorted({name for entry in leaderboard.scored for name in entry.result.machines}):
        yield (
            "Fit time is per fold, and latency is the time for one prediction from a whole "
            f"history. Both use one thread of: {md.escape_text('; '.join(machines))}."
        )


def _format_intervals(leaderboard: Leaderboard) -> Iterator[str]:
    cap = leaderboard.task.cap
    yield (
        "View `life`. Native intervals come from the method itself; rulbench calibrates the others "
        "on units that the method was not trained on, and omits split conformal prediction's "
        "factor (n + 1) / n on purpose, since its refits already overstate the errors. "
        "Coverage should be near 90%, overall and in "
        f"each third of life{', and where the prediction is below the cap' if cap else ''}."
    )
    source = Column("Intervals", lambda entry: entry.result.intervals, is_text=True)
    coverages = [name for name in METRICS if name.startswith("coverage90")]
    yield format_metric_table(leaderboard, "life", coverages, before=[source])
    sharpness = ["width90", "pinball"]
    if not cap:
        sharpness.append("open90")
        yield (
            "An interval is unbounded if the data give no upper limit on the RUL. A method with "
            "any such interval has no width and no pinball loss."
        )
    yield format_metric_table(leaderboard, "life", sharpness)
    reasons = group_by_remark(leaderboard.scored, lambda entry: entry.result.no_intervals_reason)
    yield md.format_list(
        f"No intervals for {names}: {md.escape_text(reason)}." for reason, names in reasons
    )


def _format_prognostics(leaderboard: Leaderboard) -> Iterator[str]:
    names = [name for name in METRICS if name.startswith("alpha_lambda")]
    cap = leaderboard.task.cap
    notes = [
        "Alpha-lambda accuracy is the fraction of units whose point prediction is within "
        f"{metrics.ALPHA_LAMBDA_TOLERANCE:.0%} of the true RUL at that fraction of life"
        f"{f', with both capped at {cap:g}' if cap else ''} ([Saxena et al. 2010]({SAXENA_2010}))."
    ]
    if leaderboard.task.view != "last":
        names += ["horizon", "cost"]
        oracle = "the same policy applied to the true RUL, so a perfect predictor has 1.00"
        if leaderboard.task.baseline.score_version == 1:
            oracle = "replacing each unit exactly when it fails"
        notes += [
            "The prognostic horizon is the mean RUL at which the error starts to stay within "
            f"{metrics.PROGNOSTIC_HORIZON_TOLERANCE:.0%} of the unit's life. That is stricter than "
            "Saxena's prognostic horizon, which starts when the error first enters the band.",
            "Relative cost is the maintenance cost per unit of service time, if a unit is replaced "
            f"once its predicted RUL falls to {metrics.LEAD_TIME_FRACTION:.0%} of the median life, "
            f"and a failure costs as much as {metrics.COST_RATIO} replacements. "
            f"It is relative to {oracle}.",
        ]
    yield md.format_list(notes)
    yield format_metric_table(leaderboard, "life", names)
