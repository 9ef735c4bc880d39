"""Tiny models, and texts whose label one word tells."""

import numpy as np

from tests.methods.features.tiny import save_model

FILLER = [first + second for first in "bcdfghjk" for second in ("ar", "el", "ik", "os", "um")]
CLUES = ["fell", "held", "rose"]
_KINDS = {
    "encoder": ("bert", "AutoModel"),
    "masked": ("bert", "AutoModelForMaskedLM"),
    "translator": ("t5", "AutoModelForSeq2SeqLM"),
}
_SIZES = {
    "encoder": {"num_hidden_layers": 3},
    "translator": {"num_decoder_layers": 1, "decoder_start_token_id": 1},
}


def small_model(folder, role="encoder", kind=None, **more):
    usual, auto = _KINDS[role]
    # From the usual, smaller weights such a narrow model takes long to start learning.
    sizes = {"hidden_size": 32, "initializer_range": 0.1, **_SIZES.get(role, {}), **more}
    words = ["[MASK]", *CLUES, *FILLER]
    return str(save_model(folder, kind or usual, positions=24, words=words, auto=auto, **sizes))


def reports(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    codes, texts = rng.permutation(rows) % 3, []
    for code in codes:
        words = [CLUES[code], *rng.choice(FILLER, rng.integers(5, 10), replace=False)]
        texts.append(" ".join(rng.permutation(words)))
    return np.array(texts, object), codes
