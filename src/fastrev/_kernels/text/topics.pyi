from typing import Any

from numpy.typing import NDArray

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Int32s, Int64s
from fastrev._utils.threads import ThreadPool

class TopicSampler:
    document_lengths: Int64s
    word_counts: Int64s
    def __init__(
        self, spans: Spans, owners: Int32s, n_documents: int, team: ThreadPool
    ) -> None: ...
    def sample(
        self, theta: NDArray[Any], phi: NDArray[Any], seed: int, team: ThreadPool
    ) -> tuple[Int32s, Int32s]: ...
