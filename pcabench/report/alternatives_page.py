"""The HTML report of a race."""

from pcabench.report import alternatives_plots, alternatives_text, page
from pcabench.studies.alternatives import AlternativesResult


def alternatives_html(result: AlternativesResult) -> str:
    """One self-contained page."""
    found, figures = result.record, {}
    if found.picks is not None:
        with page.style():
            for cost in ("seconds", "bytes"):
                figures[cost] = page.embedded(alternatives_plots.validated(found, cost))
            if found.test_rows:
                figures["tested"] = page.embedded(alternatives_plots.tested(found))
    return page.render("alternatives.html", found=found, figures=figures, text=alternatives_text)
