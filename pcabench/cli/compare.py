"""`pcabench compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from pcabench.cli import options
from pcabench.errors import InputError

_SIDE = "A result file or folder, a git revision, a checkout, or a Python environment."


@options.reads_data()
def compare(
    base: Annotated[str, Argument(help=_SIDE)],
    head: Annotated[str, Argument(help="What to compare with BASE, of the same kind.")],
    slower: Annotated[
        float | None,
        Option(
            metavar="PERCENT", help="Smallest slowdown that fails. [default: 10 live, 20 stored]"
        ),
    ] = None,
    data: Annotated[
        str | None, Option(metavar="FILE", help="Vectors to measure on. [default: synthetic data]")
    ] = None,
    *,
    reading: options.Reading,
    backends: Annotated[
        str | None,
        Option(metavar="A,B", help="Backends to measure. [default: all that either side has]"),
    ] = None,
    rows: Annotated[
        str | None, Option(metavar="N,N", help="Training rows. [default: 8000, or all of --data]")
    ] = None,
    components: options.Components = None,
    reducer: Annotated[
        str | None, Option(metavar="pca|svd", help="PCA or truncated SVD. [default: pca]")
    ] = None,
    C: Annotated[
        str | None,
        Option("--C", "-C", metavar="C", help="Inverse L2 penalty, or auto. [default: 1]"),
    ] = None,
    dims: Annotated[int | None, Option(help="Width of synthetic data. [default: 768]")] = None,
    classes: Annotated[int | None, Option(help="Classes of synthetic data. [default: 3]")] = None,
    dtype: Annotated[
        str | None, Option(help="Cast to float16, float32 or float64. [default: as stored]")
    ] = None,
    seed: Annotated[int | None, Option(help="Seed of the data and the split. [default: 0]")] = None,
    baseline: Annotated[
        bool | None, Option(help="Also measure without reduction. [default: no]")
    ] = None,
    threads: Annotated[int | None, Option(help="CPU threads of each process. [default: 1]")] = None,
    device: Annotated[int | None, Option(help="Index of the GPU to use. [default: 0]")] = None,
    processes: Annotated[
        int | None, Option(help="Fresh processes for each side. [default: 5]")
    ] = None,
    repeats: Annotated[
        int | None, Option(help="Timed passes in each process. [default: 2]")
    ] = None,
    timeout: Annotated[
        float | None, Option(help="Seconds a configuration may take in one process. [default: 120]")
    ] = None,
    budget: Annotated[
        float | None,
        Option(help="Stop re-measuring unclear results after these seconds. [default: 180]"),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep what was measured as base.json and head.json."),
    ] = None,
    markdown: Annotated[
        bool, Option("--markdown", help="Print Markdown for a pull request.")
    ] = False,
    everything: Annotated[bool, Option("--all", help="Show every metric, changed or not.")] = False,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Check whether HEAD is slower, larger or less accurate than BASE.

    Two stored results are read. Revisions, checkouts and environments are measured side by side,
    and the options from --data to --out say how.

    Exit 0: nothing got worse. 1: something did. 2: it cannot be told, and the reason is given.
    """
    from pcabench.report import compare as compare_text
    from pcabench.report.terminal import console, say
    from pcabench.studies.compare.study import checked_files
    from pcabench.studies.compare.study import compare as study
    from pcabench.studies.inputs import input_files

    if markdown and as_json:
        raise InputError("Choose --markdown or --json, not both.")
    checked_files(out, input_files(data, reading), overwrite)
    work: dict[str, Any] = {
        "data": options.loaded(data, reading),
        "backends": backends,
        "rows": options.whole_numbers(rows, "--rows"),
        "components": options.whole_numbers(components, "--components"),
        "reducer": reducer,
        "C": None if C is None else options.penalty(C),
        "dims": dims,
        "classes": classes,
        "dtype": dtype,
        "seed": seed,
        "baseline": baseline,
        "threads": threads,
        "device": device,
        "processes": processes,
        "repeats": repeats,
        "timeout": timeout,
        "budget": budget,
    }
    errors = console(stderr=True)
    ruling = study(
        base,
        head,
        slower=slower,
        out=out,
        overwrite=overwrite,
        progress=lambda text: say(errors, text, "dim"),
        **{name: value for name, value in work.items() if value is not None},
    )
    if as_json:
        options.print_json(ruling.as_dict())
    elif markdown:
        print(compare_text.markdown(ruling), end="")
    else:
        compare_text.print_ruling(console(), ruling, everything=everything)
    if ruling.reasons:
        say(errors, f"pcabench: {' '.join(ruling.reasons[:3])}")
    raise Exit(ruling.exit_code)
