"""The HTML report of a comparison."""

from pcabench.report import page
from pcabench.report.alternatives import neural, plots, text
from pcabench.studies.alternatives.study import AlternativesResult


def alternatives_html(result: AlternativesResult) -> str:
    """One self-contained page."""
    found, figures = result.record, {}
    if found.picks is not None:
        with page.style():
            for cost in ("seconds", "bytes"):
                figures[cost] = page.embedded(plots.validated(found, cost))
            if found.test_rows:
                figures["tested"] = page.embedded(plots.tested(found))
            if any(point.is_neural for point in found.finished):
                figures["costs"] = page.embedded(plots.costs(found))
    return page.render("alternatives.html", found=found, figures=figures, text=text, neural=neural)
