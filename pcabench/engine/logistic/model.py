"""The model of the Hessian: which preconditioner suits these rows at this point of the fit."""

import math

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.engine.logistic.class_blocks import ClassBlocks, would_fit, would_help
from pcabench.engine.logistic.covariance import full_covariance_model, initial_covariance_model
from pcabench.engine.logistic.covariance_models import CovarianceModel, Solve, Spectral
from pcabench.engine.logistic.features import Features
from pcabench.engine.logistic.objective import Curvature, Iterate, Objective
from pcabench.engine.logistic.preconditioner import Preconditioner
from pcabench.engine.logistic.sample_hessian import sample_inverse
from pcabench.engine.ops import HOST_OPS
from pcabench.runtime.arrays import HostArray

# Curvature is measured again once the objective has fallen by this share: if that takes all rows,
# if it takes a few of them, and if each class's block is built from it.
_REFRESH, _REFRESH_IF_CHEAP, _REBUILD = 0.1, 0.005, 0.3


class HessianModel:
    def __init__(self, features: Features, classes: int, penalty: float) -> None:
        self._features, self._classes, self._penalty = features, classes, penalty
        self.covariance_model: CovarianceModel
        self.improve_at = math.inf
        """The iteration at which to call `improve`."""
        self.sample: Objective | None = None
        """If set, the model only serves to invert this objective's true Hessian."""
        if features.uncorrelated or not features.plan.dense:
            self.covariance_model = Spectral(features.variances)
        else:
            self.covariance_model, self.improve_at = initial_covariance_model(
                features, classes, penalty
            )
        self.latest: Preconditioner
        """The last preconditioner made, without the `sample`."""
        plan, (rows, width) = features.plan, features.source.shape
        held = features.complete and plan.host_tools and plan.dense
        self.by_row = held and would_fit(rows, width, classes)
        """It can use each row's curvature. On a GPU, that costs more than it saves."""
        self._rotated: HostArray | None = None
        self._built_at, self._built_in, self._costly = math.inf, 0, False

    def improve(self) -> None:
        """Model the whole covariance from here on."""
        self.covariance_model = full_covariance_model(self._features, self._classes, self._penalty)
        self.improve_at, self._rotated = math.inf, None

    def is_stale(self, value: float, iteration: int, cheap: bool) -> bool:
        """Whether to measure the curvature at this objective, from all rows unless `cheap`."""
        if self._costly:  # the longer the blocks have been in use, the less of a fall will do
            fall = _REBUILD if iteration < self._built_in + 8 else _REBUILD / 6
        else:
            fall = -math.inf if iteration % 8 == 0 else _REFRESH_IF_CHEAP if cheap else _REFRESH
        return value < (1 - fall) * self._built_at

    def __call__(self, current: Iterate, iteration: int) -> Solve:
        curvature, covariance, blocks = current.curvature, self.covariance_model, None
        assert curvature is not None
        self._built_at, self._built_in, self._costly = current.value, iteration, False
        if isinstance(covariance, Spectral) and not self._features.plan.dense:
            # Products with the coupling would cost more than a sparse pass.
            mass = curvature.mass.clip(1e-12).astype(curvature.centres.dtype)
            blocks = covariance.inverse(mass, self._penalty)
        elif isinstance(covariance, Spectral) and self._classes >= tuned.MANY_CLASSES:
            # A class that gets far too few rows has little curvature, and would overshoot.
            curvature = curvature.damped(np.abs(current.gradient[:, -1]))
            blocks = self._class_blocks(curvature, covariance)
            self._costly = blocks is not None
        self.latest = solve = Preconditioner(covariance, curvature, self._penalty, blocks)
        return (
            solve if self.sample is None else sample_inverse(self.sample, current.parameters, solve)
        )

    def _class_blocks(self, curvature: Curvature, axes: Spectral) -> Solve | None:
        if curvature.by_row is None or not would_help(*self._features.source.shape, curvature):
            return None
        rows = self._features.sample.whole()
        if self._rotated is None:
            basis = None if axes.basis is None else axes.basis.astype(rows.X.dtype)
            self._rotated = rows.X if basis is None else HOST_OPS.product(rows.X, basis)
        weight = len(rows.X) if rows.weights is None else float(rows.weights.sum())
        return ClassBlocks(self._rotated, weight, curvature, axes, self._penalty)
