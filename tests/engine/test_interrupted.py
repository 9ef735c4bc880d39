"""An interrupt at any step near shared state gives KeyboardInterrupt and changes nothing."""

import sys
import threading
from collections import Counter
from functools import partial

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from pcabench import PCA
from pcabench.data.sources import disk
from pcabench.data.sources.base import ArraySource
from pcabench.data.sources.shared import sharing_passes
from pcabench.runtime import interrupts, threads
from pcabench.runtime.interrupts import interruptible
from pcabench.runtime.threads import each, ordered_map
from tests.engine.interrupted import changes, fits, state
from tests.problems import vectors

pytestmark = [
    pytest.mark.usefixtures("two_cores"),
    # A file that is interrupted between `open` and its `with` is closed when it is collected.
    pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning"),
]

EVENTS, TOOL = sys.monitoring.events, 4
DELICATE = (
    *(module.__file__ for module in (disk, interrupts, threads)),
    *("contextlib.py", "warnings.py"),
    *("_ufunc_config.py", "_core/_internal.py", "threadpoolctl.py", "threading.py"),
)


def watched(work, at_step):
    """Calls `at_step` where Python looks for signals: as a function starts, and after a C call."""
    me, events = threading.get_ident(), (EVENTS.PY_START, EVENTS.PY_RESUME, EVENTS.C_RETURN)

    def step(code, offset, *_):
        if threading.get_ident() == me and code is not watched.__code__:
            at_step((code, offset))

    sys.monitoring.use_tool_id(TOOL, "interrupts")
    try:
        for event in events:
            sys.monitoring.register_callback(TOOL, event, step)
        sys.monitoring.set_events(TOOL, EVENTS.PY_START | EVENTS.PY_RESUME | EVENTS.CALL)
        work()
    finally:
        sys.monitoring.set_events(TOOL, 0)
        sys.monitoring.free_tool_id(TOOL)


def interrupt_everywhere(work, delicate, others=10):
    """At the first visit to each delicate step, and at some of all the steps."""
    steps = []
    with threadpool_limits(2):
        work()
        watched(work, steps.append)
        before, landed = state(pools := ThreadpoolController()), 0
        moments = [(step, 1) for step in dict.fromkeys(steps) if delicate(step[0])]
        spread = range(0, len(steps), len(steps) // others)
        for moment in moments + [(steps[i], steps[: i + 1].count(steps[i])) for i in spread]:
            visits, ended = Counter(), None

            def interrupt(step, visits=visits, moment=moment):
                if step == moment[0]:
                    visits[step] += 1
                    if visits[step] == moment[1]:
                        raise KeyboardInterrupt

            try:
                watched(work, interrupt)
            except KeyboardInterrupt as error:
                ended, landed = error, landed + 1  # kept, as a notebook keeps it
            # Which thread gets a block varies, so not every step comes again.
            assert (ended is not None) == (visits[moment[0]] >= moment[1]), moment
            assert changes(before, pools) == [], moment
    assert landed >= max(len(moments), others) // 2


@pytest.fixture(scope="module")
def works(tmp_path_factory):
    return fits(tmp_path_factory.mktemp("shards"))


@pytest.mark.parametrize(
    "name", ["pca", "wide svd", "sparse svd", "streamed pca", "logistic", "sparse logistic"]
)
def test_a_fit_leaves_no_trace(works, name):
    interrupt_everywhere(works[name], lambda code: code.co_filename.endswith(DELICATE))


@pytest.mark.parametrize("name", ["streamed logistic", "sweep"])
def test_a_longer_fit_leaves_no_trace(works, name):
    interrupt_everywhere(works[name], lambda code: code.co_qualname.startswith(("_Claim", "errs")))


def test_fits_that_share_their_passes_leave_no_trace():
    def work(source):
        return [source.sum(lambda block: (block.X.sum(),)) for _ in range(2)]

    shared = partial(interruptible(sharing_passes), ArraySource(vectors(9000, 2)), [work] * 3)
    interrupt_everywhere(shared, lambda code: code.co_filename.endswith(("shared.py", *DELICATE)))


def test_torch_keeps_its_precision():
    torch = pytest.importorskip("torch")
    work = partial(PCA(2, backend="torch").fit, torch.tensor(vectors(50, 4)))
    before = (products := torch.backends.mkldnn.matmul).fp32_precision
    products.fp32_precision = "bf16"
    try:
        with torch.autocast("cpu", torch.bfloat16):
            interrupt_everywhere(
                work, lambda code: code.co_qualname.startswith(("Place.a", "Undo"))
            )
    finally:
        products.fp32_precision = before


def test_another_thread_s_long_job_ends_at_its_next_block():
    both, stopped = threading.Barrier(2, timeout=30), []

    def job(_):
        both.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        stopped.append(True)
        stopped[0] = sum(ordered_map(bool, range(10**8))) < 0

    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        each(job, range(2))
    assert stopped == [True]
