"""Models with no base class, as users write them."""

import numpy as np
import pandas as pd


class Mine:
    search_space = {"l2": (0.5, 500), "k": [4, 8]}  # noqa: RUF012

    def __init__(self, l2=5.0, k=4):
        self.l2 = l2
        self.k = k

    def fit(self, X, y):
        self.mean = y.mean()
        by_item = pd.Series(y - self.mean).groupby(X["item"])
        self.biases = (by_item.sum() / (by_item.count() + self.l2)).to_dict()

    def predict(self, X):
        return self.mean + np.array([self.biases.get(item, 0) for item in X["item"]])


def variant(base=Mine, **members):
    """A subclass with these methods or attributes."""
    return type("Variant", (base,), members)
