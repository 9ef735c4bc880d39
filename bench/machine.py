"""A fixed task, by which `pcabench compare` tells a slower machine from slower code."""

from pcabench.measure.clock import drift_probe

from . import common


@common.tracked("seconds", common.ROUNDS)
def track_pace():
    return {"samples": [min(drift_probe(common.THREADS) for _ in range(3))], "number": 1}
