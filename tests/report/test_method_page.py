import re
import shutil

import pytest
from helpers.record_factories import (
    LeaderboardBuilder,
    get_cell,
    get_installed_version,
    parse_tables,
    render_page,
)
from markdown_it import MarkdownIt

from rulbench import ConfigurationError, DataError, Method, Network, rebuild
from rulbench.evaluation.fold_result import Status
from rulbench.execution.registry import load_method_registry
from rulbench.methods.ridge import Ridge
from rulbench.report import docstrings
from rulbench.report.markdown import get_method_path
from rulbench.report.method_profile import MAINTAINERS, MethodProfile, Origin
from rulbench.results.method_description import describe_method
from rulbench.results.records import Attribution, MethodDescription


class Mine(Method):
    """Counts down from a
    quantile of life.

    Steps:

    - Sort the `lives`,
      ascending.
    - Subtract the age [1]_.

    Parameters
    ----------
    level : float, default 0.5
        The quantile.

    Examples
    --------
    >>> Mine()
    """

    name = "mine"

    def __init__(self, level=0.5, sizes=(1, 2), callback=print):
        self.level, self.sizes, self.callback, self.token = level, sizes, callback, "secret"


def add_installed(builder, name, bias=1, **fields):
    version = get_installed_version(name.partition(":")[0])
    return builder.add_result(name, bias, installed=True, method_version=version, **fields)


def render_html(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def test_plugin_page_is_built_from_its_record(store):
    attribution = Attribution("A. Author", "A paper, 2026", "https://example.org/a_(b)")
    fields = {"attribution": attribution, "description": describe_method(Mine()), "note": "slow"}
    pumps, fans = LeaderboardBuilder(store), LeaderboardBuilder(store, "fans")
    pumps.add_result("other", 1)
    pumps.add_result("mine", 2, seed_count=3, source_path="../code/mine.py", **fields)
    fans.add_failure("mine", Status.DECLINED, reason="no indicator", **fields)
    text, pumps_link = render_page(store, "methods/mine"), "[pumps](../pumps.md)"
    for expected in (
        "Counts down from a quantile of life.\n\nSteps:\n\n- Sort the `lives`, ascending.\n- Sub",
        "**Origin:** user's plugin",
        "**Implemented by:** A. Author\n- **Paper:** A paper, 2026",
        "](https://example.org/a_%28b%29)\n- **File:** mine.py",
        "**Note:** slow",
        "**Rank 2 of 2** on 2 real tasks",
        "[fans](../fans.md): **declined.** no indicator",
        "- **level** (float, default 0.5): The quantile.\n\nDefaults: level=0.5, sizes=(1, 2).",
    ):
        assert expected in text
    assert ">>>" not in text and "secret" not in text
    cells = [get_cell(text, pumps_link, c) for c in ("Error", "Rank", "Fit (s)", "Seeds")]
    assert cells == ["2.00", "2 of 2", "1", "3"]


def test_network_is_described_by_its_build_function():
    def build_module(channels, window, hidden):
        """One dense layer."""

    description = describe_method(Network("mlp", build_module, window=5, hidden=4))
    assert description.docstring == "One dense layer."
    assert description.parameter_values.items() >= {"window": "5", "hidden": "4"}.items()


def test_installed_method_is_described_by_the_registry(store, monkeypatch):
    monkeypatch.setattr(Ridge, "note", "abstains at first")
    builder = LeaderboardBuilder(store)
    for bias, name in enumerate(["forest", "ridge", "constant"], 1):
        add_installed(builder, name, bias, note="an outdated note")
    builder.add_result("mine", 4, attribution=Attribution(MAINTAINERS, "", ""))
    builder.add_result("tool", 5, audited=False)
    index = render_page(store, "README")
    assert [row["Origin"] for row in parse_tables(index)[0]] == [
        *("maintainers' own", "literature", "sensor-free", "user's plugin", "imported")
    ]
    for text in (index, render_page(store)):
        assert "- ridge: abstains at first" in text and "outdated" not in text
    assert "Geurts" in render_page(store, "methods/forest")
    assert "**Implemented by:** not stated" in render_page(store, "methods/mine")


def test_subclass_does_not_inherit_the_maintainers_as_authors():
    class Unsigned(Ridge):
        name = "unsigned"

    class Signed(Ridge):
        name, authors = "signed", "A. Author"

    profiles = [MethodProfile.from_installed(method()) for method in (Unsigned, Signed)]
    assert [(profile.origin, profile.attribution.authors) for profile in profiles] == [
        (Origin.SUBMISSION, ""),
        (Origin.SUBMISSION, "A. Author"),
    ]


def test_built_in_method_from_the_literature_cites_a_paper_or_is_a_standard_model():
    methods = {name: plugin.value for name, plugin in load_method_registry().plugins.items()}
    origins = {
        name: MethodProfile.from_installed(method).origin for name, method in methods.items()
    }
    uncited = {n for n in methods if origins[n] == Origin.LITERATURE and not methods[n].citation}
    assert uncited == {"ridge", "boosting"}
    assert {origins[name] for name in ("auto", "wear-boost", "forest", "hazard", "similarity")} == {
        Origin.MAINTAINERS
    }


def test_variants_and_per_task_parameters_share_one_page(store):
    pumps, fans, gears = (LeaderboardBuilder(store, name) for name in ("pumps", "fans", "gears"))
    add_installed(pumps, "ridge", parameters={"alpha": "10"})
    add_installed(fans, "ridge", parameters={"alpha": "0.1"})
    add_installed(gears, "ridge")
    add_installed(pumps, "ridge:window=3", 2, parameters={"window": "3"})
    text = render_page(store, "methods/ridge")
    (table,) = (table for table in parse_tables(text) if "Values set" in table[0])
    assert [list(row.values()) for row in table] == [
        ["ridge", "alpha=0.1", "[fans](../fans.md)"],
        ["ridge", "the defaults", "[gears](../gears.md)"],
        ["ridge", "alpha=10", "[pumps](../pumps.md)"],
        ["ridge:window=3", "window=3", "[pumps](../pumps.md)"],
    ]
    assert "### ridge:window=3" in text and len(list(store.directory.glob("methods/*"))) == 1
    task_page = render_page(store)
    assert "[ridge:window=3](methods/ridge.md)" in task_page
    assert "ridge has parameters that were set for this task: alpha=10." in task_page


def test_every_relative_link_resolves(store):
    builder = LeaderboardBuilder(store, "pumps:cap=9")
    for name in ("My_Net", "my_net", "a:k=[1]"):
        builder.add_result(name, 1)
    builder.add_failure("broken", Status.FAILED)
    rebuild(store.directory)
    pages = list(store.directory.rglob("*.md"))
    targets = {
        (page.parent / target).resolve()
        for page in pages
        for target in re.findall(r'href="(?!http)([^"]+)"', render_html(page.read_text("utf-8")))
    }
    assert len(pages) == 6 and targets >= set(pages) and all(path.exists() for path in targets)


@pytest.mark.parametrize("url", ["javascript:alert(1)", "https://a.org/ <img>", "ftp://a.org"])
def test_user_text_stays_text(store, url):
    markup = "<img src=x> [a](b) ![c](d) *e* `<img>` `` ` <img> `f``<img>` \\`<img>` | # g"
    docstring = f"{markup}\n\n# h\n\n    ```\n    <img>\n\nParameters\n---\n{markup} : {markup}"
    LeaderboardBuilder(store).add_result(
        "mine",
        attribution=Attribution(markup, markup, url),
        description=MethodDescription(f"{docstring}\n    {markup}", {"k": markup}),
        parameters={"j": markup},
        note=markup,
    )
    html = render_html(render_page(store, "methods/mine"))
    assert "&lt;img src=x&gt; [a](b) ![c](d) *e*" in html and html.count("<h1>") == 1
    assert "<img" not in html and "<em>" not in html
    assert set(re.findall(r'href="([^"]*)"', html)) == {"../pumps.md", "../README.md"}


def test_indented_docstring_block_keeps_its_layout():
    sections = docstrings.format_sections("Summary.\n\nArgs:\n    k: a size\n\nNotes\n-----\nFast.")
    assert sections == {"": "Summary.\n\n```text\nArgs:\n    k: a size\n```", "Notes": "Fast."}


def test_page_of_a_removed_method_is_removed_and_user_files_are_kept(store):
    builder = LeaderboardBuilder(store)
    builder.add_result("kept", 1)
    builder.add_result("gone", 2)
    rebuild(store.directory)
    methods = store.directory / "methods"
    shutil.copy(methods / "gone.md", methods / "copy.md")
    (methods / "notes.md").write_text("mine")
    store.get_result_path("pumps", "gone").unlink()
    with pytest.raises(DataError, match=r"methods/gone\.md does not match"):
        rebuild(store.directory, check=True)
    rebuild(store.directory)
    assert {path.stem for path in methods.iterdir()} == {"kept", "copy", "notes"}

    builder.add_result("notes", 3)
    with pytest.raises(ConfigurationError, match="did not write"):
        rebuild(store.directory)
    assert (store.directory / get_method_path("notes")).read_text() == "mine"
