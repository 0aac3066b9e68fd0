"""Conversion of the Markdown pages' text to HTML, so that both have the same wording."""

import json
from collections.abc import Mapping
from functools import cache
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

type Links = Mapping[str, Mapping[str, str]]
"""The state of the site that replaces each Markdown page, by the page's path."""

# Raw HTML stays text, and an image would be a network request.
PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
TABLE_CONTAINER = '<div class="table" role="region" aria-label="Table" tabindex="0">'


def render_markdown(text: str, links: Links) -> Markup:
    """Render `text` as HTML, with each heading one level lower."""
    tokens = PARSER.parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"
        _redirect_links(token.children or [], links)
    html = PARSER.renderer.render(tokens, PARSER.options, {})
    return Markup(
        html.replace("<table>", f"{TABLE_CONTAINER}<table>").replace("</table>", "</table></div>")
    )


def _redirect_links(tokens: list[Token], links: Links) -> None:
    """Point links to pages at the site. A link to any other local file becomes plain text."""
    opening = [token for token in tokens if token.type == "link_open"]
    closing = [token for token in tokens if token.type == "link_close"]
    for start, end in zip(opening, closing, strict=True):
        target = unquote(str(start.attrs["href"])).removeprefix("../")
        if target in links:
            start.attrs = {"href": "#", "data-link": json.dumps(links[target])}
        elif not target.lower().startswith(("https://", "http://")):
            start.hidden = end.hidden = True


@cache
def strip_markdown(text: str) -> str:
    """Convert a table cell to the plain text that it shows."""
    return "".join(token.content for token in PARSER.parseInline(text)[0].children or ())
