"""The 2023 paper's claims about adaptable time windows, checked against the measured metrics."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

from rulbench.papers.dag import reported_values as reported
from rulbench.papers.dag.results import METRICS, VariantsResult
from rulbench.papers.dag.summary import compute_median, get_runs, get_values
from rulbench.papers.study_results import describe_difference, format_reported, format_verdict
from rulbench.report import markdown as md

TEST_ENGINE_COUNT = 100
SCORE_SCALES = 10, 13
"""The PHM08 score of an error e is exp(|e| / scale) - 1, for a late and an early prediction."""


def compute_gaussian_score(rmse: float, prediction_count: int) -> float:
    """Compute the expected PHM08 score of unbiased Gaussian errors with the given RMSE."""
    ratios = (rmse / scale for scale in SCORE_SCALES)
    return prediction_count * (sum(math.exp(r * r / 2) * NormalDist().cdf(r) for r in ratios) - 1)


def format_readings(seeds: Sequence[VariantsResult]) -> Iterator[str]:
    """Compare ATW with its reported values, under both interpretations of them."""
    rmse, score = map(format_reported, (reported.ATW_RMSE, reported.ATW_SCORE))
    gaussian_score = compute_gaussian_score(reported.ATW_RMSE, TEST_ENGINE_COUNT)
    yield (
        f"The paper's conclusion gives ATW an RMSE of {rmse} and a score of {score}, and does not "
        "say which cycles they cover. **We give both readings, and call neither a reproduction.**"
    )
    runs, rows = get_runs(seeds, "dag-atw"), []
    for title, prefix in (("Each engine's last cycle", "final_"), ("All cycles, pooled", "")):
        cells = []
        for metric, target in (("rmse", reported.ATW_RMSE), ("score", reported.ATW_SCORE)):
            values = get_values(runs, prefix + metric)
            median = compute_median(runs, prefix + metric)
            low, high = map(md.format_number, (values.min(), values.max()))
            cells += [f"{md.format_number(median)} ({low} to {high})"]
            cells += [describe_difference(median, target) + f" {format_reported(target)}"]
        rows.append([title, *cells])
    header = [
        "Reading",
        "RMSE (range)",
        "Difference in RMSE",
        "Score (range)",
        "Difference in score",
    ]
    yield md.format_table(header, rows)
    yield (
        f"The last cycle is the likelier reading: Gaussian errors with an RMSE of {rmse} have an "
        f"expected score of {gaussian_score:.0f} over {TEST_ENGINE_COUNT} last cycles, close to "
        "the reported one. In favor of pooling, the paper credits part of the gain to early "
        'predictions, and it names its last-cycle metrics "final" elsewhere.'
    )


def format_claims(seeds: Sequence[VariantsResult]) -> str:
    """Format each claim with its verdict, which compares the medians over seeds."""
    is_better, evidence = zip(
        *(_compare_networks(seeds, "dag-atw", "dag", metric) for metric in METRICS), strict=True
    )
    details = (f"{title} {text}" for title, text in zip(METRICS.values(), evidence, strict=True))
    rows = [["*ATW improves all four metrics*", format_verdict(all(is_better)), "; ".join(details)]]
    for cycle in (11, 14):
        is_lower, text = _compare_networks(seeds, f"dag-atw{cycle}", "dag-atw", "rmse")
        rows.append([f"*ATW {cycle} improves on ATW*", format_verdict(is_lower), f"RMSE {text}"])
    return md.format_table(["Reported", "Here", "Change in the median"], rows, left=3)


def _compare_networks(
    seeds: Sequence[VariantsResult], method: str, other_method: str, metric: str
) -> tuple[bool, str]:
    """Return whether `method` has the lower median, and a description of the difference."""
    runs, other_runs = get_runs(seeds, method), get_runs(seeds, other_method)
    change = compute_median(runs, metric) - compute_median(other_runs, metric)
    win_count = (get_values(runs, metric) < get_values(other_runs, metric)).sum()
    return change < 0, f"{change:+.2f} (lower on {win_count} of {len(seeds)} seeds)"
