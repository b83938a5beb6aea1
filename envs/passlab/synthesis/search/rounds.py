"""Runs the search through a pool, in rounds of one job for each sandbox."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from passlab.compilers.jobs import Job, Pool
from passlab.errors import InputError
from passlab.synthesis.cases import Cases
from passlab.synthesis.costs import Cost, rank
from passlab.synthesis.definitions.reader import Definition, unrolled
from passlab.synthesis.poison import with_guarded_divisions
from passlab.synthesis.search.findings import Findings
from passlab.synthesis.search.vocabulary import OPERATION_CHANCES

_CASES = 2048
_START_SECONDS = 2.0


def _first_job(definition: Definition, cost: Cost, seed: int) -> Findings:
    """Draws the test cases, and proves the unrolled definition and clang's code, which the search must beat."""
    specification = definition.specification
    name = definition.signature.name
    cases = Cases.draw(specification, _CASES, np.random.default_rng(seed))
    if not len(cases.inputs):
        raise InputError(f"no input was found for which {name} is defined: look for a variable that is never set")
    findings = Findings(specification, cost, cases)
    optimised = unrolled(definition.baseline.module, name)
    for origin, function in (("the definition", specification.result), ("clang -O3", optimised)):
        if function:
            findings.submit(function, origin, _START_SECONDS)
            findings.submit(with_guarded_divisions(function), origin, _START_SECONDS)
    return findings


def _warm_up_job() -> None:
    from passlab.synthesis.search.attempts import compile_kernels  # Only the sandboxes need Numba.

    compile_kernels()


def _search_job(
    findings: Findings, chances: Mapping[str, float], seed: Sequence[int], seconds: float, is_opening: bool
) -> Findings:
    from passlab.synthesis.search.attempts import Attempts

    attempts = Attempts(findings, chances, seed, seconds)
    if is_opening:
        attempts.open()
    else:
        attempts.explore()
    return findings


def _patience(findings: Findings) -> float:
    """How many jobs may pass without an improvement. Each instruction more makes a shorter function harder to find."""
    if not findings.proved:
        return np.inf
    # A slow instruction may be worth replacing with several.
    length = min(rank(findings.best, findings.cost)[0], len(findings.best.instructions) + 3)
    return float(3 ** (min(length, 12) - 2))


def search(
    definition: Definition,
    pool: Pool,
    budget: float,
    seed: int = 0,
    cost: Cost = "instructions",
    chances: Mapping[str, float] = OPERATION_CHANCES,
) -> Iterator[Findings]:
    """Yields the findings after each round, until `budget` seconds have passed or improvements have long stopped."""
    start: list[Callable[[], Any]] = [partial(_first_job, definition, cost, seed), *[_warm_up_job] * pool.size]
    first, *_ = pool.run([Job(task) for task in start])
    if first.error:
        raise InputError(first.error)
    findings: Findings = first.unwrap()
    deadline = time.monotonic() + budget
    yield findings
    fruitless_jobs = 0
    for number in itertools.count():
        seconds = deadline - time.monotonic()
        if seconds <= 0 or fruitless_jobs >= _patience(findings):
            return
        before = rank(findings.best, cost)[0]
        seeds = [(seed, number, index) for index in range(pool.size if number else 1)]
        jobs = [Job(partial(_search_job, findings, chances, job_seed, seconds, not number)) for job_seed in seeds]
        # A job that ends its sandbox, as the solver can by running out of memory, has only found nothing.
        findings.absorb([outcome.value for outcome in pool.run(jobs) if outcome.value])
        fruitless_jobs = 0 if rank(findings.best, cost)[0] < before or not number else fruitless_jobs + len(jobs)
        yield findings
