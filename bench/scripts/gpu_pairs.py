"""What `make gpu` found: like-for-like pairs, and the size from which the GPU is faster."""

import json
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import Any

from pcabench.io.outputs import write_text
from pcabench.measure.clock import STAGES
from pcabench.measure.records import Run
from pcabench.measure.store import runs_under
from pcabench.report import words
from pcabench.report.run import text
from pcabench.report.terminal import console, say, table
from pcabench.studies.run.summary import Comparison, comparisons

PAIRS_NAME = "pairs.json"
PARTS = {"pipeline": "host to host", "on_device": "data on the device", "fit": "PCA fit alone"}
_RIVAL = "sklearn-cupy", "tuned"


def pairs(group: Comparison) -> list[dict[str, Any]]:
    """A record for each pair of backends, settings, component count and part, over the sizes."""
    found: dict[tuple[tuple[str, Any], ...], list[dict[str, Any]]] = {}
    for part in PARTS:
        for pair in group.twin_speed_ups(part):
            about = {
                "data": group.runs[0].data.name,
                "backend": pair.point.series,
                "device": pair.point.device,
                "hardware": pair.point.hardware,
                "against": pair.against.cell.backend,
                "against_hardware": pair.against.hardware,
                "settings": pair.point.cell.settings,
                "components": pair.point.cell.components,
                "part": part,
            }
            size = {
                "rows": pair.point.cell.rows,
                "seconds": median(pair.point.samples(part)),
                "against_seconds": median(pair.against.samples(part)),
                "speed_up": pair.ratio,
                "low": pair.low,
                "high": pair.high,
            }
            found.setdefault(tuple(about.items()), []).append(size)
    for sizes in found.values():
        sizes.sort(key=lambda size: size["rows"])
    return [{**dict(about), **overtaking(sizes), "sizes": sizes} for about, sizes in found.items()]


def overtaking(sizes: list[dict[str, Any]]) -> dict[str, int | None]:
    """The measured size from which it stays faster, and the one before. Nothing is interpolated."""
    ahead = len(list(takewhile(lambda size: size["speed_up"] > 1, reversed(sizes))))
    rows = [None, *(size["rows"] for size in sizes), None]
    return {"slower_at_rows": rows[-ahead - 2], "faster_from_rows": rows[-ahead - 1]}


def save_pairs(folder: Path) -> None:
    """Of every result in the folder, so that they may be measured a few backends at a time."""
    lines = [json.dumps(pair) for group in comparisons(runs_under(folder)) for pair in pairs(group)]
    write_text(folder / PAIRS_NAME, '{"pairs": [\n' + ",\n".join(lines) + "\n]}\n")


def print_findings(runs: list[Run]) -> None:
    out = console()
    for group in comparisons(runs):
        say(out, text.problem(group), "bold")
        for line in text.troubles(group) + text.notes(group):
            say(out, line)
        found = pairs(group)
        for devices in dict.fromkeys(map(_devices, found)):
            say(out, f"Speed-up by training rows: {devices}")
            header = ["pair", "settings", "k", "part", *(f"{n:,}" for n in _sizes(group))]
            lines = [_line(pair, _sizes(group)) for pair in found if _devices(pair) == devices]
            table(out, [*header, "overtakes"], sorted(lines), left=(0, 1, 3, len(header)))
        _print_largest(group)


def _sizes(group: Comparison) -> list[int]:
    return sorted({point.cell.rows for point in group.points if point.cell.samples})


def _devices(pair: dict[str, Any]) -> str:
    own = pair["hardware"] if pair["device"] == "gpu" else "the CPU, not a GPU,"
    return f"{own} against {pair['against_hardware']}"


def _line(pair: dict[str, Any], sizes: list[int]) -> list[str]:
    ratios = {size["rows"]: words.times(size["speed_up"]) for size in pair["sizes"]}
    slower, faster = pair["slower_at_rows"], pair["faster_from_rows"]
    if slower and faster:
        where = f"between {slower:,} and {faster:,}"
    else:
        where = f"by {faster:,}" if faster else f"not by {slower:,}"
    about = [f"{pair['backend']} / {pair['against']}", pair["settings"], str(pair["components"])]
    return [*about, PARTS[pair["part"]], *(ratios.get(n, words.MISSING) for n in sizes), where]


def _print_largest(group: Comparison) -> None:
    """Every stage of the largest problem, and the speed against the usual way onto a card."""
    if not (timed := [point for point in group.points if point.cell.samples]):
        return
    rows, k, _ = largest = max(point.problem for point in timed)
    cells = [point.cell for point in timed if point.problem == largest]
    rival = next((c for c in cells if (c.backend, c.settings) == _RIVAL and c.status == "ok"), None)
    lines = []
    for cell in cells:
        times = [*map(cell.stage_seconds, STAGES), cell.seconds, cell.on_device_seconds]
        ratio = words.MISSING
        if rival and rival.on_device_seconds and cell.on_device_seconds and cell.status == "ok":
            ratio = words.times(rival.on_device_seconds / cell.on_device_seconds)
        lines.append([cell.backend, cell.settings, *map(words.duration, times), ratio, cell.status])
    say(console(), f"At {rows:,} rows and k={k}; the ratio is of times without transfers:")
    header = ["backend", "settings", *STAGES, "total", "no transfers", f"vs {', '.join(_RIVAL)}"]
    table(console(), [*header, "status"], lines, left=(0, 1, len(header)))
