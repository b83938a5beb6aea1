"""Puts another clang in the place of the one that a build's command names."""

import functools
import logging
import re
import shutil
from pathlib import Path

from passlab.builds.commands import Words, split_wrappers
from passlab.compilers.clang.installation import CURRENT, find_clang, path_of, usable
from passlab.compilers.llvm22.installation import VERSION
from passlab.errors import InputError

_CROSS_CLANG = re.compile(r"(\w+(?:-\w+){1,3})-clang.*")

logger = logging.getLogger(__name__)


def _with_clang(words: Words, clang: str) -> Words:
    """The old compiler's name may have given the target and the language."""
    wrappers, (compiler, *arguments) = split_wrappers(words)
    name = Path(compiler).name
    cross = _CROSS_CLANG.fullmatch(name)
    implied = [f"--target={cross[1]}"] if cross else []
    implied += ["--driver-mode=g++"] if "++" in name else []
    return (*wrappers, path_of(clang), *implied, *arguments)


class StandIns:
    """Gives commands the clang that the user chose, or the pinned one if theirs is missing."""

    def __init__(self, chosen: str | None) -> None:
        self._chosen = find_clang(chosen).clang if chosen else None
        self._missing: set[str] = set()

    @functools.cached_property
    def default_compiler(self) -> str:
        """The compiler for source files that come with no command."""
        is_too_old = not self._chosen and shutil.which("clang") and not usable("clang")
        return path_of(CURRENT) if is_too_old else "clang"

    def command_for(self, words: Words) -> Words:
        """Raises InputError if a clang was chosen and the command is not one of clang's."""
        compiler = split_wrappers(words)[1][0]
        is_named_clang = "clang" in Path(compiler).name
        if self._chosen:
            if not is_named_clang and not usable(compiler):
                reason = "clang would lay out its types and find its headers differently: leave out --clang"
                raise InputError(f"it is built by {compiler}, and {reason}")
            return _with_clang(words, self._chosen)
        if not is_named_clang or shutil.which(compiler):
            return words
        if compiler not in self._missing:
            self._missing.add(compiler)
            message = "%s is missing, so clang %s stands in. A build with the recipe needs CC=%s"
            logger.warning(message, compiler, VERSION, path_of(CURRENT))
        return _with_clang(words, CURRENT)
