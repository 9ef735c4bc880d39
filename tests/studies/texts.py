"""Labelled texts in which a few words carry the label, and each text has a word of its own."""

import numpy as np
import pandas as pd

CUES = {"up": ["rose", "gained", "grew"], "down": ["fell", "lost", "shrank"], "flat": ["held"]}


def labelled_texts(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(CUES), rows)
    filler = [f"word{n}" for n in range(40)]
    texts = [
        " ".join([*rng.choice(filler, rng.integers(2, 9)), *rng.choice(CUES[label], 3)])
        + f", own{seed}x{row}"
        for row, label in enumerate(labels)
    ]
    return pd.DataFrame({"text": texts, "label": labels})


def write_vectors(path, seed=0):
    """A GloVe file for the words that texts share."""
    words = [*(cue for cues in CUES.values() for cue in cues), *(f"word{n}" for n in range(40))]
    vectors = np.random.default_rng(seed).standard_normal((len(words), 12)).round(4)
    lines = (f"{w} {' '.join(map(str, v))}\n" for w, v in zip(words, vectors, strict=True))
    path.write_text("".join(lines))
    return f"glove:{path}"
