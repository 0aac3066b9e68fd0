import shlex
from dataclasses import replace

import numpy as np
import pytest
from helpers.record_factories import (
    LeaderboardBuilder,
    get_cell,
    make_fleet,
    parse_tables,
    read_leaderboards,
    render_page,
)

from rulbench import compare, rebuild
from rulbench.evaluation.fold_result import Status
from rulbench.report import markdown as md
from rulbench.report import ranking_table, task_page
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.hashing import compute_file_hash
from rulbench.results.staleness import InstalledVersions
from rulbench.results.validation import compute_checksum


def get_ranking_rows(store):
    results = rebuild(store.directory)
    return results[results["p_leader"].notna()].set_index("method")


def test_verdicts_and_p_values_follow_the_losses(store):
    builder = LeaderboardBuilder(store, fleet=make_fleet(10))
    for method, bias in {"best": 1, "twin": 1, "worse": 2, "awful": 50}.items():
        builder.add_result(method, bias)
    text, rows = render_page(store), get_ranking_rows(store)
    columns = "#", "Method", "Gap to first", "Worse than first?", "Beats baseline?"
    assert [tuple(map(row.get, columns)) for row in parse_tables(text)[0]] == [
        ("1", "best", "", "first", "yes"),
        ("1", "twin", "0.00 to 0.00", "first", "yes"),
        ("3", "worse", "+1.00 to +1.00", "yes", "yes"),
        ("4", "awful", "+49.00 to +49.00", "yes", "no"),
    ]
    assert "**best leads, with RMSE 1.00" in text and "lead over 1 other method could" in text
    assert rows["p_leader"].tolist() == [1, 1, 2**-10, 2**-10]
    assert rows["p_reference"]["awful"] == 1
    assert rows[["view", "metric"]].drop_duplicates().values.tolist() == [["life", "rmse"]]
    assert get_cell(text, "worse", "Groups lost") == "10 of 10"
    assert get_cell(text, "worse", "p vs. first") == "0.0010"


def test_page_explains_a_significant_gap_above_a_larger_unclear_one(store):
    builder = LeaderboardBuilder(store, fleet=make_fleet(10))
    builder.add_result("best", 1)
    builder.add_result("steady", 1.2)
    builder.add_result("erratic", noise=3)
    text = render_page(store)
    rows = parse_tables(text)[0]
    assert [(row["Method"], row["Worse than first?"]) for row in rows[1:]] == [
        ("steady", "yes"),
        ("erratic", "unclear"),
    ]
    assert rows[2]["Gap to first"].startswith("-")
    assert "steady is behind steadily enough to rule out chance (+0.20 to +0.20), while err" in text


def test_rerank_orders_and_tests_by_another_metric_and_keeps_the_original(store):
    builder = LeaderboardBuilder(store, fleet=make_fleet(10))
    builder.add_result("late", 2)
    builder.add_result("early", -2.2)
    (leaderboard,) = read_leaderboards(store)
    leaderboard.compute_statistics()
    reranked = leaderboard.rerank("life", "score")
    assert [list(each.entries) for each in (leaderboard, reranked)] == [
        ["late", "early"],
        ["early", "late"],
    ]
    expected = compare("early", "late", metric="score", out=store.directory)["p"].item()
    assert reranked.entries["late"].p_leader == expected < leaderboard.entries["late"].p_leader
    assert reranked.baseline.loss == builder.task.baseline.totals["life"]["score"][0]
    assert leaderboard.rerank("life", "pinball").ranked[0].beats_baseline is None


def test_p_value_of_a_pair_is_independent_of_other_methods(store):
    builder = LeaderboardBuilder(store, fleet=make_fleet(30))
    builder.add_result("best", noise=1)
    builder.add_result("rival", noise=1.5)
    before = get_ranking_rows(store).loc["rival", ["p_leader", "p_reference", "low", "high"]]
    for index in range(4):
        builder.add_result(f"wild{index}", noise=30)
    assert get_ranking_rows(store).loc["rival", before.index].tolist() == before.tolist()


def test_seven_groups_are_too_few_for_ties_regardless_of_unit_count(store):
    builder = LeaderboardBuilder(store, fleet=make_fleet(21, replicates=3))
    builder.add_result("best", 0.5)
    builder.add_result("awful", 50)
    text = render_page(store)
    assert "too few units" in text and "on 7 independent groups of replicates" in text
    assert [row["Beats baseline?"] for row in parse_tables(text)[0]] == ["yes", "no"]
    assert "Worse than first" not in text
    assert get_cell(render_page(store, "README"), "[pumps](pumps.md)", "Tied") == "too few units"


def test_no_leader_if_no_method_beats_the_baseline(store):
    builder = LeaderboardBuilder(store)
    builder.add_result("poor", 20)
    builder.add_result("poorer", 30)
    assert "**No leader" in render_page(store)
    assert get_cell(render_page(store, "README"), "[pumps](pumps.md)", "Leader") == "none"
    assert "No leader" in ranking_table.format_ranking_text(read_leaderboards(store)[0])


def test_disqualification_flags_other_tasks_and_variants_until_the_audit_passes(store):
    path = store.directory / "peek.py"

    def write_plugin(content):
        path.write_text(content)
        return {"file_hashes": {"./peek.py": compute_file_hash(path)}, "source_path": "./peek.py"}

    def get_disqualified_tasks():
        results = rebuild(store.directory).query("method == 'peek'")
        return dict(results[["task", "disqualified_on"]].values)

    source = write_plugin("x = 1")
    pumps, fans = LeaderboardBuilder(store), LeaderboardBuilder(store, "fans")
    fans.add_failure("peek:k=2", Status.DISQUALIFIED, reason="look-ahead", **source)
    fans.add_result("peek", 1, **source)
    pumps.add_result("peek", 1, **source)
    pumps.add_result("honest", 2)
    for name in ("pumps", "fans"):
        text = render_page(store, name)
        assert parse_tables(text)[0][0]["Method"] == "peek (disqualified elsewhere)"
        assert "as peek:k=2 on [fans](fans.md)" in text
    assert "honest (" not in render_page(store)

    source = write_plugin("x = 2")
    fans.add_result("peek", 1, **source)
    assert get_disqualified_tasks() == {"fans": "fans", "pumps": "fans"}
    assert "stale" not in render_page(store, "fans")
    fans.add_result("peek:k=2", 1, **source)
    assert get_disqualified_tasks() == {"fans": "", "pumps": ""}


def test_disqualification_does_not_flag_a_method_of_the_same_name_from_another_file(store):
    LeaderboardBuilder(store, "fans").add_failure(
        "peek", Status.DISQUALIFIED, source_path="./a/peek.py"
    )
    LeaderboardBuilder(store).add_result("peek", 1, source_path="./b/peek.py")
    assert "disqualified" not in render_page(store)


def test_score_column_is_dropped_if_every_score_overflows(store):
    builder = LeaderboardBuilder(store)
    builder.add_result("late", 60)
    assert "Score" not in {name for table in parse_tables(render_page(store)) for name in table[0]}
    assert rebuild(store.directory).query("metric == 'score'")["value"].min() > 1e6
    builder.add_result("near", 0.1)
    assert get_cell(render_page(store), "late", "Score") == ">1e6"


def test_score_outlier_does_not_shift_the_lower_confidence_bound(store):
    builder = LeaderboardBuilder(store)
    result = builder.add_result("a")
    losses = [1.0] * 15 + [1.234e12]
    result.unit_losses["life"]["score"], result.totals["life"]["score"] = losses, [1.2344e12 / 16]
    builder.save_result(replace(result, checksum=compute_checksum(result)))
    assert rebuild(store.directory).query("view == 'life' and metric == 'score'")["low"].item() == 1


def test_each_metric_shows_its_unit_count(store):
    fleet = make_fleet(20, truncate=True, cap=25)
    LeaderboardBuilder(store, fleet=fleet, task_options={"view": "last"}).add_result("a", 1)
    text = render_page(store)
    assert get_cell(text, "*Units counted*", "RMSE") == "10"
    expected_count = sum(
        len(unit.history) > unit.life / 2 for unit in fleet.get_test_units(fleet.folds[0])
    )
    assert get_cell(text, "*Units counted*", "Alpha-lambda at 50%") == str(expected_count)
    assert get_ranking_rows(store)["units"].tolist() == [10]
    header = (store.directory / "results.csv").read_text().partition("\n")[0]
    assert header.startswith("task,method,view,metric,value,low,high,seed_sd,")


def test_within_view_shows_its_scope_risks_and_weighted_interval(store):
    fleet = make_fleet(1200, censor_before=30)
    builder = LeaderboardBuilder(store, fleet=fleet)
    result, task = builder.add_result("a", noise=3), builder.task
    text, censored_count = render_page(store), sum(unit.life is None for unit in fleet.units)
    assert f"horizon {task.horizon:g}, and only ages 1 to {task.age_range[1]:g}" in text
    assert f"{censored_count} of the 1,200 test units are right-censored" in text
    assert "pools of units" in text and "lists none" in text
    (brier,), (risk,), (covered,) = map(
        result.totals["within"].get, ["brier", "mean_risk", "coverage90"]
    )
    assert float(get_cell(text, "a", "Brier")) == pytest.approx(brier, rel=0.01)
    assert get_cell(text, "a", "Mean risk") == f"{100 * risk:.2f}%"
    assert get_cell(text, "a", "Coverage") == f"{covered:.0%}"
    assert get_cell(text, "*Sensor-free baseline*", "Observed rate") == get_cell(
        text, "a", "Observed rate"
    )
    row = get_ranking_rows(store).loc["a"]
    assert row["low"] < row["value"] < row["high"]


def test_permutation_test_uses_the_task_weights(store):
    builder = LeaderboardBuilder(store, fleet=make_fleet(40, censor_before=30))
    a, b = builder.add_result("a", noise=2), builder.add_result("b", noise=4)
    (leaderboard,) = read_leaderboards(store)
    leaderboard.compute_statistics()
    rival, first = (
        np.array(result.unit_losses["within"]["rmse"], dtype=float) for result in (b, a)
    )
    weighted = np.nan_to_num(rival - first) * builder.task.get_weights("within")
    signs = np.random.default_rng(1).choice([-1, 1], (40_000, len(weighted)))
    expected = (signs @ weighted >= weighted.sum()).mean()
    assert leaderboard.entries["b"].p_leader == pytest.approx(expected, abs=0.005)


def test_footnote_counts_evaluated_variants(store):
    builder = LeaderboardBuilder(store, evaluated_methods=["ridge:alpha=1", "ridge:alpha=2", "ekf"])
    builder.add_result("ridge:alpha=3")
    builder.add_result("ekf")
    text = render_page(store)
    assert "3 variants of ridge have been evaluated on this task**" in text
    assert "the leaderboard shows 1" in text and "variants of ekf" not in text


def test_user_text_is_escaped(store):
    builder = LeaderboardBuilder(store, notes=["- <b>x</b> | [a](b)"], citation="*A paper*")
    builder.add_result("mine", published=True)
    builder.add_failure("broken", Status.FAILED, reason="a | b", traceback='x = "```"\n</details>')
    text = render_page(store)
    assert r"- \- \<b\>x\</b\> \| \[a\](b)" in text
    assert "**Cite the data:** *A paper*" in text
    assert '````text\nx = "```"\n</details>\n````' in text
    assert [row["Method"] for row in parse_tables(text)[0]] == ["mine (precomputed)"]
    assert r"- **[broken](methods/broken.md): failed.** a \| b" in text
    assert "broken: failed" in ranking_table.format_ranking_text(read_leaderboards(store)[0])


def test_task_variant_has_colon_free_files_and_a_quoted_command(store):
    name = "pumps:cap=(1)"
    LeaderboardBuilder(store, name, make_fleet(truncate=True), {"view": "last"}).add_result("a")
    text = render_page(store, "pumps+cap=(1)")
    assert shlex.split(text.split("```sh\n")[1].split("#")[0])[-1] == name
    assert f"'{name}'" in text
    assert {path.name for path in (store.directory / "figures").glob("*pumps*")} == {
        "pumps+cap=(1).png",
        "_sorted-pumps+cap=(1).png",
    }


def test_result_without_the_ranking_metric_is_shown_unranked(store):
    builder = LeaderboardBuilder(store)
    whole, late = (
        builder.add_result("whole", 2),
        builder.add_result("late", 1, views=["late"], audited=False),
    )
    leaderboard = Leaderboard(builder.task, [late, whole], store.directory, InstalledVersions())
    leaderboard.compute_statistics()
    text = task_page.build_files(leaderboard, "")["pumps.md"]
    assert [row["#"] for row in parse_tables(text)[0]] == ["1", ""]
    assert "**late is not ranked**" in text
    assert leaderboard.entries["late"].confidence_intervals["late", "rmse"] == pytest.approx((1, 1))


def test_result_on_other_data_is_stale_and_unranked(store):
    builder = LeaderboardBuilder(store)
    builder.save_result(replace(builder.add_result("old"), data_hash="other"))
    text = render_page(store)
    assert "No method has a result" in text and "**old is stale**" in text


@pytest.mark.parametrize(
    ("value", "time_unit", "expected"),
    [
        (180, "day", "180 days"),
        (1, "days", "1 day"),
        (5, "kilocycle", "5 kilocycles"),
        (2, "s", "2 s"),
    ],
)
def test_time_span_has_a_plural_unit(value, time_unit, expected):
    assert md.format_time_span(value, time_unit) == expected
