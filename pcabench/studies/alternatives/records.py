"""What a comparison of alternatives finds. `--json` and alternatives.json hold these fields."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pcabench.measure import records
from pcabench.measure.referee.predictions import Estimate

type Status = records.Status | Literal["interrupted"]


@dataclass(frozen=True)
class MethodResult:
    """Features, a reducer and a classifier. What was not measured, or does not apply, is None."""

    name: str
    features: str
    reducer: str
    components: int | None
    classifier: str | None
    status: Status = "ok"
    detail: str = ""
    bytes: float | None = None
    """Of one stored vector; the mean, for sparse ones."""
    settings: dict[str, Any] = field(default_factory=dict)
    augmentation: str | None = None
    saved: str | None = None
    """The name of a network's Hugging Face folder, inside the folder of models."""

    accuracy: float | None = None
    """This and the next two are on validation rows."""
    macro_f1: float | None = None
    recall: float | None = None
    test_accuracy: Estimate | None = None
    test_macro_f1: Estimate | None = None
    test_recall: Estimate | None = None

    seconds: float | None = None
    """Training from scratch, and answering for the test rows."""
    train_seconds: float | None = None
    """The sum of the next five."""
    augment_seconds: float | None = None
    teacher_seconds: float | None = None
    features_seconds: float | None = None
    reduce_seconds: float | None = None
    classifier_seconds: float | None = None
    inference_seconds: float | None = None
    """For one row of a batch, through every stage."""
    model_bytes: int | None = None

    time_front: bool = False
    bytes_front: bool = False
    loss: float | None = None
    """Of the deciding metric, against the best point."""
    loss_bound: float | None = None
    within_noise_of: tuple[str, ...] = ()
    """The points that the paired test cannot tell from this one."""
    rival: str | None = None
    """The baseline: PCA at the same size, or else logistic regression on the same vectors.

    For a neural method: itself without augmentation, its teacher, or the best classical method.
    """
    gain: float | None = None
    """Over the rival."""

    @property
    def is_baseline(self) -> bool:
        """Whether it does no work: the majority class, or without labels the vectors as given."""
        return self.classifier == "majority" or (self.classifier, self.reducer) == (None, "none")

    @property
    def is_neural(self) -> bool:
        return self.augmentation is not None or self.is_network

    @property
    def is_network(self) -> bool:
        return self.classifier in ("fine-tuned", "distilled") and self.name != self.classifier

    @property
    def plain_name(self) -> str:
        return self.name.removesuffix(f" + {self.augmentation}") if self.augmentation else self.name

    @property
    def written_settings(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.settings.items())

    def ties_with(self, name: str | None) -> bool:
        return name == self.name or name in self.within_noise_of


@dataclass(frozen=True)
class Forecast:
    """The estimated time of fine-tuning, distillation and augmentation."""

    seconds: dict[str, float]
    stored: tuple[str, ...]
    """Those that an earlier run has done."""
    device: str

    def __str__(self) -> str:
        if not self.seconds:
            return "All models and augmented texts are cached from an earlier run."
        parts = "; ".join(f"{name}, {_roughly(took)}" for name, took in self.seconds.items())
        return (
            f"Estimate: {_roughly(sum(self.seconds.values()))} on {self.device}, besides the "
            f"classical methods ({parts}). Ctrl-C keeps the finished results."
        )


def _roughly(seconds: float) -> str:
    unit, size = ("s", 1) if seconds < 95 else ("min", 60) if seconds < 5700 else ("h", 3600)
    return f"{max(float(f'{seconds / size:.2g}'), 0.1):,g} {unit}"


@dataclass(frozen=True)
class Picks:
    """Names of points. The last two tie with the best, and are at most a point behind it."""

    best: str
    smallest: str | None
    fastest: str


@dataclass(frozen=True)
class Comparison:
    metric: Literal["accuracy", "macro_f1", "recall"]
    picks: Picks | None
    """None if nothing but a baseline finished."""
    learnable: bool | None
    """Whether the best classifier does better than chance."""
    interrupted: bool
    points: tuple[MethodResult, ...]
    data: str
    synthetic: bool
    rows: int
    sampled_rows: int
    dims: int
    """0 for texts without vectors."""
    classes: int | None
    training_rows: int
    """Those of the timed fit."""
    validation_rows: int
    test_rows: int
    folds: int
    hardware: str
    versions: dict[str, str]
    seed: int
    notes: tuple[str, ...]

    @property
    def finished(self) -> list[MethodResult]:
        return [point for point in self.points if point.status == "ok"]

    def point(self, name: str | None) -> MethodResult:
        return next(point for point in self.points if point.name == name)

    def score(self, point: MethodResult) -> float:
        """The deciding metric, on validation rows."""
        return getattr(point, self.metric)
