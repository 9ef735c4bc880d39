"""A pick in the terminal: the answer, the ranking, and the code to run."""

from collections.abc import Iterator

from rich.console import Console

from pcabench.report import words
from pcabench.report.terminal import say, table
from pcabench.studies.pick.records import Picked, Prediction


def print_pick(out: Console, picked: Picked) -> None:
    say(out, _question(picked))
    first, *rest = _answer(picked)
    say(out, first, "bold")
    for line in rest:
        say(out, line)
    _print_table(out, picked)
    for line in _limits(picked):
        say(out, line)
    if picked.python:
        out.print()
        say(out, f"With the rows in X{' and the labels in y' * bool(picked.shape.classes)}:")
        out.print()
        for line in picked.python.splitlines():
            print(words.printable(line), file=out.file)  # wrapped, it could not be pasted


def _question(picked: Picked) -> str:
    shape = picked.shape
    work = f"logistic regression on {shape.classes:,} classes" if shape.classes else "no labels"
    return f"{shape.rows:,} x {shape.dims:,} {shape.dtype}, k={shape.components:,}, {work}."


def _answer(picked: Picked) -> Iterator[str]:
    if not picked.ranking:
        yield "No backend that was measured can do this."
        return
    best, *others = picked.ranking
    counted = "a fit in a warm process, transfers included"
    if picked.fits is not None:
        counted = f"for start-up and {picked.fits:,} fit{'s' * (picked.fits != 1)}"
    measured = best.measured_seconds
    really = "" if measured is None else f" Run for real, it took {words.duration(measured)}."
    what = f"{best.summary} (backend {best.backend})" if best.summary else best.backend
    yield f"Use {what}: predicted {words.duration(best.seconds)} {counted}.{really}"
    if others and measured is None and others[0].low < best.high:
        ratio = words.times(others[0].seconds / best.seconds)
        yield f"{others[0].backend} is predicted to take {ratio} that, and the intervals overlap."
    once = min(picked.ranking, key=lambda each: each.first_fit_seconds)
    if picked.fits is None and once is not best:
        yield (
            f"For one fit in a new process, start-up puts {once.backend} ahead: predicted "
            f"{words.duration(once.first_fit_seconds)} against "
            f"{words.duration(best.first_fit_seconds)}."
        )
    yield _crossover(picked)


def _crossover(picked: Picked) -> str:
    if (found := picked.crossover) is None:
        absent = "CPU" if any(each.device == "gpu" for each in picked.ranking) else "GPU"
        return f"There is no crossover to give without a measured {absent} that can do this."
    race = f"({found.gpu} against {found.cpu}{'; extrapolated' * found.extrapolated})"
    if found.rows is None:
        return (
            f"The GPU is predicted to stay behind the CPU up to {found.most_tried:,} rows {race}."
        )
    verb = "be ahead of" if found.rows <= found.fewest_tried else "overtake"
    where = "already at" if found.rows <= found.fewest_tried else "at about"
    lead = f"The GPU is predicted to {verb} the CPU {where} {found.rows:,} rows {race}"
    again = found.behind_again
    return f"{lead}, and to fall behind again at about {again:,}." if again else f"{lead}."


def _shown(picked: Picked) -> list[Prediction]:
    return [*picked.ranking, *(each.prediction for each in picked.excluded if each.prediction)]


def _print_table(out: Console, picked: Picked) -> None:
    shown = _shown(picked)
    if not shown:
        return
    machines = list(dict.fromkeys(each.hardware for each in shown))
    rows = []
    for each in shown:
        mark = f"[{machines.index(each.hardware) + 1}]" * (len(machines) > 1)
        rows.append(
            {
                "backend": each.backend + mark,
                "predicted": words.duration(each.seconds) + "*" * each.extrapolated,
                "90% interval": f"{words.duration(each.low)} to {words.duration(each.high)}",
                "measured": words.duration(each.measured_seconds),
                "first fit": words.duration(each.first_fit_seconds),
                "next fit": words.duration(each.further_fit_seconds),
                "memory": words.size(each.peak_bytes),
                "on GPU": words.size(each.device_peak_bytes),
                "fits": "no" if not each.fits else "streamed" if each.streamed else "yes",
                "quality": words.MISSING
                if all(e.met_target for e in shown)
                else "met"
                if each.met_target
                else "missed",
            }
        )
    header = [name for name in rows[0] if any(row[name] != words.MISSING for row in rows)]
    table(out, header, ([row[name] for name in header] for row in rows), left=(0,))
    for number, machine in enumerate(machines, 1):
        say(out, f"[{number}] {machine}" if len(machines) > 1 else f"All on {machine}.")


def _limits(picked: Picked) -> Iterator[str]:
    beyond: dict[tuple[str, ...], list[str]] = {}
    for each in _shown(picked):
        if each.beyond:
            beyond.setdefault(each.beyond, []).append(each.backend)
    for ways, names in beyond.items():
        yield f"* Extrapolated for {', '.join(dict.fromkeys(names))}: {'; '.join(ways)}."
    reasons: dict[str, list[str]] = {}
    for left_out in picked.excluded:
        reasons.setdefault(left_out.reason, []).append(left_out.backend)
    for reason, names in reasons.items():
        yield f"Not ranked: {', '.join(dict.fromkeys(names))} ({reason})."
    for assumption in picked.assumptions:
        yield f"Assumed: {assumption}"
    yield from picked.notes
