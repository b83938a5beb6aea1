"""Reads and marks LLVM IR as text. All knowledge of that text's layout is here. It is decoded as Latin-1."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

Calls = dict[str, Counter[str]]
"""For each function that a module defines, how often each of the others calls it."""

_NAME = r'[-\w.$]+|"[^"]*"'
_FUNCTION = re.compile(rf"^define [^@\n]*@({_NAME})(\(.*)\n((?:.*\n)*?)}}", re.MULTILINE)
_CALL = re.compile(
    r"^  (?:%\S+ = )?(?:\w*tail )?(?:call|invoke) [^@\n]*@([\w.$]+)\(.*\)( #\d+)?(?=, !|$)", re.MULTILINE
)
_ATTRIBUTE_GROUP = re.compile(r"^attributes (#\d+) = (.*)", re.MULTILINE)
_BEFORE_ATTRIBUTES = re.compile(
    r"^(define (?:(?! comdat\().)*\)(?: (?:local_)?unnamed_addr)?)(?=[^()\n]*(?: (?:comdat\(|personality ).*)?\{$)",
    re.MULTILINE,
)
_LABEL = re.compile(rf"^({_NAME}):.*\n", re.MULTILINE)
_SUCCESSOR = re.compile(rf"label %({_NAME})")
_INSTRUCTION = re.compile(r"^  (?:%\S+ = )?(?:\w*tail )?([a-z_]+)\b(.*(?:\n(?:   |  \]).*)*)", re.MULTILINE)
# What the source says when it has already decided where a function's code goes, or how it is entered and left.
_DECIDED = re.compile(
    r'\b(alwaysinline|noinline|naked|optnone|x86_intrcc|section)\b|"(interrupt|implicit-section-name)"'
)
# Unlike `alwaysinline`, a cost leaves it to the inliner to say whether the call may be inlined at all.
_MARKS = {"inline": ' "function-inline-cost"="-10000"', "noinline": " noinline"}


def count_instructions(text: str) -> int:
    return len(re.findall(r"^  [%a-z]", text, re.MULTILINE))


def count_functions(text: str, declarations: bool = False) -> int:
    return len(re.findall("^(?:define|declare) " if declarations else "^define ", text, re.MULTILINE))


def count_allocas(text: str) -> int:
    return text.count(" = alloca ")


def includes_files(data: bytes) -> bool:
    """Whether a module in text has assembly that reads a file."""
    return bool(re.search(rb"\.inc(bin|lude)\b", data))


def without_file_name(text: str) -> str:
    return re.sub(r"\A; ModuleID = .*\n(source_filename = .*\n)?", "", text)


def marked_for_size(text: str) -> str:
    """Gives every function the attributes by which a front end says -Oz, unless the module was built with -O0."""
    return text if " optnone" in text else _BEFORE_ATTRIBUTES.sub(r"\1 minsize optsize", text)


def with_target_feature(text: str, feature: str) -> str:
    """Turns a feature of the target on for every function."""
    return re.sub(r'^(attributes #.*"target-features"="[^"]*)', rf"\1,+{feature}", text, flags=re.MULTILINE)


def functions(text: str) -> Iterator[tuple[str, str, str]]:
    """The name, the header line and the body of each function that the module defines."""
    for found in _FUNCTION.finditer(text):
        yield found[1], text[found.start() : found.end(2)], found[3]


def blocks_by_function(text: str) -> Iterator[dict[str, str]]:
    """The text of each function's basic blocks, by label."""
    for _, _, body in _FUNCTION.findall(text):
        first, *rest = _LABEL.split(body)
        labelled = zip(["", *rest[::2]], [first, *rest[1::2]], strict=True)
        yield {label: block for label, block in labelled if block}


def successors(block: str) -> list[str]:
    return _SUCCESSOR.findall(block)


def instructions(block: str) -> list[tuple[str, str]]:
    """The opcode and the operands of each instruction."""
    return _INSTRUCTION.findall(block)


def calls_in(text: str) -> Calls:
    bodies = {name: body for name, _, body in _FUNCTION.findall(text) if not name.startswith('"')}
    calls: Calls = {name: Counter() for name in bodies}
    for caller, body in bodies.items():
        for callee, _ in _CALL.findall(body):
            if callee in calls and callee != caller:
                calls[callee][caller] += 1
    return calls


def names_called_or_defined(text: str) -> set[str]:
    return set(re.findall(r"^(?:define|declare) [^@\n]*@([\w.$]+)\(", text, re.MULTILINE))


def _spelled_out(attributes: str, groups: Mapping[str, str]) -> str:
    return re.sub(r"#\d+", lambda group: groups.get(group[0], ""), attributes)


def decided_in_source(text: str) -> dict[str, set[str]]:
    """For each function that the module defines, the attributes by which the source has decided how it is inlined."""
    groups = dict(_ATTRIBUTE_GROUP.findall(text))
    headers = {found[1]: _spelled_out(found[0].partition("\n")[0], groups) for found in _FUNCTION.finditer(text)}
    return {name: {word or key for word, key in _DECIDED.findall(line)} for name, line in headers.items()}


def with_frame_pointers(text: str, names: Collection[str]) -> str:
    """Gives these functions a frame pointer, unless the source has decided how they are entered or where they go.

    Inline assembly that names the frame pointer's register could be inlined anywhere, so it stops them all.
    """
    if re.search(r"\{[re]?bp\}|%[re]?bp\b", "".join(re.findall(r" asm .*", text))):
        return text
    decided = decided_in_source(text)

    def mark(header: re.Match[str]) -> str:
        name = header[1].partition("@")[2].partition("(")[0]
        is_wanted = name in names and not decided[name] - {"noinline"}
        return header[1] + ' "frame-pointer"="all"' if is_wanted else header[1]

    return _BEFORE_ATTRIBUTES.sub(mark, text)


def decide_inlining(text: str, decisions: Mapping[str, str]) -> str:
    """Marks calls with `inline` or `noinline`. A key is CALLEE, or CALLEE@CALLER for the calls in one function.

    A call stays as it is if the source has decided it, or if the caller is a handler or is in a named section.
    """
    groups = dict(_ATTRIBUTE_GROUP.findall(text))
    decided = decided_in_source(text)

    def mark_function(function: re.Match[str]) -> str:
        def mark_call(call: re.Match[str]) -> str:
            callee = call[1]
            decision = decisions.get(f"{callee}@{function[1]}") or decisions.get(callee)
            if not decision or decided.get(callee) or _DECIDED.search(_spelled_out(call[2] or "", groups)):
                return call[0]
            return call[0] + _MARKS[decision]

        # The calls of an always_inline function end up in its callers, which may be of any kind.
        return function[0] if decided[function[1]] - {"noinline"} else _CALL.sub(mark_call, function[0])

    return _FUNCTION.sub(mark_function, text)
