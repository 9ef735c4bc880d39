"""What an inspection finds. `--json` holds these fields.

Rows are counted from 0 in the data, and components from 1. A tuple with a value for each
component starts with the first.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pcabench.measure.referee.predictions import Estimate
from pcabench.studies.sweep.records import Sweep

FORMAT, FORMAT_VERSION = "pcabench-inspect", 1
Floats = tuple[float, ...]


@dataclass(frozen=True)
class Example:
    row: int
    label: str | None
    text: str | None


@dataclass(frozen=True)
class Reconstruction:
    """Errors of the held-out rows, in the units of the original values."""

    rmse: float
    curve: Floats
    """The RMSE with 0, 1, 2, ... components. With none, each row is the training mean."""
    by_row: Floats
    worst: tuple[Example, ...]
    worst_rmse: Floats


@dataclass(frozen=True)
class Kurtosis:
    """Excess kurtosis on held-out rows, which is 0 for a Gaussian."""

    principal: Floats
    independent: Floats
    """Of the same components after ICA has rotated them, furthest from 0 first."""
    noise: float
    """A Gaussian component stays within this about 95 times in 100."""
    extremes: tuple[tuple[Example, ...], ...]
    """The rows far out on the long tail of the first few independent components."""


@dataclass(frozen=True)
class Neighbourhood:
    """The nearest neighbours of held-out rows in one space, among the rows of the maps."""

    kept: float
    """The share that are also neighbours by the original vectors."""
    same_label: float | None


@dataclass(frozen=True)
class Map:
    points: tuple[Floats, ...]
    neighbourhood: Neighbourhood


@dataclass(frozen=True)
class Maps:
    rows: tuple[int, ...]
    held_out: int
    """So many of `rows` come first and are held out. Training rows fill a sparse map."""
    labels: tuple[int, ...] | None
    """Positions in `Inspection.classes`."""
    neighbours: int
    chance: Neighbourhood
    original: Neighbourhood
    reduced: Neighbourhood
    drawn: dict[str, Map]
    """By name: 2-D, 3-D, t-SNE and UMAP."""


@dataclass(frozen=True)
class Cluster:
    number: int
    share: float
    commonest_label: str | None
    purity: float | None
    central: Example


@dataclass(frozen=True)
class Clustering:
    """Fitted without labels on training rows, and scored on held-out rows."""

    clusters: int
    silhouette: float | None
    """Of the rows in clusters. None if they fall into fewer than two."""
    unclustered: float
    adjusted_rand: float | None
    adjusted_mutual_information: float | None
    on_map: tuple[int, ...] = ()
    """The cluster of each of `Maps.rows`: from 1, the largest first, or 0 for none."""
    largest: tuple[Cluster, ...] = ()


@dataclass(frozen=True)
class Clusters:
    fitted_rows: int
    scored_rows: int
    silhouettes: dict[str, float]
    """On the fitted rows, for each count that k-means tried."""
    kmeans: Clustering
    dbscan: Clustering
    radius: float
    least_neighbours: int
    as_classes: Clustering | None
    """k-means with as many clusters as there are classes."""
    as_classes_original: Clustering | None


@dataclass(frozen=True)
class HeldOutScores:
    accuracy: Estimate
    macro_f1: Estimate


@dataclass(frozen=True)
class NetworkResult:
    original: HeldOutScores
    reduced: HeldOutScores
    majority: HeldOutScores
    runs: int
    """The scores are means over so many trainings."""
    columns: int
    """How many of the original columns it read."""
    loss: Estimate
    """Of the sweep's metric, from the original vectors to the reduced ones, row by row."""
    reliance: Floats
    """How far the log-odds of its answer move when one component is shuffled among the rows."""


@dataclass(frozen=True)
class ClassUse:
    label: str
    rows: int
    recall: float
    components: tuple[int, ...]
    """Those that add most to the logit of this class on its own rows; negative if by low scores."""


@dataclass(frozen=True)
class LinearResult:
    C: float
    scores: HeldOutScores
    importance: Floats
    """The mean size of each component's exact contribution to the logit of the answer."""
    classes: tuple[ClassUse, ...]


@dataclass(frozen=True)
class Attribution:
    """`base`, `values` and `others` add up to `total`."""

    base: float
    values: dict[str, float]
    """By component."""
    others: float
    """Of the components that were not followed one by one."""
    total: float


@dataclass(frozen=True)
class Shap:
    rows: int
    background: int
    importance: dict[str, float]
    """The mean size of each component's SHAP value, in log-odds of the network's answer."""
    others: float


@dataclass(frozen=True)
class Lime:
    values: Floats
    fit: float
    """R² of the local linear model."""


@dataclass(frozen=True)
class Explained:
    """Why the network gives one row its `answer`, and what the linear model makes of that class."""

    example: Example
    reason: Literal["asked", "surest", "least sure", "surest mistake"]
    trained_on: bool
    answer: str
    probability: float
    linear_answer: str
    exact: Attribution
    shap: Attribution | None
    lime: Lime | None


@dataclass(frozen=True)
class Dependence:
    """The network's mean probabilities when one component is set to each value of `grid`."""

    component: int
    rows: int
    grid: Floats
    probabilities: dict[str, Floats]
    """For the classes that move most, the most first."""


@dataclass(frozen=True)
class End:
    examples: tuple[Example, ...]
    label: str | None
    """The class whose mean score lies furthest this way."""
    columns: tuple[str, ...]
    """The original dimensions, or terms, that weigh most this way."""


@dataclass(frozen=True)
class Component:
    number: int
    variance: float
    between_classes: float | None
    """The share of its held-out variance that the labels explain, beyond chance."""
    length_correlation: float | None
    """With the number of words in the text, by rank."""
    low: End
    high: End


@dataclass(frozen=True, repr=False)
class Inspection:
    """A view that could not be made is None or absent, and `missing` says why."""

    data: str
    synthetic: bool
    rows: int
    dims: int
    features: str | None
    """What `using` made of the texts."""
    features_are_terms: bool
    classes: tuple[str, ...] | None
    k: int
    k_from: Literal["asked", "sweep", "widest tried"]
    seed: int
    sample_rows: int
    training_rows: int
    held_out_rows: int
    held_out: Literal["test", "validation"]
    sweep: Sweep
    """On the sample. It holds the spectrum."""
    reconstruction: Reconstruction
    components: tuple[Component, ...]
    kurtosis: Kurtosis | None
    maps: Maps
    clusters: Clusters | None
    network: NetworkResult | None = None
    linear: LinearResult | None = None
    shap: Shap | None = None
    explained: tuple[Explained, ...] = ()
    dependence: tuple[Dependence, ...] = ()
    missing: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Inspection(data={self.data!r}, k={self.k}, missing={list(self.missing)})"

    def document(self) -> dict[str, Any]:
        """All of it, fit for JSON."""
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
