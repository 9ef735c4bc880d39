import sys
import threading
import time
from itertools import count
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pcabench.runtime import threads
from pcabench.runtime.threads import blas_architecture, ordered_map


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)


def test_blas_gets_its_threads_back_after_an_error():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    list(ordered_map(abs, [1, 2]))  # loads SciPy's BLAS
    before = counts()
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda n: 1 / n, [3, 2, 1, 0, 1, 2]))
    assert counts() == before


def test_another_package_s_blas_does_not_decide_our_kernels(monkeypatch):
    found = [
        SimpleNamespace(filepath="/numpy/faiss_cpu.libs/libopenblas.so", architecture="Prescott"),
        SimpleNamespace(filepath="/site/numpy.libs/libscipy_openblas.so", architecture="SkylakeX"),
    ]
    monkeypatch.setattr("pcabench.runtime.threads._blas", lambda: found)
    assert blas_architecture.__wrapped__() == "skylakex"
    del found[1]
    assert blas_architecture.__wrapped__() == "prescott"


def test_a_thread_limit_is_obeyed():
    with threadpool_limits(1):
        assert set(ordered_map(lambda _: threading.get_ident(), range(8))) == {
            threading.get_ident()
        }


@pytest.mark.parametrize("threads", [2, 5])
def test_each_item_is_done_once_and_given_in_order_also_when_nested(threads):
    done = []

    def work(n):
        done.append(n)
        time.sleep(n % 3 / 1e4)
        return sum(ordered_map(abs, [n, -n]))

    with threadpool_limits(threads):
        assert list(ordered_map(work, range(200))) == list(range(0, 400, 2))
    assert sorted(done) == list(range(200))


def test_two_items_run_side_by_side():
    meeting = threading.Barrier(2, timeout=30)
    with threadpool_limits(2):
        assert sorted(ordered_map(lambda _: meeting.wait(), range(2))) == [0, 1]


def test_the_first_error_in_order_is_raised_and_nothing_runs_on_after_it():
    running = set()

    def work(n):
        running.add(n)
        time.sleep(0.02 if n == 1 else 0.001)
        running.remove(n)
        raise ValueError(f"item {n}")

    with threadpool_limits(2), pytest.raises(ValueError, match="item 1"):
        list(ordered_map(work, range(1, 50)))
    assert not running


@pytest.mark.parametrize("moment", range(0, 40, 3))
def test_an_interrupt_after_any_call_leaves_the_threads_usable(moment):
    moments = count()

    def interrupt(frame, event, _):
        own = frame.f_code.co_qualname.startswith(("_Job.", "_first_result"))
        if own and event in ("call", "c_return") and next(moments) == moment + 15:
            raise KeyboardInterrupt

    with threadpool_limits(2):
        sys.setprofile(interrupt)
        try:
            with pytest.raises(KeyboardInterrupt):
                list(ordered_map(abs, range(100)))
        finally:
            sys.setprofile(None)
        test_two_items_run_side_by_side()


def test_every_thread_gets_one_blas_thread_where_the_count_is_its_own(monkeypatch):
    """As it is with MKL."""

    class Counts(threading.local):
        count = 3

        def get_num_threads(self):
            return self.count

        def set_num_threads(self, count):
            self.count = count

    library, together = Counts(), threading.Barrier(3, timeout=30)
    monkeypatch.setattr(threads, "_blas", lambda: [library])
    monkeypatch.setattr(threads, "_queues", {})
    seen = threads.ordered_map(lambda _: (together.wait(), library.count)[1], range(3))
    assert (list(seen), library.count) == ([1, 1, 1], 3)
