"""Records with made-up figures, for testing what is computed from results. Nothing is measured."""

from dataclasses import replace

from pcabench.data.dataset import DataIdentity
from pcabench.measure.machine import Machine
from pcabench.measure.records import BackendInfo, Cell, Run, RunSettings, Solve
from pcabench.measure.referee.predictions import Estimate

GPU_BACKENDS = ("cupy", "cuml", "sklearn-cupy")
SHARES = {
    "upload": 0.1,
    "fit": 0.4,
    "transform": 0.1,
    "train": 0.3,
    "predict": 0.05,
    "download": 0.05,
}


def cell(backend, seconds, accuracy=0.8, *, k=16, rows=1000, settings="shipped", **changes):
    """`seconds` is the median of three passes, or a tuple of passes. `k=None` is no reduction."""
    passes = seconds if isinstance(seconds, tuple) else (0.99 * seconds, seconds, 1.01 * seconds)
    shares = {s: share for s, share in SHARES.items() if k or s not in ("fit", "transform")}
    shares = {stage: share / sum(shares.values()) for stage, share in shares.items()}
    score = Estimate(accuracy, max(accuracy - 0.01, 0), min(accuracy + 0.01, 1))
    solve = Solve("made-up solver", {}, 2, 1e-5)
    made = Cell(
        backend,
        settings,
        rows,
        "pca" if k else "none",
        k or 128,
        samples={stage: tuple(share * p for p in passes) for stage, share in shares.items()},
        first_call={stage: 2 * share * passes[0] for stage, share in shares.items()},
        startup_seconds=1.0,
        host_peak_bytes=10**6,
        decomposition=solve if k else None,
        classifier=solve,
        variance_kept=k and k / 128,
        accuracy=score,
        macro_f1=score,
        pace=0.01,
    )
    return replace(made, **changes)


def failed(backend, status, detail="", *, k=16, rows=1000):
    return Cell(backend, "shipped", rows, "pca", k, status, detail)


def run(
    *cells, cpu="Made-up CPU", gpu="Made-up GPU", name="made-up.npy", fingerprint="f00d", **settings
):
    names = tuple(dict.fromkeys(cell.backend for cell in cells))
    infos = tuple(
        BackendInfo(n, f"made-up {n}", "gpu", ("pca", "logistic"), "available", facts={"gpu": gpu})
        if n in GPU_BACKENDS
        else BackendInfo(n, f"made-up {n}", "cpu", ("pca", "logistic"), "available")
        for n in names
    )
    usual = RunSettings(
        names, (1000,), (16,), "pca", 1.0, True, 500, 0, 2, None, 3, 60.0, True, True
    )
    return Run(
        "0.1.0",
        "2000-01-01T00:00:00+00:00",
        replace(usual, **settings),
        DataIdentity(name, fingerprint, 1500, 128, "float32", 3, False),
        Machine(cpu, 2, 8, "Linux x86_64", "3.11.0"),
        infos,
        cells=cells,
        complete=True,
    )


def grid(speeds, **about):
    """A whole run: `speeds` gives each backend's seconds for 1,000 rows at k=16."""
    return run(
        *(
            cell(name, seconds * rows / 1000 * cost * gain, accuracy, k=k, rows=rows, settings=kind)
            for name, seconds in speeds.items()
            for rows in (1000, 10_000)
            for k, cost, accuracy in ((16, 1, 0.7), (64, 2, 0.795), (None, 5, 0.8))
            for kind, gain in (("shipped", 1), ("tuned", 0.5))
        ),
        **about,
    )
