"""Numbers as text spells them, and the type that holds them."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcabench.errors import InputError, quoted
from pcabench.runtime.arrays import HostArray

_DIGITS = r"[-+\u2212]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+\u2212]?\d+)?"
NUMBER = re.compile(rf"{_DIGITS}|[-+]?(?:nan|inf|infinity)", re.IGNORECASE)
MISSING = pa.array(["", "nan", "na", "n/a", "#n/a", "none", "null", "<na>", "\\n"])
type Fault = Callable[[int, str], InputError]
"""Makes the error for a position and a cause."""


def numbers(values: Any, fault: Fault) -> HostArray:
    """Arrow values as NumPy numbers, with NaN for those that are missing."""
    if values.type in (pa.string(), pa.large_string()):
        try:
            values = pc.ascii_trim_whitespace(values).cast(pa.float64())
        except pa.ArrowInvalid:
            values = _respelled(values, fault).cast(pa.float64())
    elif pa.types.is_decimal(values.type) or values.type == pa.null():
        values = values.cast(pa.float64())
    elif values.null_count and not pa.types.is_floating(values.type):
        values = values.cast(pa.float64(), safe=False)
    array = values.to_numpy(zero_copy_only=False)
    if array.dtype.kind not in "biuf":
        raise fault(0, f"it holds {values.type}, not numbers")
    return array


def _respelled(given: Any, fault: Fault) -> Any:
    """Decimal commas, typographic minus signs and words for a missing value."""
    values = pc.ascii_lower(pc.utf8_trim(given, " \t\r\n\u00a0'\""))
    values = pc.if_else(pc.is_in(values, MISSING), None, values)
    values = pc.replace_substring(values, "\u2212", "-")
    commas = values.filter(pc.match_substring(values, ","))
    if len(commas) and not pc.any(pc.match_substring(values, ".")).as_py():
        if pc.all(pc.match_substring_regex(commas, r"^-?[1-9]\d{0,2},\d{3}$")).as_py():
            cause = "has either a decimal comma or a thousands separator. Write it with neither"
            raise fault(pc.index(values, commas[0]).as_py(), f"{quoted(commas[0])} {cause}")
        values = pc.replace_substring(values, ",", ".")
    valid = pc.match_substring_regex(
        values, r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)$"
    )
    if (at := pc.index(valid, False).as_py()) >= 0:
        raise fault(at, f"{quoted(given[at].as_py().strip())} is not a number")
    return values


def fits_float32(block: HostArray) -> bool:
    """Whether float32 keeps each of these numbers to the last digit that text gave it."""
    with np.errstate(all="ignore"):
        single = block.astype(np.float32)
        differs = (single != block) & ~np.isnan(block)
        exact, near = block[differs].astype(np.float64), single[differs].astype(np.float64)
        left = ~(np.abs(near - exact) <= 1e-15 * np.abs(exact))  # as it prints with 16 digits
        exact, near = exact[left], near[left]
        scale = 10.0 ** (5 - np.floor(np.log10(np.abs(exact))))
        for _ in range(4):  # float32 always holds 6 digits, and never needs more than 9
            left = ~(np.abs(np.rint(near * scale) - exact * scale) < 1e-4)
            exact, near, scale = exact[left], near[left], scale[left] * 10
    return not len(exact)
