"""Biased matrix factorisation by dense `torch.optim.Adam`, which the fast kernel must equal."""

import torch


class PlainAdam:
    """`weights` has a row for each id, with its bias and then its factors. Row 0's bias is mu."""

    def __init__(self, weights, learning_rate, l2, dtype=torch.float32, **options):
        self.table = torch.tensor(weights, dtype=dtype, requires_grad=True)
        self.optimiser = torch.optim.Adam([self.table], learning_rate, weight_decay=l2, **options)

    def predict(self, pairs, masks=1):
        rows = self.table[torch.as_tensor(pairs, dtype=torch.int64)]
        factors = rows[:, :, 1:] * masks
        return self.table[0, 0] + rows[:, :, 0].sum(1) + (factors[:, 0] * factors[:, 1]).sum(1)

    def run_epoch(self, pairs, ratings, batch_size, draw_mask):
        """Return the mean of the squared errors that the batches met."""
        squared_error = 0.0
        for first in range(0, len(pairs), batch_size):
            batch = slice(first, first + batch_size)
            shape = *pairs[batch].shape, self.table.shape[1] - 1
            masks = torch.as_tensor(draw_mask(pairs[batch].size * shape[2])).reshape(shape)
            errors = self.predict(pairs[batch], masks) - torch.tensor(ratings[batch])
            self.optimiser.zero_grad()
            errors.square().mean().backward()
            self.optimiser.step()
            squared_error += errors.detach().square().sum().item()
        return squared_error / len(pairs)

    @property
    def weights(self):
        return self.table.detach().numpy()
