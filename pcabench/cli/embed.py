"""`pcabench embed`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pcabench.cli import options


@options.reads_data("labels", "split", "groups", "texts", "header", "agreement")
def embed(
    data: Annotated[
        str, Argument(metavar="TEXTS", help="A table of texts, a text on each line, or shards.")
    ],
    using: Annotated[
        str,
        Option(
            metavar="NAME",
            help="bow, tfidf, cbow, skipgram, glove:FILE, a Hugging Face model's name or folder, "
            "or an earlier --out. Settings follow a colon: tfidf:ngrams=2.",
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The .parquet or .npz file to write.")],
    reading: options.Reading,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Turn texts into features, and write them with their labels and texts.

    A vocabulary is fitted on training rows only. After an interrupt, the same command resumes.
    """
    from pcabench.report.embed import print_embedded, showing_progress
    from pcabench.report.terminal import console, say
    from pcabench.studies.embed.study import embed as study

    errors = console(stderr=True)
    try:
        with showing_progress(errors) as show:
            done = study(data, using, out, seed=seed, overwrite=overwrite, progress=show, **reading)
    except KeyboardInterrupt:
        say(errors, "Interrupted. The finished texts are saved, and the same command resumes.")
        raise Exit(130) from None
    if as_json:
        options.print_json(asdict(done))
    else:
        print_embedded(console(), done)
