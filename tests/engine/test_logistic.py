import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression

from pcabench.backends.sklearn import penalty
from pcabench.data.sources.base import ArraySource
from pcabench.engine import heuristics
from pcabench.engine.logistic.fit import fit_logistic
from pcabench.engine.pca.decompose import decompose
from pcabench.engine.project import predict, project, projected
from pcabench.errors import InputError, NotFiniteError
from pcabench.runtime.arrays import HOST, to_host
from tests.conftest import across_places
from tests.engine.blocks import Blocks
from tests.problems import gap, labels_for, vectors


def word_counts(rows, words):
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, words + 1)
    used = np.arange(rows).repeat(12), rng.choice(words, 12 * rows, p=shares / shares.sum())
    return scipy.sparse.csr_array((np.ones(12 * rows), used), (rows, words))


def fit(place, X, y, C=1.0, weights=None, **options):
    source = ArraySource(
        place.put(X), place.put(y), None if weights is None else place.put(weights)
    )
    return fit_logistic(source, int(y.max()) + 1, C, **options)


def assert_optimal(model, X, y, C=1.0, weights=None, tol=1e-4):
    assert model.converged
    assert abs(gap(X, y, model.coef, model.intercept, C, weights)) <= tol


@across_places(classes=[2, 3, 20])
def test_coefficients_are_scikit_learns(place, classes):
    X = vectors(800, 12, mean=0.5, dtype=np.float64)
    y = labels_for(X, classes)
    ours = fit(place, X, y, 0.5, tol=1e-12)
    theirs = LogisticRegression(**penalty(0.5), solver="newton-cg", tol=1e-9).fit(X, y)
    np.testing.assert_allclose(ours.coef, theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(ours.intercept, theirs.intercept_, atol=1e-4)
    y_pred = to_host(predict(ArraySource(place.put(X)), ours))
    np.testing.assert_array_equal(y_pred, theirs.predict(X))


@pytest.mark.parametrize("classes", [2, 4])
def test_weights_count_as_repeated_rows(place, classes):
    X = vectors(300, 10)
    y, counts = labels_for(X, classes), np.random.default_rng(0).integers(0, 5, 300)
    model = fit(place, X, y, weights=counts.astype(float))
    assert_optimal(model, np.repeat(X, counts, axis=0), np.repeat(y, counts))


def test_the_same_problem_in_other_units_gives_the_same_predictions(place):
    X = vectors(1000, 20)
    y, small = labels_for(X, 3), X * np.float32(1e-4)
    plain, scaled = fit(place, X, y), fit(place, small, y, 1e8)
    assert_optimal(plain, X, y)
    np.testing.assert_array_equal(
        predict(ArraySource(small), scaled), predict(ArraySource(X), plain)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_badly_scaled_columns_reach_the_optimum(place, dtype):
    X = np.random.default_rng(0).standard_normal((2000, 30))
    y = labels_for(X, 3)
    X = (X * np.logspace(0, 2.5, 30) + 20).astype(dtype)
    assert_optimal(fit(place, X, y), X, y)


def test_a_distant_mean_reaches_the_optimum(place):
    X = vectors(1000, 8, mean=1000)
    y = labels_for(X, 3)
    assert_optimal(fit(place, X, y), X, y)


def test_nearly_separable_data_with_hardly_any_penalty(place):
    X = vectors(400, 10)
    y = labels_for(X, 3, sharpness=300)
    assert_optimal(fit(place, X, y, 1e4), X, y, 1e4)


def test_one_row_in_a_thousand(place):
    X = vectors(5000, 10)
    y = (X[:, 0] >= np.sort(X[:, 0])[-5]).astype(np.int64)
    assert_optimal(fit(place, X, y), X, y)


def test_uneven_empty_and_one_class_blocks(place):
    X = vectors(900, 15)
    y = labels_for(X, 3)
    X, y = X[np.argsort(y)], np.sort(y)
    weights = np.array([1.0, 5.0, 0.2])[y]
    source = Blocks(place, X, [0, 1, 1, *np.searchsorted(y, [1, 2]), 899, 900], y, weights)
    source.remote = True  # so that the rows are not simply copied
    model = fit_logistic(source, 3, 1.0)
    assert_optimal(model, X, y, weights=weights)
    # One pass an iteration, a few to set up, and a line search that hardly ever backtracks.
    assert model.iterations < source.passes <= model.iterations + 10


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "u1"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_type_and_layout_is_read_and_left_alone(dtype, order):
    X = np.array(np.abs(30 * vectors(700, 40, mean=0.3)), dtype, order=order)
    y = labels_for(X, 3)
    X.flags.writeable = y.flags.writeable = False
    assert_optimal(fit(HOST, X, y, 0.01), X, y, 0.01)


@pytest.mark.parametrize(("classes", "dtype"), [(2, np.float32), (3, np.int64), (20, np.float64)])
def test_words_that_occur_once_or_never_get_their_coefficients(classes, dtype):
    X = word_counts(300, 2000).astype(dtype)
    y, uses = labels_for(X.toarray(), classes), (X != 0).sum(axis=0)
    assert min(np.sum(uses == 0), np.sum(uses == 1)) > 300
    ours = fit_logistic(ArraySource(X, y), classes, 1.0, tol=1e-10)
    theirs = LogisticRegression(solver="newton-cg", tol=1e-9).fit(X.astype(float), y)
    np.testing.assert_allclose(ours.coef, theirs.coef_, atol=1e-4)
    again = fit_logistic(ArraySource(X, y), classes, 1.0, start=ours)
    assert_optimal(again, X, y)
    assert again.iterations == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_in_a_rare_column_is_an_error(bad):
    X = word_counts(300, 2000)
    X.data[np.argmax(np.bincount(X.indices)[X.indices] == 1)] = bad
    with pytest.raises(NotFiniteError):
        fit_logistic(ArraySource(X, np.arange(300) % 2), 2, 1.0)


@pytest.mark.parametrize("seed", range(12))
def test_few_wide_rows_reach_the_optimum_from_their_own_span(seed):
    rng = np.random.default_rng(seed)
    rows, classes = int(rng.integers(12, 110)), (2, 3, 9)[seed % 3]
    scale, C = 2.0 ** int(rng.integers(-30, 30)), 10 ** rng.uniform(-2, 5)
    X = vectors(rows, 300, mean=(0.1, 30)[seed % 2], dtype=("f4", "f8")[seed % 5 == 0])
    X[: rows // 4] = X[-1]
    y = rng.permutation(rows) % classes
    weights = rng.integers(1, 50, rows).astype(float) if seed % 4 == 1 else None
    model = fit(HOST, X * scale, y, C / scale**2, weights)
    assert model.converged
    assert gap(X, y, model.coef * scale, model.intercept, C, weights) <= 1e-4


def test_wide_rows_keep_a_faint_column_that_a_weak_penalty_would_use():
    X, y = vectors(60, 200), np.arange(60) % 2
    X[1::2], X[:, 0] = X[::2], 1e-4 * y
    assert_optimal(fit(HOST, X, y, 1e9), X, y, 1e9)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_in_wide_rows_is_an_error(bad):
    X = vectors(20, 200)
    X[7, 3] = bad
    with pytest.raises(NotFiniteError):
        fit(HOST, X, np.arange(20) % 2)


def test_wide_correlated_rows_take_few_iterations(place):
    X = vectors(150, 900, mean=0.3)
    y = labels_for(X, 3)
    model = fit(place, X, y, 10.0)
    assert_optimal(model, X, y, 10.0)
    assert model.iterations <= 25


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1e-3), (np.float64, 1e-6)])
def test_a_label_in_the_difference_of_two_near_copies_is_found(place, dtype, size):
    rng = np.random.default_rng(0)
    X, hidden = vectors(3000, 60, mean=0, dtype=np.float64), rng.standard_normal(3000)
    X[:, 1] = X[:, 0] + size * hidden
    X, y = X.astype(dtype), (2 * hidden + rng.logistic(size=3000) > 0).astype(int)
    assert_optimal(fit(place, X, y, size**-2), X, y, size**-2)


@across_places(absent=[0, 2], rows=[60, 6000])
def test_a_class_without_weight_is_never_predicted(place, rows, absent):
    X = vectors(rows, 30, mean=0.3)
    y = labels_for(X, 3)
    model = fit(place, X, y, weights=(y != absent).astype(float))
    assert model.converged
    assert absent not in predict(ArraySource(X), model)


@pytest.mark.parametrize("C", [1e-40, np.inf])
def test_any_penalty(C):
    X = vectors(6000, 30, mean=0.3)
    y = labels_for(X, 3)
    assert_optimal(fit(HOST, X, y, C), X, y, np.clip(C, 1e-12, 1e12))


def test_a_selection_of_sparse_rows():
    X, rows = word_counts(300, 2000), np.arange(0, 300, 2)
    y = labels_for(X[rows].toarray(), 3)
    assert_optimal(fit_logistic(ArraySource(X).select(rows).labelled(y), 3, 1.0), X[rows], y)


def test_rows_without_weight_count_for_nothing(place):
    X = vectors(40_000, 12)
    y, weights = labels_for(X, 2), np.zeros(40_000)
    weights[1::19] = 1  # an even sample of the rows meets none of these
    assert_optimal(fit(place, X, y, weights=weights), X[1::19], y[1::19])


def test_very_tall_data_is_solved_on_a_sample_first():
    X = vectors(250_000, 12, mean=0.3)
    y = labels_for(X, 3)
    X, y = X[np.argsort(y)], np.sort(y)
    model = fit(HOST, X, y)
    assert_optimal(model, X, y)
    assert model.iterations <= 3


@pytest.mark.parametrize("classes", [2, 5])
def test_sparse_features(classes):
    X = scipy.sparse.random_array((500, 120), density=0.05, rng=0, format="csr", dtype=np.float32)
    y = labels_for(X.toarray(), classes)
    model = fit_logistic(ArraySource(X, y), classes, 10.0)
    assert_optimal(model, X, y, 10.0)
    np.testing.assert_array_equal(
        predict(ArraySource(X), model), predict(ArraySource(X.toarray()), model)
    )


def test_hints_shorten_the_way_to_the_same_optimum(place):
    X = vectors(2000, 40)
    y, fitted = labels_for(X, 4), decompose(ArraySource(X), 40)
    scores = project(ArraySource(X), fitted)
    narrow = fit(place, scores[:, :38], y)
    hinted = fit(place, scores, y, start=narrow, variances=fitted.variances)
    assert_optimal(hinted, scores, y)
    assert hinted.iterations < fit(place, scores, y).iterations


@across_places(classes=[2, 3], weighted=[False, True])
def test_tall_data_sorted_by_class_takes_few_iterations(place, classes, weighted):
    X = vectors(40_000, 48, mean=0.3)
    y = labels_for(X, classes)
    X, y = X[np.argsort(y)], np.sort(y)
    weights = 1.0 + y if weighted else None
    model = fit(place, X, y, weights=weights)
    assert_optimal(model, X, y, weights=weights)
    assert model.iterations <= 4


@across_places(dtype=[np.float32, np.float64], dims=[20, 160])
def test_many_small_classes_take_few_iterations(place, dims, dtype):
    rng = np.random.default_rng(0)
    y = np.arange(900) % 30
    X = (vectors(30, dims, mean=0.3)[y] + 0.5 * vectors(900, dims, mean=0, seed=1)).astype(dtype)
    weights = rng.uniform(0.5, 2, 900)
    model = fit(place, X, y, 30.0, weights)
    assert_optimal(model, X, y, 30.0, weights)
    assert model.iterations <= (45 if place.is_host else 200)  # only the host builds blocks


@across_places(apart=[0.1, 3.0])
def test_more_classes_than_are_coupled(place, apart):
    y = np.arange(1200) % (classes := heuristics.COUPLED_CLASSES + 20)
    X = apart * vectors(classes, 12, mean=0.3)[y] + vectors(1200, 12, mean=0, seed=1)
    model = fit(place, X, y, 3.0)
    assert model.solver == "preconditioned-lbfgs"
    assert_optimal(model, X, y, 3.0)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_separate_classes_start_from_their_means(form, monkeypatch):
    y = np.arange(2000) % 40
    X = form(vectors(40, 60, mean=0.3)[y] + 0.7 * vectors(2000, 60, mean=0, seed=1))
    started = fit_logistic(ArraySource(X, y), 40, 10.0)
    assert_optimal(started, X, y, 10.0)
    monkeypatch.setattr(heuristics, "CLASS_MEANS_LOSS", 0)
    assert started.iterations < fit_logistic(ArraySource(X, y), 40, 10.0).iterations


def test_an_unfinished_fit_says_so(place):
    X = vectors(500, 20)
    model = fit(place, X, labels_for(X, 3), most_iterations=1)
    assert (model.converged, model.iterations) == (False, 1)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_bad_value_is_an_error(place, bad):
    X = vectors(20_000, 4)
    y = labels_for(X, 2)
    X[-1, -1] = bad
    with pytest.raises(NotFiniteError):
        fit(place, X, y)


def test_weight_on_one_class_only_is_refused():
    y = np.arange(10) % 2
    with pytest.raises(InputError, match="2 classes"):
        fit(HOST, vectors(10, 2), y, weights=y.astype(float))


@across_places(seed=range(15))
def test_random_problems_reach_the_default_gap(place, seed):
    rng = np.random.default_rng(seed)
    rows, dims = int(rng.integers(20, 600)), int(rng.integers(1, 50))
    classes, C = int(rng.integers(2, 8)), 10 ** rng.uniform(-3, 3)
    X = vectors(rows, dims, decay=rng.uniform(0, 2), mean=10 ** rng.uniform(-2, 1.5), seed=seed)
    y = labels_for(X, classes, sharpness=10 ** rng.uniform(-1, 1.5), seed=seed)
    weights = rng.lognormal(size=rows) if seed % 3 == 0 else None
    assert_optimal(fit(place, X, y, C, weights), X, y, C, weights)


@pytest.mark.parametrize("mean", [0.5, 300.0])
def test_scores_that_are_never_computed_give_the_same_model(place, mean):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((3000, 40)) / np.arange(1, 41) + mean).astype(np.float32)
    y = np.argmax(X[:, :3] - mean + 0.3 * rng.standard_normal((3000, 3)), axis=1)
    rows, labels = ArraySource(place.put(X)), place.put(y)
    fitted = decompose(rows, 12)
    lazy, held = projected(rows, fitted), ArraySource(project(rows, fitted))
    found, expected = (
        fit_logistic(scores.labelled(labels), 3, 1.0, tol=1e-6, variances=fitted.variances)
        for scores in (lazy, held)
    )
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-2)
