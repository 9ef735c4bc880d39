"""`pcabench alternatives`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from pcabench.cli import options
from pcabench.errors import InputError

_NAMES = {"Figures": "alternatives.json", "Report": "report.html"}
_REDUCERS = (
    "none, pca, pca+float16, pca+int8, float16, int8, svd, random, leading, ica, kernel-pca, "
    "autoencoder, or all."
)
_CLASSIFIERS = "logistic, svm, naive-bayes, network, forest, majority, or all."
_AUGMENT = (
    "Race each text method again with altered copies of the training rows: back-translation, "
    "substitution or insertion, as in substitution:amount=0.5. Repeat for more, or join with +."
)
_MODELS = (
    "Keep trained models and copies here, and use those that are here already. "
    "[default: models, in the folder of results]"
)


@options.with_memory
@options.reads_data()
def alternatives(
    data: Annotated[str, Argument(help=f"{options.DATA_HELP} Or a file of texts.")],
    reading: options.Reading,
    reducers: Annotated[str | None, Option(metavar="A,B", help=_REDUCERS)] = None,
    classifiers: Annotated[str | None, Option(metavar="A,B", help=_CLASSIFIERS)] = None,
    sizes: Annotated[
        str | None,
        Option("--bytes", metavar="N,N", help="Bytes a vector. [default: three, by the width]"),
    ] = None,
    using: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Features to make from texts, as for embed. Repeat for more."),
    ] = None,
    fine_tune: Annotated[
        str | None, Option(metavar="MODEL", help="Fine-tune this Hugging Face encoder.")
    ] = None,
    distil: Annotated[
        list[str] | None,
        Option(metavar="LAYERS|MODEL", help="Distil it into fewer layers, or a smaller model."),
    ] = None,
    augment: Annotated[list[str] | None, Option(metavar="HOW", help=_AUGMENT)] = None,
    models: Annotated[Path | None, Option(metavar="DIR", help=_MODELS)] = None,
    metric: Annotated[
        str, Option(metavar="auto|accuracy|macro_f1", help="auto takes macro_f1 if imbalanced.")
    ] = "auto",
    rows: Annotated[
        str | None,
        Option(metavar="N", help="Race on a sample of at most this size. [default: 25k]"),
    ] = None,
    folds: Annotated[
        int | None, Option(help="Validation folds, 1 to 5. [default: enough for 4,000 rows]")
    ] = None,
    timeout: Annotated[float | None, Option(help="Seconds that one entry may take.")] = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Folder for the results. [default: under pcabench-results]"),
    ] = None,
    csv: options.Csv = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Race other reducers, classifiers and text features against PCA with logistic regression.

    Without --reducers or --classifiers, a quick subset races. An interrupt keeps the finished
    points.
    """
    from rich.text import Text

    from pcabench.io.outputs import check_outputs, name_stem, together, unused, write_text
    from pcabench.measure.table import write_csv
    from pcabench.report.alternatives.page import alternatives_html
    from pcabench.report.alternatives.terminal import print_race
    from pcabench.report.terminal import console, say
    from pcabench.report.words import printable
    from pcabench.studies.alternatives.study import alternatives as study
    from pcabench.studies.inputs import input_files

    most = options.whole_numbers(rows, "--rows")
    if most and len(most) > 1:
        raise InputError(f"--rows takes one number, such as 50k, not {rows!r}.")
    settings: dict[str, Any] = {
        "reducers": reducers,
        "classifiers": classifiers,
        "bytes": options.whole_numbers(sizes, "--bytes"),
        "using": using,
        "fine_tune": fine_tune,
        "distil": distil,
        "augment": augment,
        "metric": metric,
        "rows": most and most[0],
        "folds": folds,
        "timeout": timeout,
        "seed": seed,
    }
    if csv is not None and csv.name in _NAMES.values():
        raise InputError(f"A race writes {csv.name} itself. Give --csv another name.")
    planned = [out / name for name in _NAMES.values()] if out else []
    inputs = input_files(data, reading, using, fine_tune, distil, augment)
    check_outputs(csv, *planned, folder=out, inputs=inputs, overwrite=overwrite)
    check_outputs(folder=models, inputs=input_files(data, reading), overwrite=overwrite)
    dataset = options.loaded(data, reading)
    usual, folder = options.RESULTS_FOLDER / f"alternatives-{name_stem(dataset.name)}", out
    if models is None and (fine_tune is not None or augment):
        models = (folder := out or unused(usual)) / "models"
    with (errors := console(stderr=True)).status("Splitting", refresh_per_second=2) as status:
        found = study(
            dataset,
            **settings,
            models=models,
            progress=lambda text: status.update(Text(printable(text))),
            forecast=lambda forecast: say(errors, str(forecast)),
        )

    folder = folder or unused(usual)
    paths, document = {title: folder / name for title, name in _NAMES.items()}, found.document()
    with together():
        write_text(paths["Figures"], json.dumps(document, indent=1, allow_nan=False))
        write_text(paths["Report"], alternatives_html(found))
        if csv is not None:
            write_csv(found.table, csv)
    if models is not None and models.is_dir():
        paths["Models"] = models
    if as_json:
        options.print_json({**document, "files": {t.lower(): str(p) for t, p in paths.items()}})
    else:
        print_race(console(), found.record, said=options.said(dataset))
    for title, path in paths.items():
        say(console(stderr=as_json), f"{title}: {path}")
    if found.interrupted:
        if "Models" in paths:
            say(errors, f"To go on, give the same command --models {models} and a new --out.")
        raise Exit(130)
