"""The step `o4-tokenizer`: trains the tokenizer on the collected modules."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from pydantic import Field

from passlab.agents.agent import Arrays, Inheritance, Splits, Step
from passlab.agents.o4.statements import statements
from passlab.programs.program import Program
from passlab.settings import Settings

_MODULES_TO_LEARN_FROM = 6000
_MODULES_TO_ASSESS = 500


class TokenizerConfig(Settings):
    size: int = Field(1500, ge=300)
    """The most tokens in the vocabulary."""


class TokenizerStep(Step[TokenizerConfig]):
    Config = TokenizerConfig
    builds_on = ("o4-samples",)
    objective = "-tokens_per_statement"

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        self._tables = inheritance.tables
        self._splits = list(splits)
        self._weights: Arrays = {}

    def _modules(self, split: str, count: int) -> list[str]:
        from passlab.agents.tables import rows_of

        return [row["ir"] for row in islice(rows_of(self._tables, split, ["ir"]), count)]

    @property
    def finished(self) -> bool:
        return bool(self._weights)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        from passlab.agents.o4.tokenizer import IrTokenizer

        tokenizer = IrTokenizer.train(self._modules("train", _MODULES_TO_LEARN_FROM), self.config.size)
        self._weights = tokenizer.to_weights()
        return {"vocabulary": tokenizer.size}

    def assess(self, thorough: bool) -> Mapping[str, float]:
        from passlab.agents.o4.tokenizer import IrTokenizer

        tokenizer = IrTokenizer.from_weights(self._weights)
        metrics = {}
        for split in self._splits:
            modules = self._modules(split, _MODULES_TO_ASSESS)
            lengths = [len(tokenizer.encode_statement(line)) for ir in modules for line in statements(ir).lines]
            if lengths:
                metrics[f"{split}/tokens_per_statement"] = sum(lengths) / len(lengths)
                metrics[f"{split}/whole_statements"] = lengths.count(1) / len(lengths)
        return metrics

    def weights(self) -> Arrays:
        return self._weights

    def load_weights(self, weights: Arrays) -> None:
        self._weights = weights

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        (folder / "tokenizer.json").write_bytes(self._weights["tokenizer"].tobytes())
