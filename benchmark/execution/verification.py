"""Verification of one stored result by refitting its method. Nothing is stored or cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rulbench.core import Method
from rulbench.evaluation.fold_result import FitKey, FoldResult, Status
from rulbench.execution.fits import FitRequest, check_declined, execute_fits
from rulbench.execution.plugins import Plugin
from rulbench.execution.replay import RELATIVE_TOLERANCE
from rulbench.execution.result_comparison import RefitSpread, compare_to_rounding
from rulbench.execution.runner import Runner
from rulbench.results.records import MethodResult
from rulbench.results.scoring import TaskEvaluator

SPREAD_SEED_COUNT = 10
"""The refits that estimate the spread between seeds, however many seeds the record has."""
PROBE_LIFE_SCALES = tuple(1 + 1e-13 * root for root in np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]))
"""Scaling the training lifetimes by these changes the last bits of a fit's arithmetic, as another
CPU or BLAS does. A tree method then breaks some ties between splits the other way."""
FLOAT32_TOLERANCE = 1e-3
"""For a network whose seeds all give one result."""


@dataclass(frozen=True)
class Verdict:
    """The outcome for one stored result."""

    result: Literal["ok", "FAILED", "skipped"]
    detail: str
    """What was compared, or what differs."""
    refit: MethodResult | None = None
    margin: float = np.nan
    """The change in the ranking metric, as a fraction of it, that could have gone unnoticed."""


class _RefitError(Exception):
    """A refit failed or was disqualified."""


@dataclass(eq=False)
class Verifier:
    """Refits one method on one task, and judges its stored result by the refits alone."""

    runner: Runner
    evaluator: TaskEvaluator
    plugin: Plugin[Method]
    stored: MethodResult
    device: str = "cpu"

    def verify_result(self, max_seed_count: int | None = None) -> Verdict:
        stored, declined = self.stored, check_declined(self.plugin, self.evaluator.fleet)
        if stored.status in (Status.FAILED, Status.DISQUALIFIED):
            return Verdict("skipped", f"its status is {stored.status}, so it has no metrics")
        if (status := declined.status if declined else Status.OK) != stored.status:
            return Verdict("FAILED", f"its status is {stored.status}, and the method's is {status}")
        if declined:
            return Verdict("ok", "the method declines the task")
        if mismatch := self._check_identity():
            return Verdict("FAILED", mismatch)
        try:
            return self._compare_with_refits(stored.seeds[:max_seed_count])
        except _RefitError as error:
            return Verdict("FAILED", str(error))

    def _check_identity(self) -> str:
        stored, plugin = self.stored, self.plugin
        seed_count = max(1, len(stored.seeds)) if plugin.value.stochastic else 1
        expected = {
            "data_hash": self.evaluator.data_hash,
            "seeds": list(range(seed_count)),
            "audited": True,
            "parameters": None if stored.parameters is None else plugin.parameters,
        }
        for name, value in expected.items():
            if getattr(stored, name) != value:
                return f"{name} is {getattr(stored, name)}, expected {value}"
        return ""

    def _compare_with_refits(self, seeds: Sequence[int]) -> Verdict:
        stored, request = self.stored, self._create_request(seeds)
        self._execute_requests([request])
        refit = self._score_fits(request.group_fits_by_seed())
        if stored.intervals != refit.intervals:
            detail = f"intervals is {stored.intervals}, and the refit's is {refit.intervals}"
            return Verdict("FAILED", detail, refit)
        tolerance = RELATIVE_TOLERANCE
        if compare_to_rounding(stored, refit):
            samples, source = self._sample_results(request)
            if samples:
                spread = RefitSpread(samples, self.evaluator.goal)
                difference = spread.compare_result(stored)
                detail = difference or f"within the spread of {len(samples)} refits {source}"
                margin = spread.compute_margin(len(stored.seeds))
                return Verdict("FAILED" if difference else "ok", detail, refit, margin)
            tolerance = FLOAT32_TOLERANCE if self.plugin.uses_torch else tolerance
            if difference := compare_to_rounding(stored, refit, tolerance):
                return Verdict("FAILED", f"the method is repeatable, but {difference}", refit)
        detail = f"equal to rounding on {len(seeds)} of {len(stored.seeds)} seeds"
        if len(seeds) < len(stored.seeds):
            detail += "; the other seeds, unit losses and trajectories are not checked"
            return Verdict("ok", detail, refit)
        return Verdict("ok", detail, refit, tolerance)

    def _sample_results(self, request: FitRequest) -> tuple[list[MethodResult], str]:
        """Sample the results that another machine could give, and say how. None if repeatable."""
        samples = []
        if not self.plugin.uses_torch:
            samples = self._probe_rounding(request)
            if not samples:
                return [], ""
        if self.plugin.value.stochastic:
            seeds = range(max(SPREAD_SEED_COUNT, len(request.group_fits_by_seed())))
            request = replace(self._create_request(seeds), fits=request.fits)
            self._execute_requests([request])
            if _has_spread(by_seed := self._score_each_seed(request)):
                return by_seed, "with different seeds"
        return samples, "with different rounding"

    def _probe_rounding(self, request: FitRequest) -> list[MethodResult]:
        """Refit a seed that differs from the record with other rounding, if that changes it."""
        view, metric = self.evaluator.goal.view, self.evaluator.goal.metric
        refits = self._score_each_seed(request)
        old = np.array(self.stored.totals[view][metric][: len(refits)], dtype=float)
        new = np.array([refit.totals[view][metric][0] for refit in refits], dtype=float)
        seed = int(np.abs(old - new).argmax())
        probes = [replace(self._create_request([seed]), life_scale=x) for x in PROBE_LIFE_SCALES]
        self._execute_requests(probes)
        results = [self._score_fits(probe.group_fits_by_seed()) for probe in probes]
        # The unscaled refit is left out of this test: scaling also separates equal ages and lives.
        return [refits[seed], *results] if _has_spread(results) else []

    def _create_request(self, seeds: Sequence[int]) -> FitRequest:
        fleet = self.evaluator.fleet
        keys = [FitKey(fold, seed) for seed in seeds for fold in range(len(fleet.folds))]
        return FitRequest(self.plugin, fleet, self.evaluator.goal, keys)

    def _execute_requests(self, requests: Sequence[FitRequest]) -> None:
        for request, _ in execute_fits(self.runner, requests, self.device):
            if request.failure:  # The other fits that are running must still be collected.
                for other in requests:
                    other.failure = request.failure
        if failure := requests[0].failure:
            raise _RefitError(f"the refit's status is {failure[1].status}: {failure[1].reason}")

    def _score_each_seed(self, request: FitRequest) -> list[MethodResult]:
        return [self._score_fits({s: fits}) for s, fits in request.group_fits_by_seed().items()]

    def _score_fits(self, fits_by_seed: dict[int, list[FoldResult]]) -> MethodResult:
        result = MethodResult(self.plugin.name, self.evaluator.data_hash)
        return self.evaluator.score_fits(result, fits_by_seed)


def _has_spread(results: Sequence[MethodResult]) -> bool:
    return any(compare_to_rounding(results[0], result) for result in results[1:])
