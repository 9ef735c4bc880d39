"""`pcabench run`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from pcabench.cli import options
from pcabench.errors import InputError


@options.with_memory
@options.with_scheduler
@options.reads_data()
def run(
    data: Annotated[
        str | None, Argument(help=f"{options.DATA_HELP} [default: synthetic data]")
    ] = None,
    *,
    reading: options.Reading,
    using: options.Using = None,
    backends: Annotated[
        str | None,
        Option(metavar="A,B", help="Backends to measure. [default: all that can run here]"),
    ] = None,
    rows: Annotated[
        str | None, Option(metavar="N,N", help="Training set sizes. [default: up to three sizes]")
    ] = None,
    components: options.Components = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Folder for the results. [default: under pcabench-results]"),
    ] = None,
    reducer: Annotated[
        str, Option(metavar="pca|svd", help="PCA, or truncated SVD, which does not centre.")
    ] = "pca",
    C: options.Penalty = "auto",
    dims: Annotated[int | None, Option(help="Width of synthetic data. [default: 768]")] = None,
    classes: Annotated[
        int | None, Option(help="Classes of synthetic data; 0 for no labels. [default: 3]")
    ] = None,
    dtype: Annotated[
        str | None, Option(help="Cast to float16, float32 or float64. [default: as stored]")
    ] = None,
    seed: options.Seed = 0,
    threads: Annotated[
        int | None, Option(help="Limit on CPU threads. [default: all cores]")
    ] = None,
    device: Annotated[int | None, Option(help="Index of the GPU to use. [default: 0]")] = None,
    repeats: Annotated[int, Option(help="Timed passes of each configuration.")] = 5,
    processes: Annotated[
        int, Option(help="Time everything again in this many new processes; compare needs 5.")
    ] = 0,
    timeout: Annotated[
        float, Option(help="Time limit of each configuration in seconds, tuning included.")
    ] = 600,
    tune: Annotated[
        bool,
        Option(
            help="Also measure each backend at its fastest settings that meet the quality target."
        ),
    ] = True,
    baseline: Annotated[bool, Option(help="Also measure without reduction.")] = True,
    csv: options.Csv = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Measure accuracy against time over backends, data set sizes and component counts.

    Each configuration is saved as it ends. After an interrupt, the same command resumes.
    """
    from pcabench.io.outputs import check_outputs, together, write_text
    from pcabench.measure.store import RESULT_NAME, run_document
    from pcabench.measure.table import write_csv
    from pcabench.report.run.page import report_html
    from pcabench.report.run.progress import showing_progress
    from pcabench.report.run.terminal import print_runs
    from pcabench.report.terminal import console, say
    from pcabench.studies.inputs import input_files
    from pcabench.studies.run.folder import PAGE_NAME, check_folder
    from pcabench.studies.run.study import run as study

    if csv is not None and csv.name in (RESULT_NAME, PAGE_NAME):
        raise InputError(f"A run writes {csv.name} itself. Give --csv another name.")
    inputs = input_files(data, reading, using)
    check_outputs(csv, inputs=inputs, overwrite=overwrite)
    if out is not None:
        check_folder(out, inputs, csv)
    settings: dict[str, Any] = {
        "using": using,
        "backends": backends,
        "rows": options.whole_numbers(rows, "--rows"),
        "components": options.whole_numbers(components, "--components"),
        "reducer": reducer,
        "C": options.penalty(C),
        "dims": dims,
        "classes": classes,
        "dtype": dtype,
        "seed": seed,
        "threads": threads,
        "device": device,
        "repeats": repeats,
        "processes": processes,
        "timeout": timeout,
        "tune": tune,
        "baseline": baseline,
    }
    texts_only = {"vectors": "none"} if using and data not in (None, "synthetic") else {}
    errors, dataset = console(stderr=True), options.loaded(data, reading | texts_only)
    try:
        with showing_progress(errors) as progress:
            where: dict[str, Any] = {"out": out, "under": options.RESULTS_FOLDER}
            result = study(dataset, **settings, **where, overwrite=overwrite, progress=progress)
    except KeyboardInterrupt:
        again = "the same command" + " without --overwrite" * overwrite
        say(errors, f"Interrupted. What has finished is saved, and {again} resumes.")
        raise Exit(130) from None

    assert result.path is not None
    record, page = result.record, result.path.with_name(PAGE_NAME)
    if result.resumed:
        share = f"{result.resumed} of {len(record.cells)} configurations"
        say(errors, f"{share} were already in {result.path}.")
    with together():
        if result.resumed < len(record.cells) or not page.exists():
            write_text(page, report_html([record]))
        if csv is not None:
            write_csv(result.table, csv)
    if as_json:
        options.print_json(run_document(record))
    else:
        unsaid = tuple(note for note in record.notes if note not in options.said(dataset))
        print_runs(console(), [replace(record, notes=unsaid)])
    for name, path in (("Results", result.path), ("Report", page)):
        say(console(stderr=as_json), f"{name}: {path}")
