"""Reads a config from a file or a preset, and applies KEY=VALUE overrides."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from passlab.agents import registry
from passlab.errors import InputError, unknown
from passlab.experiments.configs import spaces
from passlab.experiments.configs.sweep import ALTERNATIVES, SweepConfig
from passlab.files import read_within

_MOST_MEGABYTES = 1
_MOST_VALUES = 100_000
# A no-break space in an indent or after a key, where YAML would take it for a letter.
_NO_BREAK_SPACE = re.compile(rb"(?m)^[ -]*(\w+:? *)?\xc2\xa0")
_HINTS = {"\\t": " (indent with spaces, not tabs)", "`": " (leave out the ``` lines of pasted Markdown)"}
"""What to add to the parser's complaint about each of these characters."""
_RUNS = "inherit"
"""The values of this key are all read as text, since a run's id such as 043e6826 can look like a number."""


def presets() -> dict[str, Path]:
    # The folder is a link to tune_configs/, which a wheel holds as a copy.
    return {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def _parse(text: str | bytes, where: str, key: str = "") -> Any:
    """Reads YAML 1.2, in which 1e-5 is a number and `no` is a word."""
    if isinstance(text, bytes) and (found := _NO_BREAK_SPACE.search(text)):
        number = text.count(b"\n", 0, found.end()) + 1
        raise InputError(f"{where}, line {number}: it has a no-break space, as pasted text may; type a plain one")
    try:
        data = YAML(typ="base" if key == _RUNS else "safe", pure=True).load(text)
        if _room_after(data, _MOST_VALUES) < 0:
            raise InputError(f"{where}: it stands for more than the limit of {_MOST_VALUES:,} values")
    except RecursionError:
        raise InputError(f"{where}: it is nested too deeply, or an alias is inside its own anchor") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "".join(hint for character, hint in _HINTS.items() if character in str(error.problem))
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}{hint}") from None
    except YAMLError as error:
        raise InputError(f"{where}: not UTF-8 text ({str(error).splitlines()[0]}); save it as UTF-8") from None
    return data


def _room_after(node: Any, room: int) -> int:
    """Counts a node's values down from `room`, and stops below 0. YAML's aliases can make a few lines into billions."""
    for _, child in spaces.children(node):
        room = _room_after(child, room - 1)
        if room < 0:
            break
    return room


def read_mapping(path: Path) -> dict[str, Any]:
    text = read_within(path, _MOST_MEGABYTES)
    data = _parse(text, str(path))
    if not isinstance(data, dict):
        raise InputError(f"{path}: a config is a mapping of keys to values, such as `agent: lm-ma-es`")
    runs = data.get(_RUNS) or []
    if not all(isinstance(run, str) for run in (runs if isinstance(runs, list) else [runs])):
        data[_RUNS] = _parse(text, str(path), _RUNS)[_RUNS]
    return data


def _has_option(agent: Any, key: str) -> bool:
    name = agent.get("name") if isinstance(agent, dict) else agent
    return not isinstance(name, str) or key == "name" or key in registry.find(name).Config.model_fields


def _assign(node: Any, keys: list[str], value: Any, in_agent: bool = False) -> Any:
    """A copy of the node in which the path of `keys` leads to the value."""
    if not keys:
        return value
    key, *rest = keys
    name = spaces.space_name(node)
    if name in (spaces.GRID, spaces.CHOICE) and key != name and isinstance(options := node[name], list):
        # Of several agents, only those that have the option get it.
        wanted = [not in_agent or _has_option(option, key) for option in options]
        if not any(wanted):
            wanted[0] = True  # that agent then refuses the option by name
        return {name: [_assign(o, keys, value, in_agent) if w else o for o, w in zip(options, wanted, strict=True)]}
    if isinstance(node, list):
        if not key.isdecimal() or int(key) >= len(node):
            raise InputError(f"'{key}' is not a place in a list of {len(node)}; count from 0")
        return [_assign(item, rest, value) if index == int(key) else item for index, item in enumerate(node)]
    if not isinstance(node, dict):
        node = {"name": node or "lm-ma-es"} if in_agent else {}
    return node | {key: _assign(node.get(key), rest, value, key == "agent")}


def override(data: dict[str, Any], assignments: Iterable[str]) -> dict[str, Any]:
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key:
            raise InputError(f"'{assignment}' is not KEY=VALUE, as in agent.population=100")
        data = {name: value for name, value in data.items() if name != ALTERNATIVES.get(key)}
        data = _assign(data, key.split("."), _parse(text, assignment, key))
    return data


def _plain(value: Any) -> Any:
    """For `json.dumps`: what a config file would hold in place of a path, a range or one of NumPy's values."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(
        f"a config cannot hold {value!r}: give text, numbers and lists, and spaces as in {{'uniform': [0, 1]}}"
    )


def parse_config(mapping: Mapping[str, Any], assignments: Iterable[str] = ()) -> SweepConfig:
    """A config that is given in Python, with the keys and values that a file would have."""
    return SweepConfig.parse(override(json.loads(json.dumps(mapping, default=_plain)), assignments))


def read_config(name: str, assignments: Iterable[str] = ()) -> SweepConfig:
    """The config in the file or preset of this name, with KEY=VALUE overrides."""
    if os.path.isfile(name):  # noqa: PTH113
        path = Path(name)
    elif name in presets():
        path = presets()[name]
    elif Path(name).suffix in (".yaml", ".yml") and Path(name).stem not in presets():
        raise InputError(f"{name}: no such file; check the path, which starts from {Path.cwd()}")
    else:
        raise unknown("config file or preset", name, presets())
    data = override(read_mapping(path), assignments)
    try:
        return SweepConfig.parse(data)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
