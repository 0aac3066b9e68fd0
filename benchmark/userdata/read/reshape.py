"""Reshaping of wide and long tables to one row per unit and time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rulbench.errors import DataError
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.files import check_cell_count
from rulbench.userdata.read.table import FILE_COLUMN, Table
from rulbench.userdata.read.time_parsing import parse_time_column
from rulbench.userdata.read.value_parsing import parse_category


def reshape_table(table: Table, layout: Layout) -> tuple[Table, Layout]:
    """Reshape to one row per unit and time, and set the layout's unit column."""
    if len(set(table.columns) - {FILE_COLUMN}) == 1:
        raise DataError(
            f"{table.source} has one column, so each line seems to be in one cell. Split the "
            "lines with Text to Columns in a spreadsheet, or save them as a text file"
        )
    if not (layout.time or layout.rul):
        required = "a unit column (--unit) and a time column (--time, or else --rul)"
        raise table.build_column_error(f"cannot build histories without {required}")
    if layout.wide:
        return _reshape_wide(table, layout)
    unit = find_unit_column(table, layout)
    if layout.tag:
        table = _pivot_tags(table, unit, layout)
    return table, replace(layout, unit=unit)


def find_unit_column(table: Table, layout: Layout) -> str:
    """Find the `--unit` column. In a directory, the default is the file name."""
    if FILE_COLUMN in table.columns:
        return table.match_column(layout.unit) or FILE_COLUMN
    try:
        return table.find_column(layout.unit, "--unit")
    except DataError as error:
        remedy = "If each unit has its own column, pass --wide. If there are no ids, add a column"
        raise DataError(f"{error}. {remedy}, or pass a directory with one file per unit") from None


def _reshape_wide(table: Table, layout: Layout) -> tuple[Table, Layout]:
    """Melt one column per unit into one sensor. A history ends at its last non-empty cell."""
    time = table.find_column(layout.time or "", "--time")
    dropped = [table.find_column(name, "--drop") for name in layout.drop]
    cells = table.cells.drop(columns=[*dropped, FILE_COLUMN], errors="ignore")
    unit, sensor = layout.unit or "unit", layout.indicator or layout.value or "value"
    if len({time, unit, sensor}) < 3 or {unit, sensor} & set(cells.columns):
        raise DataError(
            f"{table.source}: with --wide, every column except the time is a unit, so none can be "
            f"named {unit!r} or {sensor!r}"
        )
    is_untimed = np.isnan(parse_time_column(table, layout)[0]) & cells.notna().to_numpy().any(
        axis=1
    )
    table.reject_cells(time, is_untimed, "but every row needs a time")
    for name in cells.columns.drop(time):  # Parse before melting, so that errors name the column.
        cells[name], is_text = table.parse_readings(name, layout.missing)
        table.reject_text(name, np.flatnonzero(is_text))
    cells = cells.melt(time, var_name=unit, value_name=sensor, ignore_index=False)
    return replace(table, cells=cells.dropna(subset=sensor)), replace(layout, unit=unit, drop=())


def _pivot_tags(table: Table, unit: str, layout: Layout) -> Table:
    """Pivot to one column per tag. Keep other columns if all tags at each time agree on them."""
    time, tag = table.find_column(layout.time, "--time"), table.find_column(layout.tag, "--tag")
    value = table.find_column(layout.value, "--value")
    codes, categories = table.encode_categories(tag)
    labels = sorted(table.encode_labels(tag)[1], reverse=True)
    spellings = {parse_category(label): label for label in labels}
    tags = [spellings[category] for category in categories]
    table.reject_cells(tag, codes < 0, "but every row needs a tag")
    keys = [table.encode_labels(unit)[0], pd.factorize(table.cells[time])[0]]
    output_row = table.cells.groupby(keys, sort=False).ngroup().to_numpy()
    check_cell_count(table.source, (output_row.max() + 1) * len(tags))
    is_duplicate = pd.Index(output_row * len(tags) + codes).duplicated()
    table.reject_cells(tag, is_duplicate, "a duplicate for this unit and time. Keep one per tag")
    groups = table.cells.drop(columns=[tag, value]).groupby(output_row)
    agrees = groups.nunique().max() <= 1
    for name in filter(None, map(table.match_column, (layout.event, layout.rul, layout.life))):
        differs = groups[name].transform("nunique").to_numpy() > 1
        table.reject_cells(name, differs, "but another tag's row for this unit and time differs")
    common = groups.first()[[name for name in agrees.index if agrees[name] or name in (unit, time)]]
    table.reject_cells(tag, np.isin(tags, common.columns)[codes], "which is also a column name")
    long = pd.DataFrame({"row": output_row, "tag": codes, "value": table.cells[value].array})
    readings = long.pivot(index="row", columns="tag", values="value").set_axis(tags, axis=1)
    cells = pd.concat([common, readings[sorted(tags)]], axis=1)
    first_rows = np.unique(output_row, return_index=True)[1]
    return replace(table, cells=cells.set_axis(table.cells.index[first_rows]))
