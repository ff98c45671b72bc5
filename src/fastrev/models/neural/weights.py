"""A trained network with the text it reads, as the base class sees it."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fastrev._utils.arrays import Float64s, Int32s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.core.training import SIDE_NAMES, SIDES
from fastrev.models.neural.corpus import FIRST_WORD, Shelf
from fastrev.models.neural.models import NeuralModel
from fastrev.models.neural.network import Network
from fastrev.models.neural.runtime import computing, resolve_device, seeded
from fastrev.models.neural.tables import Table

_PAIRS_PER_CALL = 4096
_WIDEST_VECTORS = 16_384


def unpacked(network: Network) -> Network:
    """With parameters out of Adam's one vector, as after loading: alignment changes bits."""
    for parameter in network.parameters():
        parameter.data = parameter.data.clone()
    return network


@dataclasses.dataclass(eq=False)
class NeuralWeights:
    network: Network
    shelves: list[Shelf]
    words: Strings
    n_threads: int | None
    encodings: list[Tensor] | None = None
    """Of every user and item, made at the first prediction."""

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def on(self, device_name: str, n_threads: int | None) -> Self:
        """Move to a device, in place."""
        device, self.n_threads = resolve_device(device_name), n_threads
        if device.type != self.device.type or device.index not in (None, self.device.index):
            with ThreadPool(1) as team, computing(team):
                self.network.to(device)
                self.shelves = [shelf.to(device) for shelf in self.shelves]
                self.encodings = self.encodings and [part.to(device) for part in self.encodings]
        return self

    def encoded(self) -> list[Tensor]:
        with ThreadPool(self.n_threads) as team, computing(team):
            if self.encodings is None:
                self.encodings = [self.network.encode_all(side, self.shelves) for side in SIDES]
            return self.encodings

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        with ThreadPool(self.n_threads) as team, computing(team):
            pairs = (
                torch.stack([torch.tensor(users), torch.tensor(items)]).to(self.device).long() + 1
            )
            parts, encoded, network = [], self.encoded(), self.network
            for ids in pairs.split(_PAIRS_PER_CALL, 1):
                parts.append(network.rate_encoded(self.shelves, encoded, ids.unbind()))
                if network.biases is not None:
                    # The rest of such a network has never seen an id without a vector.
                    parts[-1] = parts[-1] * (ids > 0).all(0) + network.biases(*ids)[0]
            return torch.cat(parts).cpu().double().numpy()

    def copy(self) -> Self:
        with ThreadPool(1) as team, computing(team):
            return dataclasses.replace(self, network=unpacked(copy.deepcopy(self.network)))

    def is_finite(self) -> bool:
        with ThreadPool(1) as team, computing(team):
            return all(bool(x.isfinite().all()) for x in self.network.state_dict().values())

    def stored(self) -> dict[str, Any]:
        """With the encodings, so that a loaded model reads no text again."""
        tensors = prefixed("network", self.network.state_dict())
        for side, name in enumerate(SIDE_NAMES):
            tensors[f"{name}_encodings"] = self.encoded()[side]
            tensors |= prefixed(f"{name}_text", self.shelves[side].arrays() if self.shelves else {})
        words = {"words": self.words} if self.shelves else {}
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()} | words

    @classmethod
    def restored(cls, model: NeuralModel, stored: ArrayReader, sizes: tuple[int, int]) -> Self:
        words, table, cpu = np.zeros(0, object), None, torch.device("cpu")
        if model.needs_text:
            words = stored.strings("words")
            vectors = stored.array(
                "network.words.weight", np.float32, FIRST_WORD + len(words), None
            )
            stored.require(
                0 < vectors.shape[1] <= _WIDEST_VECTORS and not vectors[0].any(),
                "network.words.weight",
            )
            table = Table(torch.from_numpy(vectors), trainable=False)
        with ThreadPool(1) as team, computing(team), seeded(0, cpu):
            network = model.network_class()(model, sizes, table).eval()
            for name, tensor in network.state_dict().items():
                tensor.copy_(
                    torch.from_numpy(stored.array(f"network.{name}", np.float32, *tensor.shape))
                )
            shelves = [
                Shelf.restored(
                    stored.under(f"{name}_text"),
                    sizes[s],
                    sizes[1 - s],
                    FIRST_WORD + len(words),
                    network.limits,
                )
                for s, name in enumerate(SIDE_NAMES)
                if network.limits
            ]
            encodings = [
                torch.from_numpy(
                    stored.array(
                        f"{name}_encodings", np.float32, *network.encoded_shape(s, shelves)
                    )
                )
                for s, name in enumerate(SIDE_NAMES)
            ]
        return cls(network, shelves, words, None, encodings)
