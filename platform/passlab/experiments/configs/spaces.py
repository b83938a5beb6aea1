"""Search spaces in configs: a mapping whose one key is the name of one of Tune's functions."""

import math
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from passlab.errors import InputError, unknown

GRID = "grid_search"
CHOICE = "choice"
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
    """The name of the Tune function that a node stands for, if it is a search space."""
    if isinstance(node, dict) and len(node) == 1:
        return next((key for key in node if key in NAMES), None)
    return None


def children(node: Any) -> list[tuple[Any, Any]]:
    """The keys and values of a mapping, or the indices and items of a list. Anything else has none."""
    if isinstance(node, dict):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, list) else []


def _extremes(name: str, arguments: Any, where: str) -> list[Any]:
    """Checks a space's arguments, and gives its options or the ends of its range."""
    if name in (GRID, CHOICE):
        if not isinstance(arguments, list) or not arguments:
            raise InputError(f"{where}: {name} takes a list of values, as in {{{name}: [1, 2]}}")
        return arguments
    kind = int if name.endswith("int") else float
    expected = _ARGUMENTS[name]
    numbers = isinstance(arguments, list) and all(type(value) in (int, kind) for value in arguments)
    if not numbers or len(arguments) != len(expected):
        what = "whole numbers" if kind is int else "numbers"
        raise InputError(f"{where}: {name} takes [{', '.join(expected)}], as {what}")
    low, high, *step = arguments
    if name.endswith("randn"):
        return [float(low)]
    if low >= high or ("log" in name and low <= 0) or min(step, default=1) <= 0:
        order = "0 < low < high" if "log" in name else "low < high"
        raise InputError(f"{where}: {name} needs {order}" + (" and step > 0" if step else ""))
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
    elif children(node):
        columns = [list(examples(child, f"{where}.{key}".lstrip("."))) for key, child in children(node)]
        for row in range(max(map(len, columns))):
            values = [column[row % len(column)] for column in columns]
            yield dict(zip(node, values, strict=True)) if isinstance(node, dict) else values
    else:
        yield node


def grid_points(node: Any) -> int:
    """How many trials one sample of a node makes, at most."""
    if name := space_name(node):
        counts = [grid_points(option) for option in node[name]]
        return sum(counts) if name == GRID else max(counts)
    return math.prod(grid_points(child) for _, child in children(node))


def find(node: Any, where: str = "") -> Iterator[tuple[str, str, bool]]:
    """Each space's dotted key, its name, and whether another space holds it."""
    if name := space_name(node):
        yield where, name, False
        for option in node[name]:
            yield from ((key, inner, True) for key, inner, _ in find(option, where))
    else:
        for key, child in children(node):
            yield from find(child, f"{where}.{key}".lstrip("."))


def to_tune(node: Any) -> Any:
    """The node, with Tune's own object in place of each space."""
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
