"""`pcabench transform`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcabench.cli import options


@options.reads_data("vectors", "header")
def transform(
    model: Annotated[Path, Argument(help="The folder that sweep wrote, or its model.npz.")],
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    out: Annotated[Path, Option(metavar="FILE", help="The .npy file for the reduced vectors.")],
    reading: options.Reading,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each row's predicted label as CSV.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Apply a sweep's model to new vectors, block by block."""
    from pcabench.report.terminal import console, say
    from pcabench.studies.transform import transform as study

    done = study(model, data, out, predictions=predictions, overwrite=overwrite, **reading)
    if as_json:
        options.print_json(asdict(done))
        return
    kept = ", unreduced, since the model keeps the full width" * (done.components == done.dims)
    say(console(), f"Wrote {done.rows:,} x {done.components:,} {done.dtype} to {done.out}{kept}.")
    if done.predictions:
        say(console(), f"Wrote the predicted labels to {done.predictions}.")
