"""Rows that a careless sample would misjudge."""

import numpy as np

ROWS, DIMS = 150_000, 48
KINDS = [
    "plain",
    "sorted",
    "periodic",
    "clusters",
    "rare clusters",
    "heavy tails",
    "outliers",
    "quiet outliers",
    "near tie",
    "flat",
    "far",
]


def rows_of(kind, seed=0, rows=ROWS, dims=DIMS):
    rng = np.random.default_rng(seed)
    scales = np.arange(1, dims + 1) ** (0 if kind == "flat" else -0.6)
    if kind == "near tie":
        scales[1:12] = scales[0] * 0.995 ** np.arange(1, 12)
    X = rng.standard_normal((rows, dims), np.float32) * scales.astype(np.float32)
    if kind == "sorted":
        X = X[np.argsort(X[:, 0])]
    if kind == "periodic":
        X[:: 2 + seed % 7, -1] += 1.5
    if kind == "clusters":
        X += rng.standard_normal((40, dims))[np.sort(rng.zipf(1.5, rows) % 40)] / 3
    if kind == "rare clusters":  # each holds a column, in rows that are no longer than the rest
        X[:, 4:] *= 0.01
        X[np.arange(30 * (dims - 4)), 4 + np.arange(30 * (dims - 4)) // 30] = 2
    if kind == "heavy tails":
        X = (rng.standard_t(2.5, X.shape) * scales).astype(np.float32)
    if kind == "outliers":
        X[rng.choice(rows, 5), -5 + np.arange(5)] = 500
    if kind == "quiet outliers":  # short beside the one giant, but stronger than all the rest
        X[7, 0] = 30_000
        X[rng.choice(rows, dims - 1), np.arange(1, dims)] = 140
    return X + np.float32(1000 if kind == "far" else 1)
