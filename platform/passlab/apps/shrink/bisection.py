"""Finds the changes that break a test, by halving."""

from collections.abc import Callable, Sequence


def passing_subset[T](suspects: Sequence[T], passes: Callable[[list[T]], bool]) -> list[T]:
    """As many of the suspects as pass together. It takes for granted that none at all would pass."""

    def extend(good: list[T], rest: list[T], is_known_to_fail: bool) -> list[T]:
        if not rest or (not is_known_to_fail and passes(good + rest)):
            return good + rest
        if len(rest) == 1:
            return good
        half = len(rest) // 2
        with_first = extend(good, rest[:half], False)
        return extend(with_first, rest[half:], len(with_first) == len(good) + half)

    return extend([], list(suspects), False)
