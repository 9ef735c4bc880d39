"""`pcabench inspect`."""

from typing import Annotated

from typer import Argument, Option

from pcabench.cli import options


@options.with_memory
@options.reads_data()
def inspect(
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    reading: options.Reading,
    components: Annotated[
        int | None, Option(metavar="K", help="Components to keep. [default: chosen by a sweep]")
    ] = None,
    explain: Annotated[
        str | None,
        Option(
            metavar="ROW,ROW", help="Rows to explain, counted from 0. [default: three examples]"
        ),
    ] = None,
    using: options.Using = None,
    sample: Annotated[int, Option(metavar="ROWS", help="Largest sample to use.")] = 20_000,
    out: options.Page = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Plot and explain a reduced space: t-SNE, UMAP, clusters, SHAP and LIME on one page."""
    from pcabench.io.outputs import check_outputs, name_stem, unused, write_text
    from pcabench.report.inspect.findings import print_inspection
    from pcabench.report.inspect.page import inspect_html
    from pcabench.report.terminal import console, say, status_line
    from pcabench.studies.inputs import input_files
    from pcabench.studies.inspect.study import inspect as study

    rows = options.whole_numbers(explain, "--explain")
    if out is not None and (out.is_dir() or not out.suffix):
        out /= "inspect.html"
    check_outputs(out, inputs=input_files(data, reading, using), overwrite=overwrite)
    dataset = options.loaded(data, reading)
    with status_line(console(stderr=True), "Splitting") as update:
        found = study(
            dataset,
            components=components,
            explain=rows,
            using=using,
            sample=sample,
            seed=seed,
            progress=update,
        )
        update("Drawing the page")
        page = inspect_html(found)

    out = out or unused(options.RESULTS_FOLDER / f"inspect-{name_stem(found.data)}.html")
    write_text(out, page)
    if as_json:
        options.print_json({**found.document(), "report": str(out)})
    else:
        print_inspection(console(), found, options.said(dataset))
    say(console(stderr=as_json), f"Report: {out}")
