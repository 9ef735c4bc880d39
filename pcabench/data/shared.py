"""Several computations over one slow source, which read each block once between them."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from queue import SimpleQueue
from typing import TypeVar

from pcabench.data.arrays import Array, HostArray, Place
from pcabench.data.source import DEFAULT_BLOCK_ROWS, Block, Source, Summand, View

T = TypeVar("T")
type _Request = tuple[Summand, int, "Future[list[Array]]"]


def sharing_passes[T](source: Source, works: Sequence[Callable[[Source], T]]) -> list[T]:
    """Each work's result on `source`. Their calls of `sum` wait for each other and share a pass.

    Between passes the works run one at a time, so their memory does not add up, and the results
    do not depend on timing.
    """
    if len(works) == 1:
        return [works[0](source)]
    heard: SimpleQueue[_Request | None] = SimpleQueue()
    stopped = threading.Event()
    results: list[Future[T]] = []

    def begin(work: Callable[[Source], T]) -> None:
        results.append(threads.submit(work, _Waiting(source, heard, stopped)))
        results[-1].add_done_callback(lambda _: heard.put(None))

    turns: list[Callable[[], object]] = [partial(begin, work) for work in works]
    waiting: list[_Request] = []
    with ThreadPoolExecutor(len(works), "pcabench-shared") as threads:
        try:
            while turns:
                requests = []
                for turn in turns:
                    turn()
                    if request := heard.get():
                        requests.append(request)
                        waiting.append(request)
                    for result in filter(Future.done, results):
                        result.result()  # one failure ends them all
                waiting, totals = requests, _one_pass(source, requests) if requests else []
                turns = [partial(r[2].set_result, t) for r, t in zip(requests, totals, strict=True)]
        finally:
            stopped.set()
            while not heard.empty():
                waiting += filter(None, [heard.get()])
            for _, _, answer in waiting:
                answer.cancel()
    return [result.result() for result in results]


class _Waiting(View):
    def __init__(
        self, parent: Source, heard: "SimpleQueue[_Request | None]", stopped: threading.Event
    ) -> None:
        super().__init__(parent)
        self._heard, self._stopped = heard, stopped

    def _through(self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        return function

    def select(self, rows: HostArray) -> Source:
        return self._parent.select(rows)

    def sum(self, function: Summand, rows: int = DEFAULT_BLOCK_ROWS) -> list[Array]:
        answer: Future[list[Array]] = Future()
        self._heard.put((function, rows, answer))
        if self._stopped.is_set():
            raise CancelledError
        return answer.result()


def _one_pass(source: Source, requests: list[_Request]) -> list[list[Array]]:
    lengths: list[int] = []

    def all_parts(block: Block) -> tuple[Array, ...]:
        place = Place.of(block.X)
        block = replace(block, X=place.cast(block.X, place.work_dtype(block.X.dtype)))
        parts = [function(block) for function, _, _ in requests]
        lengths[:] = map(len, parts)
        return tuple(chain.from_iterable(parts))

    totals = iter(source.sum(all_parts, min(rows for _, rows, _ in requests)))
    return [list(islice(totals, length)) for length in lengths]
