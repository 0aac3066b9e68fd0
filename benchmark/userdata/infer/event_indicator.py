"""Parsing of an event column: the state that each value denotes, and the events that it flags."""

import re
from dataclasses import dataclass

import numpy as np

from rulbench.core import Bools, Floats, Ints
from rulbench.errors import DataError
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.layout import VALUE_FIELDS, Layout
from rulbench.userdata.read.table import Table, format_names
from rulbench.userdata.read.value_parsing import parse_category

RUNNING, FAILED, RENEWED, DOWN = range(4)
"""The states of a row, in the order of `VALUE_FIELDS`."""
TRUE_VALUES = ("1", "true", "t", "yes", "y", "x", "ja", "oui", "wahr", "vrai")
FALSE_VALUES = ("0", "false", "no", "n", "nein", "non", "falsch", "faux", "f", "none", "-")
FAILED_VALUES = ("failed", "failure", "fail", "fault", "faulty", "broken", "dead", "event", "eol")
RUNNING_VALUES = (
    *("censored", "suspended", "suspension", "s", "running", "in service", "ok", "normal"),
    *("healthy", "alive", "working", "active", "operating", "survived", "no failure", "warning"),
)
CENSORED_NAME = re.compile(r"(is |was |right )?(censored|suspended)( flag)?")
"""Column names under which 1 means censored."""
FAILURE_NAME = re.compile(
    r"fail|fault|event|dead|death|died|broke|break|defe[ck]t|ausf|ausgef|panne|\beol\b|end of life"
    r"|^(e|delta|observed)$"
)
AMBIGUOUS_NAME = re.compile(
    r"cens|susp|surv|alive|runn|health|activ|working|operat|service|free|^un|\b(no[nt]?|ok|up)\b"
    r"|^no[nt]?(fail|fault|event)"
)
EVENT_LIKE_NAME = re.compile("event|fail|cens|status|dead|alive", re.IGNORECASE)
"""Names that suggest an event indicator in a column that `--event` does not name."""


@dataclass(frozen=True, eq=False)
class Events:
    """The failures and planned replacements that end lifetimes, sorted by machine and time."""

    machine: Ints
    time: Floats
    failed: Bools
    resume_time: Floats
    """The end of any downtime that follows the event."""
    next_row: Ints
    """The machine's first row after `resume_time`, or else the row after its last."""
    is_down: Bools
    """Whether each row of the readings is downtime."""


def parse_states(table: Table, column: str, layout: Layout, is_log: bool = False) -> Floats:
    """Parse each row's state, with NaN where it is blank. Reject a value that has no state."""
    codes, values = table.encode_categories(column)
    states = dict.fromkeys((*FALSE_VALUES, *RUNNING_VALUES), RUNNING)
    if not layout.failed_value:
        states |= dict.fromkeys((*TRUE_VALUES, *FAILED_VALUES), FAILED)
        if CENSORED_NAME.fullmatch(_normalize_name(column)):
            states |= dict.fromkeys(TRUE_VALUES, RUNNING) | dict.fromkeys(FALSE_VALUES, FAILED)
        if not {"t", "true"} & set(values):
            states["f"] = FAILED  # Weibull tables mark failures F and suspensions S.
    unmatched = []
    for declared_state, field in enumerate(VALUE_FIELDS):
        for value in map(parse_category, getattr(layout, field)):
            synonyms = next((p for p in (("1", "true"), ("0", "false")) if value in p), (value,))
            states |= dict.fromkeys(synonyms, declared_state)
            unmatched += [] if set(synonyms) & set(values) else [repr(value)]
    state: Floats = np.array([*(states.get(value, -1) for value in values), np.nan])[codes]
    running_count = np.sum(np.nan_to_num(state, nan=RUNNING) == RUNNING)
    if layout.failed_value and not is_log and np.sum(state < 0) > 9 * running_count:
        state[codes == np.bincount(codes[state < 0]).argmax()] = RUNNING  # The most common value.
    reason = (
        "whose meaning is unknown. Declare each value as a --failed-value, a --renewal-value (a "
        "planned replacement), a --downtime-value or a --running-value (no effect on the "
        f"lifetime). Values: {format_names(sorted(values), 10)}"
    )
    if unmatched:
        reason += f". No row holds {format_names(unmatched)}: repeat an option for several values"
    table.reject_cells(column, state < 0, reason)
    return state


def check_polarity(table: Table, column: str, layout: Layout, evidence: int = 0) -> None:
    """Reject a Boolean column unless its name, or positive `evidence`, shows that 1 is failure."""
    values, name = table.encode_categories(column)[1], _normalize_name(column)
    is_boolean = set(values) <= {*TRUE_VALUES, *FALSE_VALUES} and values != ["f"]
    is_certain = evidence + bool(FAILURE_NAME.search(name)) > 0 and not AMBIGUOUS_NAME.search(name)
    if is_boolean and not (is_certain or layout.failed_value or CENSORED_NAME.fullmatch(name)):
        raise DataError(
            f"{table.source}: column {column!r} may mark either failed or censored units. Pass the "
            f"value that means failure as --failed-value. Values: {format_names(sorted(values))}"
        )


def _normalize_name(column: str) -> str:
    """Split a column name into words: isCensored and is_censored both become "is censored"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _parse_row_states(rows: Readings, column: str, layout: Layout) -> tuple[Floats, Bools]:
    """Parse each row's state. A flag on a whole unit moves to its last row: also return those."""
    state = parse_states(rows.table, column, layout)[rows.order]
    filled, flagged = rows.fill_forward(state), np.isin(state, (FAILED, RENEWED))
    at_first, at_last = flagged[rows.first_row], flagged[rows.last_row]
    seems_inverted = np.mean(at_first & ~at_last) > np.mean(at_last) and flagged.mean() > 0.5
    check_polarity(rows.table, column, layout, -1 if seems_inverted else not at_first.any())
    cleared, is_per_unit = np.isfinite(state) & ~flagged, np.zeros_like(at_first)
    if CENSORED_NAME.fullmatch(_normalize_name(column)) and not layout.failed_value:
        filled, is_per_unit = np.nan_to_num(filled, nan=FAILED), ~is_per_unit
    elif layout.start:
        counts = np.bincount(rows.unit, flagged), np.bincount(rows.unit, cleared)
        if not np.any(counts[0] * counts[1]) and min(map(max, counts)) > 1:
            reason = "as on all of this unit's rows. Flag only the intervals that end in an event"
            rows.reject_cells(column, flagged & (counts[0] > 1)[rows.unit], reason)
    else:
        only_first_rows = flagged.sum() == at_first.sum()  # As with merged spreadsheet cells.
        mostly_set = 2 * np.bincount(rows.unit, flagged) >= rows.row_counts
        never_cleared = rows.find_first(cleared) >= rows.last_row
        is_per_unit = at_first & (only_first_rows | mostly_set) & never_cleared
        if np.isnan(state).sum() < cleared.sum() or (layout.tag and cleared.any()):
            state = filled  # A blank is then a missing value, which does not clear the state.
    state = np.where(is_per_unit[rows.unit], RUNNING, state)
    state[rows.last_row[is_per_unit]] = filled[rows.last_row[is_per_unit]]
    return state, is_per_unit[rows.unit]


def find_flagged_events(
    machines: Readings, parts: Readings, layout: Layout, all_fail: bool
) -> Events:
    """Find an event in each run of flagged rows, within each of the machines' installed `parts`.

    Without `--event`, and if `all_fail`, each part fails at its last row.
    """
    state, is_per_unit = np.zeros(len(parts.time)), np.ones(len(parts.time), dtype=bool)
    state[parts.last_row] = FAILED if all_fail else RUNNING
    if layout.event:
        state, is_per_unit = _parse_row_states(parts, layout.event, layout)
    flagged, is_down = np.isin(state, (FAILED, RENEWED)), state == DOWN
    is_separate = (np.diff(parts.unit, prepend=-1) > 0) | bool(layout.start)
    rows = np.flatnonzero(flagged & (is_separate | ~np.roll(flagged, 1)))
    resumes = np.flatnonzero(np.append(~is_down & (is_separate | ~flagged), True))
    machine, next_row = machines.unit[rows], resumes[np.searchsorted(resumes, rows, "right")]
    next_row = np.minimum(next_row, machines.last_row[machine] + 1)
    # A unit with rows after `as_of` did not end at its last known row, but at some later time.
    is_ongoing = np.array([name in machines.table.ongoing_ids for name in machines.ids])[machine]
    is_later = is_ongoing & is_per_unit[rows] & (rows == machines.last_row[machine])
    time, resume_time = np.where(is_later, np.inf, parts.time[rows]), parts.time[next_row - 1]
    return Events(machine, time, state[rows] == FAILED, resume_time, next_row, is_down)
