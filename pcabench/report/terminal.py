"""Print to the terminal without letting any text act as markup or as a control code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pcabench.report.words import printable


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:  # a log or a pipe has no right edge to cut figures at
        made.width = 10_000
    return made


def say(out: Console, text: str, style: str = "") -> None:
    out.print(Text(printable(text), style))


@contextmanager
def status_line(out: Console, text: str) -> Iterator[Callable[[str], None]]:
    """A spinner beside `text`, and the function that changes the text."""
    with out.status(text, refresh_per_second=2) as status:
        yield lambda line: status.update(Text(printable(line)))


def table(
    out: Console, header: Sequence[str], rows: Iterable[Sequence[str]], left: Iterable[int] = ()
) -> None:
    """`left` numbers the columns of words; the others hold figures and align right."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    words = set(left)
    for number, name in enumerate(header):
        made.add_column(name, justify="left" if number in words else "right", overflow="fold")
    for row in rows:
        made.add_row(*(Text(printable(value)) for value in row))
    with out.capture() as drawn:
        out.print(made)
    lines = (line.rstrip() for line in drawn.get().splitlines())
    print("", *lines, "", sep="\n", file=out.file)
