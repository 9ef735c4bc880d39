"""The inverse of a sample's true Hessian: worth a dozen passes over it where real ones are dear."""

import math

import numpy as np

from pcabench.engine.logistic.covariance_models import Solve
from pcabench.engine.logistic.objective import Objective
from pcabench.runtime.arrays import HostArray

_MAX_STEPS = 12
# Beyond this accuracy, the sample's own error would outweigh what is gained.
_RESIDUAL = 3e-3
# A probe changes the objective by about this share: plain to see, and still quadratic.
_PROBE = 1e-4


def sample_inverse(sample: Objective, parameters: HostArray, precondition: Solve) -> Solve:
    """Conjugate gradients, with differences of gradients for the Hessian's products."""
    base = sample(parameters)

    def solve(gradient: HostArray) -> HostArray:
        residual, direction = gradient.copy(), precondition(gradient)
        found, size = np.zeros_like(gradient), float(np.vdot(gradient, direction))
        enough = _RESIDUAL * size
        for step in range(_MAX_STEPS):
            if not size > enough:
                break
            length = math.sqrt(_PROBE * base.value / size)
            change = (sample(parameters + length * direction).gradient - base.gradient) / length
            if not (curvature := float(np.vdot(direction, change))) > 0:
                return found if step else direction
            found += size / curvature * direction
            residual -= size / curvature * change
            preconditioned = precondition(residual)
            before, size = size, float(np.vdot(residual, preconditioned))
            direction = preconditioned + size / before * direction
        return found

    return solve
