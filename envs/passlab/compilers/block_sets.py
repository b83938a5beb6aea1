"""A set of basic blocks for Numba kernels, which cannot allocate one themselves."""

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.kernels import kernel

BlockSet = NDArray[np.int64]
"""An open hash table of addresses."""

_MULTIPLIER = -0x61C8864680B583EB


def empty_set(most_blocks: int) -> BlockSet:
    return np.zeros(2 << most_blocks.bit_length(), np.int64)


@kernel
def _slot(blocks: BlockSet, block: int) -> int:
    """The place of a block, which is empty if the block is not there."""
    slot = (block * _MULTIPLIER >> 32) & (len(blocks) - 1)
    while blocks[slot] and blocks[slot] != block:
        slot = (slot + 1) & (len(blocks) - 1)
    return slot


@kernel
def add(blocks: BlockSet, block: int) -> None:
    blocks[_slot(blocks, block)] = block


@kernel
def contains(blocks: BlockSet, block: int) -> bool:
    return bool(blocks[_slot(blocks, block)] != 0)
