"""What a sweep finds. `--json` and sweep.json hold these fields."""

from dataclasses import dataclass
from typing import Literal

from pcabench.measure.referee.predictions import Estimate
from pcabench.studies.sweep.rule import Verdict
from pcabench.studies.sweep.spectrum import Spectrum


@dataclass(frozen=True)
class Row:
    """One component count, on validation rows. What does not apply to the data is None."""

    k: int
    variance: float
    rmse: float
    bytes: int
    loss: float
    """Of the deciding metric, against full width."""
    loss_bound: float
    accuracy: float | None = None
    macro_f1: float | None = None
    train_accuracy: float | None = None
    C: float | None = None
    recall: float | None = None


@dataclass(frozen=True)
class ClassScores:
    label: str
    rows: int
    precision: float | None
    """None if the class was never predicted."""
    recall: float
    f1: float


@dataclass(frozen=True)
class TestScores:
    """One model on the test rows."""

    k: int
    accuracy: Estimate | None = None
    macro_f1: Estimate | None = None
    classes: tuple[ClassScores, ...] = ()
    recall: Estimate | None = None


@dataclass(frozen=True)
class Test:
    rows: int
    chosen: TestScores
    full: TestScores | None = None
    majority: TestScores | None = None
    """Always answering with the commonest training label."""


@dataclass(frozen=True)
class TextLengths:
    """In words, split at white space."""

    mean: float
    deviation: float
    maximum: int


@dataclass(frozen=True)
class Timings:
    """Fits from scratch, each timed by itself, on the saved model's rows or a sample."""

    rows: int
    hardware: str
    train_seconds: dict[int, float]
    """On k scores. At full width it is on the vectors as they are."""
    reduce_seconds: float | None
    """Fitting the chosen projection and applying it."""


@dataclass(frozen=True)
class Sweep:
    verdict: Verdict
    k: int
    k_safe: int
    k_saved: int
    """The saved model's width, which the test scores describe."""
    more_rows: int | None
    """About how many further rows would settle an undecided verdict, if any would."""
    metric: Literal["accuracy", "macro_f1", "recall"]
    tolerance: float
    """The loss allowed. For recall, that is one minus the target."""
    better_k: int | None
    """The best count, if it beats full width significantly."""
    learnable: bool | None
    """Whether any classifier does better than chance."""
    table: tuple[Row, ...]
    test: Test | None
    spectrum: Spectrum
    text_lengths: TextLengths | None
    data: str
    synthetic: bool
    rows: int
    dims: int
    vector_bytes: int
    classes: int | None
    training_rows: int
    """Those that the saved model was fitted on."""
    validation_rows: int
    searched_rows: int | None
    folds: int
    own_validation: bool
    C_chosen: bool
    components_given: bool
    backend: str
    seed: int
    notes: tuple[str, ...]
    sparse: bool
    """Then `vector_bytes` is the mean of a row's values and indices."""
    features: str | None
    """What made the rows from texts."""

    def row(self, k: int) -> Row:
        """Full width is the last row, whose own count is lower where the rank is."""
        return next((row for row in self.table if row.k == k), self.table[-1])
