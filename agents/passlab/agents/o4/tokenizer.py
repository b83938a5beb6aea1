"""A WordPiece tokenizer for normalised IR. A whole statement is one word, so a common instruction is one token."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, trainers

from passlab.agents.agent import Arrays
from passlab.agents.o4.statements import MAX_CHARACTERS, statements
from passlab.compilers.passes import PASSES

TOKENIZER = "tokenizer"
"""The key of the tokenizer's JSON in stored weights."""
_UNKNOWN = "[UNK]"
_SPECIAL_TOKENS = ("[PAD]", _UNKNOWN, *(f"[{name}]" for name in PASSES))
PADDING_ID = 0
FIRST_PASS_ID = 2


class Tokens(NamedTuple):
    ids: NDArray[np.int32]
    marks: NDArray[np.int8]
    """For each token, the data-flow mark of its statement. See statements.py."""


def _word_piece(vocabulary: Sequence[str] = ()) -> Tokenizer:
    ids = {piece: number for number, piece in enumerate(vocabulary)}
    return Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN, max_input_chars_per_word=MAX_CHARACTERS))


class IrTokenizer:
    def __init__(self, word_piece: Tokenizer) -> None:
        self.word_piece = word_piece
        self.size = word_piece.get_vocab_size()
        self.encode_statement = lru_cache(50_000)(lambda line: word_piece.encode(line).ids)

    @classmethod
    def train(cls, modules: Iterable[str], size: int) -> IrTokenizer:
        # A module counts once for each kind of statement, so that no table or unrolled loop takes the vocabulary.
        counts = Counter(chain.from_iterable(set(statements(ir).lines) for ir in modules))
        # The trainer would number the letters in a hash table's order, and it breaks ties by number.
        # Listing them makes training repeatable.
        letters = sorted(set("".join(counts)))
        fixed = [*_SPECIAL_TOKENS, *letters, *(f"##{letter}" for letter in letters)]
        # Most pieces that it learns are only steps towards a longer one, so it learns many and keeps those in use.
        trainer = trainers.WordPieceTrainer(vocab_size=len(fixed) + 3 * size, special_tokens=fixed, show_progress=False)
        trained = _word_piece()
        trained.train_from_iterator(sorted(counts.elements()), trainer)
        uses: Counter[str] = Counter()
        for line, count in sorted(counts.items()):
            uses.update({token.value: count for token in trained.model.tokenize(line)})
        vocabulary = list(dict.fromkeys([*fixed, *(piece for piece, _ in uses.most_common())]))
        return cls(_word_piece(vocabulary[: max(size, len(fixed))]))

    @classmethod
    def from_weights(cls, weights: Arrays) -> IrTokenizer:
        return _from_json(weights[TOKENIZER].tobytes())

    def to_weights(self) -> Arrays:
        return {TOKENIZER: np.frombuffer(self.word_piece.to_str().encode(), np.uint8)}

    def encode(self, ir: str) -> Tokens:
        lines, marks = statements(ir)
        pieces = list(map(self.encode_statement, lines))
        ids = np.fromiter(chain.from_iterable(pieces), np.int32)
        return Tokens(ids, np.repeat(np.array(marks, np.int8), list(map(len, pieces))))


@lru_cache(4)
def _from_json(text: bytes) -> IrTokenizer:
    return IrTokenizer(Tokenizer.from_buffer(text))
