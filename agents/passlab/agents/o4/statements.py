"""Normalises IR in inst2vec's manner: one statement for each instruction, without names or values."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

MAX_CHARACTERS = 96
MARKS = 12
"""Blanking names hides the data flow, so each statement gets a mark: how often its value is used (never, once, more),
whether the function has computed the same before, and whether it uses a stack slot or a function of this module."""
_REPEATED, _NEARBY = 3, 6

_FUNCTION = re.compile(r"^(define .*)\n((?:.*\n)*?)}", re.MULTILINE)
_NAME = r'(?:[-\w.$]+|"[^"\n]*")'
_LOCAL, _GLOBAL = re.compile(r"%\d+"), re.compile("@" + _NAME)
_DEFINED = re.compile(rf"^define [^@]*(@{_NAME})", re.MULTILINE)
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r",? ![\w.]+ !\d+|, align \d+| #\d+| (?:dereferenceable\w*\(\d+\)|align \d+|nonnull|dso_local|fastcc)", ""),
        (r"%(?!ID\b)" + _NAME, "%TYPE"),
        (r"(@llvm\.[a-z]+(?:\.[a-z]+\b)?)[\w.]*", r"\1"),
        (r"@(?!llvm\.)" + _NAME, "@ID"),
        (r"\b0x\w+|-?\b\d+\.\d+e[-+]\d+", "FLOAT"),
        (r"(?<![\w.])(?![01]\b)-?\d+\b", "INT"),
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


def statements(ir: str) -> Statements:
    """Of the module's functions, whose local values must be numbered and not named."""
    lines, marks = [], []
    defined, mentions = set(_DEFINED.findall(ir)), Counter(_GLOBAL.findall(ir))
    for header, body in _FUNCTION.findall(ir):
        lines.append(_normalise(header))
        marks.append(min(mentions[_GLOBAL.findall(header)[0]] - 1, 2))
        uses, seen, slots = Counter(_LOCAL.findall(body)), set(), set()
        for line, blanked in zip(body.split("\n"), _LOCAL.sub("%ID", body).split("\n"), strict=True):
            if not line:
                continue
            name, _, operation = line.lstrip().rpartition(" = ")
            mark = min(uses[name] - 1, 2) if name in uses else 0
            if operation.startswith("alloca"):
                slots.add(name)
            else:
                mark += _REPEATED * (operation in seen)
                seen.add(operation)
                if slots and not slots.isdisjoint(_LOCAL.findall(operation)):
                    mark += _NEARBY
                    if operation.startswith(("bitcast", "getelementptr")):
                        slots.add(name)
                elif "@" in operation and not defined.isdisjoint(_GLOBAL.findall(operation)):
                    mark += _NEARBY
            lines.append(_normalise(blanked))
            marks.append(mark)
    return Statements(lines, marks)
