"""Put every view of a reduced space together."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.data.splits import make_splits
from pcabench.errors import InputError
from pcabench.io.load import load
from pcabench.methods.features import text_features
from pcabench.selection.texts import load_texts, text_splits
from pcabench.studies.arguments import check_count, check_seed, counts
from pcabench.studies.inspect import clusters, extremes, shape
from pcabench.studies.inspect.explain import Explainer
from pcabench.studies.inspect.maps import maps
from pcabench.studies.inspect.models import LinearClassifier, NetworkClassifier
from pcabench.studies.inspect.records import Inspection
from pcabench.studies.inspect.sample import draw_sample, with_features
from pcabench.studies.inspect.space import Space, top_indices
from pcabench.studies.sweep.records import Sweep
from pcabench.studies.sweep.study import sweep

SAMPLE_ROWS = 20_000
LEAST_SAMPLE_ROWS = 50
MOST_EXPLAINED = 20
# Up to this product of rows, dimensions and classes, a sweep over all folds takes seconds.
_CROSS_VALIDATED = 3e7
_USED_DESCRIBED = 3


def inspect(
    X: Any,
    y: Any = None,
    *,
    components: int | None = None,
    explain: Iterable[int] | int | None = None,
    using: str | None = None,
    split: Any = None,
    groups: Any = None,
    texts: Any = None,
    sample: int = SAMPLE_ROWS,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
) -> Inspection:
    """Look at the space of the first `components` principal components from every side.

    `X` is anything that `load` takes, or texts if `using` names their features. Without
    `components`, a sweep chooses the count. `explain` numbers the rows, from 0, whose predictions
    are explained one by one. No view looks at more than `sample` rows. `inspect_html` makes a
    page of the result.
    """
    say = progress or (lambda _: None)
    wanted = _checked(components, explain, sample, seed)
    features = None if using is None else text_features(using)
    data = (load_texts if features else load)(X, y, split=split, groups=groups, texts=texts)
    rows = data.X.shape[0]
    if not (features or data.X.shape[1]):
        raise InputError(f"{data.name} holds texts but no vectors. Name features with --using.")
    if wanted and data.y is None:
        raise InputError("Without labels there is no prediction to explain.")
    if wanted and wanted[-1] >= rows:
        raise InputError(f"There is no row {wanted[-1]}: the rows are 0 to {rows - 1}.")

    say("Splitting")
    splits = (text_splits if features else make_splits)(data, seed)
    drawn = draw_sample(data, splits, sample, wanted, seed)
    if features:
        say(f"Making {features.name} features")
        drawn = with_features(drawn, features, seed, say)
    whole = len(drawn.rows) == rows and features is None
    swept = _swept(drawn.data, data if whole else None, components, seed, say)
    k, k_from = _count(swept, components)
    say("Reducing")
    space, notes = Space(drawn, k, seed), [*drawn.data.notes, *splits.notes]
    if space.k < k:
        notes.append(f"The training rows span only {space.k:,} directions, so that is the count.")
    missing: dict[str, str] = {}
    found = Inspection(
        data=data.name,
        synthetic=bool(data.recipe),
        rows=rows,
        dims=swept.dims,
        features=features.name if features else None,
        features_are_terms=space.terms is not None,
        classes=None if space.data.classes is None else tuple(map(str, space.data.classes)),
        k=space.k,
        k_from=k_from,
        seed=int(seed),
        sample_rows=len(drawn.rows),
        training_rows=len(drawn.training),
        held_out_rows=len(drawn.held_out),
        held_out=drawn.held_out_part,
        sweep=swept,
        **_of_the_vectors(space, missing, say),
        components=(),
        missing=missing,
        notes=tuple(notes),
    )
    if data.y is None:
        missing["classifiers"] = "The classifiers and their explanations need labels (--labels)."
        return replace(found, components=extremes.components(space, ()))
    return _with_classifiers(found, space, wanted, missing, say)


def _checked(components: Any, explain: Any, sample: Any, seed: Any) -> tuple[int, ...]:
    """The rows to explain."""
    check_count(sample, "sample", LEAST_SAMPLE_ROWS)
    check_seed(seed)
    if components is not None:
        check_count(components, "components", 1)
    wanted = () if explain is None else counts(explain, "The rows to explain", 0)
    if len(wanted) > MOST_EXPLAINED:
        raise InputError(f"At most {MOST_EXPLAINED} rows can be explained, not {len(wanted):,}.")
    return wanted


def _swept(
    sample: Dataset,
    whole: Dataset | None,
    components: int | None,
    seed: int,
    say: Callable[[str], None],
) -> Sweep:
    """On the sample's one split, or on all folds if it is the `whole` data and that is quick."""
    rows, dims = sample.X.shape
    classes = 2 if sample.classes is None else len(sample.classes)
    if whole is not None and rows * dims * classes <= _CROSS_VALIDATED:
        sample = replace(sample, split=whole.split)
    return sweep(sample, components=components, seed=seed, progress=say).record


def _count(
    swept: Sweep, asked: int | None
) -> tuple[int, Literal["asked", "sweep", "widest tried"]]:
    """Where the sweep keeps every dimension, the page shows what the mildest reduction loses."""
    if asked is not None:
        return int(asked), "asked"
    if swept.k < swept.dims:
        return swept.k, "sweep"
    return swept.table[-2:][0].k, "widest tried"


def _of_the_vectors(
    space: Space, missing: dict[str, str], say: Callable[[str], None]
) -> dict[str, Any]:
    """The views that need no labels."""
    found: dict[str, Any] = {"kurtosis": None, "clusters": None}
    say("Finding independent components")
    if len(space.held_out) >= shape.LEAST_FOR_KURTOSIS:
        found["kurtosis"] = shape.kurtosis(space)
    else:
        missing["kurtosis"] = f"Kurtosis needs {shape.LEAST_FOR_KURTOSIS} held-out rows."
    say("Clustering")
    if len(space.training) >= clusters.LEAST_FOR_CLUSTERS:
        found["clusters"] = clusters.clusters(space)
    else:
        missing["clusters"] = f"Clusters need {clusters.LEAST_FOR_CLUSTERS} training rows."
    return {
        **found,
        "reconstruction": shape.reconstruction(space),
        "maps": maps(space, missing, say),
    }


def _with_classifiers(
    found: Inspection,
    space: Space,
    wanted: tuple[int, ...],
    missing: dict[str, str],
    say: Callable[[str], None],
) -> Inspection:
    say("Training the classifiers")
    linear = LinearClassifier(space, found.sweep.row(space.k).C or 1.0)
    network = NetworkClassifier(space)
    exact, scored = linear.record(), network.record(found.sweep.metric)
    say("Explaining the network")
    explainer = Explainer(space, network, np.array(scored.reliance), missing)
    shap = explainer.shap()
    asked = dict.fromkeys(np.searchsorted(space.rows, wanted).tolist(), "asked")
    chosen = asked or explainer.representative_rows()
    explained = tuple(explainer.explain(row, why, linear) for row, why in chosen.items())
    used = [
        top_indices(np.array(by), _USED_DESCRIBED) for by in (exact.importance, scored.reliance)
    ]
    used += [top_indices(np.array([*one.exact.values.values()]), 1) for one in explained]
    return replace(
        found,
        components=extremes.components(space, np.concatenate(used)),
        network=scored,
        linear=exact,
        shap=shap,
        explained=explained,
        dependence=explainer.dependence(),
    )
