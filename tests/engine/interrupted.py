"""Fits of every kind, and what Ctrl-C must leave as it was. The script sends real signals.

python -m tests.engine.interrupted [--trials N] [--seed S]
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.sparse
import sklearn
from threadpoolctl import ThreadpoolController, threadpool_limits

from pcabench import PCA, LogisticRegression, TruncatedSVD, sweep
from pcabench.runtime import threads
from tests.problems import labels_for, vectors
from tests.shards import write_shards

# Another process sends the signal, since a thread would wait for the interpreter's lock.
_SENDER = """
import os, signal, sys, time
for line in sys.stdin:
    time.sleep(float(line))
    print(time.monotonic(), flush=True)
    os.kill(os.getppid(), signal.SIGINT)
"""


def fits(folder, rows=9000, dims=12):
    X = vectors(rows, dims)
    y, shards = labels_for(X, 3), write_shards(folder, X, "npy")
    sparse = scipy.sparse.random_array((rows // 10, 12 * dims), density=0.05, rng=0, format="csr")
    return {
        "pca": lambda: PCA(4).fit_transform(X),
        "wide svd": lambda: TruncatedSVD(4).fit(X.T),
        "sparse svd": lambda: TruncatedSVD(2).fit(sparse),
        "streamed pca": lambda: PCA(4).fit(shards),
        "logistic": lambda: LogisticRegression().fit(X, y),
        "sparse logistic": lambda: LogisticRegression().fit(sparse, y[: rows // 10]),
        "streamed logistic": lambda: LogisticRegression().fit(shards, y),
        "sweep": lambda: sweep(X[: rows // 30], y[: rows // 30], components=4, C=1),
    }


def state(pools):
    torch = sys.modules.get("torch")
    return {
        "errors": (np.geterr(), np.getbufsize()),
        "blas": [library.get_num_threads() for library in pools.lib_controllers],
        "warnings": list(warnings.filters),
        "environment": dict(os.environ),
        "scikit-learn": sklearn.get_config(),
        "torch": torch
        and (torch.backends.mkldnn.matmul.fp32_precision, torch.is_autocast_enabled("cpu")),
        "handler": signal.getsignal(signal.SIGINT),
        "busy threads": busy_threads(),
        "threads in use": _another_thread_can_fit(),
    }


def busy_threads():
    """Those that are in a job. Idle helpers stay, as those of BLAS do."""
    frames = sys._current_frames().values()
    return sum(frame.f_code.co_name == "_run" for top in frames for frame in _stack(top))


def _stack(frame):
    while frame is not None:
        if frame.f_code.co_filename == threads.__file__:
            yield frame
        frame = frame.f_back


def _another_thread_can_fit():
    meeting, met = threading.Barrier(2, timeout=10), []

    def fit():
        with warnings.catch_warnings():  # which takes a lock
            met.extend(threads.ordered_map(lambda _: meeting.wait(), range(2)))

    both = threading.Thread(target=fit, daemon=True)
    both.start()
    both.join(20)
    return len(met) == 2


def changes(before, pools):
    return [name for name, value in state(pools).items() if value != before[name]]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    given, faults, delays = parser.parse_args(arguments), Counter(), []
    rng, pipes = np.random.default_rng(given.seed), {"stdin": -1, "stdout": -1, "text": True}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([sys.executable, "-c", _SENDER], **pipes) as sender,
        threadpool_limits(2),
    ):
        works, seconds = fits(Path(folder), 60_000, 96), {}
        for name in [*works, *works]:
            began = time.monotonic()
            works[name]()
            seconds[name] = time.monotonic() - began
        before = state(pools := ThreadpoolController())
        for trial in range(given.trials):
            name, ended = list(works)[trial % len(works)], None
            try:
                print(rng.uniform(0, seconds[name]), file=sender.stdin, flush=True)
                for _ in range(20):
                    works[name]()
                time.sleep(1)
            except BaseException as error:
                ended = error  # kept, as a notebook keeps it
            delays.append(time.monotonic() - float(sender.stdout.readline()))
            found = changes(before, pools)
            found += [] if type(ended) is KeyboardInterrupt else [repr(ended)]
            faults.update(f"{name}: {fault}" for fault in found)
    print(f"{given.trials:,} interrupts, faults: {dict(faults) or 'none'}")
    print(f"delay: median {1e3 * np.median(delays):.1f} ms, longest {1e3 * max(delays):.0f} ms")


if __name__ == "__main__":
    main()
