"""The decisions that a policy makes about a file, and the features by which it judges each.

A decision is whether to switch one choice, starting from the options in `starts`. Trained weights depend on all that
is in this file and that one, and cached labels on how they are measured too, so any such change needs a new `VERSION`.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from passlab.builds.elf import ARM, X86_64
from passlab.builds.footprint import section_footprints
from passlab.builds.policy.growth import call_growth
from passlab.builds.policy.outline import KINDS, Call
from passlab.builds.policy.stack_use import stack_use
from passlab.builds.policy.starts import OPTIONS, Start
from passlab.builds.policy.survey import Survey
from passlab.builds.unwind_entries import unwind_bytes

VERSION = "2"

_OF_FILE = ("thumb", "c++", "unwind tables", "file bytes")
_OF_CODE = ("repeats", "long repeats", "typical function", "functions")
_OF_CALLEE = (
    *("inline", "bytes", "few bytes", "instructions", "few instructions", "shared", "of the standard library"),
    *("instance of a template", "hinted", "never throws", "never returns", "void", "returns in memory"),
)
_OF_CALLS = (
    *("calls", "one call", "two calls", "arguments", "constants", "locals", "unwinding calls", "last calls"),
    *("callers", "caller bytes", "smallest caller", "shared callers", "callers that catch", "callers with one call"),
)
_ESTIMATES = ("vanishes", "growth", "small growth")
_OF_STACK = (
    *("frame", "unwind entry", "long unwind entry", "pushes", "saves rbp", "saves all", "frame bytes", "large frame"),
    *("top slots", "near slots", "far slots", "pushed constants", "frame gain"),
)
FEATURES = (*_OF_FILE, *_OF_CODE, *_OF_CALLEE, *_OF_CALLS, *_ESTIMATES, *_OF_STACK, *KINDS, *OPTIONS)
_PLACES = {name: place for place, name in enumerate(FEATURES)}

# Rough sizes in bytes. They only serve to leave out hopeless decisions, and as features that the policy may correct.
_THUMB_UNWIND_BYTES = 8
_OTHER_UNWIND_BYTES = 24
_FRAMED_UNWIND_BYTES = 32
_FRAME_BYTES = 5
_MOST_GROWTH = 150
_SAMPLED_CODE_BYTES = 20_000
_STANDARD_LIBRARY = re.compile(r"_ZZ?N?K?(S[tabsiod]|9__gnu_cxx)")
_TEMPLATE_ARGUMENTS = re.compile(r"[a-z_]I[A-Za-z\d]\w*E")
_DECIDED = re.compile(r"\b(alwaysinline|noinline|optnone|naked)\b")

Features = dict[str, float]


class Decision(NamedTuple):
    choice: str
    features: dict[int, float]
    """The features that are not zero, by their places in `FEATURES`."""
    touches: frozenset[str]
    """The functions whose bytes it changes. Empty for an option, which can change them all."""


def feature_row(features: Mapping[int, float]) -> list[float]:
    """A decision's features with their zeros."""
    row = [0.0] * len(FEATURES)
    for place, value in features.items():
        row[place] = value
    return row


def _log(value: float) -> float:
    """A logarithm that keeps the sign, scaled so that the usual values are near 1."""
    return math.copysign(math.log1p(abs(value)), value) / 3


def _mean(values: Sequence[float]) -> float:
    return sum(values) / max(len(values), 1)


def _repeated_share(code: bytes, length: int) -> float:
    """The share of the runs of this length that have occurred before, which tells how much the outliner can save."""
    runs = [code[start : start + length] for start in range(0, len(code) - length, 2)]
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


class _File:
    """Finds each kind of decision in one file."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._image = survey.image
        self._outline = survey.outline
        self._mentions = Counter(re.findall(r"@([-\w.$]+)", survey.optimised))
        is_thumb = self._image.machine == ARM
        kept = (self._image.sections[number] for number, size in section_footprints(self._image).items() if size)
        has_tables = any(section.name.startswith((".eh_frame", ".ARM.exidx")) for section in kept)
        entry_bytes = _THUMB_UNWIND_BYTES if is_thumb else _OTHER_UNWIND_BYTES
        self._entry_bytes = entry_bytes if has_tables else 0
        self._common: Features = {
            "thumb": is_thumb,
            "c++": any(name.startswith("_Z") for name in self._image.functions),
            "unwind tables": has_tables,
            "file bytes": _log(self._image.code_size / 2000),
        }

    def _bytes(self, name: str) -> int:
        return self._image.functions.get(name, 0)

    def _decision(self, choice: str, features: Features, touches: frozenset[str] = frozenset()) -> Decision:
        named = self._common | features
        return Decision(choice, {_PLACES[name]: float(value) for name, value in named.items() if value}, touches)

    def options(self, start: Start) -> Iterator[Decision]:
        counts: Counter[str] = Counter()
        for function in self._outline.functions.values():
            counts.update(function.counts)
        instructions = max(sum(function.instructions for function in self._outline.functions.values()), 1)
        sizes = self._image.functions.values()
        code = b"".join(self._image.content(section) for section in self._image.sections if section.is_code)
        features = {kind: 2 * math.sqrt(counts[kind] / instructions) for kind in KINDS} | {
            "repeats": 3 * _repeated_share(code[:_SAMPLED_CODE_BYTES], 8),
            "long repeats": 5 * _repeated_share(code[:_SAMPLED_CODE_BYTES], 20),
            "typical function": _log(sum(size * size for size in sizes) / max(sum(sizes), 1) / 100),
            "functions": _log(len(sizes)),
        }
        for choice in start.switches:
            yield self._decision(choice, features | {choice: 1})

    def _of_callee(self, name: str) -> Features:
        function = self._outline.functions[name]
        signature = function.header.partition(" personality ")[0]
        size = self._bytes(name)
        return {kind: _log(function.counts[kind]) for kind in KINDS} | {
            "inline": 1,
            "bytes": _log(size / 10),
            "few bytes": max(1 - size / 48, 0),
            "instructions": _log(function.instructions),
            "few instructions": max(1 - function.instructions / 16, 0),
            "shared": name in self._survey.discardable,
            "of the standard library": bool(_STANDARD_LIBRARY.match(name)),
            "instance of a template": bool(_TEMPLATE_ARGUMENTS.search(name)),
            "hinted": " inlinehint " in function.header,
            "never throws": " nounwind " in function.header,
            "never returns": " noreturn " in function.header,
            "void": " void @" in signature,
            "returns in memory": " sret(" in signature,
        }

    def _of_calls(self, calls: Sequence[Call]) -> Features:
        names = sorted({call.caller for call in calls})
        callers = [self._outline.functions[name] for name in names]
        sizes = [self._bytes(name) for name in names]
        return {
            "calls": _log(len(calls)),
            "one call": len(calls) == 1,
            "two calls": len(calls) == 2,
            "arguments": _mean([call.arguments for call in calls]) / 4,
            "constants": _log(3 * _mean([call.constants for call in calls])),
            "locals": _log(3 * _mean([call.locals for call in calls])),
            "unwinding calls": _mean([call.may_unwind for call in calls]),
            "last calls": _mean([call.is_last for call in calls]),
            "callers": _log(len(callers)),
            "caller bytes": _mean([_log(size / 20) for size in sizes]),
            "smallest caller": _log(min(sizes) / 20),
            "shared callers": _mean([name in self._survey.discardable for name in names]),
            "callers that catch": _mean([caller.counts["landingpad"] > 0 for caller in callers]),
            "callers with one call": _mean([len(caller.calls) == 1 for caller in callers]),
        }

    def inlining(self) -> Iterator[Decision]:
        """A decision for each function that -Oz still calls, unless inlining it is sure to add many bytes."""
        for name, function in self._outline.functions.items():
            calls = self._outline.calls_to[name]
            size = self._bytes(name)
            if not calls or not size or _DECIDED.search(function.header):
                continue
            may_vanish = name not in self._image.exported or name in self._survey.discardable
            # The definition is one mention. Any more than the calls would take the function's address.
            vanishes = may_vanish and self._mentions[name] == len(calls) + 1
            growth = sum(call_growth(call, size) for call in calls)
            if vanishes:
                growth -= size + self._entry_bytes
            if growth < _MOST_GROWTH:
                estimates = {"vanishes": vanishes, "growth": _log(growth / 10), "small growth": math.tanh(growth / 30)}
                features = self._of_callee(name) | self._of_calls(calls) | estimates
                yield self._decision(f"inline:{name}", features, frozenset([name, *(call.caller for call in calls)]))

    def frames(self) -> Iterator[Decision]:
        """A decision for each function of x86-64 that has no frame pointer. On Thumb, one nearly never saves bytes."""
        entries = unwind_bytes(self._image)
        for name, function in self._outline.functions.items():
            if not self._bytes(name) or '"frame-pointer"' in function.header:
                continue
            use = stack_use(self._image.code(self._image.function_symbols[name]))
            entry = entries.get(name, 0)
            if not (use.pushes or use.frame_bytes or use.near_slots or use.pushed_constants):
                continue
            entry_gain = entry - _FRAMED_UNWIND_BYTES if entry else 0
            gain = use.near_slots + use.far_slots - _FRAME_BYTES + entry_gain
            features = {kind: _log(function.counts[kind]) for kind in KINDS} | {
                "frame": 1,
                "bytes": _log(self._bytes(name) / 10),
                "shared": name in self._survey.discardable,
                "unwind entry": _log(entry / 8),
                "long unwind entry": math.tanh(entry_gain / 16),
                "pushes": use.pushes / 4,
                "saves rbp": use.saves_rbp,
                "saves all": use.pushes >= 6,
                "frame bytes": _log(use.frame_bytes / 8),
                "large frame": use.frame_bytes > 96,
                "top slots": _log(use.top_slots),
                "near slots": _log(use.near_slots),
                "far slots": _log(use.far_slots),
                "pushed constants": _log(use.pushed_constants),
                "frame gain": _log(gain),
            }
            yield self._decision(f"frame:{name}", features, frozenset([name]))


def find_decisions(survey: Survey, start: Start) -> list[Decision]:
    """Which options suit the file, whether to inline each function, and whether to give each a frame pointer."""
    file = _File(survey)
    frames = file.frames() if survey.image.machine == X86_64 else ()
    return [*file.options(start), *file.inlining(), *frames]
