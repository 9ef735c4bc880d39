"""What one stage of a method costs, in time and in size."""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from types import SimpleNamespace
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from pcabench.measure.clock import Clock, sample, undisturbed

# The work is repeated, up to this many times, while the samples so far took less than this.
_SAMPLES, _SECONDS = 5, 0.1
_SMALL_SECONDS = 3


@dataclass(frozen=True)
class Cost:
    train: float = 0.0
    """Seconds to fit, and to make what the next stage trains on."""
    predict: float = 0.0
    """Seconds for all held-out rows."""
    model_bytes: int | None = 0
    converged: bool = True


def timed[T](work: Callable[[Clock], T], *, both: bool = True) -> tuple[T, Cost]:
    """Run `work`, which clocks the stages "train" and "predict", and keep its first result.

    Small fits can be several times slower on many threads than on one, so with `both` each
    stage of a small fit counts at the faster of the two.
    """
    first: list[T] = []
    medians = []

    def timed_pass() -> dict[str, float]:
        first.append(work(clock := Clock()))
        del first[1:]
        return clock.seconds

    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", ConvergenceWarning)
        for threads in (None, 1):
            with threadpool_limits(threads), undisturbed():
                samples = sample(timed_pass, _SAMPLES, _SECONDS)
            medians.append([median(samples[stage]) for stage in ("train", "predict")])
            if not both or sum(medians[0]) > _SMALL_SECONDS:
                break
    train, predict = map(min, zip(*medians, strict=True))
    converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in raised)
    return first[0], Cost(train, predict, converged=converged)


def model_bytes(model: Any) -> int | None:
    """How long its pickle would be, which is counted and thrown away. None if it has none."""
    sizes: list[int] = []
    counter = SimpleNamespace(write=lambda part: sizes.append(memoryview(part).nbytes))
    try:
        pickle.dump(model, counter, protocol=5)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return sum(sizes)
