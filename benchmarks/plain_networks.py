"""The neural models as they are usually written: padded batches, Conv1d and dense Adam."""

import itertools

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from fastrev.data.ids import IdIndex
from fastrev.data.text.vocabulary import Vocabulary


def mlp(*widths, dropout=0.5):
    a, b, c = widths
    return nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Dropout(dropout), nn.Linear(b, c))


def id_vectors(sizes, width):
    tables = nn.ModuleList(nn.Embedding(size + 1, width) for size in sizes)
    for table in tables:
        nn.init.normal_(table.weight, std=0.05)
    return tables


class Machine(nn.Module):
    def __init__(self, width, rank=8):
        super().__init__()
        self.linear, self.v = nn.Linear(width, 1), nn.Parameter(torch.randn(width, rank) / 20)

    def forward(self, x):
        return self.linear(x) + ((x @ self.v) ** 2 - x**2 @ self.v**2).sum(1, keepdim=True) / 2


class CNN(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.words, self.conv, self.out = (
            words,
            nn.Conv1d(64, 100, 3, padding=2),
            nn.Linear(100, 10),
        )

    def forward(self, tokens):
        responses = F.relu(self.conv(self.words(tokens.flatten(end_dim=-2)).transpose(1, 2)))
        pooled = F.max_pool1d(responses, responses.shape[2])[:, :, 0]
        return F.dropout(self.out(pooled), 0.5, self.training).unflatten(0, tokens.shape[:-1])


class Plain(nn.Module):
    """forward(ids, texts, partners, own review, ratings) gives the loss, or in `eval` the MSE."""

    shape = (1000,)

    def __init__(self, n_words, sizes, plus):
        super().__init__()
        words = nn.Embedding(n_words, 64, padding_idx=0).requires_grad_(False)
        self.plus, self.cnn = plus, nn.ModuleList(CNN(words) for _ in range(3))
        self.biases = nn.ModuleList(nn.Embedding(size + 1, 1) for size in sizes)
        for biases in self.biases:
            nn.init.zeros_(biases.weight)
        nn.init.normal_(words.weight[1:], std=64**-0.5)
        self.build(n_words, sizes)

    def drop(self, values, share):
        return F.dropout(values, share, self.training)

    def offset(self, ids):
        return self.biases[0](ids[0]) + self.biases[1](ids[1])


class DeepCoNN(Plain):
    def build(self, n_words, sizes):
        self.head = mlp(20, 10, 1) if self.plus else Machine(20)

    def forward(self, ids, texts, partners, own, ratings):
        scores = self.head(torch.cat([self.cnn[s](texts[s]) for s in (0, 1)], 1))
        return F.mse_loss(scores + self.offset(ids) if self.plus else scores, ratings)


class TransNets(Plain):
    def build(self, n_words, sizes):
        self.ids = id_vectors(sizes, 5)
        self.transform = mlp(20, 10, 10, dropout=0)
        self.source, self.target = Machine(20 if self.plus else 10), Machine(10)

    def forward(self, ids, texts, partners, own, ratings):
        review = self.cnn[2](own)
        z = self.transform(torch.cat([self.cnn[s](texts[s]) for s in (0, 1)], 1))
        inputs = [self.ids[s](ids[s]) for s in (0, 1) if self.plus] + [self.drop(z.detach(), 0.5)]
        rated = self.target(review), self.source(torch.cat(inputs, 1))
        if not self.training:
            return F.mse_loss(rated[1], ratings)
        return F.mse_loss(z, review.detach()) + sum(F.mse_loss(x, ratings) for x in rated)


class NARRE(Plain):
    shape = (10, 100)

    def build(self, n_words, sizes):
        self.ids = id_vectors(sizes, 10)
        self.attention, self.head = nn.ModuleList(mlp(20, 10, 1) for _ in sizes), mlp(10, 10, 1)

    def forward(self, ids, texts, partners, own, ratings):
        sides = []
        for s in 0, 1:
            reviews = self.cnn[s](texts[s])
            logits = self.attention[s](torch.cat([reviews, self.ids[1 - s](partners[s])], 2))
            weights = logits.masked_fill(texts[s][:, :, :1] == 0, -1e9).softmax(1)
            sides.append(self.drop(self.ids[s](ids[s]), 0.5) + (weights * reviews).sum(1))
        return F.mse_loss(
            self.head(self.drop(sides[0] * sides[1], 0.5)) + self.offset(ids), ratings
        )


class MPCN(Plain):
    shape = (20, 30)

    def build(self, n_words, sizes):
        self.words, self.head = nn.Embedding(n_words, 50, padding_idx=0), Machine(100, 10)
        self.gate, self.f, self.g = (nn.Sequential(nn.Linear(50, 50), nn.ReLU()) for _ in range(3))
        self.summary = nn.Sequential(nn.Linear(100, 50), nn.ReLU(), nn.Dropout(0.2))
        nn.init.normal_(self.words.weight[1:], std=0.01)

    def forward(self, ids, texts, partners, own, ratings):
        words = [self.words(tokens) for tokens in texts]
        gated = [self.gate(self.drop(vectors.sum(2), 0.2)) for vectors in words]
        affinity = self.f(gated[0]) @ self.f(gated[1]).mT
        pointers = [F.gumbel_softmax(affinity.max(2 - s).values, 0.5, hard=True) for s in (0, 1)]
        keys = [self.g(torch.einsum("br,brtd->btd", pointers[s], words[s])) for s in (0, 1)]
        affinity, sides = keys[0] @ keys[1].mT, []
        for s in 0, 1:
            summary = (affinity.mean(2 - s).softmax(1)[:, :, None] * keys[s]).sum(1)
            sides.append(self.summary(torch.cat([self.drop(summary, 0.2), gated[s].sum(1)], 1)))
        return F.mse_loss(self.head(torch.cat(sides, 1)), ratings)


def plain_training(name, train, validation, device="cpu", n_steps=None):
    """Two functions: one trains for an epoch, and one gives the MSE on the validation rows.

    Their batches of 128 are padded and on the device beforehand. `n_steps` cuts the epoch short.
    """
    kind = {k.__name__.lower(): k for k in Plain.__subclasses__()}[name.rstrip("+")]
    vocabulary = Vocabulary.of(train.text_column, 50_000)
    spans, length = vocabulary.spans(train.text_column), kind.shape[-1]
    tokens = spans.gather(np.arange(len(train)), length) + 2
    reviews = np.split(tokens, np.cumsum(np.minimum(spans.lengths, length))[:-1])
    indexes = [IdIndex.build(column)[0] for column in (train.user_column, train.item_column)]

    def ids_of(part):
        return [indexes[0].rows(part.user_column) + 1, indexes[1].rows(part.item_column) + 1]

    known = ids_of(train)
    rows_by_id = [[np.flatnonzero(x == n)[:51] for n in range(x.max() + 1)] for x in known]

    def fill(values, size):
        return np.pad(values[:size], (0, max(0, size - len(values))))

    def side_of(side, owner, own_row):
        others = [n for n in rows_by_id[side][owner] if n != own_row]
        if len(kind.shape) == 1:
            return fill(np.concatenate([tokens[:0], *(reviews[n] for n in others)]), length), 0
        texts = [reviews[n] for n in others] + [tokens[:0]] * kind.shape[0]
        partners = fill(known[1 - side][others], kind.shape[0])
        return [fill(text, length) for text in texts[: kind.shape[0]]], partners

    def tensor(values):
        return torch.tensor(np.array(values), device=device).long()

    def batches_of(part):
        ids, order = ids_of(part), np.random.default_rng(0).permutation(len(part))
        standardised = (part.ratings - train.ratings.mean()) / train.ratings.std()
        for rows in np.split(order, range(128, len(part), 128)):
            own_rows = rows if part is train else [None] * len(rows)
            sides = [
                [side_of(side, *x) for x in zip(ids[side][rows], own_rows, strict=True)]
                for side in (0, 1)
            ]
            texts, partners = ([tensor([x[n] for x in side]) for side in sides] for n in (0, 1))
            own = tensor([fill(tokens[:0] if n is None else reviews[n], length) for n in own_rows])
            ratings = torch.tensor(standardised[rows, None]).float().to(device)
            yield [tensor(x[rows]) for x in ids], texts, partners, own, ratings

    batches = list(itertools.islice(batches_of(train), n_steps))
    torch.manual_seed(0)
    network = kind(len(vocabulary) + 2, [x.max() for x in known], name.endswith("+")).to(device)
    optimiser = torch.optim.Adam(network.parameters(), 0.002, weight_decay=1e-6)
    network(*batches[0]).backward()  # so that no first call is timed

    def epoch():
        for batch in batches:
            optimiser.zero_grad()
            loss = network(*batch)
            loss.backward()
            optimiser.step()
        return loss.item()

    @torch.no_grad()
    def error():
        network.eval()
        total = sum(network(*batch).item() * len(batch[-1]) for batch in batches_of(validation))
        return total / len(validation) * train.ratings.var()

    return epoch, error
