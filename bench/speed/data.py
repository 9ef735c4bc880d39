"""The cases' inputs."""

import os
from pathlib import Path

import numpy as np

import pcabench
from pcabench.data.dataset import Dataset
from pcabench.data.synthetic import GENERATOR_VERSION, synthetic
from pcabench.errors import UnavailableError
from pcabench.runtime.arrays import HostArray

CACHE, REAL = "PCABENCH_SPEED_CACHE", "PCABENCH_TEST_DATA"


def embeddings(rows: int, dims: int, classes: int = 3) -> tuple[HostArray, HostArray]:
    """Synthetic float32 rows and class codes, kept between runs if CACHE names a folder."""
    folder = os.environ.get(CACHE)
    stem = f"{folder}/{GENERATOR_VERSION}-{rows}x{dims}-{classes}"
    if folder and Path(f"{stem}.y.npy").exists():
        return np.load(f"{stem}.npy"), np.load(f"{stem}.y.npy")
    data = synthetic(rows, dims, classes)
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        np.save(f"{stem}.npy", data.X)
        np.save(f"{stem}.y.npy", data.codes)
    return data.X, data.codes


def real(name: str) -> Path:
    """A file of the real data sets, which the project may not ship."""
    if not (path := Path(os.environ.get(REAL, ""), name)).exists():
        raise UnavailableError(f"{REAL} names no folder with {name}")
    return path


def banking() -> Dataset:
    return pcabench.load(real("banking77/minilm.parquet"))


def clinc() -> Dataset:
    """Embedded on first use, which takes a minute or two and the extra models."""
    texts = real("clinc150/clinc.csv")
    if not (folder := os.environ.get(CACHE)):
        raise UnavailableError(f"{CACHE} names no folder to keep CLINC150's vectors in")
    if not (path := Path(folder, "clinc150.parquet")).exists():
        pcabench.embed(texts, "sentence-transformers/all-MiniLM-L6-v2", path)
    return pcabench.load(path)


def banking_tfidf() -> tuple[object, HostArray]:
    """Banking77's words and word pairs, 13,083 x 26,844, and its class codes."""
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = pd.read_parquet(real("banking77/minilm.parquet"), columns=["text", "label"])
    X = TfidfVectorizer(ngram_range=(1, 2), dtype=np.float32).fit_transform(table["text"])
    return X, np.unique(table["label"], return_inverse=True)[1]
