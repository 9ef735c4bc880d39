"""PCA, SVD, logistic regression and the pipeline, each as `pcabench run` times its defaults."""

from functools import cache

from asv_runner.benchmarks.mark import SkipNotImplemented

from pcabench.measure.cells import CellRunner
from pcabench.measure.records import Cell, RunSettings
from pcabench.measure.scorer import Scorer
from pcabench.measure.workload import Choice
from pcabench.studies.run.plan import synthetic_problem

from . import common


@cache
def _runner(name, rows, dims, classes):
    """Lasts as long as asv's process. The worker ends with it."""
    _, problem = synthetic_problem(rows, dims, classes, "float32", common.SEED, common.C)
    settings = RunSettings.for_workers(common.THREADS, None, common.Benchmark.timeout)
    return CellRunner(name, Scorer(problem), settings)


def _finished(cell):
    if cell.status == "unsupported":
        raise SkipNotImplemented
    faults = [f for solve in (cell.decomposition, cell.classifier) if solve for f in solve.faults]
    if faults or cell.status not in ("ok", "missed_target"):
        raise RuntimeError(f"{cell.status}: {cell.detail}")
    return cell


class _Fit(common.Benchmark):
    reducer = "pca"

    def _cell(self, name, rows, components):
        dims = components if self.reducer == "none" else common.DIMS
        runner = _runner(name, rows, dims, common.CLASSES if "logistic" in self.tasks else 0)
        return runner, Cell(name, "shipped", rows, self.reducer, components)

    def _pass(self, method, parameters):
        answers = []

        def work(cell, job, worker):
            answers.append(worker.timed(method, Choice(), Choice()))
            return cell

        runner, cell = self._cell(*parameters)
        _finished(runner.attempt(cell, work))
        return answers[0]

    def seconds(self, parameters):
        return self._pass("timed_pass", parameters).seconds

    def peaks(self, *parameters):
        answer = self._pass("inspected_pass", parameters)
        return answer.host_peak, answer.device_peak

    def scored(self, parameters):
        runner, cell = self._cell(*parameters)
        return _finished(runner.measure(cell))


class _Decomposition(_Fit):
    def time_fit(self, *parameters):
        self.elapsed += self.seconds(parameters)["fit"]

    @common.tracked("variance shortfall")
    def track_variance_shortfall(self, *parameters):
        return common.error(self.scored(parameters).decomposition.error)


class _Classifier(_Fit):
    @common.tracked("objective gap")
    def track_objective_gap(self, *parameters):
        return common.error(self.scored(parameters).classifier.error)

    @common.tracked("test error")
    def track_test_error(self, *parameters):
        return common.error(1 - self.scored(parameters).accuracy.value)


class PCA(_Decomposition):
    tasks = ("pca",)


class SVD(_Decomposition):
    tasks, reducer = ("svd",), "svd"


class Logistic(_Classifier):
    """On vectors as wide as the component count, so that no decomposition adds to its memory."""

    tasks, reducer = ("logistic",), "none"

    def time_train(self, *parameters):
        self.elapsed += self.seconds(parameters)["train"]


class Pipeline(_Classifier):
    """From host array to host predictions."""

    tasks = ("pca", "logistic")
    track_variance_shortfall = _Decomposition.track_variance_shortfall

    def time_total(self, *parameters):
        self.elapsed += sum(self.seconds(parameters).values())
