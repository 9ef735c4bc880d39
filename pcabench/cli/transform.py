"""`pcabench transform`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcabench.cli import options


@options.reads_data("vectors", "texts", "header")
def transform(
    model: Annotated[Path, Argument(help="The folder that sweep wrote, or its model.npz.")],
    data: Annotated[str, Argument(help=f"{options.DATA_HELP} Or texts, for a model of texts.")],
    reading: options.Reading,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The .npy file for the reduced vectors.")
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's predicted label as CSV.")
    ] = None,
    using: Annotated[
        str | None,
        Option(metavar="PATH", help="Where the model folder or the word vectors have moved to."),
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Apply a sweep's model to new vectors or texts, block by block."""
    from pcabench.report.terminal import console
    from pcabench.report.transform import print_transformed
    from pcabench.studies.transform.study import transform as study

    done = study(
        model, data, out, predictions=predictions, using=using, overwrite=overwrite, **reading
    )
    if as_json:
        options.print_json(asdict(done))
    else:
        print_transformed(console(), done)
