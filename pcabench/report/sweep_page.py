"""The HTML report of a sweep."""

from pcabench.report import page, sweep_plots, sweep_text
from pcabench.studies.sweep import SweepResult


def sweep_html(result: SweepResult) -> str:
    """One self-contained page."""
    found, timings = result.record, result.timings
    with page.style():
        figures = {
            "quality": page.embedded(sweep_plots.quality(found)),
            "variance": page.embedded(sweep_plots.variance(found)),
            "costs": page.embedded(sweep_plots.costs(found, timings)),
        }
    return page.render("sweep.html", found=found, timings=timings, figures=figures, text=sweep_text)
