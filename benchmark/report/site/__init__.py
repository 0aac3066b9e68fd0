"""The interactive leaderboard: one HTML file that needs no server and no network."""

from rulbench.report.site.document import write_site

__all__ = ["write_site"]
