"""`pcabench report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcabench.cli import options
from pcabench.errors import InputError


def report(
    results: Annotated[list[Path], Argument(help="Result files or folders, from any machines.")],
    out: options.Page = None,
    chart: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the main chart as SVG.")
    ] = None,
    csv: options.Csv = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Merge stored results into one table and one HTML page."""
    from pcabench.io.outputs import check_outputs, together, unused, write_text
    from pcabench.measure.store import read_runs, result_files, run_document
    from pcabench.measure.table import results_table, write_csv
    from pcabench.report.run.page import main_chart, report_html
    from pcabench.report.run.terminal import print_runs
    from pcabench.report.terminal import console, say

    if out is None:
        out = unused(options.RESULTS_FOLDER / "report.html")
    elif out.is_dir() or not out.suffix:
        out /= "report.html"
    if chart is not None and chart.suffix.lower() != ".svg":
        raise InputError(f"The chart is an SVG, so {chart.name} must end in .svg.")
    check_outputs(out, chart, csv, inputs=result_files(results), overwrite=overwrite)
    runs = read_runs(results)
    with together():
        if chart is not None:
            write_text(chart, main_chart(runs))
        if csv is not None:
            write_csv(results_table(runs), csv)
        write_text(out, report_html(runs))
    if as_json:
        options.print_json({"report": str(out), "runs": [run_document(run) for run in runs]})
    else:
        print_runs(console(), runs)
    say(console(stderr=as_json), f"Report: {out}")
