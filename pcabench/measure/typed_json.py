"""Read JSON back into the frozen dataclasses that it was written from, checking each type."""

import sys
import types
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

_hints = cache(get_type_hints)
_UNIONS = (types.UnionType, Union)  # one class from Python 3.14 on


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
    if origin is tuple and isinstance(value, list):
        return tuple(from_json(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: from_json(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if kind is float:
        if type(value) in (int, float) and abs(value) <= sys.float_info.max:
            return float(value)
    elif kind is Any or type(value) is kind or (origin is Literal and value in arguments):
        return value
    raise ValueError(f"{where} cannot be {str(value)[:40]!r}".lstrip("."))
