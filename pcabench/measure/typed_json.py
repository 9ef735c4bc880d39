"""Save records, which are frozen dataclasses, as JSON, and read them back with their types checked.

msgspec would do this, but rented GPU machines lack it, and `make gpu` must run there offline.
"""

import json
import sys
import types
from dataclasses import MISSING, asdict, fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from pcabench.errors import InputError
from pcabench.io.outputs import write_text


class Within(NamedTuple):
    """The values that a stored number may have, given as `Annotated[float, Within(0, 1)]`."""

    least: float
    most: float


type Seconds = Annotated[float, Within(0, 1e9)]
type Bytes = Annotated[int, Within(0, 1e18)]
type Count = Annotated[int, Within(0, 1e12)]
type Size = Annotated[int, Within(1, 1e12)]

_hints = cache(partial(get_type_hints, include_extras=True))
_UNIONS = (types.UnionType, Union)  # one class from Python 3.14 on


def save_record(record: Any, path: Path) -> None:
    write_text(path, json.dumps(asdict(record), indent=1) + "\n")


def read_record[T](kind: type[T], path: Path) -> T:
    try:
        return from_json(kind, json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def _resolved(kind: Any) -> Any:
    """What a `type X = ...` statement stands for."""
    return _resolved(kind.__value__) if isinstance(kind, TypeAliasType) else kind


def _members(kind: Any) -> tuple[Any, ...]:
    """A union's alternatives, with those of any union that an alias hides inside it."""
    if get_origin(kind := _resolved(kind)) not in _UNIONS:
        return (kind,)
    return tuple(member for argument in get_args(kind) for member in _members(argument))


def from_json(kind: Any, value: Any, where: str = "") -> Any:
    """Raises ValueError naming the first field that does not fit. Unknown fields are ignored."""
    kind = _resolved(kind)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in _UNIONS:
        arguments = _members(kind)
        if value is None and type(None) in arguments:
            return None
        if type(value) in arguments and type(value) is not float:
            return value
        return from_json(arguments[0], value, where)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        needed = [f.name for f in fields(kind) if f.default is f.default_factory is MISSING]
        if absent := [name for name in needed if name not in value]:
            raise ValueError(f"{where}.{absent[0]} is missing".lstrip("."))
        hints = {name: hint for name, hint in _hints(kind).items() if name in value}
        return kind(**{n: from_json(hint, value[n], f"{where}.{n}") for n, hint in hints.items()})
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(from_json(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: from_json(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if origin is Annotated:
        least, most = arguments[1]
        if least <= (number := from_json(arguments[0], value, where)) <= most:
            return number
    elif kind is float:
        if type(value) in (int, float) and abs(value) <= sys.float_info.max:
            return float(value)
    elif kind is Any or type(value) is kind or (origin is Literal and value in arguments):
        return value
    raise ValueError(f"{where} cannot be {str(value)[:40]!r}".lstrip("."))
