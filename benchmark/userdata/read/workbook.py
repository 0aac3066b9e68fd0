"""Selection and reading of the worksheet that contains the data."""

from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from rulbench.errors import DataError
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.header import MAX_SCANNED_ROWS, detect_header


def read_workbook(path: Path, layout: Layout) -> tuple[pd.DataFrame, list[str] | None]:
    """Read the data rows, indexed by row number, and the header if there is one."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
                for name in names
                if not layout.sheet or layout.sheet.casefold() == name.casefold()
            }
    except CalamineError as error:
        raise DataError(f"{path} is not a readable workbook: {error}") from error
    if not sheets:
        raise DataError(f"{path} has no sheet {layout.sheet!r}. Sheets: {', '.join(names)}")
    headers = {
        name: detect_header(rows[:MAX_SCANNED_ROWS], layout) for name, rows in sheets.items()
    }
    scores = {name: (header.has_numbers, header.match_count) for name, header in headers.items()}
    best = [name for name in scores if scores[name] == max(scores.values())]
    if len(best) > 1:
        raise DataError(f"{path}: choose a sheet with --sheet, from: {', '.join(best)}")
    rows, header = sheets[best[0]], headers[best[0]]
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object).iloc[header.data_start :]
    return cells.mask(cells == ""), header.names
