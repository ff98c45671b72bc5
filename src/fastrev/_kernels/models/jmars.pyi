from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

def score(parameters: Sequence[Float32s], users: Int32s, items: Int32s) -> Float64s: ...

class TokenStates:
    n_tokens: int
    word_counts: Int32s
    review_counts: Float32s
    def __init__(
        self,
        spans: Spans,
        ids: Sequence[Int32s],
        sizes: Sequence[int],
        ratings: Float32s,
        flags: Bools,
        n_aspects: int,
        sharpness: float,
        word_priors: tuple[float, float],
        switch_prior: float,
        team: ThreadPool,
    ) -> None: ...
    def states(self) -> NDArray[np.uint8]: ...
    def start(
        self,
        parameters: Sequence[Float32s],
        tables: NDArray[np.floating],
        item_weights: NDArray[np.floating],
        seed: int,
        team: ThreadPool,
    ) -> None: ...
    def sweep(self, parameters: Sequence[Float32s], seed: int, team: ThreadPool) -> None: ...
    def add_terms(
        self,
        parameters: Sequence[Float32s],
        order: Int64s,
        text_weight: float,
        gradients: Sequence[Float32s],
    ) -> tuple[float, float]: ...
