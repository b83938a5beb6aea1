"""O4's samples of (IR before the pass, pass, reward), as Parquet tables and as arrays."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from passlab.agents.agent import Matrix
from passlab.agents.macros import lessons
from passlab.agents.o4.tokenizer import IrTokenizer, Tokens
from passlab.agents.tables import rows_of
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
"""A row holds one module and all its samples. docs/o4.md explains the columns."""


def _log_ratio(before: Matrix, after: Matrix) -> Matrix:
    ratio: Matrix = np.log(np.maximum(before, 1) / np.maximum(after, 1))
    return ratio


@dataclass(frozen=True)
class Samples:
    """The samples of one split, with a row for each module and a column for each pass. NaN means not measured.

    A gain is log(count before the pass / count after it), which means the same for a module of any size. A reward is
    the fall in the count, as a share of what -Oz removes from the program. Where the actions are macros, a column is a
    macro, and a module has a row for each step that was taken at it.
    """

    tokens: list[Tokens]
    features: NDArray[np.int32]
    before: Matrix
    """The instruction count of each module, in one column."""
    counts: Matrix
    """The instruction count after each pass."""
    later_gains: Matrix
    """The gain of each pass if a clean-up follows it, over the clean-up alone. For a macro, it is its worth."""
    oz_saving: Matrix
    """The instructions that -Oz removes from each module's program, in one column. It is at least 1."""
    histories: Matrix
    """With macros, the episode's history at each module. With passes it has no columns."""

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def gains(self) -> Matrix:
        return _log_ratio(self.before, self.counts)

    @property
    def rewards(self) -> Matrix:
        return (self.before - self.counts) / self.oz_saving

    @property
    def measured_passes(self) -> NDArray[np.bool_]:
        """For each pass, whether it has any sample."""
        return np.asarray(np.isfinite(self.counts).any(axis=0))

    def as_rewards(self, gains: Matrix) -> Matrix:
        rewards: Matrix = -self.before * np.expm1(-gains) / self.oz_saving
        return rewards

    def as_gains(self, rewards: Matrix) -> Matrix:
        return _log_ratio(self.before, self.before - rewards * self.oz_saving)

    def subset(self, actions: Sequence[int], count: int | None, seed: int) -> Samples:
        """A random `count` of the samples of these passes, or all of them if `count` is None."""
        candidates = np.argwhere(np.isfinite(self.counts) & np.isin(np.arange(len(PASSES)), actions))
        if not len(candidates):
            raise InputError("agent.subset: none of its passes was measured; add them to o4-samples' `actions`")
        rows, passes = np.random.default_rng(seed).permutation(candidates)[:count].T
        mask = np.full_like(self.counts, np.nan)
        mask[rows, passes] = 1
        rows = np.unique(rows)
        return Samples(
            [self.tokens[row] for row in rows],
            self.features[rows],
            self.before[rows],
            (self.counts * mask)[rows],
            (self.later_gains * mask)[rows],
            self.oz_saving[rows],
            self.histories[rows],
        )

    @classmethod
    def read(
        cls, tables: Iterable[bytes], split: str, tokenizer: IrTokenizer, programs: Container[str] | None = None
    ) -> Samples:
        """The samples of the named programs, or of all programs."""
        tokens = []
        features = []
        module_counts = []
        pass_counts = []
        for row in rows_of(tables, split, [name for name in SCHEMA.names if name not in ("sequence", "rewards")]):
            if programs is None or row["program"] in programs:
                tokens.append(tokenizer.encode(row["ir"]))
                features.append(row["features"])
                module_counts.append((row["instructions"], row["cleaned"], max(row["unoptimized"] - row["oz"], 1)))
                by_pass = np.full((2, len(PASSES)), np.nan, np.float32)
                by_pass[:, actions_of(row["passes"])] = row["counts"], row["cleaned_counts"]
                pass_counts.append(by_pass)
        if not tokens:
            raise InputError(f"there are no {split} samples: give the o4-samples step these {split} programs too")
        before, cleaned, oz_saving = np.array(module_counts, np.float32).T[:, :, None]
        counts, cleaned_counts = np.array(pass_counts).swapaxes(0, 1)
        later_gains = _log_ratio(cleaned, cleaned_counts)
        no_histories = np.empty((len(tokens), 0), np.float32)
        return cls(tokens, np.array(features, np.int32), before, counts, later_gains, oz_saving, no_histories)

    @classmethod
    def of_lessons(cls, tables: Iterable[bytes], split: str, tokenizer: IrTokenizer) -> Samples:
        """The samples of macros that the step `teacher` made."""
        tokens = []
        modules = []
        for row in rows_of(tables, split, lessons.SCHEMA.names):
            tokens += [tokenizer.encode(row.pop("ir"))] * len(row["histories"])
            modules.append(row)
        if not modules:
            raise InputError(f"there are no {split} lessons: give the teacher step these {split} programs too")
        steps = [row for row in modules for _ in row["histories"]]
        return cls(
            tokens,
            features=np.array([row["features"] for row in steps], np.int32),
            before=np.array([[row["cost"]] for row in steps], np.float32),
            counts=np.array([row["costs"] for row in steps], np.float32),
            later_gains=np.concatenate([lessons.worths_of(row) for row in modules]),
            oz_saving=np.array([[max(row["unoptimized"] - row["oz"], 1)] for row in steps], np.float32),
            histories=np.concatenate([row["histories"] for row in modules], dtype=np.float32),
        )
