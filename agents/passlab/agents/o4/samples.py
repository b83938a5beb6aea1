"""Samples of (IR before the pass, pass, reward), in Parquet. A row holds a module and all its samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from passlab.agents.agent import Matrix
from passlab.agents.o4.records import Record
from passlab.agents.o4.tokenizer import IrTokenizer, Tokens
from passlab.compilers.passes import PASSES, actions_of
from passlab.errors import InputError

SCHEMA = pa.schema(
    {
        "program": pa.string(),
        "split": pa.string(),
        "episode": pa.string(),
        "sequence": pa.list_(pa.string()),
        "ir": pa.large_string(),
        "features": pa.list_(pa.int32()),
        "instructions": pa.int32(),
        "unoptimized": pa.int32(),
        "oz": pa.int32(),
        "cleaned": pa.int32(),
        "passes": pa.list_(pa.string()),
        "counts": pa.list_(pa.int32()),
        "rewards": pa.list_(pa.float64()),
        "cleaned_counts": pa.list_(pa.int32()),
    },
    {"passlab.format": "1"},
)


def to_parquet(rows: Sequence[Record]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), sink, compression="zstd")
    return bytes(sink.getvalue())


def rows_of(tables: Iterable[bytes], split: str, columns: Sequence[str] | None = None) -> Iterator[Record]:
    for table in tables:
        yield from pq.read_table(pa.BufferReader(table), columns=columns, filters=[("split", "=", split)]).to_pylist()


@dataclass(frozen=True)
class Samples:
    """One split, with a row for each module and a column for each pass. What was not measured is NaN."""

    tokens: list[Tokens]
    features: NDArray[np.int32]
    before: Matrix
    counts: Matrix
    later: Matrix
    """log(count after the clean-up alone / count after the pass and the clean-up)"""
    scale: Matrix
    """What -Oz removes from the program, by which a reward is divided."""

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def gains(self) -> Matrix:
        """log(count before / count after), which means the same for a module of any size."""
        gains: Matrix = np.log(np.maximum(self.before, 1) / np.maximum(self.counts, 1))
        return gains

    @property
    def rewards(self) -> Matrix:
        return (self.before - self.counts) / self.scale

    def as_rewards(self, gains: Matrix) -> Matrix:
        rewards: Matrix = -self.before * np.expm1(-gains) / self.scale
        return rewards

    @classmethod
    def read(cls, tables: Iterable[bytes], split: str, tokenizer: IrTokenizer) -> "Samples":
        tokens, features, facts, measured = [], [], [], []
        for row in rows_of(tables, split, [name for name in SCHEMA.names if name not in ("sequence", "rewards")]):
            tokens.append(tokenizer.encode(row["ir"]))
            features.append(row["features"])
            facts.append((row["instructions"], row["cleaned"], max(row["unoptimized"] - row["oz"], 1)))
            measured.append(np.full((2, len(PASSES)), np.nan, np.float32))
            measured[-1][:, actions_of(row["passes"])] = row["counts"], row["cleaned_counts"]
        if not tokens:
            raise InputError(f"there are no {split} samples: give the o4-samples step {split} programs too")
        before, cleaned, scale = np.array(facts, np.float32).T[:, :, None]
        counts, cleaned_counts = np.array(measured).swapaxes(0, 1)
        later = np.log(np.maximum(cleaned, 1) / np.maximum(cleaned_counts, 1))
        return cls(tokens, np.array(features, np.int32), before, counts, later, scale)
