"""What all pages share: the templates, and figures embedded so that one file is enough."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pcabench import __version__
from pcabench.report import words

# The first six are Okabe and Ito's, which stay apart for colour-blind readers.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a6a00", "#555555"),
    *("#5e3c99", "#8c1d40", "#9acd32", "#00306b", "#c9a27e", "#000000"),
)
_FINE_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9)
_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10.5,
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the reader's browser has the fonts for any script
    "svg.hashsalt": "pcabench",
    "text.parse_math": False,  # a label such as $x^$ is text
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]):
        yield


def svg(figure: Figure) -> str:
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s)Glyph .* missing from font|.* does not support")
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return "\n".join(map(words.printable, text.getvalue().split("\n")))  # XML has no control codes


def embedded(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg(figure).encode()).decode()


def label_log_axis(axis: Axis, write: Any = words.duration) -> None:
    """Plain figures on a logarithmic axis, more of them the less it spans."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 4 * low else _FINE_STEPS
    axis.set_major_locator(LogLocator(subs=tuple(steps)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    axis.set_minor_formatter(NullFormatter())


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pcabench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for write in (words.duration, words.size, words.share, words.interval, words.times):
        environment.filters[write.__name__] = write
    environment.filters["thousands"] = "{:,}".format
    html = environment.get_template(template).render(version=__version__, **values)
    return html.encode(errors="backslashreplace").decode()  # a file's name need not be Unicode
