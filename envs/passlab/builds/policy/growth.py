"""Estimates how inlining grows code, and stops a chain of inlined functions from multiplying it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from passlab.builds.policy.outline import Call, Outline

_CALL_BYTES = 4
_ARGUMENT_BYTES = 2
# The most bytes that copies of a function may add because of what was inlined into it.
_MOST_COMPOUNDED_BYTES = 30


def call_growth(call: Call, callee_bytes: int) -> int:
    """About how many bytes the caller gains if the call is inlined."""
    return callee_bytes - _CALL_BYTES - _ARGUMENT_BYTES * call.arguments


def safe_to_inline(wanted: Collection[str], outline: Outline, sizes: Mapping[str, int]) -> set[str]:
    """Those of the wanted functions that can be inlined together. `sizes` has the bytes of each function at -Oz.

    Each decision is judged as if it were the only one. But if each of thirty small functions calls the next one twice,
    inlining them all makes a billion copies of the last. Functions that call each other in a cycle are left out too.
    """
    calls = {name: outline.functions[name].calls for name in wanted if name in outline.functions}
    callees = {name: {call.callee for call in made if call.callee in calls} - {name} for name, made in calls.items()}
    order = TopologicalSorter(callees)
    with suppress(CycleError):
        order.prepare()
    inlined_bytes: dict[str, int] = {}
    while ready := order.get_ready():
        for name in ready:
            inlined_calls = [call for call in calls[name] if call.callee in inlined_bytes]
            growth = sum(call_growth(call, inlined_bytes[call.callee]) for call in inlined_calls)
            if growth * (len(outline.calls_to[name]) - 1) <= _MOST_COMPOUNDED_BYTES:
                inlined_bytes[name] = sizes.get(name, 0) + growth
        order.done(*ready)
    return set(inlined_bytes)
