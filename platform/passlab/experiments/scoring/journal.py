"""The results of an evaluation so far, kept so that an interrupted one goes on where it stopped."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from passlab.files import write_whole
from passlab.measure.scores import Result

_FORMAT = 1
Key = tuple[str, int, str]
"""The agent's label, the seed and the program's URI."""


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        # A line counts once it has its newline, so what a kill cut short is dropped.
        *lines, _ = path.read_text().split("\n") if path.exists() else [""]
        lines = lines or [json.dumps({"format": _FORMAT, "key": secrets.token_hex(16)})]
        write_whole(path, "".join(f"{line}\n" for line in lines).encode())
        header, *records = map(json.loads, lines)
        self.key: str = header["key"]
        self.results: dict[Key, Result] = {}
        for label, seed, fields in records:
            fields |= {"sequence": tuple(fields["sequence"]), "trace": tuple(map(tuple, fields["trace"]))}
            self.results[label, seed, fields["uri"]] = Result(**fields)

    def add(self, label: str, seed: int, results: Iterable[Result]) -> None:
        with self._path.open("a") as file:
            for result in results:
                self.results[label, seed, result.uri] = result
                file.write(json.dumps([label, seed, asdict(result)]) + "\n")

    def discard(self) -> None:
        self._path.unlink()
