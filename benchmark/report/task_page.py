"""The page of one task's leaderboard."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from rulbench.evaluation.baseline import BASELINE_NAMES
from rulbench.evaluation.metrics import METRICS, SCORE_REFERENCE_LIFE
from rulbench.report import footnotes, ranking_table, task_details, task_plots
from rulbench.report import markdown as md
from rulbench.report.plotting import BASELINE_LABEL, Files, PlotSpec
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.records import MethodResult, TaskRecord

MAX_PLOTTED_METHODS = 3
SAXENA_2008 = "https://doi.org/10.1109/PHM.2008.4711414"


def build_files(leaderboard: Leaderboard, command: str) -> Files:
    """Build the task's page and its plots. `command` is the one that rebuilds the page."""
    task = leaderboard.task
    plots: Files = {}
    paragraphs = [
        f"# {md.escape_text(task.name)}",
        " ".join(describe_task(task)),
        f"**{ranking_table.summarize_ranking(leaderboard)}**",
        ranking_table.format_ranking_table(leaderboard, md.format_method_link),
        md.format_list([*describe_ranking(leaderboard), *footnotes.build_footnotes(leaderboard)]),
    ]
    if unscored := list(footnotes.describe_unscored(leaderboard, md.format_method_link)):
        paragraphs += ["These methods have no result:", md.format_list(unscored)]
    paragraphs.append(ranking_table.format_test_details(leaderboard))
    if tracebacks := list(footnotes.format_tracebacks(leaderboard)):
        paragraphs.append(md.format_details("Tracebacks", *tracebacks))
    for title, path, plot in _build_plots(leaderboard):
        paragraphs.append(md.format_image(title, path, plot.labels))
        plots[path] = plot
    if leaderboard.scored and task.view == "within":
        paragraphs += [f"## {task_details.RISK_TITLE}", *task_details.format_risks(leaderboard)]
    if leaderboard.scored:
        paragraphs += ["## More metrics", *task_details.format_sections(leaderboard)]
    paragraphs += ["## Protocol", task.protocol, md.format_list(describe_protocol(task))]
    if task.notes:
        paragraphs += ["Notes on the data:", md.format_list(map(md.escape_text, task.notes))]
    if task.citation:
        paragraphs.append(f"**Cite the data:** {task.citation}")
    return {f"{task.stem}.md": md.format_page(*paragraphs, md.format_footer(command)), **plots}


def describe_task(task: TaskRecord) -> Iterator[str]:
    yield f"{md.escape_text(task.title)}."
    if task.simulated:
        yield "**Simulated data.**"
    if task.suite == "extra":
        yield "This task is not part of the ranked suite."


def describe_ranking(leaderboard: Leaderboard) -> Iterator[str]:
    task, sizes = leaderboard.task, leaderboard.task.sizes
    yield (
        f"Ranked by **{METRICS[task.metric].label}** in view `{task.view}`, which scores "
        f"{task_details.describe_view(task, task.view)}. Lower is better. "
        f"Time unit: {md.escape_text(task.time_unit)}."
    )
    if sizes.censored_test_count:
        yield (
            f"{sizes.censored_test_count:,} of the {sizes.test_count:,} test units are "
            "right-censored: they did not fail. View `within` scores them. The other views score "
            "the failed units, with inverse probability of censoring weights (IPCW). That assumes "
            "non-informative censoring: no unit was withdrawn because it was worn."
        )
    if leaderboard.ranked:
        yield from ranking_table.build_legend(leaderboard)


def describe_protocol(task: TaskRecord) -> Iterator[str]:
    sizes, record = task.sizes, f"[the task's record](records/{task.stem}/_task.json)"
    splits = f"The splits are in {record}."
    if not task.test_ids:
        splits = f"With so many units, {record} lists none, and pools their losses by a hash."
    yield (
        f"Test units: {sizes.test_count:,}. Folds: {sizes.fold_count}. Right-censored units that "
        f"are never scored: {sizes.unscored_count:,}. Time step: "
        f"{md.escape_text(md.format_time_span(task.step, task.time_unit))}. {splits}"
    )
    errors = (
        f"scaled by {SCORE_REFERENCE_LIFE} / the unit's life" if task.scale_score else "unscaled"
    )
    reduction = "a mean over points"
    if task.view == "last":
        reduction = f"a sum over units in the `last` views, and elsewhere {reduction}"
    yield (
        f"Score is the PHM08 score ([Saxena et al. 2008]({SAXENA_2008})), with errors {errors}. "
        f"It is {reduction}."
    )
    yield (
        "M% is the mean absolute percentage error. It ranks no task, because it rewards low "
        "predictions. In the views over life, it excludes the last 5% of each life."
    )


def _build_plots(leaderboard: Leaderboard) -> Iterator[tuple[str, str, PlotSpec]]:
    """Yield the title, path and content of each plot."""
    task, results = leaderboard.task, [entry.result for entry in leaderboard.ranked]
    if results and task.plotted_lives:
        lives, limit = task.plotted_lives, task.horizon if task.view == "within" else task.cap
        plotted = _select_plotted(leaderboard, (r for r in results if r.trajectories))
        get_curves = attrgetter("age", "rul", "low", "high")
        curves = {
            label: {unit: get_curves(result.trajectories[unit]) for unit in lives}
            for label, result in plotted.items()
        }
        plot = PlotSpec(task_plots.draw_trajectories, curves, lives, limit, task.time_unit)
        yield (
            "Predicted RUL, averaged over seeds, and true RUL over life",
            f"figures/{task.stem}.png",
            plot,
        )
    if results and task.last_true_rul:
        plotted = _select_plotted(leaderboard, (r for r in results if r.last_predictions))
        points = {label: result.last_predictions for label, result in plotted.items()}
        plot = PlotSpec(task_plots.draw_sorted_rul, task.last_true_rul, points, task.time_unit)
        yield (
            "Predicted RUL, averaged over seeds, of test units sorted by true RUL",
            f"figures/_sorted-{task.stem}.png",
            plot,
        )


def _select_plotted(
    leaderboard: Leaderboard, ranked: Iterable[MethodResult]
) -> dict[str, MethodResult]:
    """Select the best methods that read sensors, and the baseline, by label."""
    best = [result for result in ranked if result.base_name not in BASELINE_NAMES]
    plotted = {result.method: result for result in best[:MAX_PLOTTED_METHODS]}
    return plotted | {BASELINE_LABEL: leaderboard.baseline.result}
