"""The HTML page of an inspection."""

from pcabench.report import page
from pcabench.report.inspect import map_plots, models_text, phrases, plots, vectors_text, verdict
from pcabench.report.inspect.findings import findings
from pcabench.studies.inspect.records import Inspection


def inspect_html(found: Inspection) -> str:
    """One self-contained page. It quotes some of the data's texts."""
    nonlinear: list[str] = [name for name in ("t-SNE", "UMAP") if name in found.maps.drawn]
    with page.style():
        figures = {
            "variance": plots.variance(found),
            "reconstruction": plots.reconstruction(found),
            "kurtosis": found.kurtosis and plots.kurtosis(found),
            "scatter": map_plots.scatter(found),
            "nonlinear": map_plots.nonlinear(found, nonlinear) if nonlinear else None,
            "clusters": found.clusters and map_plots.clusters(found),
            "linear": found.linear and plots.linear(found),
            "network": found.network and plots.network(found),
            "dependence": found.network and plots.dependence(found),
            **{f"row {one.example.row}": plots.explained(one) for one in found.explained},
        }
        images = {name: page.embedded(figure) for name, figure in figures.items() if figure}
    return page.render(
        "inspect.html",
        found=found,
        findings=findings(found),
        figures=images,
        verdict=verdict,
        vectors=vectors_text,
        models=models_text,
        phrases=phrases,
    )
