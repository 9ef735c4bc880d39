"""The one list of text features, and how `--using` names them."""

import os
from dataclasses import replace

from pcabench.data.text_step import TextStep
from pcabench.errors import InputError, UnavailableError, quoted
from pcabench.methods.features.counts import Counts
from pcabench.methods.features.glove import Glove
from pcabench.methods.features.model import Model
from pcabench.methods.features.protocol import Encoder, Features
from pcabench.methods.features.word2vec import Word2Vec
from pcabench.methods.written import parsed, split_settings

_KINDS: dict[str, type[Features]] = {
    "bow": Counts,
    "tfidf": Counts,
    "cbow": Word2Vec,
    "skipgram": Word2Vec,
    "glove": Glove,
}
NAMES = tuple(_KINDS)


def text_features(using: str | os.PathLike[str] | Features) -> Features:
    """The features of this name, "glove:FILE", or else the Hugging Face model or its folder.

    Settings follow a colon, as in "tfidf:ngrams=2,min_texts=2". Nothing is loaded yet.
    """
    if isinstance(using, Features):
        return using
    source, settings = split_settings(str(using))
    name, colon, rest = source.partition(":")
    name = name.lower().replace("-", "")
    if name == "glove":
        source = f"glove:{rest}"
    elif name in _KINDS and not colon:
        source = name
    elif name in _KINDS:
        raise InputError(f"Settings are written as {name}:KEY=VALUE,KEY=VALUE, not {quoted(rest)}.")
    elif source.lower().endswith((".npz", ".parquet")):
        raise InputError(f"Only embed takes its features from a file such as {source}.")
    elif os.path.isfile(source):  # noqa: PTH113 - Path's raises on a name that is too long
        name, source = "glove", f"glove:{source}"
    kind = _KINDS.get(name, Model)
    return kind(source, **parsed(settings, kind, source))


def restored(step: TextStep, using: str | None = None) -> Encoder:
    """The encoder of a stored step. `using` says where its model or word vectors are now."""
    features = text_features(step.using)
    if using is not None:
        if features.learns or type(moved := text_features(using)) is not type(features):
            raise InputError(f"These features are {step.name}, and {using} cannot stand for them.")
        features = replace(features, source=moved.source)
    try:
        return features.restore(step.state)
    except UnavailableError:
        raise
    except InputError as error:
        raise InputError(
            f"{error} If the files have moved, tell transform with --using."
        ) from error
    except (LookupError, ValueError) as error:
        raise InputError(f"The stored record of {step.name} is damaged: {error}.") from error
