"""What the eigenvalues say by themselves, and how much of held-out rows they describe."""

from dataclasses import dataclass

import numpy as np

from pcabench.engine.records import Decomposition
from pcabench.runtime.arrays import HostArray

PERCENTAGES = (50, 60, 70, 80, 90, 95, 99)
# Any k of d directions keep k / d of the variance. PCA must beat that by this factor to help.
_BETTER_THAN_ANY = 1.25


@dataclass(frozen=True)
class Spectrum:
    variances: tuple[float, ...]
    """Of each component on the training rows, up to the numerical rank."""
    total_variance: float
    held_out_kept: tuple[float, ...]
    """The share of the validation rows' variance that the first 1, 2, ... components keep."""
    needed: dict[str, int]
    """The components that keep 50, 60, ... percent of the training rows' variance."""
    elbow: int | None
    """None where the eigenvalues fall too evenly for PCA to help."""


def describe_spectrum(fitted: Decomposition, errors: HostArray) -> Spectrum:
    """`errors` holds the held-out squared error with 0, 1, 2, ... components."""
    variances = fitted.variances[: fitted.rank].astype(np.float64)
    reached = np.cumsum(variances)[:-1] / fitted.total_variance
    kept = 1 - errors[1:] / errors[0] if errors[0] else np.ones(len(errors) - 1)
    half, dims = (len(kept) + 1) // 2, fitted.axes.shape[1]
    even = kept[half - 1] < _BETTER_THAN_ANY * half / dims
    return Spectrum(
        variances=tuple(variances.tolist()),
        total_variance=float(fitted.total_variance),
        held_out_kept=tuple(kept.tolist()),
        needed={str(p): int(np.sum(reached <= p / 100)) + 1 for p in PERCENTAGES},
        elbow=None if even else elbow(fitted.variances),
    )


def elbow(variances: HostArray) -> int:
    """The components before the point of the scree plot that lies furthest below its chord."""
    chord = np.linspace(variances[0], variances[-1], len(variances))
    return max(1, int(np.argmax(chord - variances)))
