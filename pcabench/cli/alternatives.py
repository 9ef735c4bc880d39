"""`pcabench alternatives`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from pcabench.cli import options
from pcabench.errors import InputError

_NAMES = {"Figures": "alternatives.json", "Report": "report.html"}
_REDUCERS = (
    "Reducers to compare: none, pca, pca+float16, pca+int8, float16, int8, svd, random, leading, "
    "ica, kernel-pca, autoencoder, or all. [default: a quick subset]"
)
_CLASSIFIERS = (
    "Classifiers to compare: logistic, svm, naive-bayes, network, forest, majority, or all. "
    "[default: a quick subset]"
)
_AUGMENT = (
    "Run each text method again with augmented training texts: back-translation, "
    "substitution or insertion, as in substitution:amount=0.5. Repeat for more, or join with +."
)
_MODELS = (
    "Cache for trained models and augmented texts, reused by later runs. "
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
        Option("--bytes", metavar="N,N", help="Bytes per reduced vector. [default: d/16, d/4, d]"),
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
        Option(metavar="LAYERS|MODEL", help="Distil it into fewer layers or a smaller model."),
    ] = None,
    augment: Annotated[list[str] | None, Option(metavar="HOW", help=_AUGMENT)] = None,
    models: Annotated[Path | None, Option(metavar="DIR", help=_MODELS)] = None,
    metric: options.Metric = "auto",
    rows: Annotated[
        str | None,
        Option(metavar="N", help="Use a sample of at most this many rows. [default: 25k]"),
    ] = None,
    folds: Annotated[
        int | None, Option(help="Validation folds, 1 to 5. [default: enough for 4,000 rows]")
    ] = None,
    timeout: Annotated[
        float | None, Option(help="Time limit for each method, in seconds. [default: none]")
    ] = None,
    seed: options.Seed = 0,
    out: options.Folder = None,
    csv: options.Csv = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Compare other reducers, classifiers and text features with PCA and logistic regression.

    Ctrl-C keeps the results of the methods that have finished.
    """
    from pcabench.io.outputs import check_outputs, name_stem, together, unused
    from pcabench.report.alternatives.page import alternatives_html
    from pcabench.report.alternatives.terminal import print_comparison
    from pcabench.report.outputs import print_paths, with_files, write_result
    from pcabench.report.terminal import console, say, status_line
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
        raise InputError(f"The command writes {csv.name} itself. Give --csv another name.")
    planned = [out / name for name in _NAMES.values()] if out else []
    inputs = input_files(data, reading, using, fine_tune, distil, augment)
    check_outputs(csv, *planned, folder=out, inputs=inputs, overwrite=overwrite)
    check_outputs(folder=models, inputs=input_files(data, reading), overwrite=overwrite)
    dataset = options.loaded(data, reading)
    usual, folder = options.RESULTS_FOLDER / f"alternatives-{name_stem(dataset.name)}", out
    if models is None and (fine_tune is not None or augment):
        models = (folder := out or unused(usual)) / "models"
    with status_line(errors := console(stderr=True), "Splitting") as update:
        found = study(
            dataset,
            **settings,
            models=models,
            progress=update,
            forecast=lambda forecast: say(errors, str(forecast)),
        )

    folder = folder or unused(usual)
    paths = {title: folder / name for title, name in _NAMES.items()}
    with together():
        write_result(found, alternatives_html(found), paths, csv)
    if models is not None and models.is_dir():
        paths["Models"] = models
    if as_json:
        options.print_json(with_files(found, paths))
    else:
        print_comparison(console(), found.record, options.said(dataset))
    print_paths(paths, stderr=as_json)
    if found.interrupted:
        if "Models" in paths:
            say(errors, f"To go on, give the same command --models {models} and a new --out.")
        raise Exit(130)
