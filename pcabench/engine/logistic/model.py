"""The model of the Hessian: which preconditioner suits these rows at this point of the fit."""

import math

from pcabench.engine.logistic.class_blocks import ClassBlocks, would_help
from pcabench.engine.logistic.covariance import first_geometry, whole_geometry
from pcabench.engine.logistic.features import Features
from pcabench.engine.logistic.geometry import Geometry, Solve, Spectral
from pcabench.engine.logistic.objective import Curvature, Objective, Point
from pcabench.engine.logistic.preconditioner import Preconditioner
from pcabench.engine.logistic.sample_hessian import sample_inverse
from pcabench.runtime.arrays import HostArray

# Each class's own block costs several passes, so it is kept until the objective falls this much.
_REBUILD = 0.25


class HessianModel:
    def __init__(self, features: Features, classes: int, penalty: float) -> None:
        self._features, self._classes, self._penalty = features, classes, penalty
        self.geometry: Geometry
        self.improve_at = math.inf
        """The iteration at which to call `improve`."""
        self.sample: Objective | None = None
        """If set, the model only serves to invert this objective's true Hessian."""
        if features.uncorrelated or not features.plan.dense:
            self.geometry = Spectral(features.variances)
        else:
            self.geometry, self.improve_at = first_geometry(features, classes, penalty)
        self.latest: Preconditioner
        """The last preconditioner made, without the `sample`."""
        self._blocks: Solve | None = None
        self._turned: HostArray | None = None
        self._built_at, self._built_in = math.inf, 0

    def improve(self) -> None:
        """Model the whole covariance from here on."""
        self.geometry = whole_geometry(self._features, self._classes, self._penalty)
        self.improve_at = self._built_at = math.inf
        self._blocks = self._turned = None

    def __call__(self, here: Point, iteration: int) -> Solve:
        assert here.curvature is not None
        if not self._features.plan.dense:
            self._blocks = self._diagonal(here.curvature)
        elif self._wants_blocks(here.value, here.curvature, iteration):
            assert isinstance(self.geometry, Spectral)
            held = self._features.sample.whole()
            self._turned = self.geometry.into(held.X) if self._turned is None else self._turned
            self._blocks = ClassBlocks(
                held, self._turned, here.parameters, self.geometry, self._penalty
            )
            self._built_at, self._built_in = here.value, iteration
        solve = Preconditioner(self.geometry, here.curvature, self._penalty, self._blocks)
        self.latest = solve
        return solve if self.sample is None else sample_inverse(self.sample, here.parameters, solve)

    def _wants_blocks(self, value: float, curvature: Curvature, iteration: int) -> bool:
        """On a GPU, the iterations that they save cost less than they do."""
        source = self._features.source
        # The longer the blocks have been in use, the less of a fall calls for new ones.
        fall = _REBUILD if iteration < self._built_in + 8 else _REBUILD / 10
        held = self._features.complete and self._features.plan.host_tools
        return held and value < (1 - fall) * self._built_at and would_help(*source.shape, curvature)

    def _diagonal(self, curvature: Curvature) -> Solve:
        """Leaves out the coupling, whose products would cost more than a sparse pass."""
        assert isinstance(self.geometry, Spectral)
        own = curvature.overlap.sum(axis=1) - curvature.overlap.diagonal()
        return self.geometry.inverse(own.clip(1e-12).astype(curvature.centres.dtype), self._penalty)
