"""`pcabench pick`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pcabench.cli import options
from pcabench.errors import InputError


@options.reads_data("labels", "vectors", "header", "agreement")
def pick(
    data: Annotated[
        str | None, Argument(help=f"{options.DATA_HELP} Only a sample is read of a large file.")
    ] = None,
    *,
    reading: options.Reading,
    components: Annotated[str, Option(metavar="K", help="Number of principal components.")],
    rows: Annotated[
        str | None, Option(metavar="N", help="Number of rows, such as 2M, in place of DATA.")
    ] = None,
    dims: Annotated[
        int | None, Option(metavar="D", help="Number of dimensions, in place of DATA.")
    ] = None,
    classes: Annotated[
        int | None,
        Option(help="Number of classes, in place of DATA; 0 for PCA alone. [default: 3]"),
    ] = None,
    dtype: Annotated[
        str | None, Option(help="Cast to float16, float32 or float64. [default: as stored]")
    ] = None,
    C: Annotated[
        float,
        Option("--C", "-C", metavar="C", help="Inverse L2 penalty of the logistic regression."),
    ] = 1.0,
    fits: Annotated[
        int | None,
        Option(
            metavar="N", help="Rank by start-up and N fits. [default: one fit, already started]"
        ),
    ] = None,
    backends: Annotated[
        str | None, Option(metavar="A,B", help="Backends to rank. [default: all measured]")
    ] = None,
    results: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Answer from these measurements instead. May be repeated."),
    ] = None,
    verify: Annotated[
        bool, Option("--verify", help="Time the two best backends at full size.")
    ] = False,
    threads: Annotated[
        int | None, Option(help="Limit on CPU threads. [default: all cores]")
    ] = None,
    device: Annotated[int | None, Option(help="Index of the GPU to use. [default: 0]")] = None,
    memory: options.Memory = None,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Measure this machine again, ignoring the cache.")
    ] = False,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Write the calibration there, for --results.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Predict which backend is fastest for a file, or for a number of rows and dimensions.

    The first call measures this machine for about 20 seconds, and later ones use that.
    """
    from pcabench.report.pick import print_pick
    from pcabench.report.terminal import console
    from pcabench.studies.pick import pick as study

    settings: dict[str, Any] = {
        "components": _one(components, "--components"),
        "rows": _one(rows, "--rows"),
        "dims": dims,
        "classes": classes,
        "dtype": dtype,
        "C": C,
        "fits": fits,
        "backends": backends,
        "results": results or None,
        "verify": verify,
        "threads": threads,
        "device": device,
        "memory": memory,
        "recalibrate": recalibrate,
        "save": save,
    }
    # The spinner redraws rarely, so that it takes nothing from what is being timed.
    with console(stderr=True).status("Looking at the data", refresh_per_second=1) as status:
        picked = study(data, **reading, **settings, progress=status.update)
    if as_json:
        options.print_json(picked.document())
    else:
        print_pick(console(), picked)


def _one(text: str | None, option: str) -> int | None:
    if (numbers := options.whole_numbers(text, option)) is None:
        return None
    if len(numbers) > 1:
        raise InputError(f"{option} takes one number here, such as 256 or 2M, not {text!r}.")
    return numbers[0]
