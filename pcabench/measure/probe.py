"""Find out whether a backend can run here, by starting it in a process of its own."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pcabench.backends.protocol import device_of
from pcabench.backends.registry import get_backend
from pcabench.errors import UnavailableError
from pcabench.measure.machine import anonymous
from pcabench.measure.records import BackendInfo
from pcabench.measure.worker import Worker, WorkerFailure, worker_environment


def probe(
    names: list[str], gpu: int | None = None, threads: int | None = None
) -> tuple[BackendInfo, ...]:
    with ThreadPoolExecutor(4) as pool:
        return tuple(pool.map(lambda name: _probe(name, gpu, threads), names))


def _probe(name: str, gpu: int | None, threads: int | None) -> BackendInfo:
    try:
        backend = get_backend(name)
    except UnavailableError as error:
        return BackendInfo(name, "", "cpu", (), "broken", anonymous(str(error)))
    info = BackendInfo(name, backend.summary, device_of(backend, {}), backend.tasks, "available")
    if reason := backend.why_missing():
        return replace(info, state="missing", reason=reason)
    with Worker(name, worker_environment(backend.environment, threads, gpu)) as worker:
        try:
            versions, facts, _ = worker.call("start")
        except WorkerFailure as failure:
            missing = failure.status == "unavailable"
            return replace(info, state="missing" if missing else "broken", reason=failure.detail)
    facts = {str(name): anonymous(str(fact)) for name, fact in facts.items()}
    return replace(info, device=device_of(backend, facts), versions=versions, facts=facts)
