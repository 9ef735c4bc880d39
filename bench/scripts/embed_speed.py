"""Time the features of `embed` beside the libraries that a user would call instead.

python -m bench.scripts.embed_speed TEXTS [--model NAME] [--every N] [--copies N]

The model's peer is sentence-transformers, which is not among pcabench's extras.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import pcabench
from pcabench.measure.clock import time_once
from pcabench.methods.features import text_features
from pcabench.selection.texts import encoded, load_texts


def timed(name, work):
    seconds, result = time_once(work)
    print(f"{name}: {seconds:.2f} s", flush=True)
    return result


def model(name, texts):
    from sentence_transformers import SentenceTransformer

    ours, peer = text_features(name).fit([]), SentenceTransformer(name)
    ours.transform(texts[:32]), peer.encode(list(texts[:32]))
    X = timed(f"pcabench, {len(texts):,} texts", partial(encoded, ours, texts))
    for size in (8, 16, 32, 64):
        work = partial(peer.encode, list(texts), batch_size=size)
        other = timed(f"sentence-transformers, batches of {size}", work)
    print(f"largest difference: {np.abs(X - other).max():.1e}")


def tfidf(texts):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "a.npz"
        timed(f"pcabench.embed, {len(texts):,} texts", partial(pcabench.embed, texts, "tfidf", out))
        trained = pcabench.load(out).split == "train"

    def peer():
        words = TfidfVectorizer(dtype=np.float32)
        return words.fit_transform(texts[trained]), words.transform(texts[~trained])

    timed("TfidfVectorizer on the same split, with no file", peer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts")
    parser.add_argument("--model", help="without it, tfidf is timed")
    parser.add_argument("--every", type=int, default=1, help="take every Nth text")
    parser.add_argument("--copies", type=int, default=1, help="of each text, made distinct")
    given = parser.parse_args()
    some = load_texts(given.texts).texts[:: given.every]
    more = [f"{text} copy{n}" for n in range(1, given.copies) for text in some]
    some = np.array([*some, *more], object)
    model(given.model, some) if given.model else tfidf(some)
