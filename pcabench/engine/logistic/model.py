"""The model of the Hessian: which preconditioner suits these rows at this point of the fit."""

import math

from pcabench.engine.logistic.class_blocks import ClassBlocks, would_help
from pcabench.engine.logistic.covariance import full_covariance_model, initial_covariance_model
from pcabench.engine.logistic.covariance_models import CovarianceModel, Solve, Spectral
from pcabench.engine.logistic.features import Features
from pcabench.engine.logistic.objective import Curvature, Iterate, Objective
from pcabench.engine.logistic.preconditioner import Preconditioner
from pcabench.engine.logistic.sample_hessian import sample_inverse
from pcabench.runtime.arrays import HostArray

# Each class's own block costs several passes, so it is kept until the objective falls this much.
_REBUILD = 0.25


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
        self._blocks: Solve | None = None
        self._rotated: HostArray | None = None
        self._built_at, self._built_in = math.inf, 0

    def improve(self) -> None:
        """Model the whole covariance from here on."""
        self.covariance_model = full_covariance_model(self._features, self._classes, self._penalty)
        self.improve_at = self._built_at = math.inf
        self._blocks = self._rotated = None

    def __call__(self, current: Iterate, iteration: int) -> Solve:
        assert current.curvature is not None
        if not self._features.plan.dense:
            self._blocks = self._diagonal(current.curvature)
        elif self._wants_blocks(current.value, current.curvature, iteration):
            assert isinstance(self.covariance_model, Spectral)
            held = self._features.sample.whole()
            self._rotated = (
                self.covariance_model.rotate(held.X) if self._rotated is None else self._rotated
            )
            self._blocks = ClassBlocks(
                held, self._rotated, current.parameters, self.covariance_model, self._penalty
            )
            self._built_at, self._built_in = current.value, iteration
        solve = Preconditioner(
            self.covariance_model, current.curvature, self._penalty, self._blocks
        )
        self.latest = solve
        return (
            solve if self.sample is None else sample_inverse(self.sample, current.parameters, solve)
        )

    def _wants_blocks(self, value: float, curvature: Curvature, iteration: int) -> bool:
        """On a GPU, the iterations that they save cost less than they do."""
        source = self._features.source
        # The longer the blocks have been in use, the less of a fall calls for new ones.
        fall = _REBUILD if iteration < self._built_in + 8 else _REBUILD / 10
        held = self._features.complete and self._features.plan.host_tools
        return held and value < (1 - fall) * self._built_at and would_help(*source.shape, curvature)

    def _diagonal(self, curvature: Curvature) -> Solve:
        """Leaves out the coupling, whose products would cost more than a sparse pass."""
        assert isinstance(self.covariance_model, Spectral)
        own = curvature.overlap.sum(axis=1) - curvature.overlap.diagonal()
        return self.covariance_model.inverse(
            own.clip(1e-12).astype(curvature.centres.dtype), self._penalty
        )
