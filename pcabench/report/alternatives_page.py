"""The HTML report of a race."""

from pcabench.report import alternatives_costly, alternatives_plots, alternatives_text, page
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
            if any(point.is_costly for point in found.finished):
                figures["costs"] = page.embedded(alternatives_plots.costs(found))
    texts = {"text": alternatives_text, "costly": alternatives_costly}
    return page.render("alternatives.html", found=found, figures=figures, **texts)
