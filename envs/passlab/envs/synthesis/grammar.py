"""The tokens that an agent writes a function with, and the order in which statements allow them."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_CLASSES = {
    "NAME": "%v0 %v1 %v2 %v3 %v4 %v5",
    "VALUE": "%a %b %v0 %v1 %v2 %v3 %v4 %v5 0 1 2 3 4 7 8 -1",
    "OPERATOR": "add sub mul sdiv udiv srem and or xor shl lshr ashr",
    "PREDICATE": "eq ne slt sgt ult",
    "TYPE": "i32 i1",
    "TARGET": "%first %second",
    "NEXT": "first: second: }",
}
# A terminator is followed by a label or by the function's end.
_STATEMENTS = (
    "NAME = OPERATOR TYPE VALUE , VALUE",
    "NAME = icmp PREDICATE TYPE VALUE , VALUE",
    "NAME = select TYPE VALUE , TYPE VALUE , TYPE VALUE",
    "NAME = zext TYPE VALUE to TYPE",
    "ret TYPE VALUE NEXT",
    "br label TARGET NEXT",
    "br TYPE VALUE , label TARGET , label TARGET NEXT",
)
_FORMS = [[_CLASSES.get(word, word).split() for word in statement.split()] for statement in _STATEMENTS]
TOKENS = tuple(dict.fromkeys(token for form in _FORMS for choices in form for token in choices))
END = TOKENS.index("}")
_NAMES = _CLASSES["NAME"].split()
_ENDS_A_LINE = ("first:", "second:", "}")

Position = tuple[tuple[int, ...], int]
"""The forms that the current statement can still take, and how many of its tokens have been written."""
START: Position = tuple(range(len(_FORMS))), 0
_RETURNED_VALUE: Position = (_STATEMENTS.index("ret TYPE VALUE NEXT"),), 2


@functools.cache
def allowed(position: Position, defined: int, return_latest: bool) -> NDArray[np.float32]:
    """The mask of the next token. A statement defines the next name in turn, and uses only the `defined` ones.

    With `return_latest`, a block can end only once a value is defined, and `ret` takes only the latest one.
    """
    forms, written = position
    tokens = {token for form in forms for token in _FORMS[form][written]}
    tokens -= {*_NAMES[defined:]} if written else {*_NAMES[:defined], *_NAMES[defined + 1 :]}
    if return_latest and not defined:
        tokens -= {"ret", "br"}
    elif return_latest and position == _RETURNED_VALUE:
        tokens &= {*_NAMES[:defined][-1:]}
    return np.array([token in tokens for token in TOKENS], np.float32)


@functools.cache
def advance(position: Position, token: int) -> Position:
    """The position after a token. After one that fits no statement, a new statement starts."""
    forms, written = position
    forms = tuple(form for form in forms if TOKENS[token] in _FORMS[form][written])
    return START if not forms or written + 1 == len(_FORMS[forms[0]]) else (forms, written + 1)


def function_text(tokens: Sequence[int]) -> str:
    """The IR of `@f` with these tokens as its body, a statement to a line."""
    text = "define i32 @f(i32 %a, i32 %b) {\n "
    position = START
    for token in tokens:
        word = TOKENS[token]
        if word in _ENDS_A_LINE:
            text += "\n"
        elif word != ",":
            text += " "
        text += word
        position = advance(position, token)
        if position == START and token != END:
            text += "\n "
    return f"{text}\n"
