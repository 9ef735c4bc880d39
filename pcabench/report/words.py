"""How numbers and users' text are written, wherever they appear."""

import unicodedata

from pcabench.measure.referee.predictions import Estimate

MISSING = "-"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 1e-5:
        return "<0.01 ms"
    if seconds < 0.9995:
        return f"{seconds * 1e3:.{3 if seconds >= 1e-3 else 2}g} ms"
    return f"{seconds:.3g} s" if seconds < 99.5 else f"{seconds:,.0f} s"


def size(count: float | None) -> str:
    if count is None:
        return MISSING
    power = next((p for p in range(4) if count < 999.5 * 1000**p), 4)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def share(value: float | None) -> str:
    return MISSING if value is None else f"{value:.1%}"


def score(estimate: Estimate | None) -> str:
    return MISSING if estimate is None else f"{estimate.value:.3f}"


def interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return MISSING
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def times(ratio: float) -> str:
    if ratio < 0.1:
        return f"{ratio:.2g}x"
    return f"{ratio:.2f}x" if ratio < 1.995 else f"{ratio:.1f}x" if ratio < 20 else f"{ratio:,.0f}x"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in _BIDI else c for c in text
    )


_BIDI = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
