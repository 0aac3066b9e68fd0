"""Parsing of cell text as labels, or as numbers with a decimal point or comma."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulbench.core import Floats

MISSING_LABELS = ("", "na", "n/a", "nan", "null", "#n/a")
MISSING_NUMBERS = (*MISSING_LABELS, "none", "-", "?", ".")
NUMBER_PATTERNS = {
    mark: rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, group in (".,", ",.")
}
"""The syntax of a number by decimal mark, with optional thousands separators."""
ANY_NUMBER = re.compile("|".join(NUMBER_PATTERNS.values()))
PLAIN_CELL = re.compile(r"[#-~]*")
INTEGER_AS_FLOAT = re.compile(r"[0-9]{1,15}\.0+|[0-9]\.[0-9]{6,}e\+0[0-9]")
"""An integer id that was saved from a float array, such as 12.0."""


def normalize_cell(cell: object) -> str:
    """Convert a cell to NFKC text without quotes, extra whitespace or unprintable characters."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if isinstance(cell, str) and PLAIN_CELL.fullmatch(cell):
        return cell
    text = unicodedata.normalize("NFKC", str(cell)).replace("\N{MINUS SIGN}", "-")
    return "".join(filter(str.isprintable, " ".join(text.split()))).strip('" ')


def parse_label(cell: object) -> str | None:
    """Parse a cell as a label, or return None if it is missing."""
    text = normalize_cell(cell)
    if INTEGER_AS_FLOAT.fullmatch(text):
        return normalize_cell(float(text))
    return None if text.casefold() in MISSING_LABELS else text


def parse_category(cell: object) -> str:
    """Parse a cell as a category: a case-folded label without a trailing period."""
    return (parse_label(cell) or "").casefold().rstrip(".")


def detect_decimal_marks(text: pd.Series[str]) -> set[str]:
    """Find the decimal marks that cells imply: 12,5 implies a comma, and 1,234 is ambiguous."""
    point, comma = (text.str.fullmatch(NUMBER_PATTERNS[mark]) for mark in ".,")
    unambiguous = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark, mask in unambiguous.items() if mask.any()}


def parse_plain_numbers(text: pd.Series[str], decimal_mark: str) -> Floats | None:
    """Parse blanks and numbers without thousands separators quickly. Return None for other text."""
    plain = pc.ascii_trim_whitespace(pa.array(text))
    if decimal_mark == ",":
        if text.str.contains(".", regex=False).any():
            return None
        plain = pc.replace_substring(plain, ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(plain.cast(pa.float64()).to_numpy(zero_copy_only=False))
    return None


def parse_formatted_numbers(text: pd.Series[str], decimal_mark: str) -> Floats:
    """Parse numbers that may have thousands separators. Other cells become NaN."""
    separators = "[, ']" if decimal_mark == "." else "[. ']"
    numbers = text.where(text.str.fullmatch(NUMBER_PATTERNS[decimal_mark]))
    plain = numbers.str.replace(separators, "", regex=True).str.replace(",", ".")
    values = pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.asarray(np.where(np.isinf(values), np.nan, values))
