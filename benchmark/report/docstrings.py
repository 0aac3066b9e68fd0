"""Conversion of a numpydoc docstring to Markdown. Only its lists and code spans become markup."""

import re
import textwrap
from collections.abc import Iterator

from rulbench.report import markdown as md

SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)
API_SECTIONS = ("Attributes", "Examples", "Methods", "Raises")
"""These document the class, and not the method that it implements."""
LIST_MARKER = re.compile(r"^(?:[-*] |\.\. (?=\[))", re.MULTILINE)
"""Of a bullet, or of a numbered reference."""


def format_sections(docstring: str) -> dict[str, str]:
    """Format each section, by its unescaped title. The text before any title has an empty one."""
    parts = ["", *SECTION_HEADING.split(docstring)]
    return {
        title: _format_parameters(body) if title == "Parameters" else _format_blocks(body)
        for title, body in zip(parts[::2], parts[1::2], strict=True)
        if title not in API_SECTIONS
    }


def _format_blocks(text: str) -> str:
    blocks = (block.strip("\n") for block in re.split(r"\n\s*\n", text) if block.strip())
    return "\n\n".join(part for block in blocks for part in _format_block(block) if part)


def _format_block(block: str) -> Iterator[str]:
    introduction, *items = LIST_MARKER.split(block)
    if re.search(r"^(?: |>>>)", introduction, re.MULTILINE):  # Its layout has a meaning.
        yield md.format_code(textwrap.dedent(block))
    else:
        yield _format_prose(introduction)
        yield md.format_list(map(_format_prose, items))


def _format_parameters(text: str) -> str:
    items = []
    for item in re.split(r"\n(?=\S)", text.strip()):
        heading, _, description = item.partition("\n")
        names, _, kind = heading.partition(":")
        label = f"**{md.escape_text(names)}**" if names.strip() else ""
        label += f" ({_format_prose(kind)})" if kind else ""
        items.append(f"{label}: {_format_prose(description)}" if description else label)
    return md.format_list(items)


def _format_prose(text: str) -> str:
    return md.escape_prose(re.sub(r"(\[\d+\])_", r"\1", text))
