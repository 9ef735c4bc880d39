"""One backend's cost model: a curve for each stage of each route that was measured."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from pcabench.backends.protocol import Task
from pcabench.errors import UnsupportedError
from pcabench.studies.pick.coverage import beyond, met_nearby
from pcabench.studies.pick.curve import Curve, Measurement, Range, total
from pcabench.studies.pick.evidence import Evidence, Observation
from pcabench.studies.pick.routes import Route, work_of
from pcabench.studies.pick.shape import Shape, Term, Work

# Less is known of how iterations grow with the components and the classes than of how times do.
_ITERATION_POWERS = (0.04, 0.05, 0.1, 0.1, 0.01)
_LEAST_PEAK = 2**20
_JITTER_SECONDS, _JITTER_BYTES, _ITERATION_LUCK = 1e-3, 3e6, 0.15
_STARTUP_DOUBT = 1.3


@dataclass(frozen=True)
class Costs:
    """What one fit of data in host memory is predicted to take."""

    stages: dict[str, Range]
    reduce: Route
    train: Route | None
    iterations: float | None
    met: bool
    """Both halves met the quality target on the pilot, or else at the nearest measured shape."""
    host_bytes: float
    """Beside the input."""
    device_bytes: float | None
    beyond: tuple[str, ...]
    """How the shape lies outside the measurements."""


class Model:
    def __init__(self, evidence: Evidence, hardness: float = 1.0) -> None:
        """`hardness` multiplies the iterations, for data on which they could not be counted."""
        self.evidence, self._hardness, self._curves = evidence, hardness, dict[Hashable, Curve]()
        self._reducing: dict[Route, list[Observation]] = {}
        self._training: dict[Route, list[Observation]] = {}
        for seen in evidence.observations:
            if seen.reduce:
                self._reducing.setdefault(seen.reduce.route, []).append(seen)
            if seen.train:  # tolerances of one solver differ in iterations, not in their cost
                self._training.setdefault(seen.train.route.solver, []).append(seen)

    @property
    def trains(self) -> bool:
        return any("train" in seen.seconds for some in self._training.values() for seen in some)

    @property
    def startup(self) -> Range:
        """Loading the library, and the costs that a process pays only once."""
        seconds = self.evidence.startup
        return Range(seconds, seconds / _STARTUP_DOUBT, seconds * _STARTUP_DOUBT)

    def streamed_fit(self, route: Route, shape: Shape) -> Range:
        """The fit of rows that are too dear to pass over more than once."""
        self._reduce(route, shape)
        terms = replace(self._work(route), few_passes=False).fit(shape)
        return self._curves["fit", route].at(replace(shape, classes=0), terms)

    def costs(self, shape: Shape) -> Costs:
        """Raises UnsupportedError, with the reason, where nothing can be said."""
        self._check(shape)
        task = self.evidence.reducer
        reduce, reduced = self._best(task, self._reducing, self._reduce, shape)
        seen = self._reducing[reduce]
        met, outside = met_nearby(seen, task, shape), beyond(seen, task, shape)
        stages = {"upload": self._upload(reduce, shape), **reduced}
        train = iterations = None
        if shape.classes:
            train, trained = self._best("logistic", self._training, self._train, shape)
            some, iterations = self._training[train], self.iterations(train, shape).value
            met = met and met_nearby(some, "logistic", shape)
            outside += beyond(some, "logistic", shape)
            levels = [
                o.train.route.level for o in some if o.train and o.train.route.level is not None
            ]
            train, stages = replace(train, level=max(levels, default=None)), stages | trained
        elif self.evidence.info.device == "gpu":
            stages["download"] = self._download(reduce, shape)
        host, device = self._peaks(reduce, shape)
        return Costs(stages, reduce, train, iterations, met, host, device, tuple(outside))

    def seconds(self, shape: Shape) -> float:
        return total(*self.costs(shape).stages.values()).value

    def _check(self, shape: Shape) -> None:
        evidence, backend = self.evidence, self.evidence.backend
        if not any(seen.seconds for some in self._reducing.values() for seen in some):
            raise UnsupportedError(evidence.trouble or "its stages were not measured")
        if shape.classes and "logistic" not in backend.tasks:
            raise UnsupportedError("it has no logistic regression")
        if shape.classes and not self.trains:
            raise UnsupportedError("its training was not measured")
        backend.check_limits(shape.problem(evidence.reducer))

    def _best(
        self,
        task: Task,
        routes: dict[Route, list[Observation]],
        predict: Callable[[Route, Shape], dict[str, Range]],
        shape: Shape,
    ) -> tuple[Route, dict[str, Range]]:
        """The quickest that meets the target. Doubt counts against a route, or luck would win."""
        backend = self.evidence.backend
        offered = {
            route: predict(route, shape)
            for route, seen in routes.items()
            if route.choice(backend, shape.problem(task)) and any(o.seconds for o in seen)
        }
        if not offered:
            raise UnsupportedError("none of its measured solvers suits this shape")

        def merit(route: Route) -> tuple[bool, bool, float]:
            seconds, seen = total(*offered[route].values()), routes[route]
            piloted = any(o.piloted for o in seen)
            return not met_nearby(seen, task, shape), not piloted, seconds.value * seconds.high

        best = min(offered, key=merit)
        return best, offered[best]

    def _at(
        self,
        key: Hashable,
        values: Sequence[tuple[Shape, float | None]],
        terms: Callable[[Shape], list[Term]],
        shape: Shape,
        jitter: float = _JITTER_SECONDS,
    ) -> Range:
        points = [Measurement(at, terms(at), value, jitter) for at, value in values if value]
        if not points:
            return Range.exactly(0)
        if key not in self._curves:
            self._curves[key] = Curve(points)
        return self._curves[key].at(shape, terms(shape))

    def _work(self, route: Route) -> Work:
        return work_of(self.evidence.backend, route)

    def _upload(self, route: Route, shape: Shape) -> Range:
        values = [(_with_tests(o), o.seconds.get("upload")) for o in self.evidence.observations]
        return self._at("upload", values, self._work(route).upload, shape)

    def _download(self, route: Route, shape: Shape) -> Range:
        """Scores come back only from cells without labels. Else they go at the upload's speed."""
        seen = [o for o in self.evidence.observations if not o.shape.classes]
        values = [(_scores(o.shape), o.seconds.get("download")) for o in seen]
        if not any(value for _, value in values):
            return self._upload(route, _scores(shape))
        return self._at("download", values, self._work(route).upload, _scores(shape))

    def _reduce(self, route: Route, shape: Shape) -> dict[str, Range]:
        work, seen, shape = self._work(route), self._reducing[route], replace(shape, classes=0)
        fits = [(replace(o.shape, classes=0), o.seconds.get("fit")) for o in seen]
        maps = [(replace(_with_tests(o), classes=0), o.seconds.get("transform")) for o in seen]
        return {
            "fit": self._at(("fit", route), fits, work.fit, shape),
            "transform": self._at(("transform", route), maps, work.transform, shape),
        }

    def _train(self, route: Route, shape: Shape) -> dict[str, Range]:
        work, key = self._work(route), ("train", route)
        if key not in self._curves:
            points = [
                Measurement(
                    _scores(o.shape),
                    work.train(o.shape, o.train.iterations),
                    o.seconds["train"],
                    _JITTER_SECONDS,
                )
                for o in self._training[route]
                if o.train and "train" in o.seconds
            ]
            self._curves[key] = Curve(points)
        counts = self.iterations(route, shape)
        seconds, few, many = (
            self._curves[key].at(_scores(shape), work.train(shape, n)) for n in counts
        )
        # The doubts about the iterations and about their cost are independent.
        doubt = math.hypot(
            math.log(seconds.high / seconds.value), math.log(many.value / few.value) / 2
        )
        return {"train": Range(1, math.exp(-doubt), math.exp(doubt)).times(seconds.value)}

    def iterations(self, route: Route, shape: Shape) -> Range:
        """They follow the measured data from shape to shape, at the level that a pilot found."""
        seen = self._training[route.solver]
        terms = self._work(route).iterations
        counts = [(o, max(o.train.iterations, 1)) for o in seen if o.train]
        if (key := ("iterations", route.solver)) not in self._curves:
            usual = [(o, n) for o, n in counts if not o.piloted] or counts
            points = [
                Measurement(o.shape, terms(o.shape), n, _ITERATION_LUCK * n) for o, n in usual
            ]
            self._curves[key] = Curve(points, _ITERATION_POWERS)

        def at(size: Shape) -> Range:
            return self._curves[key].at(size, terms(size))

        for pilot, count in counts[::-1]:
            if pilot.piloted:
                if pilot.shape == shape:
                    return Range.exactly(count)
                return at(shape).times(count / at(pilot.shape).value)
        return at(shape).times(self._hardness)

    def _peaks(self, route: Route, shape: Shape) -> tuple[float, float | None]:
        work, seen = self._work(route), self._reducing[route]
        host = [(o.shape, max(o.host_peak, _LEAST_PEAK)) for o in seen if o.host_peak is not None]
        if self.evidence.info.device == "cpu":
            held = self._at(("host", route), host, work.memory, shape, _JITTER_BYTES)
            return max(held.value, shape.score_bytes), None
        device = [(o.shape, o.device_peak) for o in seen]
        held = self._at(
            ("device", route), device, lambda at: [Term(at.bytes), *work.memory(at)], shape
        )
        returned = shape.score_bytes * (not shape.classes)
        staging = max((peak for at, peak in host if at.classes), default=0)
        return returned + staging, max(held.value, shape.bytes + shape.score_bytes)


def _with_tests(seen: Observation) -> Shape:
    """Test rows are uploaded and projected too."""
    return replace(seen.shape, rows=seen.shape.rows + seen.test_rows)


def _scores(shape: Shape) -> Shape:
    return replace(shape, dims=shape.components, dtype=f"float{8 * shape.work_size}")
