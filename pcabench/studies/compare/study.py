"""Did a change make anything slower, larger or less accurate?"""

import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pcabench.errors import InputError
from pcabench.io.outputs import check_outputs, together
from pcabench.measure.store import save_run
from pcabench.studies.compare import sides as compare_sides
from pcabench.studies.compare.live import LiveComparison, Work
from pcabench.studies.compare.readings import Side, read_side, side_of_runs
from pcabench.studies.compare.rules import LIVE_TIME, STORED_TIME, Check, Limit, Rules
from pcabench.studies.inputs import input_files


@dataclass(frozen=True)
class Ruling:
    base: str
    head: str
    live: bool
    time_limit: Limit
    checks: tuple[Check, ...]
    software: dict[str, tuple[str, str]]
    """The versions that differ between the sides."""

    @property
    def verdict(self) -> Literal["pass", "worse", "undecided"]:
        """One figure that is surely worse settles it, whatever else could not be told."""
        found = {check.verdict for check in self.checks}
        return "worse" if "worse" in found else "undecided" if "undecided" in found else "pass"

    @property
    def exit_code(self) -> int:
        return ("pass", "worse", "undecided").index(self.verdict)

    @property
    def reasons(self) -> list[str]:
        """Why figures are undecided."""
        return list(dict.fromkeys(c.reason for c in self.checks if c.verdict == "undecided"))

    def as_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "reasons": self.reasons, **asdict(self)}


def compare(
    base: str | os.PathLike[str],
    head: str | os.PathLike[str],
    *,
    slower: float | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Callable[[str], None] | None = None,
    **work: Any,
) -> Ruling:
    """Do what `pcabench compare` does; the arguments are its options.

    `base` and `head` are both stored results, or else each is a git revision, a checkout or a
    Python environment. `slower` is the time limit in percent. `work` takes the fields of `Work`.
    """
    given = [os.fspath(base), os.fspath(head)]
    if slower is not None and not 0 < slower < math.inf:
        raise InputError(f"slower must be a percentage above 0, not {slower}.")
    for name in given:
        if not name or not Path(name).exists():
            compare_sides.commit_of(name)
    stored = [compare_sides.is_stored(name) for name in given]
    if stored[0] != stored[1]:
        raise InputError(
            f"{given[stored[1]]} is taken for stored results, and {given[stored[0]]} for code to "
            "measure. Give two of one kind."
        )
    live = not stored[0]
    limit = LIVE_TIME if live else STORED_TIME
    rules = Rules(limit if slower is None else replace(limit, relative=slower / 100), live)

    if live:
        inputs = [*map(Path, given), *input_files(work.get("data"), work)]
        files = checked_files(out, inputs, overwrite)
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            places = list(map(compare_sides.installation, given, (Path(one), Path(other))))
            comparison = LiveComparison(places, Work(**work), progress or (lambda _: None))
            checks, runs = comparison.rule(rules)
        with together():
            for run, file in zip(runs, files, strict=False):
                save_run(run, file)
        given, sides = [place.label for place in places], [side_of_runs([run]) for run in runs]
    else:
        if unused := [*work, *["out"] * (out is not None)]:
            raise InputError(f"{unused[0]} applies to measuring, and these results are stored.")
        sides = [read_side(Path(name)) for name in given]
        checks = rules.check(sides[0], sides[1])
    _need_something(checks, *sides)
    old, new = (side.software for side in sides)
    software = {
        name: (old[name], new[name]) for name in old if new.get(name, old[name]) != old[name]
    }
    return Ruling(given[0], given[1], live, rules.time, tuple(checks), software)


def checked_files(
    out: str | os.PathLike[str] | None, inputs: list[Path], overwrite: bool
) -> list[Path]:
    """Where the measurements of base and head are kept, if anywhere."""
    if out is None:
        return []
    files = [Path(out, "base.json"), Path(out, "head.json")]
    check_outputs(*files, folder=Path(out), inputs=inputs, overwrite=overwrite)
    return files


def _need_something(checks: list[Check], base: Side, head: Side) -> None:
    if not base.readings.keys() & head.readings.keys():
        reason = next((check.reason for check in checks if check.reason), "")
        reason = reason or "No configuration is in both results."
        raise InputError(f"There is nothing to compare. {reason}")
    if all(check.verdict == "not judged" for check in checks):
        example = (
            f"{checks[0].cell}: {checks[0].base}" if checks else "all were skipped or unsupported"
        )
        raise InputError(f"There is nothing to compare, since nothing ran in base ({example}).")
    if all(
        c.verdict == "not judged" or (c.metric, c.verdict) == ("status", "same") for c in checks
    ):
        reason = next((check.reason for check in checks if check.reason), "")
        raise InputError(f"There is no time, memory or quality to compare. {reason}".strip())
