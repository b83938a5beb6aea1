"""What O4's networks see of a module: windows of its tokens, and its feature counts."""

import math
from typing import NamedTuple

import numpy as np

from passlab.agents.agent import Arrays, Matrix
from passlab.agents.macros.episode import MACROS, Library, observations_of
from passlab.agents.o4.tokenizer import IrTokenizer, Tokens
from passlab.compilers.features import SIZE, Features
from passlab.compilers.passes import PASSES
from passlab.errors import InputError

NO_HISTORY = np.empty(0, np.float32)
"""The history of an episode of passes, which O4 does not see."""
_WINDOW = "window"
_TRUNCATED = "truncated"


class InputFormat(NamedTuple):
    """How a module becomes a network's input. It is stored with the network's weights."""

    tokenizer: IrTokenizer
    window: int
    """The most tokens that the encoder reads at once."""
    truncated: bool = False
    """Whether the network sees only the first window, with no marks and no feature counts, as in the paper."""
    library: Library | None = None
    """The macros, if they are the actions. A macro has the token of the pass with its number."""

    @classmethod
    def from_weights(cls, weights: Arrays) -> InputFormat:
        """Raises InputError unless the network in the weights was made for the tokenizer that they hold."""
        try:
            tokenizer = IrTokenizer.from_weights(weights)
            embedded = next(len(table) for name, table in weights.items() if name.endswith("word_embeddings.weight"))
        except Exception as error:  # `tokenizers` raises the bare class.
            raise InputError(f"the weights hold no usable tokenizer or embedding ({error!r}): train again") from None
        if embedded != tokenizer.size:
            raise InputError(
                f"the weights do not fit their tokenizer: they embed {embedded} tokens, and it has {tokenizer.size}. "
                "Use a model with the tokenizer that it was trained on"
            )
        library = Library.from_weights(weights) if MACROS in weights else None
        return cls(tokenizer, int(weights[_WINDOW]), bool(weights.get(_TRUNCATED)), library)

    def to_weights(self) -> Arrays:
        weights = self.tokenizer.to_weights() | {_WINDOW: np.array(self.window), _TRUNCATED: np.array(self.truncated)}
        return weights | (self.library.to_weights() if self.library else {})

    @property
    def action_count(self) -> int:
        return len(self.library.macros if self.library else PASSES)

    @property
    def feature_count(self) -> int:
        return self.library.observation_size if self.library else 2 * SIZE

    def windows(self, tokens: Tokens, most: int, rng: np.random.Generator | None = None) -> Tokens:
        """The tokens in rows of equal length. If there are over `most` rows, an evenly spread sample is kept."""
        if self.truncated:
            tokens = Tokens(tokens.ids[: self.window], np.zeros_like(tokens.marks[: self.window]))
        count = max(1, math.ceil(len(tokens.ids) / self.window))
        length = max(1, math.ceil(len(tokens.ids) / count))
        offset = rng.random() if rng else 0.5
        kept = ((np.arange(most) + offset) * count / most).astype(int) if count > most else slice(None)
        padded = np.zeros((2, count * length), np.int32)
        padded[:, : len(tokens.ids)] = tokens
        return Tokens(*padded.reshape(2, count, length)[:, kept])

    def features(self, counts: Features, histories: Matrix = NO_HISTORY) -> Matrix:
        return observations_of(np.zeros_like(counts) if self.truncated else counts, histories)
