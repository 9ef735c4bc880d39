import math

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from pcabench.errors import InputError  # noqa: E402
from pcabench.methods.finetuning import hardware, training  # noqa: E402
from pcabench.methods.finetuning.classifier import TextClassifier  # noqa: E402
from pcabench.methods.finetuning.options import Distillation, Examples, FineTuning  # noqa: E402
from tests.methods.features.tiny import save_model  # noqa: E402
from tests.methods.finetuning.small import CLUES, reports, small_model  # noqa: E402

TRAINING, VALIDATION = Examples(*reports(120)), Examples(*reports(45, seed=1))
QUICK = {"epochs": 5, "rate": 3e-3, "batch": 8, "dropout": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("encoder"))


def loaded(folder):
    with hardware.seeded(0):
        return TextClassifier.load(folder, CLUES, 256)


def test_the_loss_is_the_one_worked_out_by_hand():
    # At temperature 2 the student's shares are 1/4 and 3/4, and the teacher's 2/3 and 1/3.
    # At 1 the student gives the true class 1/10.
    logits, soft_targets = torch.tensor([[0, math.log(9)]]), torch.tensor([[math.log(4), 0]])
    divergence = 2 / 3 * math.log(8 / 3) + 1 / 3 * math.log(4 / 9)
    loss = training.distillation_loss(logits, torch.tensor([0]), soft_targets, 2, 0.25)
    assert loss.item() == pytest.approx(0.75 * math.log(10) + 0.25 * 4 * divergence)


@pytest.mark.parametrize(("temperature", "soft"), [(1, 0), (1, 1), (3.5, 0.7), (0.5, 0.2)])
def test_loss_and_gradient_agree_with_scipy(temperature, soft):
    from scipy.special import rel_entr, softmax

    rng = np.random.default_rng(0)
    (own, soft_targets), codes = 4 * rng.normal(size=(2, 7, 5)), rng.integers(5, size=7)
    p, q, hard = (
        softmax(soft_targets / temperature, 1),
        softmax(own / temperature, 1),
        softmax(own, 1),
    )
    value = soft * temperature**2 * rel_entr(p, q).sum() / 7
    value -= (1 - soft) * np.log(hard[range(7), codes]).mean()
    gradient = ((1 - soft) * (hard - np.eye(5)[codes]) + soft * temperature * (q - p)) / 7

    logits = torch.tensor(own, requires_grad=True)
    others = torch.tensor(codes), torch.tensor(soft_targets)
    (loss := training.distillation_loss(logits, *others, temperature, soft)).backward()
    assert loss.item() == pytest.approx(value)
    np.testing.assert_allclose(logits.grad, gradient, atol=1e-12)


def test_fine_tuning_learns_and_repeats_itself_and_leaves_the_callers_seed(folder):
    state, found = torch.get_rng_state(), []
    for _ in range(2):
        how = FineTuning(folder, **{**QUICK, "dropout": 0.05})
        done = training.train(net := loaded(folder), TRAINING, VALIDATION, how, 0)
        found.append(net.logits(net.tokens(VALIDATION.texts)))
    assert np.mean(done.y_pred == VALIDATION.codes) > 0.9
    np.testing.assert_array_equal(*found)
    assert torch.equal(state, torch.get_rng_state())


def test_the_weights_of_the_best_epoch_are_kept(folder, monkeypatch):
    net, seen, scores = loaded(folder), [], iter([0.3, 0.8, 0.8, 0.5])

    def score(*_):
        seen.append(net.logits(net.tokens(VALIDATION.texts)))
        return next(scores)

    monkeypatch.setattr(training, "macro_f1_value", score)
    done = training.train(net, TRAINING, VALIDATION, FineTuning(folder, 4, 1e-3), 0)
    assert (done.epoch, done.scores) == (2, (0.3, 0.8, 0.8, 0.5))
    assert not np.allclose(seen[1], seen[3], atol=1e-3)
    np.testing.assert_allclose(net.logits(net.tokens(VALIDATION.texts)), seen[1], atol=1e-5)
    np.testing.assert_array_equal(done.y_pred, seen[1].argmax(axis=1))


@pytest.mark.parametrize(("soft", "shift"), [(1, 1), (0, 0)])
def test_a_student_follows_its_teacher_or_the_labels_as_told(folder, soft, shift):
    soft_targets = 6 * np.eye(3, dtype=np.float32)[(TRAINING.codes + 1) % 3]
    wanted = Examples(VALIDATION.texts, (VALIDATION.codes + shift) % 3)
    student, how = loaded(folder).first_layers(1, 256), Distillation("1", **QUICK, soft=soft)
    done = training.train(student, TRAINING, wanted, how, 0, soft_targets)
    assert np.mean(done.y_pred == wanted.codes) > 0.9


def test_a_batch_taken_in_parts_has_the_same_gradient(folder, monkeypatch):
    monkeypatch.setattr(hardware, "fast_dtype", lambda: torch.float32)
    gradients = []

    def note(weights, _):
        gradients.append(torch.cat([part.grad.flatten() for part in weights]).numpy(force=True))

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", note)
    for most in (4096, 40):
        monkeypatch.setattr(training, "_PART_TOKENS", most)
        net, how = loaded(folder), FineTuning(folder, **QUICK)
        with training._training_mode(net.model, how):
            training.Learner(net, TRAINING, how, None).step(np.arange(17))
    np.testing.assert_allclose(*gradients, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 33, 2000])
def test_batches_hold_every_row_once_with_little_padding(rows):
    rng = np.random.default_rng(rows)
    sizes = rng.integers(5, 100, rows)
    found = training.batches(sizes, 32, rng)
    assert sorted(np.concatenate(found)) == list(range(rows))
    assert max(map(len, found)) <= 32
    assert rows < 100 or sum(sizes[b].max() * len(b) for b in found) < 1.15 * sizes.sum()


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "modernbert"])
def test_a_saved_student_is_an_ordinary_model(tmp_path, kind):
    teacher = loaded(small_model(tmp_path / "teacher", kind=kind))
    student, texts = teacher.first_layers(2, 8), VALIDATION.texts[:6]
    own, all_weights = student.model.state_dict(), teacher.model.state_dict()
    assert all(torch.equal(own[name], all_weights[name]) for name in own)
    assert student.nbytes < teacher.nbytes

    training.train(student, TRAINING, VALIDATION, FineTuning("", 1, 5e-3), 0)
    student.save(tmp_path / "student")
    pipe = transformers.pipeline("text-classification", str(tmp_path / "student"), device="cpu")
    assert pipe.model.config.num_hidden_layers == 2
    for text, logits in zip(texts, student.logits(student.tokens(texts)), strict=True):
        y_preds = pipe(text, truncation=True, top_k=None, function_to_apply="none")
        by_label = {answer["label"]: answer["score"] for answer in y_preds}
        np.testing.assert_allclose([by_label[name] for name in CLUES], logits, atol=1e-5)


def test_a_head_for_other_classes_is_replaced(folder, tmp_path):
    loaded(folder).save(tmp_path)
    net = TextClassifier.load(str(tmp_path), ["no", "yes"], 256)
    assert net.logits(net.tokens(["rose", ""])).shape == (2, 2)


def test_models_that_will_not_do_are_refused(folder, tmp_path):
    with pytest.raises(InputError, match="fewer layers than the teacher's 3"):
        loaded(folder).first_layers(3, 256)
    with pytest.raises(InputError, match="no plain stack"):
        loaded(small_model(tmp_path / "shared", kind="albert")).first_layers(1, 256)
    with pytest.raises(InputError, match="no padding token"):
        loaded(str(save_model(tmp_path / "decoder", "gpt2")))
    deeper = tmp_path / "deeper/config.json"
    small_model(deeper.parent)
    deeper.write_text(deeper.read_text().replace('layers": 3', 'layers": 4'))
    with pytest.raises(InputError, match="would be left random"):
        loaded(str(deeper.parent))
