"""What the paper pages share: loading study records, and labeling the source of each value."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rulbench.core import Floats
from rulbench.errors import DataError
from rulbench.evaluation.metrics import compute_mean
from rulbench.papers import study_configs
from rulbench.report import markdown as md
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.store import Store, describe_validation_error

UNAVAILABLE = "not available"
NOT_RUN = "This study has not been run in this results directory."
LEGEND = "*Reported* values, in italics, come from the papers. All other values are measured here."


class StudyResults:
    """The records that one page reads. Tracks their machines and staleness, for `format_page`."""

    def __init__(self, store: Store, leaderboards: Sequence[Leaderboard]) -> None:
        self.store = store
        self.leaderboards = {leaderboard.task.name: leaderboard for leaderboard in leaderboards}
        self.machines: set[str] = set()
        self.stale_reasons: dict[str, str] = {}

    def load_results[T](self, name: str, result_type: type[T]) -> list[T]:
        """Load the result of each call of a study. The list is empty if it has not been run."""
        study = self.store.load_study(name)
        if study is None:
            return []
        self.machines.add(study.machine)
        config = next(config for config in study_configs.STUDIES if config.name == name)
        if reason := config.get_stale_reason(study):
            self.stale_reasons[name] = reason
        try:
            return list(map(TypeAdapter(result_type).validate_python, study.results))
        except ValidationError as error:
            raise DataError(
                f"the study {name} in {self.store.records_directory} is damaged "
                f"({describe_validation_error(error)}): restore or delete it"
            ) from error

    def format_page(self, title: str, introduction: str, body: list[str], command: str) -> str:
        """Format a page, which names the stale studies and the machines of those loaded."""
        stale = md.format_list(
            f"**Stale:** study `{name}` must be rerun, because {md.escape_text(reason)}."
            for name, reason in self.stale_reasons.items()
        )
        machines = md.escape_text("; ".join(sorted(self.machines)))
        footer = f"The studies ran on: {machines}." if machines else "", md.format_footer(command)
        return md.format_page(f"# {title}", introduction, stale, *body, *footer)


def format_reported(value: float | None) -> str:
    return UNAVAILABLE if value is None else f"*{value:g}*"


def format_seed_range(values: Floats) -> str:
    """Format the minimum and the maximum over seeds, or one number if they print alike."""
    low, high = (md.format_number(value, 1) for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"


def format_mean_and_range(values: Floats) -> str:
    """Format the mean over seeds, followed by their range if they differ."""
    mean, seed_range = md.format_number(float(values.mean()), 1), format_seed_range(values)
    return mean if seed_range == mean else f"{mean} ({seed_range})"


def describe_difference(measured: float, reported: float) -> str:
    """Describe `measured` relative to `reported`, as in "12% above".

    No verdict is given: a much lower error is no more a reproduction than a much higher one.
    """
    if np.isnan(measured):
        return "not comparable with"
    percent = round(100 * (measured / reported - 1))
    if not percent:
        return "within 1% of"
    return f"{abs(percent)}% {'above' if percent > 0 else 'below'}"


def format_verdict(is_confirmed: bool | np.bool_) -> str:
    return "**Confirmed**" if is_confirmed else "**Not confirmed**"


def format_references(*references: str) -> list[str]:
    return ["## References", md.format_list(references)]


def average_seeds(
    values: Iterable[object], average: Callable[[Floats], float] = compute_mean
) -> Floats:
    """Average nested lists along the first axis. None is a missing value."""
    return np.asarray(np.apply_along_axis(average, 0, np.array(list(values), dtype=float)))
