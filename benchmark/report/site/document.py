"""Rendering of the template, with every script, style and value inlined."""

import uuid
from base64 import b64encode
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from rulbench.errors import ConfigurationError
from rulbench.report.site.content import build_content
from rulbench.report.site.markup import render_markdown
from rulbench.report.site.prose import map_links
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.overwrite_protection import PAGE_MARKER, is_generated

PACKAGE = "rulbench.report.site"


def write_site(leaderboards: Sequence[Leaderboard], output_directory: str | Path) -> Path:
    """Write the leaderboards as an interactive page that opens from disk.

    Parameters
    ----------
    leaderboards : sequence of Leaderboard
        The leaderboards of one results directory, with their statistics computed.
    output_directory : str or Path
        The directory of ``index.html``. It is created if it is missing.

    Returns
    -------
    Path
        The path of ``index.html``, which is the only file written.

    Raises
    ------
    ConfigurationError
        If `leaderboards` is empty, `output_directory` is a file, or it has an ``index.html`` that
        rulbench did not write.
    """
    path = Path(output_directory) / "index.html"
    if not leaderboards:
        raise ConfigurationError("leaderboards is empty: run a method on a task first")
    if path.parent.exists() and not path.parent.is_dir():
        raise ConfigurationError(f"--html must be a directory, but {path.parent} is a file")
    if path.exists() and not is_generated(path):
        raise ConfigurationError(
            f"rulbench did not write {path}, and will not replace it: "
            "move the file, or choose another directory with --html"
        )
    content = _render_document(leaderboards).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    return path


def _render_document(leaderboards: Sequence[Leaderboard]) -> str:
    environment = Environment(
        loader=PackageLoader(PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["markdown"] = partial(render_markdown, links=map_links(leaderboards))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("index.html").render(
        marker=PAGE_MARKER,
        import_map={"imports": _encode_scripts()},
        plotly=get_plotlyjs(),
        **build_content(leaderboards),
    )


def _encode_scripts() -> dict[str, str]:
    """Map each module's name to a data URL, since browsers load no module from a file URL."""
    return {
        f"rulbench/{script.name.removesuffix('.js')}": (
            f"data:text/javascript;base64,{b64encode(script.read_bytes()).decode()}"
        )
        for script in files(PACKAGE).joinpath("scripts").iterdir()
        if script.name.endswith(".js")
    }
