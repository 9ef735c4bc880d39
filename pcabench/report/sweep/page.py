"""The HTML report of a sweep."""

from pcabench.report import page
from pcabench.report.sweep import plots, text
from pcabench.studies.sweep.study import SweepResult


def sweep_html(result: SweepResult) -> str:
    """One self-contained page."""
    found, timings = result.record, result.timings
    with page.style():
        figures = {
            "quality": page.embedded(plots.quality(found)),
            "variance": page.embedded(plots.variance(found)),
            "costs": page.embedded(plots.costs(found, timings)),
        }
    return page.render("sweep.html", found=found, timings=timings, figures=figures, text=text)
