"""Settings that follow a method's name, as in "tfidf:ngrams=2,min_texts=2"."""

import os
import re
from dataclasses import fields
from typing import Any

from pcabench.errors import InputError, listed, quoted

_SETTINGS = re.compile(r"(.+?):(\w+=.*)", re.DOTALL)
_NUMBERS = {
    int: (r"[1-9][0-9]{0,8}", "a whole number above 0"),
    float: (r"([0-9]{1,9}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", "a number such as 0.5"),
}


def split_settings(written: str) -> tuple[str, str]:
    """The name and its settings. A path that exists is all name."""
    match = None if os.path.exists(written) else _SETTINGS.fullmatch(written)  # noqa: PTH110
    return (match[1], match[2]) if match else (written, "")


def parsed(settings: str, kind: Any, source: str) -> dict[str, Any]:
    """Values for the fields of the dataclass `kind`, after its first."""
    types: dict[str, Any] = {field.name: field.type for field in fields(kind)[1:]}
    values = {}
    for item in re.split(r",\s*(?=\w+=)", settings) if settings else ():
        key, _, value = item.partition("=")
        if key not in types:
            raise InputError(
                f"{source} has no setting {quoted(key)}. It has {listed(types, 9) or 'none'}."
            )
        if (number := _NUMBERS.get(types[key])) and not re.fullmatch(number[0], value):
            raise InputError(f"{key} takes {number[1]}, not {quoted(value)}.")
        values[key] = types[key](value)
    return values


def changed(method: Any) -> dict[str, Any]:
    """The settings that differ from the defaults."""
    values = ((field, getattr(method, field.name)) for field in fields(method)[1:])
    return {field.name: value for field, value in values if value != field.default}


def joined(source: str, settings: dict[str, Any]) -> str:
    written = ",".join(f"{key}={value}" for key, value in settings.items())
    return f"{source}:{written}" if written else source
