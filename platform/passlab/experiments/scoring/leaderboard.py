"""The CSV of CompilerGym's leaderboard: benchmark, reward, walltime, commandline."""

import csv
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from passlab.compilers.toolchains import Toolchain
from passlab.errors import InputError
from passlab.files import read_within, write_whole
from passlab.measure.scores import Result

COLUMNS = ("benchmark", "reward", "walltime", "commandline")
_NEEDED = ("benchmark", "reward", "commandline")
_MOST_MEGABYTES = 256


class Row(NamedTuple):
    line: int
    benchmark: str
    reward: str
    """As written, since its digits say how exactly it is meant. Empty if the row claims none."""
    sequence: tuple[int, ...]


def commandline(passes: Sequence[str], toolchain: Toolchain) -> str:
    """How the leaderboard writes a sequence."""
    return " ".join(["opt", *toolchain.command_words(passes), "input.bc", "-o", "output.bc"])


def write(path: Path, results: Sequence[Result], toolchain: Toolchain) -> None:
    """Writes the CSV and, in a JSON file beside it, what the CSV has no column for, such as each result's check."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows((r.uri, r.reward, r.cpu_seconds, commandline(r.passes, toolchain)) for r in results)
    write_whole(path, text.getvalue().encode())
    records = [{"sequence" if key == "passes" else key: value for key, value in vars(r).items()} for r in results]
    write_whole(path.with_suffix(".json"), ("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n").encode())


def _row(line: int, benchmark: str, reward: str, command: str, toolchain: Toolchain) -> Row:
    if not benchmark:
        raise InputError("the benchmark is empty")
    try:
        if reward and not math.isfinite(float(reward)):
            raise ValueError(reward)
    except ValueError:
        raise InputError(f"the reward '{reward}' is not a number such as 1.05") from None
    words = command.split()
    if words[:1] != ["opt"] or words[-3:] != ["input.bc", "-o", "output.bc"]:
        raise InputError(f"the commandline {command[:40]!r} is not of the form `opt -sroa ... input.bc -o output.bc`")
    if "-passes=" in command and toolchain.pipeline([]) is None:
        raise InputError(f"toolchain={toolchain.name} cannot replay `opt -passes=`: give --toolchain llvm-22")
    return Row(line, benchmark, reward, toolchain.parse_command_words(words[1:-3]))


def read(path: Path, toolchain: Toolchain) -> list[Row]:
    try:
        text = read_within(path, _MOST_MEGABYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text; save it as CSV UTF-8") from None
    csv.field_size_limit(_MOST_MEGABYTES << 20)
    # A spreadsheet may use another separator, and a person may put a title above the header.
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        records = ([cell.strip() for cell in record] for record in reader)
        header = next((h for r in records if set(_NEEDED) <= set(h := [cell.lower() for cell in r])), None)
        if header:
            break
    else:
        raise InputError(f"{path}: it has no header row with the columns {', '.join(_NEEDED)}")
    rows = []
    for record in records:
        if not any(record) or record[0].startswith("#") or [cell.lower() for cell in record] == header:
            continue
        try:
            if any(record[len(header) :]):
                raise InputError(f"it has {len(record)} cells, and the header has {len(header)}")
            cells = dict(zip(header, record, strict=False))
            benchmark, reward, command = (cells.get(name, "") for name in _NEEDED)
            rows.append(_row(reader.line_num, benchmark, reward.replace(",", "."), command, toolchain))
        except InputError as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    if not rows:
        raise InputError(f"{path}: it has no rows below its header")
    return rows
