import builtins
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import pcabench
from pcabench.backends.registry import get_backend
from pcabench.data.sources.base import ArraySource
from pcabench.errors import OverBudgetError, UnsupportedError
from pcabench.runtime import threads
from pcabench.runtime.resources import Resources


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("PCABENCH_MEMORY", "3GB")
    monkeypatch.delenv("PCABENCH_SCHEDULER", raising=False)


def test_a_block_overrides_the_environment_in_every_thread_without_changing_it():
    before = dict(os.environ)
    with (
        pcabench.memory_budget("2GB"),
        pcabench.use_scheduler("here"),
        ThreadPoolExecutor() as pool,
    ):
        with pcabench.memory_budget(None), pcabench.use_scheduler(None):
            seen = pool.submit(Resources.current).result()
        assert dict(os.environ) == before
    assert seen.variables() == {"PCABENCH_MEMORY": "2000000000", "PCABENCH_SCHEDULER": "here"}
    assert Resources.current().variables() == {"PCABENCH_MEMORY": "3000000000"}


def test_budgets_may_end_in_any_order_as_those_of_two_threads_do():
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(pcabench.memory_budget("1GB"))
        second.enter_context(pcabench.memory_budget("2GB"))
        assert Resources.current().memory == 2e9
        first.close()
        assert Resources.current().memory == 2e9
    assert Resources.current().memory == 3e9


def test_a_bad_variable_is_refused_unless_it_is_overridden(monkeypatch):
    monkeypatch.setenv("PCABENCH_MEMORY", "lots")
    with pcabench.memory_budget("1GB"):
        assert Resources.current().memory == 1e9
    with pytest.raises(pcabench.InputError, match="not 'lots'"):
        pcabench.PCA(1).fit(np.eye(3))


def test_a_backend_keeps_to_the_resources_that_it_was_given():
    nothing = replace(Resources.current(), memory=0)
    X = np.broadcast_to(np.float32(1), (3000, 2000))
    with pytest.raises(UnsupportedError, match="allow more memory"):
        get_backend("numpy", nothing).fit_pca(ArraySource(X, streamed=True), 2, {})
    with pytest.raises(OverBudgetError, match="0 MB can be spared"):
        get_backend("sklearn", nothing).admit(X, np.arange(2500))


@pytest.mark.parametrize(("quota", "cores"), [("250000", 3), ("50000", 1), ("max", 8)])
def test_a_container_s_quota_limits_the_threads(monkeypatch, request, quota, cores):
    path, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open

    def opening(name, *how, **options):
        return io.StringIO(f"{quota} 100000") if name == path else opened(name, *how, **options)

    monkeypatch.setattr(builtins, "open", opening)
    monkeypatch.setattr(os.path, "exists", lambda name: name == path or exists(name))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    threads.cpu_count.cache_clear()
    request.addfinalizer(threads.cpu_count.cache_clear)
    assert threads.cpu_count() == cores
    with threadpool_limits(4):
        assert Resources.current().threads == min(cores, 4)
        assert len(set(threads.ordered_map(lambda _: threading.get_ident(), range(99)))) <= cores
