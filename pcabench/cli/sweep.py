"""`pcabench sweep`."""

import os
from typing import Annotated, Any

from typer import Argument, Option

from pcabench.cli import options

_NAMES = {"Model": "model.npz", "Figures": "sweep.json", "Report": "report.html"}


@options.with_memory
@options.with_scheduler
@options.reads_data()
def sweep(
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    reading: options.Reading,
    using: options.Using = None,
    components: options.Components = None,
    keep: Annotated[
        str,
        Option(
            metavar="safe|estimate|K",
            help="Components of the saved model: k_safe (95% confidence), k (the estimate), or K.",
        ),
    ] = "safe",
    out: options.Folder = None,
    C: options.Penalty = "auto",
    tolerance: Annotated[
        float, Option(help="Largest acceptable drop in the score; 0.01 is one point.")
    ] = 0.01,
    metric: options.Metric = "auto",
    recall: Annotated[float, Option(help="Without labels, the recall@10 to keep.")] = 0.9,
    backend: Annotated[str, Option(metavar="NAME", help="Library that does the fitting.")] = "auto",
    seed: options.Seed = 0,
    csv: options.Csv = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Find how many components are needed, and save that model."""
    from pcabench.backends.registry import get_backend

    if backend != "auto":  # SciPy reads its variables when it is first imported
        os.environ.update(get_backend(backend).environment)
    from pcabench.io.outputs import check_outputs, name_stem, together, unused
    from pcabench.report.outputs import print_paths, with_files, write_result
    from pcabench.report.sweep.page import sweep_html
    from pcabench.report.sweep.terminal import print_sweep
    from pcabench.report.terminal import console, status_line
    from pcabench.studies.inputs import input_files
    from pcabench.studies.sweep.study import sweep as study

    settings: dict[str, Any] = {
        "using": using,
        "components": options.whole_numbers(components, "--components"),
        "keep": int(keep) if keep.isdecimal() else keep,
        "C": options.penalty(C),
        "tolerance": tolerance,
        "metric": metric,
        "recall": recall,
        "backend": backend,
        "seed": seed,
    }
    planned = [out / name for name in _NAMES.values()] if out else []
    inputs = input_files(data, reading, using)
    check_outputs(csv, *planned, folder=out, inputs=inputs, overwrite=overwrite)
    dataset = options.loaded(data, reading | ({"vectors": "none"} if using else {}))
    with status_line(console(stderr=True), "Splitting") as update:
        found = study(dataset, **settings, progress=update)
        update("Timing one fit for each k")
        timings, page = found.timings, sweep_html(found)

    folder = out or unused(options.RESULTS_FOLDER / f"sweep-{name_stem(dataset.name)}")
    paths = {title: folder / name for title, name in _NAMES.items()}
    check_outputs(csv, *paths.values(), inputs=inputs, overwrite=overwrite)  # time has passed
    with together():
        found.save(paths["Model"], overwrite=overwrite)
        write_result(found, page, paths, csv)
    if as_json:
        options.print_json(with_files(found, paths))
    else:
        print_sweep(console(), found.record, timings, options.said(dataset))
    print_paths(paths, stderr=as_json)
