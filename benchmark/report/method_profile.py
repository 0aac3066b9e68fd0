"""Who wrote a method and what it does: from the installed method, or else from its record."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from rulbench.core import Method
from rulbench.evaluation.baseline import BASELINE_NAMES
from rulbench.results.method_description import describe_method
from rulbench.results.records import Attribution, MethodDescription, MethodResult

MAINTAINERS = "The rulbench authors"
MAINTAINER_DESIGNS = ("auto", "forest", "hazard", "quantile-lstm-soft", "similarity", "wear-boost")
"""The methods that the maintainers designed on rulbench's tasks, and did not only implement."""


class Origin(StrEnum):
    """Where a method comes from, as the index labels it."""

    MAINTAINERS = "maintainers' own"
    LITERATURE = "literature"
    BASELINE = "sensor-free"
    SUBMISSION = "submission"
    PLUGIN = "user's plugin"
    IMPORTED = "imported"


ORIGIN_DESCRIPTIONS = {
    Origin.MAINTAINERS: (
        "designed by the rulbench authors on rulbench's own tasks, which may favor it here"
    ),
    Origin.LITERATURE: "the rulbench authors' implementation of a published or standard method",
    Origin.BASELINE: "one of the three baselines that read no sensor",
    Origin.SUBMISSION: "contributed by someone other than the rulbench authors",
    Origin.PLUGIN: "run from a file or a Python object, and not part of rulbench",
    Origin.IMPORTED: "predictions that another tool made, ranked with `rulbench score`",
}


@dataclass(frozen=True)
class MethodProfile:
    """What the pages say about a method. All of its text is unescaped."""

    origin: Origin
    attribution: Attribution
    docstring: str
    defaults: dict[str, str]
    note: str

    @property
    def summary(self) -> str:
        """The first paragraph of the docstring, on one line."""
        return " ".join(self.docstring.partition("\n\n")[0].split())

    @property
    def link_url(self) -> str:
        """The method's `url` if it is safe to link to, and otherwise an empty string."""
        url = self.attribution.url.strip()
        return url if re.fullmatch(r"https?://\S+", url, re.IGNORECASE) else ""

    @classmethod
    def from_record(cls, result: MethodResult) -> MethodProfile:
        attribution = result.attribution or Attribution("", "", "")
        if not result.installed and attribution.authors == MAINTAINERS:
            attribution = replace(attribution, authors="")  # Inherited from a built-in class.
        if result.installed:
            origin = _get_installed_origin(result.base_name, attribution.authors)
        else:
            origin = Origin.PLUGIN if result.audited else Origin.IMPORTED
        description = result.description or MethodDescription("", {})
        parameters = description.parameter_values.items()
        defaults = {key: text for key, text in parameters if key not in (result.parameters or {})}
        return cls(origin, attribution, description.docstring, defaults, result.note)

    @classmethod
    def from_installed(cls, method: Method) -> MethodProfile:
        """Describe a method as it is today, so that an edit to its text needs no rerun."""
        is_inherited = method.authors == MAINTAINERS and "authors" not in vars(type(method))
        authors, description = "" if is_inherited else method.authors, describe_method(method)
        return cls(
            _get_installed_origin(method.name, authors),
            Attribution(authors, method.citation, method.url),
            description.docstring,
            description.parameter_values,
            method.note,
        )


def _get_installed_origin(name: str, authors: str) -> Origin:
    if name in BASELINE_NAMES:
        return Origin.BASELINE
    if authors != MAINTAINERS:
        return Origin.SUBMISSION
    return Origin.MAINTAINERS if name in MAINTAINER_DESIGNS else Origin.LITERATURE
