"""The one list of text features, and how `--using` names them."""

import os
import re
from dataclasses import fields

from pcabench.data.names import listed, quoted
from pcabench.errors import InputError
from pcabench.methods.features.counts import Counts
from pcabench.methods.features.protocol import Features

_KINDS: dict[str, type[Features]] = {"bow": Counts, "tfidf": Counts}
NAMES = tuple(_KINDS)

_SETTINGS = re.compile(r"(.+?):(\w+=.*)", re.DOTALL)


def text_features(using: str | os.PathLike[str] | Features) -> Features:
    """The features of this name. Settings follow a colon, as in "tfidf:ngrams=2,min_texts=2"."""
    if isinstance(using, Features):
        return using
    source, settings = str(using), ""
    if match := _SETTINGS.fullmatch(source):
        source, settings = match.groups()
    if source not in _KINDS:
        raise InputError(f"There are no features called {quoted(source)}. Use {listed(NAMES)}.")
    kind = _KINDS[source]
    return kind(source, **_parsed(settings, kind, source))


def _parsed(settings: str, kind: type[Features], source: str) -> dict[str, int | str]:
    types = {field.name: int if field.type is int else str for field in fields(kind)[1:]}
    values: dict[str, int | str] = {}
    for item in re.split(r",\s*(?=\w+=)", settings) if settings else ():
        key, _, value = item.partition("=")
        if key not in types:
            known = f"It has {listed(types)}." if types else "It has none."
            raise InputError(f"{source} has no setting {quoted(key)}. {known}")
        if types[key] is int and not re.fullmatch(r"[1-9][0-9]{0,8}", value):
            raise InputError(f"{key} takes a whole number above 0, not {quoted(value)}.")
        values[key] = int(value) if types[key] is int else value
    return values
