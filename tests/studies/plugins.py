"""Backends that misbehave on purpose, and a package that registers them as others would."""

import hashlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from pcabench.backends.engine import NumpyBackend

_BACKENDS = {
    "troubled": f"{__name__}:Troubled",
    "spy": f"{__name__}:Spy",
    "stillborn": f"{__name__}:Stillborn",
    "greedy": f"{__name__}:Greedy",
    "spinner": f"{__name__}:Spinner",
    "witness": f"{__name__}:Witness",
    "absent": "no_such_module:Backend",
}


def install(folder, monkeypatch):
    """Put the package on the path of this process and of those that it starts."""
    info = folder / "troubles-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: troubles\nVersion: 1.0\n")
    points = "".join(f"{name} = {target}\n" for name, target in _BACKENDS.items())
    (info / "entry_points.txt").write_text(f"[pcabench.backends]\n{points}")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{Path(__file__).parents[2]}")
    monkeypatch.setenv("PLUGIN_FOLDER", str(folder))


def _file(name):
    return Path(os.environ["PLUGIN_FOLDER"]) / name


def _note(pid):
    with _file("pids").open("a") as pids:
        pids.write(f"{pid}\n")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_hanging():
    return _file("hanging").exists()


def all_have_ended():
    """Whether every worker of the troubled backend, and every child of one, is gone."""

    def ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_until(lambda: all(map(ended, _file("pids").read_text().split())), 20)


def seen_by_spy():
    return [pickle.loads(path.read_bytes()) for path in sorted(_file("").glob("*.seen"))]


# The component count chooses the trouble. The warm-up on a toy problem uses 4.
HANGS, SEGFAULTS, EXITS, RAISES, NO_MEMORY, KILLED, RETURNS_NOTHING = range(5, 12)
WEAK_AXES, WHITENS, NAN_SCORES, OTHER_C, NAN_MODEL, GUESSES, NO_CLASS, TOO_FEW = range(12, 20)
LEAVES_GROUP, ONE_SOLVER_FAILS, BEHAVES = range(20, 23)
DIMS = 32


class Troubled(NumpyBackend):
    name = "troubled"
    summary = "goes wrong on purpose"

    def load(self):
        print("a banner on standard output")
        _note(os.getpid())
        self._spawn()
        return {"library": str(Path.home() / "lib" / "troubled.so")}

    def _spawn(self, **how):
        _note(subprocess.Popen(["sleep", "300"], **how).pid)

    def fit_pca(self, X, k, options):
        os.write(1, b"chatter from native code\n")
        if k == HANGS and not _file("cured").exists():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _file("hanging").touch()
            time.sleep(300)
        elif k == SEGFAULTS:
            os.kill(os.getpid(), signal.SIGSEGV)
        elif k == EXITS:
            print("last words", file=sys.stderr, flush=True)
            os._exit(3)
        elif k == RAISES or (k == ONE_SOLVER_FAILS and options.get("tol") == 1e-3):
            raise RuntimeError(f"cannot open {Path.home()}/secret/plan.txt")
        elif k == NO_MEMORY:
            np.empty(2**60, np.uint8)
        elif k == KILLED:
            os.kill(os.getpid(), signal.SIGKILL)
        elif k == RETURNS_NOTHING:
            return None
        elif k == LEAVES_GROUP:
            self._spawn(start_new_session=True)
        if k == WEAK_AXES:
            fitted = super().fit_pca(X, k + 1, options)
            return replace(fitted, axes=fitted.axes[1:], variances=fitted.variances[1:])
        return super().fit_pca(X, k, options)

    def project(self, X, fitted, options):
        scores, k = super().project(X, fitted, options), len(fitted.axes)
        if k == NAN_SCORES:
            return scores * np.nan
        return scores * fitted.whitening() if k == WHITENS else scores

    def fit_logistic(self, X, training, options):
        if X.shape[1] == OTHER_C:
            training = replace(training, C=training.C / 100)
        model = super().fit_logistic(np.nan_to_num(X), training, options)
        return replace(model, coef=model.coef * np.nan) if X.shape[1] == NAN_MODEL else model

    def predict(self, X, model, options):
        y_pred = super().predict(
            np.nan_to_num(X), replace(model, coef=np.nan_to_num(model.coef)), options
        )
        return {GUESSES: y_pred[::-1], NO_CLASS: y_pred + 7, TOO_FEW: y_pred[1:]}.get(
            X.shape[1], y_pred
        )


class Spy(NumpyBackend):
    """Writes down what it is given, apart from the toy problem."""

    name = "spy"

    def _tell(self, X, **what):
        if len(X) != 400:
            _file(f"{time.monotonic_ns()}.seen").write_bytes(pickle.dumps({"X": X, **what}))

    def fit_pca(self, X, k, options):
        self._tell(X, call="fit", k=k)
        return super().fit_pca(X, k, options)

    def fit_logistic(self, X, training, options):
        self._tell(X, call="train", training=training)
        return super().fit_logistic(X, training, options)

    def predict(self, X, model, options):
        self._tell(X, call="predict")
        return super().predict(X, model, options)


class Stillborn(NumpyBackend):
    name = "stillborn"

    def load(self):
        raise OSError("the driver is too old")


class Spinner(NumpyBackend):
    """Has a thread that never rests."""

    name = "spinner"

    def load(self):
        def spin():
            while True:
                hashlib.sha256(bytes(2**20))

        _note(os.getpid())
        _file("spinner").write_text(str(os.getpid()))
        threading.Thread(target=spin, daemon=True).start()
        return {}


class Witness(NumpyBackend):
    """Writes down the spinner's state in each of its own fits. It hangs as `Troubled` does."""

    name = "witness"

    def fit_pca(self, X, k, options):
        spinner = psutil.Process(int(_file("spinner").read_text()))
        with _file("states").open("a") as states:
            print(wait_until(lambda: spinner.status() == psutil.STATUS_STOPPED, 5), file=states)
        if k == HANGS:
            _file("hanging").touch()
            time.sleep(300)
        return super().fit_pca(X, k, options)


class Greedy(NumpyBackend):
    name = "greedy"
    summary = "fills a gigabyte when asked for 5 components"

    def fit_pca(self, X, k, options):
        if k == 5:
            self.hoard = np.ones(10**9, np.uint8)
            time.sleep(60)
        return super().fit_pca(X, k, options)
