"""Several computations over one slow source, which read each block once between them."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from queue import SimpleQueue

from pcabench.data.sources.base import DEFAULT_BLOCK_ROWS, Block, Source, Summand
from pcabench.data.sources.views import View
from pcabench.runtime.arrays import Array, HostArray, Place
from pcabench.runtime.threads import in_background

type _Request = tuple[Summand, int]
type _Inbox = SimpleQueue[_Request | BaseException | None]
"""From the work that is running: a sum that it waits for, its error, or None once it is done."""


def sharing_passes[T](source: Source, works: Sequence[Callable[[Source], T]]) -> list[T]:
    """Each work's result on `source`. Their calls of `sum` wait for each other and share a pass.

    Between passes the works run one at a time, so their memory does not add up, and the results
    do not depend on timing.
    """
    if len(works) == 1:
        return [works[0](source)]
    inbox: _Inbox = SimpleQueue()
    views, results = [_SharedView(source, inbox) for _ in works], dict[int, T]()

    def run(number: int) -> None:
        try:
            views[number].wait_turn()
            results[number] = works[number](views[number])
            inbox.put(None)
        except BaseException as error:
            inbox.put(error)

    def stop() -> None:
        for view in views:
            view.answers.put(None)

    runs = [partial(run, number) for number in range(len(works))]
    turns: dict[_SharedView, list[Array]] = {view: [] for view in views}
    with in_background(runs, stop):
        while turns:
            requests = {}
            for view, totals in turns.items():
                view.answers.put(totals)
                if isinstance(message := inbox.get(), BaseException):
                    raise message  # one failure ends them all
                if message:
                    requests[view] = message
            found = _one_pass(source, list(requests.values())) if requests else []
            turns = dict(zip(requests, found, strict=True))
    return [results[number] for number in range(len(works))]


class _SharedView(View):
    def __init__(self, parent: Source, inbox: _Inbox) -> None:
        super().__init__(parent)
        self._inbox, self.answers = inbox, SimpleQueue[list[Array] | None]()

    def wait_turn(self) -> list[Array]:
        if (totals := self.answers.get()) is None:
            raise CancelledError
        return totals

    def _through[T](self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        return function

    def select(self, rows: HostArray) -> Source:
        return self._parent.select(rows)

    def sum(self, function: Summand, rows: int = DEFAULT_BLOCK_ROWS) -> list[Array]:
        self._inbox.put((function, rows))
        return self.wait_turn()


def _one_pass(source: Source, requests: list[_Request]) -> list[list[Array]]:
    lengths: list[int] = []

    def all_parts(block: Block) -> tuple[Array, ...]:
        place = Place.of(block.X)
        block = replace(block, X=place.cast(block.X, place.work_dtype(block.X.dtype)))
        parts = [function(block) for function, _ in requests]
        lengths[:] = map(len, parts)
        return tuple(chain.from_iterable(parts))

    totals = iter(source.sum(all_parts, min(rows for _, rows in requests)))
    return [list(islice(totals, length)) for length in lengths]
