from types import SimpleNamespace

import numpy as np
import pytest

from pcabench.errors import InputError
from pcabench.methods.finetuning.augmentation import augmentations, drawn, make_copies
from pcabench.methods.finetuning.filters import Keywords, is_faithful
from pcabench.methods.finetuning.options import Examples
from tests.methods.finetuning.small import CLUES, FILLER, reports, small_model

TRAINING = Examples(*reports())
FOUND = Keywords(TRAINING)


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("masked"), "masked")


def copies_by(written, seed=0):
    (how,) = augmentations(written)
    return make_copies(how.rewriter(FOUND), TRAINING, FOUND, how.amount, TRAINING.texts, seed)


def pairs(copies):
    for source, text in zip(copies.sources, copies.texts, strict=True):
        yield TRAINING.texts[source].split(), text.split()


def test_substitution_changes_its_share_of_words_and_never_a_clue(masked):
    copies = copies_by(f"substitution:amount=2,words=0.3,model={masked}")
    assert len(copies.texts) + sum(copies.dropped.values()) == 300
    assert len(copies.texts) > 280
    for old, new in pairs(copies):
        changed = [pair for pair in zip(old, new, strict=True) if pair[0] != pair[1]]
        assert len(changed) == round(0.3 * len(old))
        assert set(np.ravel(changed)) <= set(FILLER)


def test_insertion_only_adds_words_and_follows_the_seed(masked):
    copies = copies_by(written := f"insertion:model={masked}")
    assert len(copies.texts) == 75
    for old, new in pairs(copies):
        rest = iter(new)
        assert all(word in rest for word in old)
        assert len(new) - len(old) == max(round(0.15 * len(old)), 1)
        assert sum(word in CLUES for word in new) == 1
    assert copies == copies_by(written) != copies_by(written, seed=1)


def test_suggestions_are_those_of_the_whole_model(masked, monkeypatch):
    import torch
    from transformers import pipeline

    monkeypatch.setattr("pcabench.methods.finetuning.hardware.fast_dtype", lambda: torch.float32)
    rewriter = augmentations(f"substitution:model={masked}")[0].rewriter(FOUND)
    texts, fill = ["bar [MASK] rose [MASK]", "[MASK] cel"], pipeline("fill-mask", masked)
    given = fill.tokenizer(texts, padding=True, return_tensors="pt").to(fill.device)
    wanted = [[answer["token"] for answer in gap] for gap in (*fill(texts[0]), fill(texts[1]))]
    assert [numbers[:5].tolist() for _, numbers in rewriter._suggestions(given)] == wanted


@pytest.mark.parametrize("kind", ["substitution", "insertion"])
def test_odd_texts_are_left_whole(masked, kind):
    rewriter = augmentations(f"{kind}:words=1,model={masked}")[0].rewriter(FOUND)
    texts = np.array(["", "12.5 % B2B don't", "a [MASK] bar", "bar " * 60 + "the end"], object)
    made = dict(rewriter.rewritten(texts, np.random.default_rng(0)))
    assert [made[row] for row in range(3)] == list(texts[:3])
    assert made[3] != texts[3]
    assert made[3].endswith("bar " * 30 + "the end")  # beyond what the model reads


def test_copies_are_dropped_for_each_reason():
    texts = np.array(["bar rose"] * 7, object)
    y_pred = [None, "Bar, rose!", "bar fell", "bar cel", "dar rose", "cel rose", "CEL rose"]
    rewriter = SimpleNamespace(rewritten=lambda *_: enumerate(y_pred))
    known = np.array(["bar rose", "Dar rose."], object)
    copies = make_copies(rewriter, Examples(texts, np.full(7, 2)), FOUND, 1, known, 0)
    assert copies.texts == ("cel rose",)
    assert copies.dropped == {
        "not a translation": 1,
        "unchanged": 1,
        "doubtful in label": 2,
        "equal to another text": 2,
    }


def test_clues_are_the_words_that_go_with_a_class():
    assert FOUND.protected & {*CLUES, *FILLER, "not"} == {*CLUES, "not"}
    wordless = Keywords(Examples(np.array(["?", "!"], object), np.arange(2)))
    assert wordless.keep_label("?", "??", 0)


@pytest.mark.parametrize(
    ("translation", "back", "kept"),
    [
        ("Der Laden hat 12 neue Tische", "The store has 12 new tables", True),
        ("Der Laden hat 12 neue Tische", "", False),
        ("Der Laden hat 12 neue Tische", "Der Laden hat 12 new tables", False),
        ("The shop has 12 new tables.", "The shop has 12 new desks", False),
        ("Der Laden hat 12 neue Tische", "The shop has 13 new tables", False),
        ("Der Laden hat 12 neue Tische", "The shop has 12 " + "new " * 9, False),
        ("Der Laden hat 12 neue Tische", "Please answer question 12 in full", False),
    ],
)
def test_a_round_trip_must_come_back(translation, back, kept):
    assert is_faithful("The shop has 12 new tables", translation, back) == kept


def test_translation_goes_there_and_back_with_the_languages_named(tmp_path, monkeypatch):
    folder = small_model(tmp_path, "translator")
    from pcabench.methods.finetuning.translation import Translator

    trip = augmentations(f"back-translation:model={folder},via=French")[0].rewriter(FOUND)
    assert trip.seconds(TRAINING.texts[:5]) > 0
    assert trip._there.translated(["bar rose", "cel"]) == ["", ""]  # random weights never end

    def translated(self, texts):
        if self.prompt == "translate English to French: ":
            return [text.upper()[::-1] for text in texts]
        assert self.prompt == "translate French to English: "
        return [text.lower()[::-1] + " too" for text in texts]

    monkeypatch.setattr(Translator, "translated", translated)
    texts = np.array([*TRAINING.texts, "bar " * 300], object)
    made = dict(trip.rewritten(texts, np.random.default_rng(0)))
    assert [made[row] for row in range(151)] == [*(TRAINING.texts + " too"), None]


def test_models_for_one_pair_of_languages_come_in_twos(tmp_path):
    sizes = {
        f"{side}_{what}": 2 for side in ("encoder", "decoder") for what in ("layers", "ffn_dim")
    }
    sizes |= {"decoder_attention_heads": 2}
    folder = small_model(tmp_path, "translator", "marian", **sizes)
    with pytest.raises(InputError, match="back=MODEL"):
        copies_by(f"back-translation:model={folder}")
    copies = copies_by(f"back-translation:amount=0.02,model={folder},back={folder}")
    assert copies.dropped == {"not a translation": 3}


@pytest.mark.parametrize("amount", [0.1, 0.7, 1, 2.5])
def test_rows_are_drawn_evenly(amount):
    codes = np.repeat([0, 1], [80, 20])
    chosen = drawn(codes, amount, np.random.default_rng(0))
    assert len(chosen) == round(100 * amount)
    assert abs(codes[chosen].sum() - 20 * amount) <= 1
    assert np.ptp(np.bincount(chosen, minlength=100)) <= 1


def test_a_mix_is_read_and_named_without_paths():
    mix = augmentations("insertion:amount=1e+0,model=/a/c++ + back-translation+insertion")
    assert [how.name for how in mix] == [
        "insertion:amount=1.0,model=c++",
        "back-translation",
        "insertion",
    ]
