"""WordPiece over normalised IR, in which a whole statement is one word."""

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

_UNKNOWN = "[UNK]"
SPECIAL = ("[PAD]", _UNKNOWN, *(f"[{name}]" for name in PASSES))
PADDING, FIRST_PASS = 0, 2
KEY = "tokenizer"


class Tokens(NamedTuple):
    ids: NDArray[np.int32]
    marks: NDArray[np.int8]


def _word_piece(vocabulary: Sequence[str] = ()) -> Tokenizer:
    ids = {piece: number for number, piece in enumerate(vocabulary)}
    return Tokenizer(models.WordPiece(ids, unk_token=_UNKNOWN, max_input_chars_per_word=MAX_CHARACTERS))


class IrTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.size = tokenizer, tokenizer.get_vocab_size()
        self.pieces = lru_cache(50_000)(lambda line: tokenizer.encode(line).ids)

    @classmethod
    def train(cls, modules: Iterable[str], size: int) -> "IrTokenizer":
        # A module counts once for each kind of statement, so that no table or unrolled loop takes the vocabulary.
        counts = Counter(chain.from_iterable(set(statements(ir).lines) for ir in modules))
        # The trainer numbers these in a hash table's order, and breaks ties by number. Listing them fixes that.
        letters = sorted(set("".join(counts)))
        known = [*SPECIAL, *letters, *(f"##{letter}" for letter in letters)]
        # Most pieces that it learns are only steps towards a longer one, so it learns many and keeps those in use.
        trainer = trainers.WordPieceTrainer(vocab_size=len(known) + 3 * size, special_tokens=known, show_progress=False)
        (trained := _word_piece()).train_from_iterator(sorted(counts.elements()), trainer)
        used: Counter[str] = Counter()
        for line, count in sorted(counts.items()):
            used.update({token.value: count for token in trained.model.tokenize(line)})
        vocabulary = list(dict.fromkeys([*known, *(piece for piece, _ in used.most_common())]))
        return cls(_word_piece(vocabulary[: max(size, len(known))]))

    @classmethod
    def of(cls, arrays: Arrays) -> "IrTokenizer":
        return _parse(arrays[KEY].tobytes())

    def arrays(self) -> Arrays:
        return {KEY: np.frombuffer(self.tokenizer.to_str().encode(), np.uint8)}

    def encode(self, ir: str) -> Tokens:
        lines, marks = statements(ir)
        pieces = list(map(self.pieces, lines))
        ids = np.fromiter(chain.from_iterable(pieces), np.int32)
        return Tokens(ids, np.repeat(np.array(marks, np.int8), list(map(len, pieces))))


@lru_cache(4)
def _parse(text: bytes) -> IrTokenizer:
    return IrTokenizer(Tokenizer.from_buffer(text))


def windows(tokens: Tokens, length: int, most: int, rng: np.random.Generator | None = None) -> Tokens:
    """The tokens in rows of at most `length`. Of more than `most` rows, an evenly spread sample is kept."""
    count = max(1, -(-len(tokens.ids) // length))
    width = max(1, -(-len(tokens.ids) // count))
    phase = rng.random() if rng else 0.5
    rows = ((np.arange(most) + phase) * count / most).astype(int) if count > most else slice(None)
    both = np.zeros((2, count * width), np.int32)
    both[:, : len(tokens.ids)] = tokens
    ids, marks = both.reshape(2, count, width)[:, rows]
    return Tokens(ids, marks)
