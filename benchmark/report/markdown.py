"""Markdown that renders on GitHub and is readable as plain text."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote

from tabulate import tabulate

from rulbench.results.overwrite_protection import PAGE_MARKER
from rulbench.results.records import TaskRecord, get_base_name
from rulbench.results.store import to_file_name

MISSING_VALUE, SCORE_OVERFLOW = "n/a", ">1e6"
PAGE_WIDTH, CELL_PADDING = 102, 3
"""In characters: the approximate width of a README on GitHub, and the padding of each column."""
MARKUP_PATTERN = r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\."
CODE_SPAN_PATTERN = r"(?<!`)(``?)[^`]+\1(?!`)"
COUNTABLE_TIME_UNITS = r"(\w*cycle|\w*second|minute|hour|day|week|month|year|time unit)s?"


def escape_text(value: str) -> str:
    """Escape arbitrary text, so that no part of it acts as markup or starts a link."""
    return _escape_line(MARKUP_PATTERN, value)


def escape_prose(value: str) -> str:
    """Escape text as `escape_text` does, but keep its code spans, which show their content."""
    return _escape_line(f"{CODE_SPAN_PATTERN}|{MARKUP_PATTERN}", value)


def _escape_line(pattern: str, value: str) -> str:
    """Put `value` on one line, and escape each character that `pattern` matches on its own."""
    line = re.sub(
        pattern, lambda m: f"\\{m[0]}" if len(m[0]) == 1 else m[0], " ".join(value.split())
    )
    return re.sub(r"^(\d*)([-+.)](?= |-|$))", r"\1\\\2", line)  # A prefix that would start a list.


def format_link(task: TaskRecord, prefix: str = "") -> str:
    """Format a link to the task's leaderboard. `prefix` leads to the results directory."""
    return f"[{escape_text(task.name)}]({prefix}{task.stem}.md)"


def get_method_path(method: str) -> str:
    """Return the path of the page that a method shares with its variants."""
    return f"methods/{to_file_name(get_base_name(method))}.md"


def format_method_link(method: str) -> str:
    return f"[{escape_text(method)}]({get_method_path(method)})"


def format_image(title: str, path: str, labels: Mapping[str, str]) -> str:
    """Format an image, with the key to any `labels` that replace text in it."""
    image = f"![{title}]({path})"
    if not labels:
        return image
    key = ", ".join(f"{label} is {text}" for text, label in labels.items())
    return f"{image}\n\nIn this plot, {escape_text(key)}."


def format_url(url: str) -> str:
    """Format a link that shows its own address, which must be an http(s) URL."""
    return f"[{escape_text(url)}]({quote(url, safe=':/?#@!$&*+,;=%')})"


def format_code(content: str, language: str = "text") -> str:
    """Format a code block whose fence is longer than any run of backticks in `content`."""
    longest = max(map(len, re.findall("`+", content)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{content}\n{fence}"


def format_details(summary: str, *paragraphs: str) -> str:
    """Format a collapsed section. `summary` is unescaped HTML, so it must not be user input."""
    body = "\n\n".join(filter(None, paragraphs))
    return f"<details>\n<summary><b>{summary}</b></summary>\n\n{body}\n\n</details>"


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_time_span(value: float, time_unit: str) -> str:
    """Format a time with its unit, unescaped. A symbol or an unknown unit is left as it is."""
    if match := re.fullmatch(COUNTABLE_TIME_UNITS, time_unit):
        time_unit = match[1] if value == 1 else f"{match[1]}s"
    return f"{value:g} {time_unit}"


def format_range(values: Sequence[int]) -> str:
    """Format the minimum and the maximum, or a single number if they are equal."""
    return " to ".join(f"{x:,}" for x in sorted({min(values), max(values)})) if values else ""


def format_number(value: float, decimals: int | None = None) -> str:
    """Format about four significant digits, unless `decimals` is given."""
    if math.isnan(value):
        return MISSING_VALUE
    if value > 1e6:
        return f"{value:.4g}"
    if decimals is None and 0 < abs(value) < 1:
        return f"{value:.2g}" if abs(value) < 0.1 else f"{value:.2f}"
    if decimals is None:
        decimals = 2 if abs(value) < 100 else 1 if abs(value) < 1000 else 0
    return f"{value:,.{decimals}f}"


def format_score(value: float) -> str:
    """Format a PHM08 score. Above a million, the score shows only that one error was very large."""
    return SCORE_OVERFLOW if value > 1e6 else format_number(value)


def format_duration(value: float) -> str:
    """Format two significant digits, which is the precision of a timing."""
    if math.isnan(value):
        return MISSING_VALUE
    return "<0.01" if value < 0.01 else f"{float(f'{value:.2g}'):,g}"


def format_percent(fraction: float) -> str:
    return MISSING_VALUE if math.isnan(fraction) else f"{round(100 * fraction):,}%"


def format_risk(probability: float) -> str:
    """Format a percentage that may be far below 1."""
    return MISSING_VALUE if math.isnan(probability) else f"{format_number(100 * probability)}%"


def format_brier(value: float) -> str:
    return MISSING_VALUE if math.isnan(value) else f"{value:#.3g}"


def format_p_value(p: float) -> str:
    """Format enough digits to compare `p` with a significance level."""
    return format_number(p, 4 if p < 0.1 else 2)


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """Format a table. The first `left` columns are left-aligned, and the others right-aligned."""
    body = list(rows)
    align = ["left"] * left + ["right"] * (len(header) - left)
    return tabulate(body, header, "pipe", disable_numparse=True, colalign=align if body else None)


def format_dict_table(rows: Sequence[dict[str, str]], left: int) -> str:
    """Format a table from at least one row. Each row has its cells by column title."""
    return format_table(list(rows[0]), (list(row.values()) for row in rows), left)


def split_wide_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Split a table into parts that fit `PAGE_WIDTH`. Each part repeats the first column."""
    first, *columns = zip(header, *rows, strict=True)
    parts = [[first]]
    for column in columns:
        if len(parts[-1]) > 1 and sum(map(_measure_width, [*parts[-1], column])) > PAGE_WIDTH:
            parts.append([first])
        parts[-1].append(column)
    for part in parts:
        titles, *body = zip(*part, strict=True)
        yield format_table(titles, body)


def _measure_width(column: Sequence[str]) -> int:
    """Measure the longest word of a column, since a browser wraps at spaces."""
    visible_text = re.sub(r"\]\([^)]*\)|[\[*\\`]", "", " ".join(column))
    return max(map(len, visible_text.split()), default=0) + CELL_PADDING


def format_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items if item)


def format_footer(command: str) -> str:
    """Format the end of any page but the index: the command that rebuilds it, and a link."""
    return f"Rebuild this page with:\n\n{format_code(command, 'sh')}\n\n[All tasks](README.md)"


def format_page(*paragraphs: str) -> str:
    return "\n\n".join([PAGE_MARKER, *filter(None, paragraphs)]) + "\n"
