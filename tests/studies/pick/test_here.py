"""Calibrating, piloting and verifying for real, on tiny shapes. No test judges a time."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import pcabench
from pcabench.backends.fitted import model_of
from pcabench.backends.registry import get_backend
from pcabench.data.sources.base import ArraySource
from pcabench.data.sources.disk import DiskSource
from pcabench.errors import InputError
from pcabench.io import load
from pcabench.measure.referee.logistic import LogisticReferee
from pcabench.measure.store import read_runs
from pcabench.studies.pick import cache, calibration, sample, study
from pcabench.studies.pick.calibration import Step
from pcabench.studies.pick.shape import Shape
from tests.measure.in_process import in_process  # noqa: F401
from tests.studies import plugins
from tests.studies.pick.worlds import CPU, GPU, SLOW_CPU, Law, runs, stored

NAMES = ["numpy", "sklearn", "cupy", "dask"]
STEPS = (
    Step(Shape(1_500, 48, 8, 3), fewer_rows=500, repeats=2),
    Step(Shape(800, 64, 16, 0, "float16"), iterative=4),
)
ASKED = {"rows": 3_000, "dims": 48, "components": 8}


def shrink(patch):
    patch.setattr(calibration, "STEPS", STEPS)
    patch.setattr(calibration, "FURTHER_STEPS", ())
    patch.setattr(study, "backend_names", lambda: NAMES)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        return folder, pcabench.pick(**ASKED, save=folder / "saved")


@pytest.fixture
def calibrations(calibrated, tmp_path, monkeypatch):
    """Starts from a filled cache, and lists the calibrations that follow."""
    shutil.copytree(calibrated[0] / "cache", tmp_path / "cache")
    shrink(monkeypatch)
    made = []

    def again(*arguments):
        made.append(arguments)
        return read_runs(calibrated[0] / "saved")

    monkeypatch.setattr(cache, "calibrate", again)
    return made


def test_a_calibration_is_an_ordinary_result_that_gives_the_same_answer(calibrated):
    folder, picked = calibrated
    table = pcabench.read_results(folder / "saved").query("backend != 'cupy'")
    assert set(table.status) == {"ok"}
    assert table.decomposition_solver.str.startswith("randomized").sum() == 1
    pcabench.write_report(folder / "saved", folder / "page.html")
    elsewhere = pcabench.pick(**ASKED, results=folder / "saved")
    assert elsewhere.ranking == picked.ranking
    assert {each.backend for each in picked.ranking} >= {"numpy", "sklearn"}
    assert "cluster" in {each.backend: each.reason for each in picked.excluded}["dask"]
    assert "3 classes" in picked.assumptions[0]


def test_the_cache_serves_until_it_is_damaged_or_refused(calibrated, calibrations):
    assert pcabench.pick(**ASKED).ranking == calibrated[1].ranking
    assert not calibrations
    next(cache.cache_folder().rglob("*.json")).write_text("{")
    for how in ({}, {}, {"recalibrate": True}):
        pcabench.pick(**ASKED, **how)
    assert len(calibrations) == 2


def test_a_cache_that_cannot_be_written_costs_no_answer(calibrations, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert "could not be cached" in pcabench.pick(**ASKED).notes[0]


def test_the_key_changes_with_the_engine_a_library_the_threads_and_the_card(tmp_path, monkeypatch):
    (engine := tmp_path / "engine" / "moments.py").parent.mkdir()
    for path in (engine, library := tmp_path / "made_up_library.py"):
        path.write_text("__version__ = '1.0'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    monkeypatch.setattr(type(get_backend("cupy")), "modules", ("made_up_library",))
    monkeypatch.setattr(cache, "probe", lambda names, gpu: f"card {gpu} for {names}")

    def key(threads=2, gpu=0):
        return cache.cache_key(["numpy", "cupy"], threads, gpu)

    keys = [key(), key(threads=1), key(gpu=1)]
    assert key() == keys[0]
    for path in (engine, library):
        path.write_text("__version__ = '1.0.1'")
        keys.append(key())
    assert len(set(keys)) == 5


@pytest.mark.usefixtures("in_process")
def test_only_backends_that_are_too_quick_to_time_go_on_to_larger_shapes(monkeypatch):
    monkeypatch.setattr(calibration, "STEPS", STEPS[:1])
    monkeypatch.setattr(calibration, "FURTHER_STEPS", (Step(Shape(4_000, 48, 8)),))
    for limit, sizes in ((0, [1_500]), (1e9, [1_500, 4_000])):
        monkeypatch.setattr(calibration, "_TOO_QUICK_SECONDS", limit)
        found = calibration.calibrate(["numpy"], 1, None, print)
        assert [run.settings.rows[-1] for run in found] == sizes


@pytest.mark.usefixtures("in_process")
def test_the_pilot_counts_iterations_and_tightens_what_misses_on_this_data(calibrations):
    data = pcabench.synthetic(2_000, 48, 4)
    X = (data.X - data.X.mean(axis=0)) / 300  # the usual tol is now met almost at the start
    [usual] = pcabench.pick(**ASKED, backends="sklearn").ranking
    [found] = pcabench.pick(X, data.y, components=8, C=1e5, backends="sklearn").ranking
    assert found.classifier.options["tol"] < usual.classifier.options["tol"]
    left = {"X": X, "y": data.y}
    exec(found.python, left)
    assert found.iterations == pytest.approx(left["model"].n_iter_[0], abs=2)
    referee = LogisticReferee(ArraySource(left["Z"], data.codes), 1e5)
    assert referee.gap(model_of(left["model"], "lbfgs")) <= 1e-3


@pytest.mark.usefixtures("in_process")
def test_a_solver_that_fails_on_this_data_gives_way_to_one_that_does_not(calibrations):
    X = (np.random.default_rng(0).standard_normal((4_000, 32)) / np.arange(1, 33) + 1000).astype(
        "f4"
    )
    [found] = pcabench.pick(X, components=4, backends="sklearn").ranking
    assert found.decomposition.options["svd_solver"] == "randomized"


def test_a_backend_that_crashes_on_the_sample_cannot_win(calibrations, tmp_path, monkeypatch):
    plugins.install(tmp_path, monkeypatch)
    monkeypatch.setattr(study, "backend_names", lambda: ["troubled"])
    monkeypatch.setattr(study, "calibration", lambda *_: (runs({"troubled": CPU}), ""))
    picked = pcabench.pick(pcabench.synthetic(500, 32, 0), components=plugins.RAISES)
    assert picked.backend is None
    assert "troubled ended as crashed: RuntimeError" in picked.notes[-1]


@pytest.mark.usefixtures("in_process")
def test_another_machine_s_gpu_is_piloted_through_the_same_engine_here(tmp_path):
    data = pcabench.synthetic(2_000, 48, 3)
    results = stored(tmp_path / "results", runs({"cupy": GPU, "cuml": GPU}))
    picked = pcabench.pick(data, components=8, results=results)
    Z = pcabench.PCA(8).fit_transform(data.X)
    counted = pcabench.LogisticRegression().fit(Z, data.y).n_iter_[0]
    assert [each.iterations for each in picked.ranking] == pytest.approx([counted] * 2, abs=2)
    assert "unknown: cuml" in picked.notes[-1]


@pytest.mark.usefixtures("in_process")
def test_verify_runs_the_top_two_and_drops_one_that_misses(calibrations, monkeypatch):
    made_up = runs({"numpy": SLOW_CPU, "sklearn": CPU, "faiss": Law(1e-9)})
    monkeypatch.setattr(study, "calibration", lambda *_: (made_up, ""))
    picked = pcabench.pick(**ASKED, classes=0, verify=True)
    first, second, third = (each.measured_seconds for each in picked.ranking)
    assert (0 < first <= second, third) == (True, None)

    far = replace(pcabench.synthetic(3_000, 48, 0), recipe={})
    monkeypatch.setattr(study, "synthetic", lambda *_: replace(far, X=far.X + 3000))
    picked = pcabench.pick(**ASKED, classes=0, verify=True)
    assert picked.backend == "numpy"
    assert (picked.excluded[0].backend, "missed_target" in picked.excluded[0].reason) == (
        "sklearn",
        True,
    )


@pytest.mark.parametrize("form", ["npy", "parquet"])
@pytest.mark.usefixtures("in_process")
def test_of_a_file_on_disk_only_a_sample_is_read(form, calibrations, tmp_path, monkeypatch):
    data, path = pcabench.synthetic(40_000, 16, 3), tmp_path / f"rows.{form}"
    X, y = data.X[np.argsort(data.y)], np.sort(data.y)
    if form == "npy":
        np.save(path, X)
    else:
        import pyarrow as pa
        import pyarrow.parquet as pq

        column = pa.FixedSizeListArray.from_arrays(X.ravel(), 16)
        pq.write_table(pa.table({"embedding": column}), path, row_group_size=4_000)
    monkeypatch.setattr(load, "_too_large", lambda files: True)
    for name, value in {
        "_MOST_ROWS": 1_000,
        "_TIMED_BYTES": 64_000,
        "_DECODED_BYTES": 128_000,
    }.items():
        monkeypatch.setattr(sample, name, value)
    read, scan = [], DiskSource.scan
    monkeypatch.setattr(
        DiskSource, "scan", lambda self, *a: read.append(self.shape[0]) or scan(self, *a)
    )

    opened = sample.open_data(path, y, None, 4)
    assert sum(read) == 2_000
    assert set(opened.sample.y) == {0, 1, 2}
    found = {each.backend: each for each in pcabench.pick(path, y, components=4).ranking}
    assert (found["numpy"].streamed, found["sklearn"].streamed) == (True, False)
    assert found["sklearn"].peak_bytes > X.nbytes
    assert (
        found["sklearn"].further_fit_seconds
        < found["sklearn"].seconds - found["sklearn"].stages["read"]
    )
    assert found["numpy"].stages["read"] > 0


def test_bad_or_sparse_rows_are_refused_before_anything_is_measured(calibrations):
    X = np.ones((50, 4))
    X[17, 2] = np.nan
    with pytest.raises(InputError, match="counted from 0: 17"):
        pcabench.pick(X, components=2, recalibrate=True)
    with pytest.raises(InputError, match="sparse rows"):
        pcabench.pick(scipy.sparse.eye_array(50, format="csr"), components=2, recalibrate=True)
    assert not calibrations
