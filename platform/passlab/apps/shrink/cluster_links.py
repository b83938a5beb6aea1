"""Builds the candidates of an LTO search on a cluster.

That needs machines that see the build's files and tools at the same paths. A sandbox shows that it does by building
the same image as this machine. Whatever a sandbox cannot build is built here.
"""

import secrets
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from passlab.builds.choices import Choices
from passlab.builds.linking import Examined
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.modules import PassError
from passlab.compilers.options.image_builder import ImageBuilder, LtoBuild
from passlab.compilers.options.toolchain import option_toolchain
from passlab.system import clock

# In a sandbox, the builder of the latest search by its token. It is None if the sandbox builds another image.
_builders: dict[str, ImageBuilder | None] = {}


class _Search(NamedTuple):
    token: str
    toolchain: str
    build: LtoBuild
    menu: Choices
    expected: bytes
    """What the image holds with no choices."""


def _faithful_builder(search: _Search) -> ImageBuilder | None:
    builder = option_toolchain(search.toolchain).image_builder(search.build, search.menu)
    try:
        return builder if builder.image(()).stored_content == search.expected else None
    except PassError:
        return None


def _examine(search: _Search, choices: Choices) -> Examined | None:
    """Runs in a sandbox."""
    if search.token not in _builders:
        _builders.clear()
        _builders[search.token] = _faithful_builder(search)
    builder = _builders[search.token]
    return builder.examined(choices) if builder else None


class ClusterLinks:
    """The `LinkElsewhere` of one builder. Raises PassError if that cannot build the image with no choices."""

    def __init__(self, builder: ImageBuilder, toolchain: str, pool: Pool) -> None:
        expected = builder.image(()).stored_content
        self._search = _Search(secrets.token_hex(8), toolchain, builder.build, builder.menu, expected)
        self._pool = pool

    def __call__(self, candidates: Sequence[Choices]) -> dict[Choices, Examined]:
        outcomes = self._pool.run([Job(partial(_examine, self._search, choices)) for choices in candidates])
        clock.add(sum(outcome.cpu_seconds for outcome in outcomes))
        return {choices: outcome.value for choices, outcome in zip(candidates, outcomes, strict=True) if outcome.value}
