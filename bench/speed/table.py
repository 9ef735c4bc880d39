"""The results as Markdown."""

from statistics import median

from bench.speed.case import Case
from bench.speed.results import Entry, Outcome, Results
from pcabench.measure.referee import TARGET

_HEAD = (
    "| Case | Work | Ours | Best peer | Its settings | Speed-up | Target "
    "| Error: ours, peer's | Of ceiling | CPU |\n|---|---|--:|--:|---|--:|---|--:|--:|---|"
)
_UNSAID = ("assume_finite", "max_iter", "copy")


def table(cases: list[Case], environments: list[Results]) -> str:
    """Each case as measured where the peers came closest, since no environment holds them all."""
    rows = []
    for case in cases:
        if found := [each for each in environments if case.name in each.cases]:
            closest = min(found, key=lambda each: each.cases[case.name].ratio)
            rows.append(_row(case, closest.cases[case.name], closest.machine.cpu))
    return "\n".join([_HEAD, *rows]) if rows else ""


def verdict(case: Case, outcome: Outcome) -> str:
    target = case.target or 1
    if outcome.our_error > TARGET:
        return "missed on quality"
    if outcome.ratio >= target:
        return "met"
    return "within noise" if outcome.noise[1] >= target else "missed"


def _row(case: Case, outcome: Outcome, cpu: str) -> str:
    low, high = outcome.noise
    cells = (
        f"`{case.name}`",
        case.work,
        _duration(median(outcome.ours)),
        _duration(median(outcome.theirs)),
        "; then ".join(map(_settings, outcome.winners)),
        f"{outcome.ratio:.2f}x ({low:.2f} to {high:.2f})",
        f"{case.target or 1:.3g}x, {verdict(case, outcome)}",
        f"{_error(outcome.our_error)}, {_error(outcome.their_error)}",
        f"{outcome.share:.0%} {outcome.ceiling}" if outcome.share else "",
        cpu,
    )
    return f"| {' | '.join(cells)} |"


def _settings(entry: Entry) -> str:
    options = [
        value if isinstance(value, str) else f"{name}={value}"
        for name, value in entry.options.items()
        if name not in _UNSAID
    ]
    return ", ".join([entry.peer, *options, f"{entry.threads} thread{'s' * (entry.threads > 1)}"])


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _error(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-") if error >= 1e-12 else "0"
