"""The classifiers' scores and their explanations."""

from importlib.util import find_spec

import numpy as np
import pytest
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pcabench.backends.sklearn import penalty
from pcabench.methods import views
from pcabench.studies.inspect import explain
from pcabench.studies.inspect.explain import Explainer
from pcabench.studies.inspect.models import LinearClassifier, NetworkClassifier, paired_loss
from tests.problems import labels_for, vectors
from tests.studies.inspect.spaces import graded, space_of

needs_shap = pytest.mark.skipif(not find_spec("shap"), reason="shap is not installed")
needs_lime = pytest.mark.skipif(not find_spec("lime"), reason="lime is not installed")


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("pcabench.methods.networks._MOST_EPOCHS", 25)
    monkeypatch.setattr(explain, "_SHAP_ROWS", 20)


def explainer_of(space):
    network = NetworkClassifier(space)
    return Explainer(space, network, network.reliance(), {})


@pytest.fixture(scope="module")
def rising():
    """The label is the sign of component 4."""
    X = graded(1500, 6)
    return space_of(X, np.where(X[:, 3] > 0, "up", "down"), k=6)


@pytest.fixture(scope="module")
def humped():
    """The label says whether component 3 is near 0, which no straight line can tell."""
    X = graded(1500, 6)
    return space_of(X, np.where(np.abs(X[:, 2]) < 0.33, "near", "far"), k=6)


@pytest.mark.parametrize("classes", [2, 4])
def test_exact_contributions_add_up_to_scikit_learns_logit(classes):
    X = vectors(600, 12, dtype=np.float64)
    y = labels_for(X, classes)
    space = space_of(X, y, k=6)
    peer = make_pipeline(PCA(6), LogisticRegression(**penalty(3), tol=1e-10, max_iter=1000))
    logits = peer.fit(X[space.training], y[space.training]).decision_function(X)
    logits = np.column_stack([-logits, logits]) if classes == 2 else logits
    linear, rows = LinearClassifier(space, 3), np.arange(600)
    total = linear.base[y] + linear.contributions(rows, y).sum(axis=1)
    assert total == pytest.approx(linear.logits[rows, y], abs=1e-9)
    assert total == pytest.approx(logits[rows, y], rel=0.02, abs=0.02)
    accuracy = peer.score(X[space.held_out], y[space.held_out])
    assert linear.record().scores.accuracy.value == pytest.approx(accuracy, abs=0.01)


def test_the_linear_model_uses_the_planted_component(rising):
    found = LinearClassifier(rising, 100).record()
    assert found.importance[3] > 0.8 * sum(found.importance)
    assert {use.label: use.components[0] for use in found.classes} == {"down": -4, "up": 4}


def test_the_network_loses_a_label_that_the_reduction_drops(rising):
    cut = NetworkClassifier(space_of(rising.data.X, rising.data.y, k=2)).record("accuracy")
    assert cut.original.accuracy.value > 0.95 > 0.6 > cut.reduced.accuracy.value
    assert 0.3 < cut.loss.low < cut.loss.value < cut.loss.high < 0.65
    kept = NetworkClassifier(rising).record("macro_f1")
    assert kept.loss.low < 0 < kept.loss.high < 0.05
    assert kept.reliance[3] > 0.7 * sum(kept.reliance)


def test_a_loss_is_not_real_while_the_trainings_differ_by_as_much(rising):
    truth = rising.data.codes[rising.held_out]

    def runs(*mistakes):
        return [np.where(np.arange(len(truth)) < count, 1 - truth, truth) for count in mistakes]

    steady = paired_loss(rising, runs(0, 0, 0), runs(30, 30, 30), "accuracy")
    erratic = paired_loss(rising, runs(0, 0, 0), runs(0, 30, 60), "accuracy")
    assert steady.value == pytest.approx(30 / 300) == erratic.value
    assert steady.high - steady.value == pytest.approx(1.96 * np.sqrt(0.09 / 300), rel=0.1)
    assert erratic.low < 0 < steady.low


def test_scores_come_from_rows_that_the_network_has_not_memorised():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.standard_normal((200, 40)), 3, axis=0), np.arange(600) // 3 % 2
    found = NetworkClassifier(space_of(X, y, k=30)).record("accuracy")
    assert max(found.original.accuracy.value, found.reduced.accuracy.value) < 0.7


def test_partial_dependence_shows_the_planted_hump(humped):
    found = explainer_of(humped).dependence()[0]
    near = np.array(found.probabilities["near"])
    assert found.component == 3
    assert np.all(near[np.abs(found.grid) < 0.2] > 0.8)
    assert np.all(near[np.abs(found.grid) > 0.5] < 0.2)


@needs_shap
@pytest.mark.parametrize("followed", [6, 2])
def test_shap_finds_what_the_linear_model_cannot_and_adds_up(humped, followed, monkeypatch):
    monkeypatch.setattr(explain, "_MOST_SHAP_COMPONENTS", followed)
    explainer = explainer_of(humped)
    found = explainer.shap()
    assert len(found.importance) == followed
    assert (found.others > 0) == (followed < 6)
    assert found.importance["3"] > 0.7 * (sum(found.importance.values()) + found.others)
    row = explainer.explain(int(humped.held_out[0]), "asked", LinearClassifier(humped, 1))
    total = row.shap.base + sum(row.shap.values.values()) + row.shap.others
    assert total == pytest.approx(row.shap.total)
    assert expit(total) == pytest.approx(row.probability)


@needs_shap
def test_shap_values_of_a_product_are_shapleys_and_leave_the_global_generator_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    values, base = views.shap_values(
        lambda X: 1 + X[:, 0] * X[:, 1] + 5 * X[:, 2], np.arange(2.0, 6), np.zeros((1, 4)), 2, 7
    )
    assert (*values, base) == pytest.approx((3, 3, 20, 0, 1))
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@needs_lime
def test_lime_gives_a_linear_function_its_exact_contributions():
    training, slopes = 3 + graded(500, 4), np.array([2.0, -1, 0, 5])
    values, fit = views.lime_values(lambda X: X @ slopes, training[0], training, 0)
    assert values == pytest.approx(slopes * (training[0] - training.mean(axis=0)), abs=0.01)
    assert fit > 0.999


@needs_lime
def test_lime_credits_the_planted_component_for_either_answer(rising):
    explainer, linear = explainer_of(rising), LinearClassifier(rising, 100)
    for row, answer in (
        (rising.scores[:, 3].argmax(), "up"),
        (rising.scores[:, 3].argmin(), "down"),
    ):
        found = explainer.explain(int(row), "asked", linear)
        assert found.answer == answer
        assert found.lime.values[3] > 0.7 * np.abs(found.lime.values).sum()


def test_a_mislabelled_row_is_the_surest_mistake(rising):
    y, held = rising.data.y.copy(), rising.held_out
    wrong = held[rising.scores[held, 3].argmax()]
    y[wrong] = "down"
    space = space_of(rising.data.X, y, k=6, split=rising.data.split)
    reasons = {reason: row for row, reason in explainer_of(space).representative_rows().items()}
    assert reasons["surest mistake"] == wrong
    assert abs(space.data.X[reasons["least sure"], 3]) < 0.05
    assert abs(space.data.X[reasons["surest"], 3]) > 0.5
