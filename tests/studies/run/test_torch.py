"""The torch backends in the commands, on whichever device torch finds."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pcabench
from pcabench.measure import serve
from pcabench.measure.store import read_runs, save_run
from pcabench.studies.run.summary import comparisons
from tests.conftest import backend_or_skip, on_any_device, on_gpu
from tests.measure import made_up
from tests.problems import vectors

RUN = """
import sys, pcabench
found = pcabench.run(backends=sys.argv[1], rows=400, dims=16, components=4, classes=0, repeats=1,
                     out=sys.argv[2])
pcabench.pick(rows=400, dims=16, components=4, classes=0, results=sys.argv[2])
print("torch" in sys.modules)
"""


@pytest.mark.parametrize("name", [*on_any_device("torch"), on_gpu("torch-linalg")])
def test_results_name_the_device_that_only_the_worker_asked_for(name, tmp_path):
    backend = backend_or_skip(name)
    said = subprocess.check_output([sys.executable, "-c", RUN, name, tmp_path], text=True)
    assert said.strip() == "False"
    (record,) = read_runs(tmp_path)
    (info,) = record.backends
    assert (info.device, info.facts.get("gpu")) == (backend.device, backend.card())
    assert info.facts["torch_device"] == backend.place.device.type
    assert record.cells[-1].status == "ok"


@pytest.mark.parametrize("name", on_any_device("torch-linalg"))
def test_pca_lowrank_repeats_and_leaves_the_callers_generator_alone(name):
    backend, torch = backend_or_skip(name), pytest.importorskip("torch")
    X = backend.upload(vectors(300, 40))
    torch.manual_seed(5)
    expected = torch.rand(3, device=X.device)
    torch.manual_seed(5)
    first = backend.fit_pca(X, 6, {})
    assert torch.equal(torch.rand(3, device=X.device), expected)
    np.testing.assert_allclose(backend.fit_pca(X, 6, {}).axes, first.axes, atol=1e-5)


@pytest.mark.parametrize("name", on_any_device("torch"))
def test_an_allocation_that_torch_refuses_is_out_of_memory(name):
    backend = backend_or_skip(name)
    with pytest.raises(RuntimeError) as raised:
        backend.place.xp.empty(2**57, device=backend.place.device)
    assert serve._failure(raised.value)[0] == "out_of_memory"


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_torch_is_a_gpu_to_the_report_and_to_pick_only_if_it_ran_on_one(device, tmp_path):
    record = made_up.grid({"numpy": 1.0, "torch": 0.1})
    facts = {"gpu": "Made-up GPU"} if device == "gpu" else {}
    infos = record.backends[0], replace(record.backends[1], device=device, facts=facts)
    save_run(record := replace(record, backends=infos), tmp_path / "results.json")
    assert bool(comparisons([record])[0].gpu_speed_ups()) == (device == "gpu")
    picked = pcabench.pick(rows=5000, dims=128, components=16, classes=3, results=tmp_path)
    assert (picked.ranking[0].backend, picked.ranking[0].device) == ("torch", device)
    assert (picked.crossover is not None) == (device == "gpu")
