"""Turns of phrase that the sentences of several views share."""

from collections.abc import Iterable, Mapping

from pcabench.studies.inspect.records import Floats


def percent(value: float) -> str:
    """Whole percents, except where rounding would claim all or nothing."""
    near_an_end = 0.0005 < value < 0.01 or 0.99 < value < 0.9995
    return f"{value:z.{int(near_an_end)}%}"


def points(share: float) -> str:
    return f"{100 * share:z.1f} points"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def named(components: list[int]) -> str:
    return f"component{'s' * (len(components) > 1)} {listed(components)}"


def by_number(values: Floats | Mapping[str, float]) -> dict[int, float]:
    """Each component's value, the largest in size first."""
    numbers = map(int, values) if isinstance(values, Mapping) else range(1, len(values) + 1)
    sizes = values.values() if isinstance(values, Mapping) else values
    return dict(sorted(zip(numbers, sizes, strict=True), key=lambda pair: -abs(pair[1])))


def top(values: Floats | Mapping[str, float], count: int) -> list[int]:
    return list(by_number(values))[:count]
