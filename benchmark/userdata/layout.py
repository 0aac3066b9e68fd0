"""The schema of a user's table: its options, their validation, and the columns that they name."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rulbench.errors import ConfigurationError
from rulbench.userdata import Source
lazy from rulbench.userdata.read.table import Table

NON_CHANNEL_FIELDS = ("unit", "time", "rul", "event", "life", "installed", "start")
"""The layout fields that name a column which is not a model input."""
VALUE_FIELDS = ("running_value", "failed_value", "renewal_value", "downtime_value")

type Values = str | float | Sequence[str | float] | None


@dataclass(frozen=True)
class Layout:
    """The schema of a table of readings: the role of each column, and the file's format.

    Each field is the command-line option of the same name. Column names are case-insensitive. In
    a table with no header, they are positions: ``"1"``, ``"2"`` and so on. A tuple field also
    accepts a single value or a list. Fields are validated when the table is read.

    Parameters
    ----------
    unit : str, optional
        Column of unit ids. Not needed for a directory with one file per unit, or with `wide`.
    time : str, optional
        Column of cycles, hours or timestamps. Timestamps are converted to hours. Required unless
        `rul` is given.
    rul : str, optional
        Column of true RUL, which determines each lifetime. If uncapped, it can replace `time`.
    event : str, optional
        Event indicator column, set on the row of a failure or on every row of a failed unit.
        Other units are right-censored. If none of `event`, `rul`, `life`, `failures` and
        `threshold` is given, every unit fails at its last row.
    indicator : str, optional
        Health indicator column, rising or falling. A unit fails when it reaches `threshold`.
    threshold : float, optional
        Value of `indicator` at failure.
    cap : float, optional
        Upper limit of true and predicted RUL in scoring, in the unit of `time`.
    step : float, optional
        Time between rows after resampling. The default is the sampling interval of the readings.
    conditions : tuple of str, default ()
        Operating-condition columns. The default is the columns that switch between a few regimes.
    covariates : tuple of str, default ()
        Columns that are known before a unit starts. Columns that are constant within each unit
        are covariates even if they are not listed.
    drop : tuple of str, default ()
        Columns to exclude.
    keep : tuple of str, default ()
        Columns to use even if they would be dropped, for example as target leakage.
    sheet : str, optional
        Worksheet name. Required if several sheets of a workbook could be the table.
    decimal : {".", ","}, optional
        Decimal mark of ambiguous numbers such as ``1,234``. By default, inferred from other cells.
    date_format : str, optional
        ``strptime`` format of ambiguous dates such as ``01/02/2024``.
    encoding : str, optional
        Encoding of a text file. The default is UTF-8, with or without a byte-order mark.
    installed : str, optional
        Column of installation times, on the same axis as `time`, from which age is counted.
        Without it, a unit with dated readings is assumed to be new at its first reading.
    time_is : {"age", "date"}, optional
        Whether a numeric `time` is each unit's age, or a calendar that all units share.
    life : str, optional
        Column of failure times, on the same axis as `time`. It belongs to `failures` if that is
        given, and otherwise to the table of readings.
    failed_value, renewal_value, downtime_value, running_value : str, float or tuple, optional
        The values of `event` that mean a failure, a planned replacement (which censors the
        lifetime and starts another), downtime (which is not age), and none of these.
    failures : str, Path or DataFrame, optional
        Failure log: a second table with the unit and the time of each failure. `event` and
        `life` then name columns of the log.
    missing : tuple of str or float, default ()
        Additional strings or numbers that denote a missing reading.
    tag : str, optional
        Column of sensor names, in a long-format table with one row per unit, time and sensor.
    value : str, optional
        With `tag`, the column of readings. With `wide`, the name to give the sensor.
    wide : bool, default False
        Whether the table has a `time` column and one column of readings per unit.
    censoring : {"unrelated", "worn"}, default "unrelated"
        Whether censoring is non-informative (``"unrelated"`` to degradation), or informative
        because units were removed when ``"worn"``. Informatively censored units are not scored.
    group : str, optional
        Column that labels replicates, such as a batch. Folds and validation keep a group together.
    direction : {"rising", "falling"}, optional
        The direction in which `indicator` crosses `threshold`. By default, inferred.
    start : str, optional
        Column of the times at which start/stop rows begin. `time` is then the stop.

    Examples
    --------
    >>> layout = rulbench.Layout(unit="pump", time="cycle", event="failed")
    >>> results = rulbench.run(data="pumps.csv", layout=layout, methods=["ridge"])
    """

    unit: str | None = None
    time: str | None = None
    rul: str | None = None
    event: str | None = None
    indicator: str | None = None
    threshold: float | None = None
    cap: float | None = None
    step: float | None = None
    conditions: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    sheet: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    installed: str | None = None
    time_is: str | None = None
    life: str | None = None
    failed_value: Values = ()
    failures: Source | None = None
    missing: tuple[str | float, ...] = ()
    tag: str | None = None
    value: str | None = None
    wide: bool = False
    censoring: str = "unrelated"
    group: str | None = None
    direction: str | None = None
    start: str | None = None
    renewal_value: Values = ()
    downtime_value: Values = ()
    running_value: Values = ()

    def __post_init__(self) -> None:
        for name in ("conditions", "covariates", "drop", "keep", "missing", *VALUE_FIELDS):
            values = getattr(self, name)
            if isinstance(values, str) or not isinstance(values, Iterable):
                values = () if values is None else (values,)
            object.__setattr__(self, name, tuple(values))

    @property
    def uses_calendar(self) -> bool:
        """Whether the options state that numeric times are a calendar."""
        return self.time_is == "date" or bool(self.installed and not self.time_is)


def validate_layout(layout: Layout) -> None:
    """Reject invalid values and combinations of options."""
    for option, value in ("--cap", layout.cap), ("--step", layout.step):
        if value is not None and not 0 < value < math.inf:
            raise ConfigurationError(f"{option} must be a positive number, got {value}")
    if layout.threshold is not None and not math.isfinite(layout.threshold):
        raise ConfigurationError(f"--threshold must be finite, got {layout.threshold}")
    for option, choice, (first, second) in (
        ("--time-is", layout.time_is, ("age", "date")),
        ("--censoring", layout.censoring, ("unrelated", "worn")),
        ("--direction", layout.direction, ("rising", "falling")),
    ):
        if choice not in (None, first, second):
            raise ConfigurationError(f"{option} must be {first} or {second}, got {choice!r}")
    values = [str(v).casefold() for name in VALUE_FIELDS for v in set(getattr(layout, name))]
    has_lifetimes = layout.life or layout.failures is not None
    violations = {
        "--threshold requires --indicator": layout.threshold is not None and not layout.indicator,
        "--direction requires --threshold": layout.direction and layout.threshold is None,
        "--failed-value and the other value options require --event": values and not layout.event,
        "a value of --event can have only one meaning": len(set(values)) < len(values),
        "--downtime-value excludes --life, --rul and --failures": layout.downtime_value
        and (has_lifetimes or layout.rul),
        "--tag requires --value": layout.tag and not layout.value,
        "--value requires --tag": layout.value and not (layout.tag or layout.wide),
        "--wide and --tag are mutually exclusive": layout.wide and layout.tag,
        "--life, --failures, --installed, --start, --tag and --wide require --time": not layout.time
        and (has_lifetimes or layout.installed or layout.start or layout.tag or layout.wide),
        "--rul cannot be combined with --life or --failures": layout.rul and has_lifetimes,
    }
    for message, is_violated in violations.items():
        if is_violated:
            raise ConfigurationError(message)


def resolve_columns(layout: Layout, table: Table, optional: tuple[str, ...] = ()) -> Layout:
    """Respell the layout's columns as in the table, and reject a column with two roles.

    A field in `optional` becomes None if the table lacks its column.
    """
    option_by_column: dict[str, str] = {}

    def assign_column(name: str, option: str) -> str:
        column = table.find_column(name, option)
        if (other := option_by_column.setdefault(column, option)) != option:
            raise ConfigurationError(f"column {column!r} is named by both {other} and {option}")
        return column

    fields: dict[str, Any] = {}
    for field in (*NON_CHANNEL_FIELDS, "indicator"):
        name = getattr(layout, field)
        is_absent = not name or (field in optional and not table.match_column(name))
        fields[field] = None if is_absent else assign_column(name, f"--{field}")
    for field in ("conditions", "covariates", "drop"):
        option = f"--{field.removesuffix('s')}"
        fields[field] = tuple(assign_column(name, option) for name in getattr(layout, field))
    channels = (fields["indicator"], *fields["conditions"], *fields["covariates"])
    kept = [table.find_column(name, "--keep") for name in layout.keep]
    keep = tuple(name if name in channels else assign_column(name, "--keep") for name in kept)
    return replace(layout, keep=keep, **fields)
