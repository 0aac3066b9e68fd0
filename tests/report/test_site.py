"""The file that `write_site` writes. test_site_browser.py tests its behavior in a browser."""

import subprocess
import sys
from itertools import permutations

import pytest
from helpers.record_factories import LeaderboardBuilder, make_fleet, read_leaderboards

import rulbench
from rulbench import ConfigurationError
from rulbench.report.site import comparisons, write_site
from rulbench.report.site.markup import render_markdown
from rulbench.report.site.rankings import rank_by_each_metric, serialize_ranking
from rulbench.results.overwrite_protection import PAGE_MARKER


@pytest.fixture
def leaderboards(store):
    LeaderboardBuilder(store).add_result("mine", noise=1)
    return read_leaderboards(store)


def test_rebuild_writes_one_file_and_replaces_it(store, tmp_path):
    builder, directory = LeaderboardBuilder(store), tmp_path / "new/site"
    rulbench.rebuild(store.directory, html=directory)
    builder.add_result("added-later")
    rulbench.rebuild(store.directory, html=directory)
    (path,) = directory.iterdir()
    text = path.read_text("utf-8")
    assert (path.name, text.partition("\n")[0]) == ("index.html", PAGE_MARKER)
    assert '<option value="added-later"' in text


@pytest.mark.parametrize(
    ("name", "message"), [("site/index.html", "did not write"), ("site", "is a file")]
)
def test_write_site_keeps_users_file(leaderboards, tmp_path, name, message):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("my own page")
    with pytest.raises(ConfigurationError, match=message):
        write_site(leaderboards, tmp_path / "site")
    assert path.read_text() == "my own page"


def test_write_site_rejects_no_leaderboards(tmp_path):
    with pytest.raises(ConfigurationError, match="leaderboards is empty"):
        write_site([], tmp_path)


def test_report_without_html_imports_no_site_library(leaderboards, store):
    code = f"""
import sys, rulbench, rulbench.cli
from rulbench.report.plotting import PlotSpec
PlotSpec.render_png = lambda self: b""
rulbench.rebuild({str(store.directory)!r})
print([name for name in ("jinja2", "plotly", "rulbench.report.site") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("fleet_options", [{"replicates": 4}, {"censor_before": 36}])
def test_pairs_equal_compare_for_every_metric_and_view(store, monkeypatch, fleet_options):
    monkeypatch.setattr(comparisons, "BATCH_SIZE", 2)
    builder = LeaderboardBuilder(store, fleet=make_fleet(**fleet_options))
    builder.add_result("close", noise=1, seed_count=2)
    builder.add_result("far", bias=2, noise=3, seed_count=2)
    (leaderboard,) = read_leaderboards(store)
    rankings = list(rank_by_each_metric(leaderboard))
    assert len(rankings) >= 6
    for ranking in rankings:
        entries = [ranking.baseline, *ranking.ranked]
        names = ["reference", *(entry.result.method for entry in ranking.ranked)]
        rows = comparisons.compare_pairs(ranking, entries)
        assert [tuple(row[:2]) for row in rows] == [
            (a, b) for a, b in permutations(range(3), 2) if entries[a].loss >= entries[b].loss
        ]
        options = {"view": ranking.task.view, "metric": ranking.task.metric, "out": store.directory}
        for a, b, *values, verdict in rows:
            expected = rulbench.compare(names[a], names[b], "pumps", **options).iloc[0]
            assert values == [
                *(float(f"{expected[name]:.4g}") for name in ("difference", "low", "high")),
                *(float(f"{expected[name]:.4f}") for name in ("p", "p_two_sided")),
                *expected[["a_lower", "b_lower"]],
            ]
            wording = comparisons.VERDICTS[verdict].format(names[b])
            assert wording in expected.verdict.replace("statistically ", "")


def test_skill_by_score_has_exponent(store):
    LeaderboardBuilder(store).add_result("late", bias=100)
    (leaderboard,) = read_leaderboards(store)
    ranking = leaderboard.rerank("life", "score")
    (row,) = serialize_ranking(ranking)["rows"]
    assert ranking.ranked[0].skill < -1e20
    assert row["skillText"] == f"{100 * ranking.ranked[0].skill:.2g}%†"


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("<b>x</b> *y*", "&lt;b&gt;x&lt;/b&gt; <em>y</em>"),
        ("[a](records/x.json) [b](https://example.org)", 'a <a href="https://example.org">b</a>'),
        ("![a](plot.png)", "!a"),
        ("[a](javascript:x)", "[a](javascript:x)"),
        ("[a](../p.md)", '<a href="#" data-link="{&quot;task&quot;: &quot;p&quot;}">a</a>'),
    ],
)
def test_markdown_has_no_raw_html_image_or_local_link(markdown, expected):
    assert render_markdown(markdown, {"p.md": {"task": "p"}}) == f"<p>{expected}</p>\n"
