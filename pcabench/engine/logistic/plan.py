"""Which of the solver's tools suit these rows, and what they cost. It never moves the optimum.

This is the one place where a fit asks whether its rows are sparse, streamed, remote or on a device.
"""

import math
from dataclasses import dataclass

from pcabench.data.sources.base import Source
from pcabench.engine import heuristics as tuned
from pcabench.engine.ops import ops_for
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.budget import spare_bytes
from pcabench.runtime.resources import Resources


@dataclass(frozen=True)
class Plan:
    dense: bool
    local: bool
    """Rows may be copied into this process."""
    costly: bool
    """A pass costs far more than any work on a sample."""
    host_tools: bool
    """NumPy can read all rows, and that costs more than a small factorisation does."""
    sample_rows: int
    covariance_rows: int
    """What two evaluations would pay for: rows beyond that save fewer than they cost."""
    solves_sample: bool
    dual_rows: int
    """The bound on the gap moves the probabilities of so many of the sample, or else of all."""
    dual_steps: int
    """Towards a Newton step on those."""
    newton_operations: float
    """In one step of Newton's method, or infinite if its Hessian is too costly to form."""
    evaluation_operations: float
    """In a CPU's operations, counting the waits for memory, disk and the interpreter."""
    correlation_evaluations: float
    """What it takes to measure and factor the whole covariance."""


def plan_for(source: Source, totals: HostArray, resources: Resources) -> Plan:
    """`totals` holds the weight of each class."""
    (rows, width), classes, tuning = source.shape, len(totals), ops_for(source.place).tuning
    sparse, streamed, remote = source.sparse, source.streamed, source.remote
    stored = source.unfolded()[0]

    reading = stored.shape[1] * (40 + 4 * classes) + 400 * classes
    evaluation = rows * (reading / tuning.speed + 200 * stored.shape[1] * streamed)
    evaluation += 4e9 if remote else tuning.waiting
    size = unknowns(width, classes)
    newton = 2 * rows * size * (size + 100) / tuning.speed + 3 * size**3
    formed = newton <= max(tuned.CHEAP_NEWTON, 0 if sparse else tuned.NEWTON_PASSES * evaluation)
    paid = 2 * rows * (40 + 4 * classes) // width
    measured = min(rows, min(max(paid, 12 * width), 64 * width) + 2048)
    factoring = width * (2 if classes < tuned.MANY_CLASSES else 30)
    correlation = (measured / tuning.speed + 2000 + factoring) * width**2 / evaluation

    # An accelerator takes hardly longer over all rows than over a sample.
    share = rows * tuned.SAMPLE_SHARE * tuning.threaded
    abound = share > 8192 and rows_per_unknown(share, width, totals) >= tuned.ROWS_PER_UNKNOWN
    most = tuned.MOST_HELD
    # Large float32 arrays gain nothing from being their own sample, and are slower to survey.
    ready = source.dtype == source.place.xp.float32 and rows * width > most // 8
    if sparse:
        sample = rows
    elif streamed:  # as many for every projection of the same rows, so that fits can share
        most = min(most, 2 ** max((spare_bytes(resources) // 128).bit_length(), 20))
        sample = max(most // max(stored.shape[1], width, 128), 256)
    elif stored is source and rows * width <= most and not ready:
        sample = rows  # the passes then read the sample alone
    elif classes >= tuned.MANY_CLASSES and rows * (width + classes) <= most:
        sample = rows  # for the class blocks
    else:
        sample = min(max(measured, int(share) * abound), max(most // width, 256))
    rarest = max(totals.min() / totals.sum(), 1 / rows)
    dual_rows = max(tuned.DUAL_ROWS_PER_CLASS / rarest, rows * tuned.DUAL_SHARE)
    for_steps = max(tuned.DUAL_ROWS_PER_COLUMN * width, width / rarest / 2, 2048)
    stepping = streamed or for_steps <= min(rows * tuned.MAX_DUAL_SHARE, sample)
    dual_rows = sample if streamed else max(dual_rows, for_steps * stepping)
    saved = (rows - 2 * dual_rows) * reading > tuned.MIN_SAVED_IN_DUAL and tuning.threaded
    partly = (streamed or saved) and totals.all() and not (sparse or remote)
    return Plan(
        dense=not sparse,
        local=not remote,
        costly=streamed or remote,
        host_tools=tuning.threaded and not remote,
        sample_rows=min(rows, sample),
        covariance_rows=measured,
        solves_sample=sample < rows and not remote and (streamed or abound),
        dual_rows=int(dual_rows) if partly else 0,
        dual_steps=tuned.DUAL_STEPS if stepping else 0,
        newton_operations=newton if formed and size <= tuned.MAX_UNKNOWNS else math.inf,
        evaluation_operations=evaluation,
        correlation_evaluations=correlation,
    )


def unknowns(width: int, classes: int) -> int:
    return (classes - 1) * (width + 1)


def rows_per_unknown(rows: float, width: int, totals: HostArray) -> float:
    """If every class were as rare as the rarest."""
    return float(rows * len(totals) * totals.min() / totals.sum() / unknowns(width, len(totals)))
