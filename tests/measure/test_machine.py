import platform

import pytest

from pcabench.measure.machine import anonymous
from pcabench.measure.worker import worker_environment


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cannot open '/home/ada/venv/lib/x.so': no", "cannot open 'x.so': no"),
        ("no room in /home/ada", "no room in <user>"),
        ("ada@lab-7: refused\n twice", "<user>@<host>: refused twice"),
        ("adaptive float32/float64 at 3 GB/s", "adaptive float32/float64 at 3 GB/s"),
        ("x" * 999, "x" * 297 + "..."),
    ],
    ids=range(5),
)
def test_an_error_loses_its_paths_host_and_user(monkeypatch, message, expected):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setattr(platform, "node", lambda: "lab-7")
    assert anonymous(message) == expected


@pytest.mark.parametrize(("given", "gpu", "seen"), [(None, 1, "1"), ("4,6", 1, "6"), ("4", 1, "")])
def test_a_worker_gets_only_a_card_that_we_were_given(monkeypatch, given, gpu, seen):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if given:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    monkeypatch.setenv("CUML_ACCEL_ENABLED", "1")
    environment = worker_environment({"OWN": "1"}, 3, gpu)
    assert environment["CUDA_VISIBLE_DEVICES"] == seen
    assert (environment["OWN"], environment["OMP_NUM_THREADS"]) == ("1", "3")
    assert "CUML_ACCEL_ENABLED" not in environment
