"""The stored results of the DAG studies. None is a missing value.

The base network is `dag`, which the 2023 paper calls the reference network.
"""

from dataclasses import dataclass

from rulbench.results.records import Numbers

METRICS = {
    "rmse": "RMSE",
    "final_rmse": "Final RMSE",
    "score": "Score",
    "final_score": "Final score",
}
"""The titles of the paper's four metrics, by field of `PaperMetrics`."""


@dataclass(frozen=True)
class PaperMetrics:
    """The paper's four metrics. The final ones need a prediction at every engine's last cycle."""

    rmse: float | None
    final_rmse: float | None
    score: float | None
    final_score: float | None
    answered: float | None
    """The fraction of cycles on which the network did not abstain."""


@dataclass(frozen=True)
class NetworkMetrics(PaperMetrics):
    """The metrics of the base network or an ATW variant."""

    common_rmse: float | None
    """On the cycles for which the base network predicts."""


@dataclass(frozen=True)
class SubnetMetrics(PaperMetrics):
    """The metrics of one setting of the sub-networks."""

    primary: Numbers
    """The base network's RMSE on the cycles that it routes to each stage."""
    own: Numbers
    """The sub-networks' RMSE on the same cycles."""
    routes: list[list[int]]
    """The confusion matrix: numbers of cycles, by true stage and then by routed stage."""


@dataclass(frozen=True)
class VariantsResult:
    """Every network, fitted with one seed."""

    seed: int
    methods: dict[str, NetworkMetrics]
    subnets: list[tuple[float, float, float]]
    """The lower bound, the upper bound and the margin of each entry of `staged`."""
    staged: list[SubnetMetrics]


@dataclass(frozen=True)
class AblationResult(PaperMetrics):
    """One network, trained on the training and the validation engines."""

    seed: int
    method: str
    peek: bool
    """Whether the epoch was selected on the test engines."""
