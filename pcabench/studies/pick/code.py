"""The Python that runs a backend at the settings that were predicted.

It takes the rows `X` and the labels `y`, and leaves `reducer`, the scores `Z`, and `model`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pcabench.backends import cuml_rules
from pcabench.backends.centring import CENTRE
from pcabench.backends.protocol import Backend, Options, Task, may_use_gpu
from pcabench.backends.sklearn import penalty
from pcabench.measure.workload import Choice
from pcabench.studies.pick.records import Question

_CLASSES = {"pca": "PCA", "svd": "TruncatedSVD"}
_TRANSFORM = "Z = reducer.transform(X)"
_REGISTRY = "from pcabench.backends.registry import usable_backend"


class _Lines(NamedTuple):
    start: list[str]
    reduce: list[str]
    train: list[str]


def python_for(
    backend: Backend,
    task: Task,
    question: Question,
    reduce: Choice,
    train: Choice | None,
    streamed: bool,
    keeps_scores: bool,
) -> str:
    name, options = backend.name, (reduce.options, train.options if train else {})
    if backend.runs_engine and keeps_scores:
        parts = _ours(backend, task, question, streamed)
    elif name in _LIBRARIES:
        parts = _LIBRARIES[name](name, task, question, *options)
    else:
        parts = _through_protocol(name, task, question, *options)
    lines = [*parts.start, *_within(reduce, parts.reduce)]
    lines += _within(train, parts.train) if train else []
    imports = sorted({line for line in lines if _imports(line)}, key=lambda s: (s[0] == "f", s))
    variables = [f"# Start Python with {key}={value}" for key, value in backend.environment.items()]
    return "\n".join([*variables, *imports, *(line for line in lines if not _imports(line))])


def _ours(backend: Backend, task: Task, question: Question, streamed: bool) -> _Lines:
    name = backend.name
    once = [_REGISTRY, f"X = usable_backend({name!r}).admit(X)  # one upload serves every fit"]
    k, C = question.shape.components, question.C
    return _Lines(
        ["import pcabench", *(once if may_use_gpu(backend) and not streamed else [])],
        [f"reducer = pcabench.{_CLASSES[task]}({k}, backend={name!r}).fit(X)", _TRANSFORM],
        [f"model = pcabench.LogisticRegression(C={C!r}, backend={name!r}).fit(Z, y)"],
    )


def _sklearn(name: str, task: Task, question: Question, reduce: Options, train: Options) -> _Lines:
    kind, k = _CLASSES[task], question.shape.components
    strength = penalty(question.C) if name == "sklearn" else {"C": question.C}
    return _Lines(
        _held_as(f"float{8 * question.shape.work_size}", question),
        [
            f"from {name}.decomposition import {kind}",
            f"reducer = {kind}({k}, {_arguments(reduce, random_state=0)}).fit(X)",
            _TRANSFORM,
        ],
        [
            f"from {name}.linear_model import LogisticRegression",
            *_trained(f"LogisticRegression({_arguments(train, **strength)})", "y", train),
        ],
    )


def _faiss(name: str, task: Task, question: Question, reduce: Options, train: Options) -> _Lines:
    lines = [f"reducer = faiss.PCAMatrix({question.shape.dims}, {question.shape.components})"]
    lines += [f"reducer.{key} = {value!r}" for key, value in reduce.items()]
    start = ["import faiss", *_held_as("float32", question)]
    return _Lines(start, [*lines, "reducer.train(X)", "Z = reducer.apply(X)"], [])


def _cuml(name: str, task: Task, question: Question, reduce: Options, train: Options) -> _Lines:
    shape = question.shape
    first = cuml_rules.arguments(shape.problem(task), reduce)
    second = cuml_rules.arguments(shape.problem("logistic"), train, question.C)
    start = [
        "import cuml",
        "import cupy",
        _REGISTRY,
        "usable_backend('cuml').load()  # a memory pool",
    ]
    return _Lines(
        [*start, f"X = cupy.asarray(X[:]).astype('float{8 * shape.work_size}', copy=False)"],
        [f"reducer = cuml.{_CLASSES[task]}({_arguments(first)}).fit(X)", _TRANSFORM],
        [
            "import numpy",
            "classes, codes = numpy.unique(y, return_inverse=True)",
            *_trained(
                f"cuml.LogisticRegression({_arguments(second)})", "cupy.asarray(codes)", train
            ),
        ],
    )


_LIBRARIES = {"sklearn": _sklearn, "sklearnex": _sklearn, "faiss": _faiss, "cuml": _cuml}


def _through_protocol(
    name: str, task: Task, question: Question, reduce: Options, train: Options
) -> _Lines:
    """For plug-ins, and for scores that do not fit and so stay a source of blocks."""
    return _Lines(
        [_REGISTRY, f"backend = usable_backend({name!r})", "rows = backend.admit(X)"],
        [
            f"reducer = backend.fit_{task}(rows, {question.shape.components}, {dict(reduce)})",
            f"Z = backend.project(rows, reducer, {dict(reduce)})",
        ],
        [
            "import numpy",
            "from pcabench.backends.protocol import Training",
            "classes, codes = numpy.unique(y, return_inverse=True)",
            f"training = Training(backend.place.put(codes), len(classes), {question.C!r})",
            f"model = backend.fit_logistic(Z, training, {dict(train)})",
        ],
    )


def _trained(estimator: str, labels: str, options: Options) -> list[str]:
    if not options.get(CENTRE):
        return [f"model = {estimator}.fit(Z, {labels})"]
    return [
        "mean = Z.mean(axis=0)",
        f"model = {estimator}.fit(Z - mean, {labels})",
        "model.intercept_ -= model.coef_ @ mean  # so that it takes Z as it is",
    ]


def _held_as(dtype: str, question: Question) -> list[str]:
    if dtype == question.shape.dtype and question.read_seconds is None:
        return []
    return ["import numpy", f"X = numpy.asarray(X, {dtype!r})"]


def _arguments(options: Mapping[str, Any], **first: Any) -> str:
    given, ours = {**first, **options}, ("assume_finite", CENTRE)
    return ", ".join(f"{key}={value!r}" for key, value in given.items() if key not in ours)


def _within(choice: Choice, lines: list[str]) -> list[str]:
    """Under the settings that are no argument of an estimator."""
    calls = {}
    if choice.threads:
        calls["from threadpoolctl import threadpool_limits"] = (
            f"threadpool_limits({choice.threads})"
        )
    if choice.options.get("assume_finite"):
        calls["import sklearn"] = "sklearn.config_context(assume_finite=True)"
    if not calls:
        return lines
    body = (line if _imports(line) else f"    {line}" for line in lines)
    return [*calls, f"with {', '.join(calls.values())}:", *body]


def _imports(line: str) -> bool:
    return line.startswith(("import ", "from "))
