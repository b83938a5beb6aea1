"""Search spaces in configs: a mapping whose one key is the name of one of Tune's functions."""

import math
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from passlab.errors import InputError, unknown

GRID, CHOICE = "grid_search", "choice"
_ARGUMENTS = {
    "uniform": ("low", "high"),
    "quniform": ("low", "high", "step"),
    "loguniform": ("low", "high"),
    "qloguniform": ("low", "high", "step"),
    "randint": ("low", "high"),
    "qrandint": ("low", "high", "step"),
    "lograndint": ("low", "high"),
    "qlograndint": ("low", "high", "step"),
    "randn": ("mean", "deviation"),
    "qrandn": ("mean", "deviation", "step"),
}
NAMES = (GRID, CHOICE, *_ARGUMENTS)


def space_name(node: Any) -> str | None:
    return name if isinstance(node, dict) and len(node) == 1 and (name := next(iter(node))) in NAMES else None


def _extremes(name: str, arguments: Any, where: str) -> list[Any]:
    if name in (GRID, CHOICE):
        if not isinstance(arguments, list) or not arguments:
            raise InputError(f"{where}: {name} takes a list of values, as in {{{name}: [1, 2]}}")
        return arguments
    kind = int if name.endswith("int") else float
    expected = _ARGUMENTS[name]
    numbers = isinstance(arguments, list) and all(type(value) in (int, kind) for value in arguments)
    if not numbers or len(arguments) != len(expected):
        raise InputError(f"{where}: {name} takes [{', '.join(expected)}], as {'whole ' * (kind is int)}numbers")
    low, high, *step = arguments
    if name.endswith("randn"):
        return [float(low)]
    if low >= high or ("log" in name and low <= 0) or min(step, default=1) <= 0:
        raise InputError(f"{where}: {name} needs {'0 < ' * ('log' in name)}low < high{' and step > 0' * len(step)}")
    if kind is int:
        return [low, high if step else high - 1]
    # The middle value has a fraction, so that an option for whole numbers refuses the space.
    return [low, high] if step else [low, high, low + (high - low) * 0.618034]


def examples(node: Any, where: str = "") -> Iterator[Any]:
    """Plain values of a node, which between them have every listed option and both ends of every range."""
    if name := space_name(node):
        for option in _extremes(name, node[name], where):
            yield from examples(option, where)
    elif isinstance(node, dict) and len(node) == 1 and get_close_matches(key := str(*node), NAMES, cutoff=0.85):
        raise InputError(f"{where}: {unknown('search space', key, NAMES)}")
    elif isinstance(node, dict | list) and node:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        columns = [list(examples(node[key], f"{where}.{key}".lstrip("."))) for key in keys]
        for row in range(max(map(len, columns))):
            values = [column[row % len(column)] for column in columns]
            yield dict(zip(keys, values, strict=True)) if isinstance(node, dict) else values
    else:
        yield node


def grid_points(node: Any) -> int:
    """How many trials one sample of a node makes, at most."""
    if name := space_name(node):
        counts = [grid_points(option) for option in node[name]]
        return sum(counts) if name == GRID else max(counts)
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return math.prod(map(grid_points, children))


def find(node: Any, where: str = "") -> Iterator[tuple[str, str, bool]]:
    """Each space's dotted key, its name, and whether another space holds it."""
    if name := space_name(node):
        yield where, name, False
        for option in node[name]:
            yield from ((key, inner, True) for key, inner, _ in find(option, where))
    elif isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from find(value, f"{where}.{key}".lstrip("."))


def to_tune(node: Any) -> Any:
    from ray import tune

    if name := space_name(node):
        make = getattr(tune, name)
        return make(to_tune(node[name])) if name in (GRID, CHOICE) else make(*node[name])
    if isinstance(node, dict):
        return {key: to_tune(value) for key, value in node.items()}
    return [to_tune(value) for value in node] if isinstance(node, list) else node


def clip(node: Any, value: Any) -> Any:
    """The nearest value within a space's range."""
    [(name, arguments)] = node.items()
    if _ARGUMENTS.get(name, ())[:2] != ("low", "high"):
        return value
    ends = _extremes(name, arguments, "")
    return min(max(value, ends[0]), ends[1])
