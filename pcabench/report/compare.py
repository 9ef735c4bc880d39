"""A comparison as a terminal table, or as Markdown for a pull request."""

import re
from collections import Counter

from rich.console import Console

from pcabench.report import words
from pcabench.report.terminal import say, table
from pcabench.studies.compare.rules import MEMORY, Check, Verdict
from pcabench.studies.compare.study import Ruling

_HEADER = ("cell", "metric", "base", "head", "change", "90% interval", "verdict")
_ORDER: tuple[Verdict, ...] = ("worse", "undecided", "better", "not judged", "same")
_STYLES = {"pass": "bold green", "worse": "bold red", "undecided": "bold yellow"}
# GitHub refuses a comment of more than 65,536 characters.
_MOST_MARKDOWN_ROWS = 120


def headline(ruling: Ruling) -> str:
    counts = Counter(check.verdict for check in ruling.checks)
    opening = {"pass": "Nothing got worse", "worse": "Worse", "undecided": "Cannot tell"}
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _ORDER if counts[verdict])
    return f"{opening[ruling.verdict]} ({tally})."


def _context(ruling: Ruling) -> list[str]:
    how = "measured side by side" if ruling.live else "from stored results"
    time = ruling.time_limit
    lines = [
        f"Base {ruling.base}, head {ruling.head}, {how}.",
        f"Time counts from {time.relative * 100:g}% and {words.duration(time.absolute)}, "
        f"memory from {MEMORY.relative:.0%} and {words.size(MEMORY.absolute)}.",
    ]
    if changed := [f"{name} {old} to {new}" for name, (old, new) in ruling.software.items()]:
        lines.append(f"Changed: {', '.join(changed)}.")
    return lines


def _figure(check: Check, value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return (value or words.MISSING).partition(" (")[0]
    if check.kind in ("score", "error"):
        return f"{value:.4f}" if check.kind == "score" else f"{value:.1e}"
    return (words.duration if check.kind == "seconds" else words.size)(value)


def _row(check: Check) -> list[str]:
    change = interval = ""
    if check.ratio and check.low and check.high:
        change = f"{check.ratio - 1:+.1%}"
        interval = f"{check.low - 1:+.1%} to {check.high - 1:+.1%}"
    elif check.kind == "score" and isinstance(check.base, float) and isinstance(check.head, float):
        change = f"{100 * (check.head - check.base):+.2f} points"
    figures = [_figure(check, value) for value in (check.base, check.head)]
    return [check.cell, check.metric, *figures, change, interval, check.verdict]


def _notable(check: Check) -> bool:
    """Where a whole cell cannot be judged, its total says so for every stage."""
    if check.verdict == "undecided" and not check.noisy and check.kind in ("seconds", "bytes"):
        return check.metric == "total"
    return check.verdict in ("worse", "undecided", "better")


def _details(ruling: Ruling) -> list[str]:
    """What the table has no room for: why a cell stopped running, or was left out."""
    lines = []
    for check in ruling.checks:
        if check.verdict == "not judged" and check.reason:
            lines.append(f"{check.cell}: {check.reason}")
        elif check.kind == "status" and check.verdict != "same" and " (" in str(check.head):
            lines.append(f"{check.cell}, in head: {check.head}")
    return lines


def print_ruling(out: Console, ruling: Ruling, *, everything: bool = False) -> None:
    for line in _context(ruling):
        say(out, line)
    # A cell's first time is its total, or the one stage that asv timed.
    leading = {check.cell: check for check in ruling.checks[::-1] if check.kind == "seconds"}
    shown = [
        check
        for check in ruling.checks
        if everything
        or _notable(check)
        or check.verdict == "not judged"
        or check.metric == "accuracy"
        or check is leading.get(check.cell)
    ]
    table(out, _HEADER, map(_row, shown), left=(0, 1, 6))
    for line in _details(ruling):
        say(out, line)
    say(out, headline(ruling), _STYLES[ruling.verdict])


def markdown(ruling: Ruling) -> str:
    notable = sorted(filter(_notable, ruling.checks), key=lambda check: _ORDER.index(check.verdict))
    others = [check for check in ruling.checks if not _notable(check)]
    parts = [f"### pcabench: {headline(ruling)}", *map(_escaped, ruling.reasons)]
    if notable:
        parts.append(_markdown_table(notable))
    if details := _details(ruling)[:20]:
        parts.append("\n".join(f"- {_escaped(line)}" for line in details))
    parts.append(_escaped(" ".join(_context(ruling))))
    if others:
        parts += [
            "<details><summary>The other figures</summary>",
            _markdown_table(others),
            "</details>",
        ]
    return "\n\n".join(parts) + "\n"


def _markdown_table(checks: list[Check]) -> str:
    rows = [list(map(_escaped, _row(check))) for check in checks[:_MOST_MARKDOWN_ROWS]]
    rule = ["---", "---", "--:", "--:", "--:", "--:", "---"]
    lines = [f"| {' | '.join(row)} |" for row in (_HEADER, rule, *rows)]
    if len(checks) > len(rows):
        lines += ["", f"And {len(checks) - len(rows)} more."]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    """Names and error messages must not become markup, links or mentions."""
    text = re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", words.printable(text))
    return re.sub(r"@|#|:(?=//)|(?<=www)\.", "\\g<0>\u200b", text)
