"""Fine-tuning, distillation and augmentation in a comparison, with tiny models."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from pcabench.errors import InputError
from pcabench.methods.features.counts import Counts
from pcabench.selection.texts import load_texts, one_split, text_splits
from pcabench.studies.alternatives.study import alternatives
from tests.cli.invoke import invoke
from tests.cli.test_alternatives import charts
from tests.methods.finetuning.small import CLUES, reports, small_model
from tests.report.undrawn import skip_rendering
from tests.studies.alternatives.problems import quick  # noqa: F401

pytestmark = pytest.mark.usefixtures("quick")
TEXTS, CODES = reports(200)
LABELS = np.array(CLUES)[CODES]
SETTINGS, LEARNING = "epochs=1", "epochs=5,rate=3e-3,batch=8,dropout=0"
CHEAP = {"reducers": "pca", "bytes": 16}
TEACHER, STUDENT = "fine-tuned tiny", "distilled to 1 layer"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """It trains in float32: bfloat16 compiles kernels for each shape, which here is most of it."""
    folder = small_model(tmp_path_factory.mktemp("models") / "tiny")
    import torch

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pcabench.methods.finetuning.hardware.fast_dtype", lambda: torch.float32)
        yield folder


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("masked"), "masked")


@pytest.fixture
def trainings(tiny, monkeypatch):
    """The training texts of each network. A test can put an error in the way of the nth."""
    from pcabench.methods.finetuning import training

    class Seen(list):
        errors = None

    seen, real = Seen(), training.train

    def train(net, rows, *more):
        if error := (seen.errors or {}).pop(len(seen), None):
            raise error
        seen.append(rows.texts)
        return real(net, rows, *more)

    monkeypatch.setattr(training, "train", train)
    return seen


def compare(tiny, texts=TEXTS, labels=LABELS, **more):
    usual = {
        "fine_tune": f"{tiny}:{SETTINGS}",
        "distil": f"1:{SETTINGS}",
        "using": "tfidf",
        **CHEAP,
    }
    return alternatives(texts, labels, **{**usual, **more})


def test_each_point_has_its_costs_and_a_folder_that_gives_its_scores(tiny, masked, tmp_path):
    from transformers import pipeline

    noisy = np.where(np.arange(200) % 5, LABELS, "held")  # so that the scores depend on the rows
    asked = {"fine_tune": f"{tiny}:{LEARNING}", "distil": f"1:{LEARNING}", "models": tmp_path}
    found = compare(tiny, labels=noisy, using=None, augment=f"insertion:model={masked}", **asked)
    table = found.table.set_index("name")
    assert set(table.status) == {"ok"}
    plain = [name for name in table.index[1:] if " + " not in name]
    assert {TEACHER, STUDENT, "tiny, pca k=4, logistic", "tfidf, full width, logistic"} < set(plain)
    augmented = table.loc[[f"{name} + insertion" for name in plain]]
    assert augmented.rival.tolist() == plain
    np.testing.assert_array_equal(augmented.bytes, table.bytes[plain])
    assert (augmented.augment_seconds > 0).all()
    parts = [f"{p}_seconds" for p in ("augment", "teacher", "features", "reduce", "classifier")]
    np.testing.assert_allclose(table[parts].sum(axis=1), table.train_seconds)
    assert table.teacher_seconds[STUDENT] == table.train_seconds[TEACHER]
    assert table.model_bytes[STUDENT] < table.model_bytes[TEACHER]
    assert table.rival[STUDENT] == TEACHER
    frozen = table.features_seconds.filter(like="tiny, full width")
    assert 0 < frozen.iloc[0] < frozen.iloc[1]

    split = one_split(text_splits(load_texts(TEXTS, noisy), 0))
    assert found.record.training_rows == np.sum(split == "train")
    for name in (TEACHER, f"{STUDENT} + insertion"):
        saved = pipeline("text-classification", str(tmp_path / table.saved[name]))
        for part, column in (("test", "test_macro_f1"), ("validation", "macro_f1")):
            y_pred = [answer["label"] for answer in saved(list(TEXTS[split == part]))]
            own = f1_score(noisy[split == part], y_pred, average="macro")
            assert 0.6 < table[column][name] == pytest.approx(own)


@pytest.mark.parametrize("own_split", [False, True])
def test_no_copy_of_a_held_out_row_reaches_training(
    tiny, masked, trainings, monkeypatch, own_split
):
    # Each text ends in a mark that no augmentation touches, and forty texts occur twice.
    texts = np.array([f"{text} #{row}" for row, text in enumerate(TEXTS)], object)
    texts, labels = np.append(texts, texts[:40]), np.append(LABELS, LABELS[:40])
    given = np.repeat(["train", "validation", "test"], [160, 40, 40]) if own_split else None
    split = one_split(text_splits(load_texts(texts, labels, split=given), 0))
    fit, count = Counts.fit, CountVectorizer.fit_transform

    def counted(self, texts, y=None):
        trainings.extend([texts] * (y is not None))
        return count(self, texts)

    monkeypatch.setattr(Counts, "fit", lambda s, t, seed: trainings.append(t) or fit(s, t, seed))
    monkeypatch.setattr(CountVectorizer, "fit_transform", counted)
    found = compare(
        tiny,
        texts,
        labels,
        augment=f"substitution:amount=1,model={masked}+insertion:amount=1,model={masked}",
        pipelines={"mine": make_pipeline(CountVectorizer(), MultinomialNB())},
        split=given,
        distil=f"1:{SETTINGS}" if own_split else None,
    )
    assert set(found.table.status) == {"ok"}
    originals = list(texts[split == "train"])
    held = {text.split()[-1] for text in texts[split != "train"]}
    free = {text.split()[-1] for text in originals} - held
    augmented = [list(seen) for seen in trainings if list(seen) != originals]
    assert len(augmented) == len(trainings) / 2 >= 3 + own_split
    for seen in augmented:
        assert seen[: len(originals)] == originals
        assert {text.split()[-1] for text in seen[len(originals) :]} == free


def test_copies_keep_their_rows_and_labels_in_frozen_features(tiny, masked, monkeypatch):
    from pcabench.methods.features import text_features
    from pcabench.studies.alternatives.runner import Runner

    seen, start = [], Runner.__init__
    monkeypatch.setattr(Runner, "__init__", lambda s, *a: seen.append(a) or start(s, *a))
    alternatives(TEXTS, LABELS, using=tiny, augment=f"substitution:model={masked}", **CHEAP)
    (inputs, scorer, *_), encoder = seen[-1], text_features(tiny).fit([])
    rows = scorer._rows
    assert len(rows.data.texts) > 250
    assert all(y in text for y, text in zip(rows.data.y, rows.data.texts, strict=True))
    for X, part in zip(
        (*inputs.folds[0], *inputs.final), (*rows.folds[0], *rows.final), strict=True
    ):
        np.testing.assert_allclose(X, encoder.transform(rows.data.texts[part]), atol=1e-5)


def test_an_interrupt_keeps_what_is_done_and_the_next_run_goes_on(tiny, trainings, tmp_path):
    told = []
    trainings.errors = {1: KeyboardInterrupt()}
    first = compare(tiny, models=tmp_path, forecast=lambda f: told.append((f, len(trainings))))
    assert first.interrupted
    assert first.table.name[first.table.status != "ok"].tolist() == [STUDENT]
    assert [path.name for path in tmp_path.iterdir()] == [first.record.point(TEACHER).saved]
    assert (list(told[0][0].seconds), told[0][1]) == ([TEACHER, STUDENT], 0)

    second = compare(tiny, models=tmp_path, forecast=told.append)
    assert (len(trainings), list(told[1].seconds), told[1].stored) == (2, [STUDENT], (TEACHER,))
    assert second.record.point(TEACHER).seconds == first.record.point(TEACHER).seconds
    unbroken = compare(tiny, models=tmp_path / "other").record.point(STUDENT).saved
    weights = [at / unbroken / "model.safetensors" for at in (tmp_path, tmp_path / "other")]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_a_stored_model_is_used_only_for_the_same_work(tiny, trainings, tmp_path):
    own = small_model(tmp_path / "tiny")
    usual = {"fine_tune": f"{own}:epochs=1", "distil": None, "using": "bow", "models": tmp_path}
    for change in ({}, {}, {"seed": 1}, {"labels": LABELS[::-1]}, {"fine_tune": f"{own}:epochs=2"}):
        compare(tiny, **{**usual, **change})
    assert len(trainings) == 4
    small_model(tmp_path / "tiny", num_hidden_layers=2)
    saved = compare(tiny, **usual).record.point(TEACHER).saved
    assert len(trainings) == 5

    record = tmp_path / saved / "pcabench.json"
    record.write_text(record.read_text().replace('"test": [', '"test": [0,'))
    with pytest.raises(InputError, match=r"damaged .* Delete it"):
        compare(tiny, **usual)


def test_a_failure_is_a_status_and_the_others_still_run(tiny, trainings, tmp_path):
    trainings.errors = {0: MemoryError("full")}
    lost = small_model(tmp_path, "translator")
    table = compare(tiny, augment=f"back-translation:amount=0.02,model={lost}").table.set_index(
        "name"
    )
    assert table.status[[TEACHER, STUDENT]].tolist() == ["out_of_memory", "unsupported"]
    assert set(table.detail[table.augmentation.notna()]) == {"No copy was fit to keep."}
    assert table.status["tfidf, full width, logistic"] == "ok"


def test_vectors_run_too_and_another_model_can_be_the_student(tiny, masked):
    X = np.eye(8, dtype=np.float32)[CODES] + np.random.default_rng(0).normal(size=(200, 8))
    students = [f"{masked}:epochs=1", "1:epochs=1", "1:epochs=1,temperature=4"]
    split = np.repeat(["train", "validation"], [160, 40])
    options = {"distil": students, "augment": f"insertion:model={masked}", "split": split}
    options["using"] = "bow"
    found = alternatives(X, LABELS, texts=TEXTS, fine_tune=f"{tiny}:epochs=1", **options, **CHEAP)
    table = found.table
    assert set(table.status) == {"ok"}
    assert table.augmentation[table.features == "vectors"].isna().all()
    assert f"{STUDENT}:epochs=1,temperature=4.0 + insertion" in set(table.name)
    assert np.sum(table.classifier == "distilled") == 6
    assert table.test_accuracy.isna().all()
    assert table.saved.isna().all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"distil": 2}, "needs a teacher"),
        ({"fine_tune": "m", "distil": True}, "such as 2"),
        ({"fine_tune": "m", "distil": 0}, "at least one layer"),
        ({"fine_tune": "m", "distil": "2:soft=1.5"}, "from 0 to 1"),
        ({"fine_tune": "m", "distil": "2:temperature=0"}, "temperature must be"),
        ({"fine_tune": "m:rate=nan"}, "takes a number"),
        ({"fine_tune": "m:rate=3"}, "learning rate"),
        ({"fine_tune": "m:epoch=3"}, 'no setting "epoch"'),
        ({"fine_tune": ""}, "takes a value"),
        ({"fine_tune": ["m", "n"]}, "one model"),
        ({"fine_tune": "m", "folds": 3}, "one fold"),
        ({"fine_tune": "m", "y": None}, "needs labels"),
        ({"augment": "insertion", "X": np.eye(200)}, "needs texts"),
        ({"augment": "synonyms"}, "no augmentation called"),
        ({"augment": "insertion:amount=0"}, "above 0"),
        ({"augment": "insertion:words=2"}, "at most 1"),
        ({"augment": "back-translation:amount=2"}, "at most 1"),
        ({"models": "here"}, "Give one of them"),
    ],
)
def test_bad_requests_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        alternatives(**{"X": TEXTS, "y": LABELS, **options})


@pytest.fixture
def table_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.array(["<script>", "=1+1", "[red]"])[CODES]
    pd.DataFrame({"text": TEXTS, "label": labels}).to_csv("reports.csv", index=False)
    return ("alternatives", "reports.csv", "--reducers", "pca", "--bytes", 16)


def test_the_command_estimates_first_and_reports_the_costs(
    capfd, tiny, masked, table_file, tmp_path, monkeypatch
):
    asked = ["--fine-tune", f"{tiny}:{SETTINGS}", "--distil", f"1:{SETTINGS}"]
    asked += ["--augment", f"substitution:model={masked}", "--using", "tfidf"]
    ended = invoke(capfd, *table_file, *asked, "--json")
    document = json.loads(ended.out)
    assert (ended.code, ended.err.count("Estimate: ")) == (0, 1)
    assert str(tmp_path) not in ended.out
    assert len(list((tmp_path / document["files"]["models"]).iterdir())) == 5
    page = (tmp_path / document["files"]["report"]).read_text()
    assert all(word in charts(page)[0] for word in ("inference a row", "model size", STUDENT))

    skip_rendering(monkeypatch)
    again = invoke(capfd, *table_file, *asked, "--models", document["files"]["models"])
    assert "cached from an earlier run" in again.err
    points = {point["name"]: point for point in document["points"]}
    speed = points[TEACHER]["inference_seconds"] / points[STUDENT]["inference_seconds"]
    for text in (again.out, page):
        told = float(text.partition("x its inference speed")[0].split()[-1])
        assert told == pytest.approx(speed, rel=0.05)
        assert f"Saved as {points[STUDENT]['saved']}: {STUDENT}." in text
        assert "With substitution, validation accuracy changes by" in text


def test_a_wrong_model_stops_the_command_before_any_work(capfd, tiny, table_file, tmp_path):
    for asked, cause in [
        (["--fine-tune", "./absent"], "is not there"),
        (["--fine-tune", tiny, "--distil", 3], "fewer layers"),
        (["--augment", f"insertion:model={tiny}"], "left random"),
        (["--augment", f"back-translation:model={tiny}"], "cannot be used"),
        (["--fine-tune", tiny, "--models", "reports.csv"], "is a file"),
        (["--fine-tune", tiny, "--models", "reports.csv/models"], "reports.csv"),
    ]:
        assert invoke(capfd, *table_file, *asked).refused(cause)
    assert [path.name for path in tmp_path.iterdir()] == ["reports.csv"]
