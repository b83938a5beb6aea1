"""Says how well a command's results were checked."""

from collections import Counter
from collections.abc import Iterable


def check_cell(checked: str, coverage: float | None) -> str:
    """For a table: the check, and for a program that ran, the share of it that the run reached."""
    return f"ran ({coverage:.0%} reached)" if checked == "ran" and coverage is not None else checked


def check_summary(checks: Iterable[str]) -> str:
    counts = Counter(checks)
    return f"{counts['ran']} ran, {counts['verified']} only verified as IR, {counts['failed']} failed"
