"""The studies: the two papers' experiments, and the verdict on whether text helps.

A study is a function that takes a `Plan` and asks it for fits. It returns another function, which
makes its tables once those fits have run.
"""
