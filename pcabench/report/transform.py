"""What `transform` shows when it is done."""

from rich.console import Console

from pcabench.report.terminal import say
from pcabench.studies.transform.study import Transformed


def print_transformed(out: Console, done: Transformed) -> None:
    kept = ", unreduced, since the model keeps the full width" * (done.components == done.dims)
    if done.out:
        shape = f"{done.rows:,} x {done.components:,} {done.dtype}"
        say(out, f"Wrote {shape} to {done.out}{kept}.")
    if done.predictions:
        say(out, f"Wrote the predicted labels to {done.predictions}.")
