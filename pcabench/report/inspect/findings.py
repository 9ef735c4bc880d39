"""The sentences of each view that could be made, and the terminal's summary of them."""

from rich.console import Console

from pcabench.report.inspect import models_text, vectors_text, verdict
from pcabench.report.terminal import say
from pcabench.studies.inspect.records import Inspection


def findings(found: Inspection) -> dict[str, list[str]]:
    views = {
        "Variance": (vectors_text.variance, True),
        "Reconstruction": (vectors_text.reconstruction, True),
        "Kurtosis": (vectors_text.kurtosis, found.kurtosis),
        "Maps": (vectors_text.neighbours, True),
        "Clusters": (vectors_text.clusters, found.clusters),
        "Network": (models_text.network, found.network),
        "Contributions": (models_text.linear, found.linear),
        "SHAP" if found.shap else "Importance": (models_text.shap, found.network),
        "Dependence": (models_text.dependence, found.dependence),
    }
    return {name: write(found) for name, (write, made) in views.items() if made}


def print_inspection(out: Console, found: Inspection, shown: tuple[str, ...] = ()) -> None:
    """`shown` holds the notes that the reader has already seen."""
    out.print()
    say(out, verdict.headline(found), "bold")
    say(out, verdict.why_this_count(found))
    out.print()
    for name, lines in findings(found).items():
        say(out, f"{name}: {lines[0]}")
    out.print()
    say(out, verdict.problem(found))
    for line in [*(note for note in found.notes if note not in shown), *found.missing.values()]:
        say(out, line)
