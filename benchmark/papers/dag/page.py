"""The page that compares our DAG networks with their papers' results on FD001."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from rulbench.evaluation.baseline import BASELINE_NAMES
from rulbench.papers.dag import claims
from rulbench.papers.dag import reported_values as reported
from rulbench.papers.dag.results import (
    METRICS,
    AblationResult,
    PaperMetrics,
    SubnetMetrics,
    VariantsResult,
)
from rulbench.papers.dag.summary import compute_median, compute_nanmedian, get_runs
from rulbench.papers.study_results import (
    LEGEND,
    NOT_RUN,
    StudyResults,
    average_seeds,
    describe_difference,
    format_references,
    format_reported,
)
from rulbench.report import markdown as md
from rulbench.report.plotting import Files
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry

PATH = "dag.md"
TITLE = "The DAG network and its adaptable time windows"
TASK = "cmapss-fd001"
NETWORK_NAMES = {"dag": "DAG", "dag-atw": "ATW", "dag-atw11": "ATW 11", "dag-atw14": "ATW 14"}
REPORTED_RMSES = {"dag": reported.DAG_RMSE, "dag-atw": reported.ATW_RMSE}
STAGES = ("critical", "degrading", "healthy")
ABLATION_STEPS = ("The protocol", "+ training on all engines", "+ best epoch on test")


def build_files(studies: StudyResults) -> Files:
    seeds = studies.load_results("dag-variants", VariantsResult)
    if not seeds:
        return {}
    ablation = studies.load_results("dag-ablation", AblationResult)
    introduction = (
        "Li, Li and He 2019 describe the base network (DAG), and Borst and Verhagen 2023 add "
        "adaptable time windows (ATW) and sub-networks. Every value here is for the test engines "
        f"of C-MAPSS FD001, with RUL capped, as the median of {md.format_count(len(seeds), 'seed')}"
        ". Our copy of the 2023 paper has no tables, so few of its values are available. Our "
        "training departs from the papers' where that lowered the error on validation engines; "
        f"each method's docstring lists the changes.\n\n{LEGEND}"
    )
    body = [
        "## Adaptable time windows",
        *_format_networks(seeds),
        f"### Two readings of the reported {reported.ATW_RMSE}",
        *claims.format_readings(seeds),
        "### The paper's claims",
        claims.format_claims(seeds),
        "## Comparison with earlier methods (Table 4)",
        *_format_comparison(seeds, studies.leaderboards.get(TASK)),
        "## Does a looser protocol explain the difference?",
        *(_format_ablation(seeds, ablation) if ablation else [NOT_RUN]),
        "## Sub-networks",
        *_format_subnets(seeds),
        *format_references(*reported.REFERENCES),
    ]
    return {PATH: studies.format_page(TITLE, introduction, body, "tox -e papers")}


def _format_medians(runs: Sequence[PaperMetrics], metrics: Iterable[str] = METRICS) -> list[str]:
    return [md.format_number(compute_median(runs, metric)) for metric in metrics]


def _format_reported_row(name: str, values: Mapping[str, float]) -> list[str]:
    return [f"*{name}, reported*", *(format_reported(values.get(metric)) for metric in METRICS)]


def _format_networks(seeds: Sequence[VariantsResult]) -> Iterator[str]:
    runs = {method: get_runs(seeds, method) for method in NETWORK_NAMES}
    rows = []
    for method, name in NETWORK_NAMES.items():
        medians = _format_medians(runs[method], [*METRICS, "common_rmse"])
        answered = md.format_percent(compute_median(runs[method], "answered"))
        rows.append([f"{name} (`{method}`)", *medians, answered])
    reported_dag = {"final_rmse": reported.DAG_RMSE, "final_score": reported.DAG_SCORE}
    rows.insert(1, [*_format_reported_row("DAG", reported_dag), "", ""])
    header = ["Network", *METRICS.values(), "RMSE, same cycles", "Prediction rate"]
    yield md.format_table(header, rows)
    pooled, common = (
        compute_median(runs["dag-atw"], metric) - compute_median(runs["dag"], metric)
        for metric in ("rmse", "common_rmse")
    )
    notes = [
        "RMSE pools every cycle at which a network predicts, and the prediction rate is the "
        "fraction of such cycles. Score sums over those cycles, per engine. The final metrics use "
        "each engine's last cycle, like the leaderboards' view `last`.",
        "DAG cannot predict until its window is full, so `same cycles` scores each network only "
        f"where DAG predicts. ATW changes DAG's RMSE by {pooled:+.2f}: {common:+.2f} on the same "
        f"cycles, and {pooled - common:+.2f} from also scoring the early cycles.",
    ]
    yield md.format_list(notes)


def _format_comparison(
    seeds: Sequence[VariantsResult], leaderboard: Leaderboard | None
) -> Iterator[str]:
    def format_entry(entry: LeaderboardEntry) -> list[str]:
        median = compute_nanmedian(np.array(entry.get_seed_values("last", "rmse")))
        return [entry.format_label(), md.format_number(median)]

    ranked = leaderboard.ranked if leaderboard else []
    dcnn = leaderboard and leaderboard.get_ranked_entry("dcnn")
    dcnn_cells = format_entry(dcnn) if dcnn else ["dcnn", md.MISSING_VALUE]
    rows = [["DCNN (Li, Ding and Sun 2018)", *dcnn_cells, format_reported(reported.DCNN_RMSE)]]
    for method, name in NETWORK_NAMES.items():
        (median,) = _format_medians(get_runs(seeds, method), ["final_rmse"])
        rows.append([name, method, median, format_reported(REPORTED_RMSES.get(method))])
    baselines = [entry for entry in ranked if entry.result.method in BASELINE_NAMES]
    for title, entries in (("First on the leaderboard", ranked), ("Best sensor-free", baselines)):
        if entries:
            rows.append([title, *format_entry(entries[0]), ""])
    atw_rmse = compute_median(get_runs(seeds, "dag-atw"), "final_rmse")
    link = md.format_link(leaderboard.task) if leaderboard else f"`{TASK}`"
    yield (
        "The paper finds that ATW beats the earlier methods, whose values it takes from Li, Li and "
        "He. We hold two of those values. At the last cycle, our ATW is "
        f"{describe_difference(atw_rmse, reported.DCNN_RMSE)} the reported DCNN, and "
        f"{describe_difference(atw_rmse, reported.DAG_RMSE)} the reported DAG."
    )
    yield md.format_table(["Model", "Method", "Final RMSE", "*Reported*"], rows, left=2)
    yield (
        "ATW's reported value is read here as that of the last cycle. "
        f"Rows other than DAG and ATW come from {link}, as medians over its seeds. Our `dcnn` "
        "reads age and a longer window than the published one, so it is not a reproduction."
    )


def _format_ablation(seeds: list[VariantsResult], results: list[AblationResult]) -> Iterator[str]:
    yield (
        "**This ablation violates the protocol, and its values enter no ranking.** The steps are "
        "cumulative: the validation engines join the training set, and then the epoch is selected "
        "on the test engines. All the rows of one network use the same seeds."
    )
    rows, findings = [], []
    for method, target in REPORTED_RMSES.items():
        name, runs = NETWORK_NAMES[method], [run for run in results if run.method == method]
        steps: list[Sequence[PaperMetrics]] = [
            get_runs((seed for seed in seeds if seed.seed in {run.seed for run in runs}), method),
            [run for run in runs if not run.peek],
            [run for run in runs if run.peek],
        ]
        for title, step in zip(ABLATION_STEPS, steps, strict=True):
            rows.append([name, title, str(len(step)), *_format_medians(step)[:2]])
        readings = {"final_rmse": "final"} | ({"rmse": "pooled"} if method == "dag-atw" else {})
        for metric, reading in readings.items():
            before, after = compute_median(steps[0], metric), compute_median(steps[-1], metric)
            findings.append(
                f"Together, the steps change {name}'s {reading} RMSE by {after - before:+.2f}, "
                f"to {describe_difference(after, target)} the reported {format_reported(target)}."
            )
    yield md.format_table(["Network", "Step", "Seeds", "RMSE", "Final RMSE"], rows, left=2)
    yield md.format_list(findings)


def _format_subnets(seeds: Sequence[VariantsResult]) -> Iterator[str]:
    base_runs = get_runs(seeds, "dag")
    rows, stage_rows, changes = [["None: DAG alone", *_format_medians(base_runs)]], [], []
    for index, (lower, upper, margin) in enumerate(seeds[0].subnets):
        bounds, runs = f"{lower:g} and {upper:g}", [seed.staged[index] for seed in seeds]
        changes.append(compute_median(runs, "rmse") - compute_median(base_runs, "rmse"))
        rows.append([f"{bounds}, margin {margin:g}", *_format_medians(runs)])
        if not margin:
            stage_rows += [[bounds, *row] for row in _format_stage_rows(runs)]
            if (lower, upper) in reported.SUBNETS:
                rows.append(_format_reported_row(bounds, reported.SUBNETS[lower, upper]))
    yield (
        "Two bounds on RUL define three stages. DAG's prediction routes each cycle to a stage, "
        "whose sub-network then predicts, except within a margin of a bound. The paper found that "
        f"this hardly helps. Here it lowers the RMSE in {sum(change < 0 for change in changes)} of "
        f"{md.format_count(len(changes), 'setting')}, with changes from {min(changes):+.2f} to "
        f"{max(changes):+.2f}. The reported row is shown as pooled, but has the same two readings."
    )
    yield md.format_table(["Bounds", *METRICS.values()], rows)
    yield "### Errors and misrouting by stage"
    yield (
        "These settings have no margin. Each row covers the cycles that DAG routes to one stage, "
        "and counts them by their true stage. Reported values are not available."
    )
    header = ["Bounds", "Routed to", "RMSE, DAG", "RMSE, sub-network"]
    header += [*(f"Truly {stage}" for stage in STAGES), "Misrouted"]
    yield md.format_table(header, stage_rows, left=2)


def _format_stage_rows(runs: Sequence[SubnetMetrics]) -> Iterator[list[str]]:
    rmses = average_seeds(([run.primary, run.own] for run in runs), compute_nanmedian)
    routes = average_seeds((run.routes for run in runs), compute_nanmedian)
    for index, stage in enumerate(STAGES):
        counts = routes[:, index]
        yield [
            stage,
            *map(md.format_number, rmses[:, index]),
            *(md.format_number(count, 0) for count in counts),
            md.format_percent(1 - counts[index] / counts.sum() if counts.any() else np.nan),
        ]
