"""The caveats about a leaderboard's results, which are listed below its ranking."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from rulbench.report import markdown as md
from rulbench.report.task_ranking import Escape, Leaderboard, LeaderboardEntry
from rulbench.results.records import get_base_name

MAX_PAIR_LENGTH = 120


def group_by_remark(
    entries: Iterable[LeaderboardEntry], get_remark: Callable[[LeaderboardEntry], str]
) -> Iterable[tuple[str, str]]:
    """Pair each distinct remark with the escaped names of the methods that it applies to."""
    methods: dict[str, list[str]] = {}
    for entry in entries:
        if remark := get_remark(entry):
            methods.setdefault(remark, []).append(md.escape_text(entry.result.method))
    return [(remark, ", ".join(names)) for remark, names in methods.items()]


def describe_unscored(leaderboard: Leaderboard, escape: Escape = md.escape_text) -> Iterator[str]:
    """Describe each entry that failed, declined or was disqualified."""
    for entry in leaderboard.unscored:
        result = entry.result
        yield f"**{entry.format_label(escape)}: {result.status}.** {md.escape_text(result.reason)}"


def describe_notes(entries: Iterable[LeaderboardEntry]) -> Iterator[str]:
    for note, names in group_by_remark(entries, lambda entry: entry.profile.note):
        yield f"{names}: {md.escape_prose(note)}"


def format_parameters(parameters: Mapping[str, str]) -> str:
    """Format escaped `key=value` pairs. A long value, such as an object's array, is cut short."""
    pairs = [f"{key}={value}" for key, value in parameters.items()]
    pairs = [
        pair if len(pair) <= MAX_PAIR_LENGTH else f"{pair[:MAX_PAIR_LENGTH]}…" for pair in pairs
    ]
    return md.escape_text(", ".join(pairs))


def build_footnotes(leaderboard: Leaderboard) -> Iterator[str]:
    entries = leaderboard.entries.values()
    for locations, names in group_by_remark(entries, _describe_disqualifications):
        yield f"**{names}: the method was disqualified** by the audit, {locations}."
    for reason, names in group_by_remark(entries, lambda entry: entry.stale):
        verb = "are" if ", " in names else "is"
        yield f"**{names} {verb} stale**, and not yet rerun: {md.escape_text(reason)}."
    for entry in entries:
        if not entry.result.audited:
            name = md.escape_text(entry.result.method)
            yield f"**{name} is not audited** for look-ahead: another tool made its predictions."
    for entry in leaderboard.current:
        if not entry.rank:
            yield (
                f"**{md.escape_text(entry.result.method)} is not ranked**: its predictions do not "
                f"cover view `{leaderboard.task.view}`. The views that they do cover are below."
            )
    if any(entry.result.published for entry in entries):
        yield (
            "Precomputed results were run by the rulbench authors, on the same data and protocol, "
            "and copied here by `--published`. Their timings come from another machine."
        )
    yield from _describe_variants(leaderboard)
    for result in (entry.result for entry in leaderboard.scored):
        if result.installed and result.parameters and result.method == result.base_name:
            name, values = md.escape_text(result.method), format_parameters(result.parameters)
            yield f"{name} has parameters that were set for this task: {values}."
    yield from describe_notes(leaderboard.scored)


def format_tracebacks(leaderboard: Leaderboard) -> Iterator[str]:
    """Format the traceback of each result that has one, below its method's name."""
    for result in (entry.result for entry in leaderboard.unscored):
        if result.traceback:
            yield f"{md.escape_text(result.method)}:\n\n{md.format_code(result.traceback)}"


def _describe_disqualifications(entry: LeaderboardEntry) -> str:
    return ", and ".join(
        f"as {md.escape_text(result.method)} on {md.format_link(task)}"
        for task, result in entry.disqualifications
    )


def _describe_variants(leaderboard: Leaderboard) -> Iterator[str]:
    evaluated = {*leaderboard.task.evaluated_methods, *leaderboard.entries}
    shown_counts = Counter(map(get_base_name, leaderboard.entries))
    for method, count in sorted(Counter(map(get_base_name, evaluated)).items()):
        if count > 1:
            yield (
                f"**{count} variants of {md.escape_text(method)} have been evaluated on this "
                f"task**, and the leaderboard shows {shown_counts[method]}. Selecting one by test "
                "error gives an optimistic estimate: `rulbench tune` selects on training units."
            )
