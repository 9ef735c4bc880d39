import gc
import hashlib
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pcabench.measure import clock


def test_a_stage_includes_its_own_queued_work_and_none_from_before(monkeypatch):
    device = {"now": 0.0, "queued": 100.0}

    def wait():
        device["now"] += device["queued"]
        device["queued"] = 0.0

    monkeypatch.setattr(clock.time, "perf_counter", lambda: device["now"])
    timer = clock.Clock(wait)
    with timer.stage("fit"):
        device["queued"] += 3
    assert timer.seconds == {"fit": 3}


def test_giving_up_passes_through_a_librarys_own_handlers():
    def library():
        try:
            time.sleep(60)
        except Exception:
            return

    before = signal.getsignal(signal.SIGALRM)
    with pytest.raises(clock.TimeLimitExceeded), clock.give_up_after(0.01):
        library()
    assert signal.getsignal(signal.SIGALRM) == before


def test_no_alarm_is_left_set_after_work_that_ends_in_time():
    with clock.give_up_after(600):
        pass
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.parametrize(("spinning", "naps"), [(0, 0), (7, 7), (10**6, 30)])
def test_settle_waits_while_threads_spin_but_not_for_ever(monkeypatch, spinning, naps):
    taken = []
    monkeypatch.setattr(clock.time, "sleep", taken.append)
    monkeypatch.setattr(clock.time, "monotonic", lambda: len(taken) / 100)
    monkeypatch.setattr(clock, "_spinning", lambda: len(taken) < spinning)
    clock.settle()
    assert len(taken) == naps


@pytest.mark.parametrize("linux", [True, False])
def test_a_thread_at_work_is_noticed(monkeypatch, tmp_path, linux):
    if not linux:
        monkeypatch.setattr(clock, "_THREADS", tmp_path / "absent")
    stop, block = threading.Event(), bytes(2**22)

    def spin():
        while not stop.is_set():
            hashlib.sha256(block)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(spin)
        try:
            assert any(clock._spinning() for _ in range(2000))
        finally:
            stop.set()
    assert not all(clock._spinning() for _ in range(2000))


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({"most": 3}, 3),
        ({"most": 0}, 1),
        ({"seconds": 10}, 4),
        ({"most": 2, "seconds": 10}, 2),
    ],
)
def test_sampling_ends_at_the_first_limit(limits, count):
    samples = clock.sample(lambda: {"fit": 1, "train": 2}, **limits)
    assert samples == {"fit": (1,) * count, "train": (2,) * count}


@pytest.mark.parametrize("collecting", [True, False])
def test_calls_run_without_the_garbage_collector_and_leave_it_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        times, collected = clock.time_calls(gc.isenabled, 3)
        assert (len(times), collected, gc.isenabled()) == (3, False, collecting)
    finally:
        gc.enable()
