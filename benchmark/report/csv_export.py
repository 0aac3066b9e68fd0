"""CSV output in which a spreadsheet cannot interpret a user's text as a formula."""

import re

lazy import pandas as pd

FORMULA_PATTERN = re.compile(r"(?![+-]?[\d.]+$)[=+\-@\t\r]")


def escape_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    return f"'{value}" if isinstance(value, str) and FORMULA_PATTERN.match(value) else value


def to_csv(frame: pd.DataFrame, digits: int = 12) -> str:
    """Convert `frame` to CSV without its index, with `digits` significant digits."""
    frame = frame.rename(columns=escape_formula)
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind in "biuf":
            continue
        texts = {value for value in frame.iloc[:, index].tolist() if isinstance(value, str)}
        if any(map(FORMULA_PATTERN.match, texts)):
            frame.isetitem(index, frame.iloc[:, index].map(escape_formula).to_numpy())
    return frame.to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n")
