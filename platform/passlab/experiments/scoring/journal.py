"""The results of an evaluation so far, kept so that an interrupted one goes on where it stopped."""

import json
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from passlab.compilers.actions import ActionTable
from passlab.compilers.passes import PASSES
from passlab.errors import InputError
from passlab.files import write_whole
from passlab.measure.scores import Result

_FORMAT = 2
Key = tuple[str, int, str]
"""The agent's label, the seed and the program's URI."""


def _line(record: Any) -> str:
    return json.dumps(record) + "\n"


def _name_actions(fields: dict[str, Any], table: ActionTable) -> None:
    """Format 1 stored numbers, and those of a current clang's choices came after LLVM 10's passes."""
    fields["passes"] = [table.name(number % len(PASSES)) for number in fields.pop("sequence")]


class Journal:
    def __init__(self, path: Path, table: ActionTable) -> None:
        self._path = path
        # A line counts once it has its newline, so what a kill cut short is dropped.
        *lines, _ = path.read_text().split("\n") if path.exists() else [""]
        header, *records = [json.loads(line) for line in lines] or [{"format": _FORMAT, "key": secrets.token_hex(16)}]
        if header["format"] > _FORMAT:
            raise InputError(f"{path} is from a newer passlab: upgrade to go on with this evaluation")
        self.key: str = header["key"]
        self.results: dict[Key, Result] = {}
        lacks_coverage = {}
        for label, seed, fields in records:
            lacks_coverage[label, seed, fields["uri"]] = "coverage" not in fields
            if header["format"] == 1:
                _name_actions(fields, table)
            self.results[label, seed, fields["uri"]] = Result(**fields | {"trace": tuple(map(tuple, fields["trace"]))})
        self.outdated = {key for key, lacks in lacks_coverage.items() if lacks}
        """The results that come from format 1, whose check did not know LLVM's miscompilations."""
        write_whole(path, "".join(map(_line, [header | {"format": _FORMAT}, *records])).encode())

    def add(self, label: str, seed: int, results: Iterable[Result]) -> None:
        with self._path.open("a") as file:
            for result in results:
                self.results[label, seed, result.uri] = result
                file.write(_line([label, seed, vars(result)]))

    def discard(self) -> None:
        self._path.unlink()
