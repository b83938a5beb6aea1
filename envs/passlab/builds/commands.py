"""The words of a command: its wrappers, its response files and its quoting.

What the options mean is left to the compiler, which `plans` asks. The launcher imports this module for every file of
a build, so it has to stay quick to import.
"""

import os
import re
from collections.abc import Sequence

Words = tuple[str, ...]

C_SUFFIXES = (".c", ".i", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".ii")
LONGEST_COMMAND = 100_000
"""Longer commands go through a response file. Linux takes at most 128 KB in one word."""

_RESPONSE_DEPTH = 10
_COMPILER = re.compile(r"(.*[-/])?(clang(\+\+)?|gcc|g\+\+|(?<!passlab-)cc|c\+\+)(-[\d.]+)?")
_CACHE = re.compile(r"(.*/)?(s?ccache|distcc|icecc|buildcache)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\.|[^\s"'\\])+""", re.DOTALL)
_QUOTED = re.compile(r""""((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|(\\.)""", re.DOTALL)


def quote(word: str) -> str:
    """The word as a response file holds it."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _unquote(part: re.Match[str]) -> str:
    text = part[part.lastindex or 0]
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL) if "\\" in text else text


def split_words(text: str) -> list[str]:
    """The words of a response file, or of a line of `-###`. A backslash escapes the next character everywhere."""
    return [_QUOTED.sub(_unquote, word) for word in _WORD.findall(text)]


def expand(arguments: Sequence[str], folder: str, depth: int = _RESPONSE_DEPTH) -> list[str]:
    """The arguments with each @FILE replaced by its words. One that cannot be read stays, for the compiler to judge."""
    words = []
    for argument in arguments:
        path = os.path.join(folder, argument[1:])  # noqa: PTH118
        if not (depth and argument.startswith("@") and os.access(path, os.R_OK) and os.path.isfile(path)):  # noqa: PTH113
            words.append(argument)
            continue
        with open(path, "rb") as file:  # noqa: PTH123
            data = file.read()
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        words += expand(split_words(data.decode(encoding, "surrogateescape")), folder, depth - 1)
    return words


def split_wrappers(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The wrappers in front of the compiler, such as `cmake -E env A=b ccache`, and then the compiler's own command."""
    start = 0
    for place, word in enumerate(words):
        if _ASSIGNMENT.fullmatch(word) or _CACHE.fullmatch(word):
            start = place + 1
        elif word == "-c" or word.endswith((*C_SUFFIXES, ".o")) or word.startswith("@"):
            break
        elif _COMPILER.fullmatch(word) and not word.startswith("-"):
            return list(words[:place]), list(words[place:])
    start = start if start < len(words) else 0
    return list(words[:start]), list(words[start:])


def assignments(wrappers: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """The variables that the wrappers set for the compiler."""
    return tuple((found[1], found[2]) for found in map(_ASSIGNMENT.fullmatch, wrappers) if found)


def with_options(words: Sequence[str], *options: str) -> list[str]:
    """The command with more options, which come last and so override its own."""
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *options, *words[end:]]


def value_of(words: Sequence[str], option: str) -> str:
    """The word after the last use of the option, or an empty string."""
    return next((words[place + 1] for place in range(len(words) - 2, -1, -1) if words[place] == option), "")


def without(words: Sequence[str], alone: str, with_value: str = "") -> Words:
    """The words less those that match the pattern `alone`, and less those that match `with_value` and their values."""
    kept = []
    rest = iter(words)
    for word in rest:
        if with_value and re.fullmatch(with_value, word):
            next(rest, "")
        elif not re.fullmatch(alone, word):
            kept.append(word)
    return tuple(kept)


def identify(command: Sequence[str]) -> tuple[str, str]:
    """The version of a clang and its default target, or two empty strings for any other program."""
    import subprocess

    try:
        done = subprocess.run([*command, "--version"], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    except OSError:
        return "", ""
    found = re.search(rb"clang version (\d+\.\d+\.\d+).*\nTarget: (\S+)", done.stdout)
    return (found[1].decode(), found[2].decode()) if found else ("", "")
