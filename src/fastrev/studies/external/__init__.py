"""Models from outside fastrev: plain objects with `fit` and `predict`, and `module:Class`."""
