"""The page that repeats the dissertation's tables and plots."""

from rulbench.datasets import filter as filter_data
from rulbench.datasets.parts import mosfet_common
from rulbench.papers.dissertation import ensemble_vs_regression, filter_sections, mosfet_sections
from rulbench.papers.dissertation.reported_values import REFERENCE
from rulbench.papers.dissertation.results import FiringResult, GridCell, MosfetResult
from rulbench.papers.study_results import LEGEND, NOT_RUN, StudyResults, format_references
from rulbench.report.plotting import Files

PATH = "dissertation.md"
TITLE = "The quantile-LSTM dissertation"


def build_files(studies: StudyResults) -> Files:
    firings = studies.load_results("filter-firings", FiringResult)
    medium = studies.load_results("filter-medium", FiringResult)
    mosfets = studies.load_results("mosfet-modules", MosfetResult)
    grid = studies.load_results("mosfet-grid", GridCell)
    settings = list(ensemble_vs_regression.load_study_settings(studies))
    if not any([firings, medium, mosfets, grid, settings]):
        return {}
    settings += ensemble_vs_regression.load_leaderboard_settings(studies)
    runs = [result for result in firings if result.firings]
    has_validation = mosfets and mosfets[0].validation_late
    module_23_page = "is on [its own page](module-23.md)" if mosfets else "has its own page"
    introduction = (
        "Saadon 2021 predicts RUL with an ensemble of classifiers. Each classifier fires when "
        "it detects that one quantile of life has been reached. These experiments use the "
        "dissertation's splits, and enter no ranking. The ensemble, and the naive LSTM in its "
        "grid, follow the dissertation's training schedule; each method's docstring lists its "
        f"deviations. The comparison on one MOSFET {module_23_page}.\n\n{LEGEND}"
    )
    body = [
        "## Is the ensemble better than direct regression on small data?",
        *(ensemble_vs_regression.format_section(settings) if settings else [NOT_RUN]),
        "## Filter: errors when each classifier fires (Table 17)",
        *(filter_sections.format_table_17(firings) if firings else [NOT_RUN]),
        "## Filter: predicted and true RUL of each run (Figures 20 to 24)",
        *(filter_sections.format_runs(runs) if runs else [NOT_RUN]),
        "## Filter: the medium-particle runs (Table 18)",
        *filter_sections.format_table_18(medium),
        "## MOSFETs: the classifiers (Figure 13)",
        *(mosfet_sections.format_classifiers(mosfets) if mosfets else [NOT_RUN]),
        "## MOSFETs: errors on the validation modules (Figure 15)",
        *(mosfet_sections.format_validation_errors(mosfets) if has_validation else [NOT_RUN]),
        "## MOSFETs: errors on the test modules (Figure 16)",
        *(mosfet_sections.format_late_errors(mosfets, "test") if mosfets else [NOT_RUN]),
        "## MOSFETs: the naive LSTM's grid (Figure 12)",
        *(mosfet_sections.format_grid(grid) if grid else [NOT_RUN]),
        *format_references(REFERENCE, filter_data.CITATION, mosfet_common.CITATION),
    ]
    files: Files = {PATH: studies.format_page(TITLE, introduction, body, "tox -e papers")}
    if runs:
        files |= filter_sections.build_plots(runs)
    if mosfets:
        files |= mosfet_sections.build_plots(mosfets)
    return files
