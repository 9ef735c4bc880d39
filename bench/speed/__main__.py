"""Time the engine against the best tuned peer, and print the speed table."""

import argparse
import pkgutil
import re
import sys
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.speed.case import PEERS, Case
from bench.speed.ceilings import measure_ceilings
from bench.speed.race import race
from bench.speed.results import Results
from bench.speed.table import table
from pcabench.backends.registry import get_backend
from pcabench.errors import UnavailableError
from pcabench.measure.machine import blas_kernels, describe_machine, versions
from pcabench.measure.typed_json import read_record, save_record
from pcabench.runtime.threads import cpu_count

_FOLDER = Path("results", "speed")
_LIBRARIES = ("numpy", "scipy", *PEERS)


def all_cases() -> list[Case]:
    names = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [import_module(f"bench.speed.{name}") for name in names if name.endswith("_cases")]
    return [case for module in modules for case in module.CASES]


def measure(cases: list[Case], results: Results, path: Path, retune: bool) -> None:
    for case in cases:
        threads = case.threads or cpu_count()
        before = results.cases.get(case.name) or results.cases.get(case.like)
        if str(threads) not in results.ceilings:
            with threadpool_limits(threads):
                results.ceilings[str(threads)] = measure_ceilings()
        finalists = before.finalists if before and not retune else ()
        try:
            outcome = race(case, threads, results.ceilings[str(threads)], finalists)
        except UnavailableError as error:
            print(f"{case.name}: skipped, since {error}", file=sys.stderr)
            continue
        results.cases[case.name] = outcome
        save_record(results, path)
        print(f"{case.name}: {outcome.ratio:.2f}x", file=sys.stderr, flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m bench.speed", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="cases, such as 'pca-*' [all]")
    parser.add_argument("--out", type=Path, help="the one file to add to and show")
    parser.add_argument("--retune", action="store_true", help="forget the peers' settings")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="name the cases")
    mode.add_argument("--show", action="store_true", help="print stored results, timing nothing")
    given, known = parser.parse_args(arguments), all_cases()
    if unknown := [p for p in given.names if not any(fnmatch(case.name, p) for case in known)]:
        parser.error(f"no case is called {unknown[0]}; see --list")
    cases = [case for case in known if any(fnmatch(case.name, p) for p in given.names)]
    if given.list:
        print("\n".join(f"{case.name:24}{case.work}" for case in cases))
        return

    machine = describe_machine()
    name = re.sub(r"\W+", "-", f"{machine.cpu} {machine.cores} cores".lower())
    release = ".".join(versions(("sklearn",))["sklearn"].split(".")[:2])
    path = given.out or _FOLDER / f"{name}-sklearn-{release}.json"
    if not given.show:
        software = versions(_importable()) | {"blas": blas_kernels()}
        results = read_record(Results, path) if path.exists() else Results(machine, software)
        if (results.machine, results.versions) != (machine, software):
            parser.error(f"{path} is of another machine or other versions; move it, or give --out")
        measure(cases, results, path, given.retune)
    paths = [path] if given.out else sorted(_FOLDER.glob("*.json"))
    if stored := [read_record(Results, each) for each in paths if each.exists()]:
        print(table(cases, stored))
    elif given.show:
        parser.error(f"there is no {path}")


def _importable() -> tuple[str, ...]:
    """The libraries that race here. A peer that is left out says why."""
    reasons = {name: get_backend(name).why_unavailable() for name in PEERS if name in _LIBRARIES}
    for name, reason in reasons.items():
        if reason:
            print(f"{name}: left out, since {reason}", file=sys.stderr)
    return tuple(name for name in _LIBRARIES if not reasons.get(name))


if __name__ == "__main__":
    main()
