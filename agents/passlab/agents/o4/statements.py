"""Normalises IR as inst2vec does: each instruction becomes a statement without names or values.

Blanking the names hides the data flow, so each statement also gets a mark. The mark is the sum of:

- 0, 1 or 2, if its value is used never, once, or more often;
- 3, if the function has computed the same thing before;
- 6, if it uses one of the function's stack slots, or a function that the module defines.
"""

import re
from collections import Counter
from collections.abc import Iterator, Set
from functools import lru_cache
from typing import NamedTuple

from passlab.builds.ir import functions

MAX_CHARACTERS = 96
MARKS = 12
_MOST_USES = 2
_REPEATED = 3
_USES_OWN = 6

_NAME = r'(?:[-\w.$]+|"[^"\n]*")'
_LOCAL = re.compile(r"%\d+")
_GLOBAL = re.compile("@" + _NAME)
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # Metadata, alignments and attributes go.
        (r",? ![\w.]+ !\d+|, align \d+| #\d+| (?:dereferenceable\w*\(\d+\)|align \d+|nonnull|dso_local|fastcc)", ""),
        (r"%(?!ID\b)" + _NAME, "%TYPE"),
        # An intrinsic keeps its name, without the types at the end.
        (r"(@llvm\.[a-z]+(?:\.[a-z]+\b)?)[\w.]*", r"\1"),
        (r"@(?!llvm\.)" + _NAME, "@ID"),
        (r"\b0x\w+|-?\b\d+\.\d+e[-+]\d+", "FLOAT"),
        (r"(?<![\w.])(?![01]\b)-?\d+\b", "INT"),
        # A label keeps whether it has one, two or more predecessors, and a function's header keeps its linkage.
        (r"^\S+: *(?:; preds = %ID(, %ID)?(, %ID)?.*)?", r"label\1\2"),
        (r"^(define (?:internal|private|available_externally|linkonce_odr|weak_odr)?).*", r"\1"),
        (r"^ *(?:%ID = )?| +$", ""),
    )
]


class Statements(NamedTuple):
    lines: list[str]
    marks: list[int]


@lru_cache(50_000)
def _normalise(line: str) -> str:
    for pattern, replacement in _RULES:
        line = pattern.sub(replacement, line)
    return line[:MAX_CHARACTERS]


def _marks_of(body: str, own_functions: Set[str]) -> Iterator[int]:
    """The mark of each line of a function's body that is not empty."""
    mentions = Counter(_LOCAL.findall(body))
    computed = set()
    slots = set()
    for line in filter(None, body.split("\n")):
        name, _, operation = line.lstrip().rpartition(" = ")
        mark = min(mentions[name] - 1, _MOST_USES) if name in mentions else 0
        if operation.startswith("alloca"):
            slots.add(name)
        else:
            if operation in computed:
                mark += _REPEATED
            computed.add(operation)
            if slots and not slots.isdisjoint(_LOCAL.findall(operation)):
                mark += _USES_OWN
                if operation.startswith(("bitcast", "getelementptr")):
                    slots.add(name)
            elif "@" in operation and not own_functions.isdisjoint(_GLOBAL.findall(operation)):
                mark += _USES_OWN
        yield mark


def statements(ir: str) -> Statements:
    """The statements of the module's functions. Its local values must be numbered, and not named."""
    defined = {f"@{name}": (header, body) for name, header, body in functions(ir)}
    mentions = Counter(_GLOBAL.findall(ir))
    lines: list[str] = []
    marks: list[int] = []
    for name, (header, body) in defined.items():
        lines.append(_normalise(header))
        marks.append(min(mentions[name] - 1, _MOST_USES))
        lines += map(_normalise, filter(None, _LOCAL.sub("%ID", body).split("\n")))
        marks += _marks_of(body, defined.keys())
    return Statements(lines, marks)
