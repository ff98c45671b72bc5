"""Dropout masks, for which PyTorch's own generator is slow on a CPU."""

from fastrev._utils.arrays import Float32s

def dropout_mask(size: int, chance: float, seed: int) -> Float32s:
    """A mask of shape (size,), whose entries are 0 with this chance and else 1 / (1 - chance).

    The chance must be below 1, and is rounded down to 16 bits.
    """
