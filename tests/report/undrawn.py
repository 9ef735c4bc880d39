"""Rendering figures is most of a page's time, so tests of its sentences can leave that out."""


def skip_rendering(monkeypatch):
    """The figures are still built."""
    monkeypatch.setattr("pcabench.report.page.embedded", lambda figure: "data:,")
