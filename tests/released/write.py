"""How the files in 0.1.0/ were made. They stay as they are when a format moves on.

In an empty folder, with gensim installed and a checkout of 0.1.0 (commit 02f1de2):

    PYTHONPATH=CHECKOUT python write.py

`expected.npz` holds the new rows and texts, and what that release made of them.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse

import pcabench

WORDS = {
    "007": "rain cloud storm wind frost thunder",
    "NA": "bread cheese soup crème apple honey",
    "é=<b>": "train ferry ticket road bridge harbour",
}
COMMON = "the a very today near some with and"
FEATURES = {
    "bow.npz": "bow",
    "tfidf.parquet": "tfidf:ngrams=2,min_texts=6",
    "cbow.parquet": "cbow:dims=6",
    "skipgram.npz": "skipgram:dims=6",
}


def main(scratch):
    rng = np.random.default_rng(0)
    codes = np.arange(210) % 3
    y = np.array(list(WORDS))[codes]
    X = (4 * np.eye(3, 8)[codes] + rng.standard_normal((210, 8))).astype(np.float32)
    sparse = scipy.sparse.csr_array(X * (X > 1))
    texts = [
        " ".join([*rng.choice(WORDS[label].split(), 3), *rng.choice(COMMON.split(), 2)])
        for label in y
    ]
    with Path("words.txt").open("w", encoding="utf-8") as file:
        for code, words in enumerate(WORDS.values()):
            for word in words.split():
                print(word, *(3 * np.eye(3, 6)[code] + rng.random(6)).round(2), file=file)
    pd.DataFrame({"text": texts, "label": y}).to_csv(table := scratch / "texts.csv", index=False)

    new = (4 * np.eye(3, 8)[codes[:12]] + 2 * rng.standard_normal((12, 8))).astype(np.float32)
    new_texts = ["Rain and THUNDER", "crème, with honey!", "a ferry ticket", "unheard of", "soup"]
    expected = {"rows": new, "texts": new_texts, "embedded.texts": texts, "embedded.y": y}
    for name, (data, labels, how) in {
        "dense": (X, y, {}),
        "binary": (X, (codes == 0).astype(int), {}),
        "unreduced": (X, y, {"components": 1}),
        "unlabelled": (X * np.float32([1, 1, 1, *[0.01] * 5]), None, {}),
        "sparse": (sparse, y, {}),
        "tfidf": (texts, y, {"using": "tfidf"}),
        "cbow": (texts, y, {"using": "cbow:dims=6"}),
        "glove": (texts, y, {"using": "glove:words.txt"}),
    }.items():
        penalty = {} if labels is None else {"C": 2.0}
        found = pcabench.sweep(data, labels, **{"components": 4, **penalty, **how})
        found.save(path := f"model-{name}.npz")
        given = new_texts if "using" in how else new
        pcabench.transform(path, given, scratch / f"{name}.npy")
        expected[f"{name}.scores"] = np.load(scratch / f"{name}.npy")
        if labels is not None:
            model = pcabench.load_model(path)
            expected[f"{name}.labels"] = np.array(model.predict(given).tolist())
            expected[f"{name}.probabilities"] = model.predict_proba(given)

    for name, using in FEATURES.items():
        pcabench.embed(table, using, path := f"embed-{name}")
        pcabench.embed(new_texts, path, scratch / name)
        data, later = pcabench.load(path), pcabench.load(scratch / name)
        for key, rows in (("X", data.X), ("new", later.X)):
            expected[f"{name}.{key}"] = rows.toarray() if scipy.sparse.issparse(rows) else rows
        expected[f"{name}.split"] = data.split.astype(str)
    np.savez_compressed("expected.npz", allow_pickle=False, **expected)

    run = "run --backends numpy,sklearn,cuml --rows 200 --dims 8 --components 2 --repeats 2"
    command = [sys.executable, "-m", "pcabench", *run.split(), "--no-baseline", "--processes", "1"]
    subprocess.run([*command, "--out", scratch / "run", "--csv", "results.csv"], check=True)
    shutil.copy(scratch / "run/results.json", "results.json")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
