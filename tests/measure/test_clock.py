import signal
import time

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
    with pytest.raises(clock.Overtaken), clock.give_up_after(0.01):
        library()
    assert signal.getsignal(signal.SIGALRM) == before


def test_no_alarm_is_left_set_after_work_that_ends_in_time():
    with clock.give_up_after(600):
        pass
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.parametrize(("spinning", "naps"), [(0, 1), (7, 8), (10**6, 60)])
def test_settle_waits_while_threads_spin_but_not_for_ever(monkeypatch, spinning, naps):
    taken = []
    monkeypatch.setattr(clock.time, "sleep", taken.append)
    monkeypatch.setattr(clock.time, "process_time", lambda: sum(taken[:spinning]))
    clock.settle()
    assert len(taken) == naps
