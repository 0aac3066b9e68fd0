"""The options that describe a user's table."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from rulbench.userdata.layout import Layout

LAYOUT_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "unit": (str, "COL", "The column that names the unit. With no header, its position from 1."),
    "time": (str, "COL", "The column of cycles, hours or timestamps."),
    "start": (str, "COL", "With start/stop rows: the start. --time is then the stop."),
    "time_is": (str, "age|date", "Whether numeric times count from new, or are calendar times."),
    "installed": (str, "COL", "The time at which each unit was new, on the axis of --time."),
    "rul": (str, "COL", "The true RUL. It can replace --time."),
    "event": (str, "COL", "A column that is 1 where a unit failed. Other units are censored."),
    "failed_value": (list[str], "VALUE", "A value of --event at a failure. Repeatable."),
    "renewal_value": (list[str], "VALUE", "Its value at a planned replacement. Repeatable."),
    "downtime_value": (list[str], "VALUE", "Its value while a unit does not age. Repeatable."),
    "running_value": (list[str], "VALUE", "Its value while a unit runs as usual. Repeatable."),
    "failures": (Path, "FILE", "A second table with the unit and the time of each failure."),
    "life": (str, "COL", "The failure time, in the table or in --failures."),
    "censoring": (str, "KIND", "worn, if censored units were removed because of their wear."),
    "indicator": (str, "COL", "The health indicator."),
    "threshold": (float, "NUMBER", "The indicator's value at end of life."),
    "direction": (str, "rising|falling", "How the indicator crosses --threshold, if ambiguous."),
    "group": (str, "COL", "A label of replicates, such as a batch, which must share a fold."),
    "cap": (float, "NUMBER", "The upper limit on true and predicted RUL."),
    "step": (float, "NUMBER", "The time between predictions, if not that between readings."),
    "conditions": (list[str], "COL", "An operating condition. Repeatable."),
    "covariates": (list[str], "COL", "A column that is constant for each unit. Repeatable."),
    "drop": (list[str], "COL", "A column to exclude. Repeatable."),
    "keep": (list[str], "COL", "A column to use despite suspected target leakage. Repeatable."),
    "missing": (list[str], "VALUE", "A word or number that marks a missing reading. Repeatable."),
    "tag": (str, "COL", "With a row per sensor and time: the column that names the sensor."),
    "value": (str, "COL", "With --tag: the column of readings."),
    "wide": (bool, "", "The table has a column of times, and a column of readings per unit."),
    "sheet": (str, "NAME", "The workbook's sheet."),
    "decimal": (str, "CHAR", "The decimal mark, if it is ambiguous."),
    "date_format": (str, "FORMAT", "The timestamp format, such as %d/%m/%Y, if it is ambiguous."),
    "encoding": (str, "NAME", "The text encoding, if not UTF-8."),
}
"""By field of `Layout`: the option's type, metavar and help."""
SINGULAR_NAMES = {"conditions": "condition", "covariates": "covariate"}


def add_layout_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `layout` parameter with one option per field of `Layout`."""

    @functools.wraps(command)
    def call_with_layout(**options: Any) -> None:
        values = {name: options.pop(name) for name in LAYOUT_OPTIONS}
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in values.items()
            if value is not None
        }
        command(layout=Layout(**fields), **options)

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "layout"]
    for name, (value_type, metavar, text) in LAYOUT_OPTIONS.items():
        flag = "--" + SINGULAR_NAMES.get(name, name).replace("_", "-")
        option = Option(flag, metavar=metavar, help=text, rich_help_panel="Your table")
        annotation = cast(Any, Annotated)[value_type | None, option]
        keyword_only = inspect.Parameter.KEYWORD_ONLY
        parameters.append(
            inspect.Parameter(name, keyword_only, default=None, annotation=annotation)
        )
    call_with_layout.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_with_layout.__annotations__ = {p.name: p.annotation for p in parameters}
    return call_with_layout
