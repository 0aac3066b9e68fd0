"""The interactive leaderboard, opened from disk in headless Chromium."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import pytest
from helpers.record_factories import LeaderboardBuilder, make_fleet, read_leaderboards
from playwright.sync_api import expect, sync_playwright

import rulbench
from rulbench import cross_validation
from rulbench.evaluation.fold_result import Status
from rulbench.report import markdown as md
from rulbench.report.aggregate_ranking import MAX_LOSS_RATIO, MIN_LOSS_RATIO, rank_methods
from rulbench.report.site import write_site
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.staleness import InstalledVersions
from rulbench.results.store import Store

RELEASED = Path(__file__).parents[1] / "results/released"
PAGES = ["overall", "task", "method", "compare", "cost", "trajectories", "guide"]
MARKUP = "</script><b>x</b>&amp;%{y}\"'#="
VARIANT = f"odd:v={MARKUP}"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def browser_page():
    paths = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (executable := next(paths, None)) is None:
        if os.environ.get("CI") and sys.platform == "linux":
            pytest.fail("chromium is not on PATH, and CI on Linux requires it")
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        page = browser.new_page(viewport=DESKTOP)
        page.set_default_timeout(TIMEOUT_MS)
        yield page
        browser.close()


@pytest.fixture
def page(browser_page):
    """The shared page. A test fails if it causes an error, or a request for anything but a file."""
    problems = []

    def check_request(request):
        if not request.url.startswith("file://"):
            problems.append(request.url)

    listeners = {
        "console": lambda message: problems.append(message.text),
        "pageerror": lambda error: problems.append(error.stack),
        "request": check_request,
    }
    for event, listener in listeners.items():
        browser_page.on(event, listener)
    yield browser_page
    browser_page.set_viewport_size(DESKTOP)
    for event, listener in listeners.items():
        browser_page.remove_listener(event, listener)
    assert problems == []


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Four real tasks in three families, and a simulated one whose text is full of markup."""
    store = Store(tmp_path_factory.mktemp("results"))
    tasks = [
        ("fan-1", "fans", make_fleet(16, truncate=True), 1),
        ("fan-2", "fans", make_fleet(18), 2),
        ("pump", "pumps", make_fleet(20), 9),
        ("valve", "", make_fleet(22), 0),
    ]
    for name, family, fleet, noise in tasks:
        options = {"view": "last"} if name == "fan-1" else {}
        builder = LeaderboardBuilder(store, name, fleet, options, family=family)
        builder.add_result("erratic", noise=noise, seed_count=2)
        builder.add_result("late", bias=30)
        steady = builder.add_result("steady", bias=3, noise=0.5)
        builder.save_result(replace(steady, method="constructor"))  # A tie, and a JavaScript name.
        if name == "pump":
            builder.add_failure("partial", Status.FAILED, reason="out of memory")
        else:
            builder.add_result("partial", noise=4)

    fleet = make_fleet()
    units = [replace(unit, id=f"{unit.id}{MARKUP}") for unit in fleet.units]
    fleet = replace(fleet, units=tuple(units), folds=cross_validation(units, 2))
    texts = dict.fromkeys(["title", "family", "time_unit", "protocol", "citation"], MARKUP)
    builder = LeaderboardBuilder(store, "odd", fleet, simulated=True, notes=[MARKUP], **texts)
    builder.add_result(VARIANT, noise=1, note=MARKUP)
    builder.add_result("steady", bias=3)
    builder.add_result("outdated", data_hash="other data")
    builder.add_failure("leaky", Status.DISQUALIFIED, reason=MARKUP, traceback=MARKUP)
    return store


@pytest.fixture(scope="module")
def site(store):
    return build_site(store)


def build_site(store):
    leaderboards = read_leaderboards(store)
    for leaderboard in leaderboards:
        leaderboard.compute_statistics()
    return write_site(leaderboards, store.directory / "site")


def open_link(page, site, name="overall", **state):
    parameters = {"page": name} | {key.replace("_", "-"): value for key, value in state.items()}
    page.goto(f"{site.as_uri()}#{urlencode(parameters, doseq=True)}")
    wait_for_render(page)


def wait_for_render(page):
    """Wait for the hashchange event, and for the frame in which Plotly finishes drawing."""
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")


def read_table(page, table_id):
    wait_for_render(page)
    script = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    header, *rows = page.eval_on_selector(f"#{table_id}", script)
    return [dict(zip(header, cells, strict=True)) for cells in rows]


def read_column(page, table_id, title="Method"):
    return [row[title] for row in read_table(page, table_id)]


def read_traces(page, selector):
    return page.eval_on_selector(f"{selector} .js-plotly-plot", "chart => chart.data")


def select_leaderboards(store, hide_task=(), hide_method=(), view=None, metric=None):
    """Build the real tasks' leaderboards as if nothing that is hidden had been run."""
    leaderboards = []
    for task in store.load_tasks():
        if task.simulated or task.name in hide_task:
            continue
        results = [r for r in store.load_results(task.name) if r.method not in hide_method]
        task = replace(task, view=view or task.view, metric=metric or task.metric)
        if task.view in task.counts:
            leaderboards.append(Leaderboard(task, results, store.directory, InstalledVersions()))
    return leaderboards


@pytest.mark.parametrize(
    "selection",
    [
        {},
        {"hide_task": ["valve"]},
        {"hide_task": ["fan-1", "fan-2", "valve"]},
        {"hide_task": ["fan-2"], "hide_method": ["erratic", "late"]},
        {"hide_method": ["erratic", "late", "steady", "constructor"]},
        {"metric": "score", "view": "late", "hide_method": ["steady"]},
        {"metric": "mae", "view": "last"},
    ],
    ids=str,
)
def test_ranking_equals_python(page, site, store, selection):
    leaderboards = select_leaderboards(store, **selection)
    expected = rank_methods(leaderboards)
    open_link(page, site, **selection)
    assert [list(row.values())[:6] for row in read_table(page, "ranking")] == [
        [
            str(entry.rank),
            entry.method,
            md.format_percent(entry.skill),
            md.format_range(entry.rank_range),
            md.format_percent(entry.win_rate),
            f"{entry.missing_count} of {len(leaderboards)}" if entry.missing_count else "0",
        ]
        for entry in expected
    ]
    assert [list(row.values())[1:] for row in read_table(page, "families")] == [
        list(map(md.format_percent, entry.family_skills.values())) for entry in expected
    ]

    script = """async ([tasks, range]) => (await import("rulbench/ranking"))
        .rankMethods(tasks.map(task => ({...task, losses: new Map(task.losses)})), range)
        .map(entry => entry.skill)"""
    tasks = [
        {
            "family": each.task.family or each.task.name,
            "baselineLoss": each.baseline.loss,
            "losses": [[entry.result.method, entry.loss] for entry in each.ranked],
        }
        for each in leaderboards
    ]
    skills = page.evaluate(script, [tasks, [MIN_LOSS_RATIO, MAX_LOSS_RATIO]])
    assert skills == pytest.approx([entry.skill for entry in expected], abs=2e-10)


def test_formats_equal_python(page, site):
    values = [0, 0.004, 0.005, 0.0123, 0.125, 0.375, 0.615, 1, 12.5, 99.7, 1234.5]
    open_link(page, site)
    script = """async values => {
        const {formatPercent, formatDuration} = await import("rulbench/format");
        return values.map(x => [formatPercent(x), formatPercent(-x), formatDuration(x)]);
    }"""
    assert page.evaluate(script, values) == [
        [md.format_percent(x), md.format_percent(-x), md.format_duration(x)] for x in values
    ]


def test_filters_update_link_and_history(page, site):
    open_link(page, site)
    page.locator("#filters").evaluate("details => details.open = true")
    family = page.get_by_role("checkbox", name="fans")
    family.uncheck()
    assert read_column(page, "tasks", "Task") == ["pump", "valve"]
    page.get_by_role("checkbox", name="fan-2").check()
    expect(family).to_be_checked(indeterminate=True)
    page.get_by_role("checkbox", name="late").uncheck()
    page.get_by_label("Metric", exact=True).select_option("mae")
    filtered = read_table(page, "ranking")
    assert page.url.endswith("#page=overall&hide-task=fan-1&hide-method=late&metric=mae")

    page.go_back()
    page.go_back()
    assert "late" in read_column(page, "ranking")
    expect(page.get_by_role("checkbox", name="late")).to_be_checked()
    expect(page.get_by_label("Metric", exact=True)).to_have_value("")
    page.go_forward()
    page.go_forward()
    page.reload()
    assert read_table(page, "ranking") == filtered
    expect(page.locator("#filter-counts")).to_have_text("3 of 4 tasks, 7 of 8 methods")


def test_keyboard_sorts_and_follows_links(page, site):
    open_link(page, site, "task", task="pump")
    page.get_by_role("button", name="Method").focus()
    page.keyboard.press("Tab")
    focused = page.locator(":focus")
    for direction in ("ascending", "descending"):
        page.keyboard.press("Enter")
        expect(page.locator(f"#results th[aria-sort={direction}]")).to_have_text("RMSE")
        values = list(map(float, read_column(page, "results", "RMSE")))
        assert values == sorted(values, reverse=direction == "descending")
        expect(focused).to_have_text("RMSE")
    expect(focused).to_have_css("outline-style", "solid")
    page.get_by_role("link", name="late").press("Enter")
    expect(page.get_by_role("heading", name="late")).to_be_focused()
    page.get_by_role("link", name="valve").first.press("Enter")
    expect(page.get_by_role("heading", name="valve")).to_be_focused()


def test_task_page_ranks_selected_methods_by_selected_metric(page, site, store):
    selection = {"view": "late", "metric": "mae", "hide_method": ["erratic"]}
    open_link(page, site, "task", task="valve", **selection)
    valve = select_leaderboards(store, **selection)[-1]
    assert [list(row.values())[:3] for row in read_table(page, "results")] == [
        [str(entry.rank), entry.result.method, md.format_number(entry.loss)]
        for entry in valve.ranked
    ]
    assert "erratic leads, with MAE 0.00" in page.inner_text("main")


@pytest.mark.parametrize(
    "pair", [("erratic", "steady"), ("steady", "constructor"), ("reference", "partial")], ids=str
)
def test_comparison_equals_compare(page, site, store, pair):
    a, b = (name.replace("reference", "sensor-free baseline") for name in pair)
    open_link(page, site, "compare", a=a, b=b)
    expected = rulbench.compare(*pair, out=store.directory)
    titles = ["Task", "A − B", "95% CI", "p, one-sided", "p, two-sided", "Groups won (A:B)"]  # noqa: RUF001
    rows = read_table(page, "comparison")
    assert [[row[title] for title in titles] for row in rows] == [
        [
            row.task,
            f"{row.difference:+.4g}",
            f"{row.low:+.4g} to {row.high:+.4g}",
            f"{row.p:.4f}",
            f"{row.p_two_sided:.4f}",
            f"{row.a_lower}:{row.b_lower} of {row.groups}",
        ]
        for row in expected.itertuples()
    ]
    for row, verdict in zip(rows, expected.verdict, strict=True):
        wording = row["Verdict"].replace("A ", f"{pair[0]} ").replace("B ", f"{pair[1]} ")
        assert wording in verdict.replace("statistically ", "")


def test_cost_chart_draws_pareto_front(page, site):
    """A result's fit time is 1 + its noise, so the most biased method is the fastest."""
    open_link(page, site, "cost", scope="fan-2", hide_method=["constructor"])
    rows = read_table(page, "costs")
    front = [row["Method"] for row in rows if row["Pareto front"]]
    assert front == ["erratic", "steady", "late"]
    line, markers = read_traces(page, "#pareto")
    assert (line["x"], markers["x"]) == ([1, 1.5, 3], [1, 1.5, 3, 5])


def test_trajectories_show_stored_predictions(page, site, store):
    open_link(page, site, "trajectories", task="fan-1", a="late", b="steady")
    task = store.load_task("fan-1")
    result = next(r for r in store.load_results("fan-1") if r.method == "late")
    unit, life = next(iter(task.plotted_lives.items()))
    *_, late, _, truth = read_traces(page, "#trajectories")
    assert (late["x"], late["y"]) == (result.trajectories[unit].age, result.trajectories[unit].rul)
    assert (truth["x"][-1], truth["y"][-1]) == (life, 0)
    assert read_traces(page, "#last-predictions")[-1]["y"] == sorted(task.last_true_rul)


def test_caveats_are_shown(page, site):
    open_link(page, site, suite="simulated")
    assert read_column(page, "tasks", "Task") == ["odd simulated"]
    assert "Simulated data." in page.inner_text("main")
    skills = {row["Method"]: list(row.values())[1] for row in read_table(page, "skills")}
    assert skills["leaky disqualified"] == "disqualified"
    assert skills["outdated stale"] == "n/a (stale)"
    open_link(page, site, "task", task="odd")
    assert "Simulated data." in page.inner_text("main")
    open_link(page, site, "task", task="pump")
    assert "partial: failed. out of memory" in page.inner_text("main")
    assert "Simulated data." not in page.inner_text("main")


@pytest.mark.parametrize("name", PAGES[:-1])
def test_markup_stays_text_and_fits_phone(page, site, name):
    page.set_viewport_size(PHONE)
    open_link(page, site, name, suite="simulated", task="odd", method="odd", a=VARIANT, b="steady")
    page.locator("#filters").evaluate("details => details.open = true")
    assert MARKUP in page.inner_text("main section:visible")
    assert page.locator("b:text-is('x'), svg tspan[style*=bold]").count() == 0
    assert page.inner_text("#notices") == ""
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_markup_stays_text_in_tooltip_and_link(page, site):
    open_link(page, site, "task", task="odd")
    assert page.locator("#intervals .ytick").first.text_content() == VARIANT
    page.locator("#intervals .trace").last.locator(".point").first.hover(force=True)
    expect(page.locator("#intervals .hovertext")).to_contain_text(VARIANT)
    page.locator("#filters").evaluate("details => details.open = true")
    page.get_by_role("checkbox", name=VARIANT).uncheck()
    assert read_column(page, "results") == ["steady", "outdated stale"]


@pytest.mark.parametrize(
    ("name", "state", "notice"),
    [
        ("task", {"task": MARKUP}, f"This site has no task “{MARKUP}”"),
        ("constructor", {"sort_ranking": "asc"}, "This site has no page “constructor”"),
        ("task", {"task": "pump", "view": "last"}, "cannot rank pump"),
        ("overall", {"hide_task": ["fan-1", "fan-2", "pump", "valve"]}, "No selected method"),
        ("cost", {"scope": "pump", "view": "last"}, "no ranked method with a timing"),
        ("compare", {"a": "late", "b": "late"}, "Choose two different methods"),
        ("compare", {"a": "late", "b": "partial"}, "No test on pump"),
        ("trajectories", {"task": "odd", "a": "outdated"}, "outdated has no trajectory"),
    ],
)
def test_link_with_nothing_to_show_gives_notice(page, site, name, state, notice):
    open_link(page, site, name, **state)
    assert notice in page.inner_text("#notices")


def test_dark_mode_redraws_chart(page, site):
    open_link(page, site, "cost")
    for scheme, color in [("dark", "rgb(26, 32, 41)"), ("light", "rgb(255, 255, 255)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("#pareto")).to_have_css("background-color", color)
        expect(page.locator("#pareto .main-svg").first).to_have_css("background-color", color)


def copy_released_records(record_format, directory):
    shutil.copytree(RELEASED / f"format-{record_format}/results/records", directory / "records")


def add_pooled_task(directory):
    LeaderboardBuilder(Store(directory), fleet=make_fleet(1100)).add_result("mine", noise=1)


def add_only_failure(directory):
    LeaderboardBuilder(Store(directory), suite="extra").add_failure("mine", Status.FAILED)


@pytest.mark.parametrize(
    "create_records",
    [
        pytest.param(lambda directory: copy_released_records(1, directory), id="format 1"),
        pytest.param(lambda directory: copy_released_records(2, directory), id="format 2"),
        add_pooled_task,
        add_only_failure,
    ],
)
def test_every_page_opens_for_users_results(page, tmp_path, create_records):
    create_records(tmp_path)
    site = build_site(Store(tmp_path))
    for name in PAGES:
        open_link(page, site, name)
        assert page.locator("h2:visible").count() == 1
    (leaderboard,) = read_leaderboards(Store(tmp_path))
    assert read_column(page, "results", "RMSE") == [
        md.format_number(entry.loss) for entry in leaderboard.scored
    ]
